"""Stock's pixels, through MuJoCo's own renderer."""

import atexit
import weakref
from typing import Any

import mujoco
import numpy as np

from vlashift.envs.mujoco.rendering.contexts import make_context, make_current

ID_COLOURS = [int(mujoco.mjtRndFlag.mjRND_SEGMENT), int(mujoco.mjtRndFlag.mjRND_IDCOLOR)]


class OpenGLRenderer:
    def __init__(self, model: mujoco.MjModel, height: int, width: int) -> None:
        self._model, self._viewport = model, mujoco.MjrRect(0, 0, width, height)
        model.vis.global_.offwidth, model.vis.global_.offheight = width, height
        self._gl = make_context(width, height)
        self._contexts = [self._offscreen()]
        self._scene = mujoco.MjvScene(model, maxgeom=model.ngeom + model.nsite + 1000)
        self._camera = mujoco.MjvCamera()
        self._camera.type = mujoco.mjtCamera.mjCAMERA_FIXED
        self._options = mujoco.MjvOption()
        self._options.geomgroup[0] = 0
        self._finalizer = weakref.finalize(self, _free, self._gl, self._contexts)
        # Registered after EGL's own handler, so that it runs before EGL shuts down.
        atexit.register(self._finalizer)

    def _offscreen(self) -> mujoco.MjrContext:
        with make_current(self._gl):
            return mujoco.MjrContext(self._model, mujoco.mjtFontScale.mjFONTSCALE_150)

    def _draw(self, data: mujoco.MjData, camera: int, context: mujoco.MjrContext, depth: Any = None) -> np.ndarray:
        self._camera.fixedcamid = camera
        mujoco.mjv_updateScene(
            self._model, data, self._options, None, self._camera, mujoco.mjtCatBit.mjCAT_ALL, self._scene
        )
        rgb = np.empty((self._viewport.height, self._viewport.width, 3), np.uint8)
        with make_current(self._gl):
            mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, context)
            mujoco.mjr_render(self._viewport, self._scene, context)
            mujoco.mjr_readPixels(rgb, depth, self._viewport, context)
        return rgb[::-1].copy()

    def image(self, data: mujoco.MjData, camera: int) -> np.ndarray:
        return self._draw(data, camera, self._contexts[0])

    def labels(self, data: mujoco.MjData, camera: int) -> tuple[np.ndarray, np.ndarray]:
        if len(self._contexts) == 1:
            # Multisampling would blend two ids into a third at every edge.
            quality = self._model.vis.quality
            samples, quality.offsamples = quality.offsamples, 0
            self._contexts.append(self._offscreen())
            self._contexts[1].readDepthMap = mujoco.mjtDepthMap.mjDEPTH_ZEROFAR
            quality.offsamples = samples

        nearness = np.empty((self._viewport.height, self._viewport.width), np.float32)
        sites = self._options.sitegroup.copy()
        self._options.sitegroup[:], self._scene.flags[ID_COLOURS] = 0, True
        colours = self._draw(data, camera, self._contexts[1], nearness)
        self._options.sitegroup[:], self._scene.flags[ID_COLOURS] = sites, False

        geoms = np.full(self._scene.ngeom + 1, -1, np.int32)
        for geom in self._scene.geoms[: self._scene.ngeom]:
            if geom.objtype == mujoco.mjtObj.mjOBJ_GEOM:
                geoms[geom.segid + 1] = geom.objid
        near, far = self._scene.camera[0].frustum_near, self._scene.camera[0].frustum_far
        depth = near * far / (near + nearness[::-1] * (far - near))
        return geoms[colours @ np.array([1, 1 << 8, 1 << 16])], depth.astype(np.float32)

    def reload_texture(self, texture: int) -> None:
        with make_current(self._gl):
            mujoco.mjr_uploadTexture(self._model, self._contexts[0], texture)

    def close(self) -> None:
        self._finalizer()


def _free(gl: Any, contexts: list[mujoco.MjrContext]) -> None:
    # Freed while another is current, a context would delete that one's textures and meshes.
    with make_current(gl):
        for context in contexts:
            context.free()
    gl.free()
