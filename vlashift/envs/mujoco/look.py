"""The edits to a MuJoCo model that change pixels and nothing else."""

from collections.abc import Callable
from typing import NamedTuple

import mujoco
import numpy as np
from PIL import Image

from vlashift.core.box import Box
from vlashift.core.scene import BACKDROP
from vlashift.envs.mujoco.cameras import Cameras
from vlashift.envs.mujoco.simulator import MARKER_BORDER_SITE, MARKER_SITE, VISUAL_GROUP, Simulator

COLOUR_TEXTURE = mujoco.mjtTextureRole.mjTEXROLE_RGB
NO_ID = -1
"""MuJoCo's id for a material or texture that is absent."""


class Cover(NamedTuple):
    """An RGB pattern that is blended over the texture with this id."""

    texture: int
    pattern: np.ndarray
    opacity: float


class MujocoLook:
    """The `Look` of a MuJoCo scene.

    Args:
        simulator: The simulator whose model is edited. Its next reset undoes the edits.
        cameras: Its cameras, whose renderer must be told of changed textures.
        geom_mask: Returns which of the model's geoms belong to an object, or to `BACKDROP`.

    Attributes:
        covers: The patterns that lie over textures at present. They are kept apart from the log of other edits,
            because a saved state can hold a pattern in a thousandth of its texture's size.
    """

    def __init__(self, simulator: Simulator, cameras: Cameras, geom_mask: Callable[[str], np.ndarray]) -> None:
        self._model = simulator.model
        self._edits = simulator.edits
        self._cameras = cameras
        self._geom_mask = geom_mask
        self._workspace_centre = simulator.reach.moved(simulator.base_position).centre
        self._original_texels: dict[int, np.ndarray] = {}
        self.covers: list[Cover] = []

    def after_undo(self) -> None:
        """Restore the textures, once a reset has undone the other edits."""
        self.set_covers([])

    def undo(self, edit: str) -> None:
        """Take back every call of one method since the reset."""
        if edit == "cover_backdrop":
            self.set_covers([])
        else:
            self._edits.undo(_tag(edit))

    def set_covers(self, covers: list[Cover]) -> None:
        """Give the textures exactly these covers. With none, they are as the model was built."""
        if len(covers) == len(self.covers) and all(map(_are_equal, covers, self.covers)):
            return
        while self._original_texels:
            texture, original = self._original_texels.popitem()
            self._texels(texture)[:] = original
            self._cameras.reload_texture(texture)
        self.covers = []
        for cover in covers:
            self._blend_into_texture(cover)

    def paint(self, name: str, colour: np.ndarray, keep_texture: bool) -> None:
        """Give an object's visual geoms an RGB colour, and keep their transparency."""
        model = self._model
        geoms = self._geom_mask(name) & (model.geom_group == VISUAL_GROUP)
        materials = model.geom_matid[geoms]
        material_alpha = np.where(materials != NO_ID, model.mat_rgba[materials, 3], 1)
        alpha = material_alpha * model.geom_rgba[geoms, 3]
        rgb = np.tile(colour, (len(alpha), 1))
        # A geom's own colour overrides its material's, and multiplies the texture.
        self._edits.write(model.geom_rgba, geoms, np.column_stack([rgb, alpha]), _tag("paint"))
        if not keep_texture:
            self._edits.write(model.geom_matid, geoms, NO_ID, _tag("paint"))

    def cover_backdrop(self, pattern: Callable[[], np.ndarray], opacity: float) -> None:
        """Blend a pattern over each texture of the backdrop that no object or robot shares."""
        backdrop = self._geom_mask(BACKDROP)
        for texture in sorted(self._textures_of(backdrop) - self._textures_of(~backdrop)):
            self._blend_into_texture(Cover(texture, pattern().copy(), opacity))

    def relight(self, gain: np.ndarray, turn: np.ndarray) -> None:
        """Scale the colours of the lights and the headlight, and rotate the lights about the workspace's centre."""
        model = self._model
        headlight = model.vis.headlight
        for colours in (model.light_diffuse, model.light_specular, headlight.diffuse, headlight.ambient):
            self._edits.write(colours, ..., colours * gain, _tag("relight"))
        centre = self._workspace_centre
        self._edits.write(model.light_dir, ..., model.light_dir @ turn.T, _tag("relight"))
        self._edits.write(model.light_pos, ..., (model.light_pos - centre) @ turn.T + centre, _tag("relight"))

    def move_camera(self, orbit: np.ndarray, zoom: float, aim: np.ndarray) -> None:
        """Move the front camera about the point of its optical axis that has the x of the workspace's centre."""
        camera = self._model.camera(self._cameras.camera_id("front"))
        rotation = np.zeros((3, 3))
        mujoco.mju_quat2Mat(rotation.ravel(), camera.quat)
        optical_axis = rotation[:, 2]
        pivot_to_camera = optical_axis * (camera.pos[0] - self._workspace_centre[0]) / optical_axis[0]
        pivot = camera.pos - pivot_to_camera
        quaternion = np.zeros(4)
        mujoco.mju_mat2Quat(quaternion, (orbit @ rotation @ aim).ravel())
        self._edits.write(camera.pos, ..., pivot + zoom * orbit @ pivot_to_camera, _tag("move_camera"))
        self._edits.write(camera.quat, ..., quaternion, _tag("move_camera"))

    def draw_rectangle(self, area: Box, height: float) -> None:
        """Draw a white rectangle, inside a dark border that keeps it visible on a white table.

        Args:
            area: The box whose footprint is drawn.
            height: The world z of the surface to draw on, in metres.
        """
        self._show_flat_site(MARKER_BORDER_SITE, area, height + 0.0004, margin=0.003, grey=0.1)
        self._show_flat_site(MARKER_SITE, area, height + 0.0008, margin=0, grey=1.0)

    def _textures_of(self, geoms: np.ndarray) -> set[int]:
        """Return the ids of the colour textures on the visual geoms in a mask."""
        model = self._model
        has_material = geoms & (model.geom_group == VISUAL_GROUP) & (model.geom_matid != NO_ID)
        materials = model.geom_matid[has_material]
        return set(model.mat_texid[materials, COLOUR_TEXTURE].tolist()) - {NO_ID}

    def _texels(self, texture: int) -> np.ndarray:
        """Return a writable view of a texture's pixels, of shape (height, width, channels)."""
        model = self._model
        shape = (model.tex_height[texture], model.tex_width[texture], model.tex_nchannel[texture])
        start = model.tex_adr[texture]
        return model.tex_data[start : start + np.prod(shape)].reshape(shape)

    def _blend_into_texture(self, cover: Cover) -> None:
        """Blend a pattern over one of the model's textures."""
        texels = self._texels(cover.texture)
        if cover.texture not in self._original_texels:
            self._original_texels[cover.texture] = texels.copy()
        self.covers.append(cover)
        below = Image.fromarray(texels)
        overlay = Image.fromarray(cover.pattern).resize(below.size, Image.Resampling.BILINEAR).convert(below.mode)
        texels[:] = np.asarray(Image.blend(below, overlay, cover.opacity))
        self._cameras.reload_texture(cover.texture)

    def _show_flat_site(self, name: str, area: Box, height: float, margin: float, grey: float) -> None:
        """Lay a site over an area's footprint, grown by a margin, and make it opaque."""
        site = self._model.site(name)
        self._edits.write(site.pos, ..., (*area.centre[:2], height))
        self._edits.write(site.size, slice(2), area.half_size[:2] + margin)
        self._edits.write(site.rgba, ..., (grey, grey, grey, 1))


def _tag(edit: str) -> str:
    """Return the tag of a method's edits. Other tags are the names of objects, which hold no space."""
    return f"look {edit}"


def _are_equal(cover: Cover, other: Cover) -> bool:
    """Say whether two covers lay the same pattern over the same texture."""
    is_alike = (cover.texture, cover.opacity) == (other.texture, other.opacity)
    return is_alike and np.array_equal(cover.pattern, other.pattern)
