"""MuJoCo's own OpenGL renderer, set up to give the same pixels as stock LIBERO and robosuite."""

import atexit
import weakref
from typing import Any

import mujoco
import numpy as np

from vlashift.envs.mujoco.model_image import release_unedited_pages
from vlashift.envs.mujoco.rendering.contexts import find_backend, make_context, make_current
from vlashift.envs.mujoco.rendering.opengl.culling import compile_guards, cull_geoms, find_changed_pixels
from vlashift.envs.mujoco.rendering.opengl.snapshot import Snapshot, find_mesh_boxes, is_plain

_SEGMENTATION_FLAGS = [int(mujoco.mjtRndFlag.mjRND_SEGMENT), int(mujoco.mjtRndFlag.mjRND_IDCOLOR)]
"""With these flags, MuJoCo paints each geom in a colour that encodes its segment id plus one."""
_SPARE_GEOMS = 1000
"""The scene has room for this many geoms beyond the model's own geoms and sites."""


class OpenGLRenderer:
    """A `Renderer` that draws through MuJoCo, in an OpenGL context of its own.

    Args:
        model: The model to draw. Its offscreen buffer is resized to the image.
        height: The height of the images, in pixels.
        width: The width of the images, in pixels.
        culls: Whether to skip the geoms that would change no pixel, where that saves time.
    """

    def __init__(self, model: mujoco.MjModel, height: int, width: int, culls: bool = True) -> None:
        self._model = model
        self._viewport = mujoco.MjrRect(0, 0, width, height)
        model.vis.global_.offwidth = width
        model.vis.global_.offheight = height
        self._gl_context = make_context(width, height)
        # The finalizer shares this dict, so it also frees the context for labels, which is added on first use.
        self._contexts: dict[str, mujoco.MjrContext] = {}
        self._culls = culls and _draws_with_llvmpipe()
        self._mesh_boxes = find_mesh_boxes(model)
        self._guards: dict[str, dict[int, int]] = {}
        self._last_images: dict[int, tuple[Snapshot, np.ndarray]] = {}
        self._add_context("image")
        self._scene = mujoco.MjvScene(model, maxgeom=model.ngeom + model.nsite + _SPARE_GEOMS)
        self._camera = mujoco.MjvCamera()
        self._camera.type = mujoco.mjtCamera.mjCAMERA_FIXED
        self._options = mujoco.MjvOption()
        # Group 0 holds the collision geoms, which robosuite hides.
        self._options.geomgroup[0] = 0
        self._finalizer = weakref.finalize(self, _free_contexts, self._gl_context, self._contexts)
        # This is registered after EGL's own handler, so that it runs before EGL shuts down.
        atexit.register(self._finalizer)

    def render_image(self, data: mujoco.MjData, camera: int) -> np.ndarray:
        """Render an upright uint8 RGB image."""
        snapshot = self._update_scene(data, camera)
        last = self._last_images.pop(camera, None)
        if snapshot is None:
            return self._draw("image")
        changed = np.ones(snapshot.shape, bool) if last is None else find_changed_pixels(last[0], snapshot)
        cull_geoms(self._scene, snapshot, self._guards["image"], changed)
        image = self._draw("image")
        if last is not None:
            image = np.where(changed[..., None], image, last[1])
        self._last_images[camera] = (snapshot, image)
        return image.copy()

    def render_labels(self, data: mujoco.MjData, camera: int) -> tuple[np.ndarray, np.ndarray]:
        """Render each pixel's geom id and its depth in metres."""
        if "labels" not in self._contexts:
            self._add_label_context()

        depth_buffer = np.empty((self._viewport.height, self._viewport.width), np.float32)
        site_groups = self._options.sitegroup.copy()
        self._options.sitegroup[:] = 0
        self._scene.flags[_SEGMENTATION_FLAGS] = True
        snapshot = self._update_scene(data, camera)
        if snapshot is not None:
            cull_geoms(self._scene, snapshot, self._guards["labels"], np.ones(snapshot.shape, bool))
        id_colours = self._draw("labels", depth_buffer)
        self._options.sitegroup[:] = site_groups
        self._scene.flags[_SEGMENTATION_FLAGS] = False
        return self._decode_geom_ids(id_colours), self._linearise_depth(depth_buffer[::-1])

    def render_with_labels(self, data: mujoco.MjData, camera: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Render an image, and each pixel's geom id and depth."""
        return self.render_image(data, camera), *self.render_labels(data, camera)

    def reload_texture(self, texture: int) -> None:
        """Upload a changed texture to OpenGL, and forget the images that were drawn with the old one."""
        self._last_images.clear()
        with make_current(self._gl_context):
            mujoco.mjr_uploadTexture(self._model, self._contexts["image"], texture)

    def close(self) -> None:
        """Free the contexts."""
        self._finalizer()

    def _add_context(self, purpose: str) -> None:
        """Upload the model to OpenGL, and keep MuJoCo's rendering context for it."""
        with make_current(self._gl_context):
            self._contexts[purpose] = mujoco.MjrContext(self._model, mujoco.mjtFontScale.mjFONTSCALE_150)
            if self._culls:
                self._guards[purpose] = compile_guards(self._model, self._contexts[purpose], self._mesh_boxes)
        release_unedited_pages(self._model)

    def _add_label_context(self) -> None:
        """Add a context without multisampling, which would blend two ids into a third at every edge."""
        quality = self._model.vis.quality
        samples = quality.offsamples
        quality.offsamples = 0
        self._add_context("labels")
        self._contexts["labels"].readDepthMap = mujoco.mjtDepthMap.mjDEPTH_ZEROFAR
        quality.offsamples = samples

    def _update_scene(self, data: mujoco.MjData, camera: int) -> Snapshot | None:
        """Fill the scene from a state, and return its snapshot if its geoms are to be culled."""
        self._camera.fixedcamid = camera
        mujoco.mjv_updateScene(
            self._model, data, self._options, None, self._camera, mujoco.mjtCatBit.mjCAT_ALL, self._scene
        )
        if not (self._culls and is_plain(self._scene)):
            return None
        return Snapshot(self._scene, self._mesh_boxes, self._viewport.height, self._viewport.width)

    def _draw(self, purpose: str, depth_buffer: np.ndarray | None = None) -> np.ndarray:
        """Return the scene's upright RGB image, and fill `depth_buffer`, if there is one, with the bottom row first."""
        context = self._contexts[purpose]
        rgb = np.empty((self._viewport.height, self._viewport.width, 3), np.uint8)
        with make_current(self._gl_context):
            mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, context)
            mujoco.mjr_render(self._viewport, self._scene, context)
            mujoco.mjr_readPixels(rgb, depth_buffer, self._viewport, context)
        return rgb[::-1].copy()

    def _decode_geom_ids(self, id_colours: np.ndarray) -> np.ndarray:
        """Turn an image of segment colours into the model's geom ids, with -1 where there is no geom."""
        geom_ids = np.full(self._scene.ngeom + 1, -1, np.int32)
        for geom in self._scene.geoms[: self._scene.ngeom]:
            if geom.objtype == mujoco.mjtObj.mjOBJ_GEOM:
                geom_ids[geom.segid + 1] = geom.objid
        return geom_ids[id_colours @ np.array([1, 1 << 8, 1 << 16])]

    def _linearise_depth(self, depth_buffer: np.ndarray) -> np.ndarray:
        """Turn a reversed z-buffer, which is 1 at the near plane and 0 at the far plane, into metres."""
        near = self._scene.camera[0].frustum_near
        far = self._scene.camera[0].frustum_far
        depth = near * far / (near + depth_buffer * (far - near))
        return depth.astype(np.float32)


def _draws_with_llvmpipe() -> bool:
    """Return whether OpenGL is Mesa's llvmpipe, with no window. A GPU draws a mesh sooner than we could cull it."""
    backend = find_backend()
    return backend is not None and backend.name in ("egl", "osmesa") and "llvmpipe" in backend.device


def _free_contexts(gl_context: Any, contexts: dict[str, mujoco.MjrContext]) -> None:
    """Free MuJoCo's rendering contexts, and then the OpenGL context that holds them."""
    # If it were freed while another OpenGL context was current, a context would delete that one's textures and meshes.
    with make_current(gl_context):
        for context in contexts.values():
            context.free()
    gl_context.free()
