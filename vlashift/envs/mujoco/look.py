"""The edits to a MuJoCo model that change pixels and nothing else."""

from collections.abc import Callable

import mujoco
import numpy as np
from PIL import Image

from vlashift.core.box import Box
from vlashift.core.scene import BACKDROP
from vlashift.envs.mujoco.cameras import Cameras
from vlashift.envs.mujoco.simulator import MARKER_SITES, Simulator

COLOUR_TEXTURE = mujoco.mjtTextureRole.mjTEXROLE_RGB


class MujocoLook:
    def __init__(self, simulator: Simulator, cameras: Cameras, geoms_of: Callable[[str], np.ndarray]) -> None:
        self._model, self._write = simulator.model, simulator.edits.write
        self._cameras, self._geoms_of = cameras, geoms_of
        self._workspace = simulator.reach.moved(simulator.base).centre
        self._covered: set[int] = set()

    def after_undo(self) -> None:
        for texture in self._covered:
            self._cameras.reload_texture(texture)
        self._covered.clear()

    def paint(self, name: str, colour: np.ndarray, keep_texture: bool) -> None:
        # A geom's own colour overrides its material's, and multiplies the texture.
        geoms = self._geoms_of(name) & (self._model.geom_group == 1)
        materials = self._model.geom_matid[geoms]
        alpha = np.where(materials >= 0, self._model.mat_rgba[materials, 3], 1) * self._model.geom_rgba[geoms, 3]
        self._write(self._model.geom_rgba, geoms, np.column_stack([np.tile(colour, (len(alpha), 1)), alpha]))
        if not keep_texture:
            self._write(self._model.geom_matid, geoms, -1)

    def cover_backdrop(self, pattern: Callable[[], np.ndarray], opacity: float) -> None:
        model = self._model

        def textures_of(geoms: np.ndarray) -> set[int]:
            materials = model.geom_matid[geoms & (model.geom_group == 1) & (model.geom_matid >= 0)]
            return set(model.mat_texid[materials, COLOUR_TEXTURE].tolist()) - {-1}

        backdrop = self._geoms_of(BACKDROP)
        for texture in sorted(textures_of(backdrop) - textures_of(~backdrop)):
            size, start = (model.tex_width[texture], model.tex_height[texture]), model.tex_adr[texture]
            texels = model.tex_data[start : start + size[0] * size[1] * model.tex_nchannel[texture]]
            old = Image.fromarray(texels.reshape(size[1], size[0], -1))
            new = Image.fromarray(pattern()).resize(size, Image.Resampling.BILINEAR).convert(old.mode)
            self._write(texels, ..., np.asarray(Image.blend(old, new, opacity)).ravel())
            self._covered.add(texture)
            self._cameras.reload_texture(texture)

    def relight(self, gain: np.ndarray, turn: np.ndarray) -> None:
        model, headlight = self._model, self._model.vis.headlight
        for colours in (model.light_diffuse, model.light_specular, headlight.diffuse, headlight.ambient):
            self._write(colours, ..., colours * gain)
        self._write(model.light_dir, ..., model.light_dir @ turn.T)
        self._write(model.light_pos, ..., (model.light_pos - self._workspace) @ turn.T + self._workspace)

    def move_camera(self, orbit: np.ndarray, zoom: float, aim: np.ndarray) -> None:
        camera = self._model.camera(self._cameras.camera_id("front"))
        rotation, quaternion = np.zeros((3, 3)), np.zeros(4)
        mujoco.mju_quat2Mat(rotation.ravel(), camera.quat)
        # The pivot is the point of the optical axis that lies over the workspace's middle.
        offset = rotation[:, 2] * (camera.pos[0] - self._workspace[0]) / rotation[0, 2]
        mujoco.mju_mat2Quat(quaternion, (orbit @ rotation @ aim).ravel())
        self._write(camera.pos, ..., camera.pos - offset + zoom * orbit @ offset)
        self._write(camera.quat, ..., quaternion)

    def draw_rectangle(self, area: Box, height: float) -> None:
        """White, inside a dark line that keeps it visible on a white table."""
        for name, margin, lift, grey in zip(MARKER_SITES, (0.003, 0), (0.0004, 0.0008), (0.1, 1.0), strict=True):
            site = self._model.site(name)
            self._write(site.pos, ..., (*area.centre[:2], height + lift))
            self._write(site.size, slice(2), area.half_size[:2] + margin)
            self._write(site.rgba, ..., (grey, grey, grey, 1))
