"""A software rasteriser that imitates MuJoCo's look on the CPU, with no OpenGL.

`items` reads what to draw from the live model, with its `meshes` and `textures`, and `kernels` draws it. A renderer's
own memory is little more than each camera's last frame, of which it redraws only the tiles in which something changed.
Meshes and textures belong to the process, and working memory to the thread.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import mujoco
import numpy as np

from vlashift.envs.mujoco.model_image import release_unedited_pages
from vlashift.envs.mujoco.rendering.fast.buffers import aligned_zeros, thread_scratch
from vlashift.envs.mujoco.rendering.fast.items import ItemReader
from vlashift.envs.mujoco.rendering.fast.kernels.jit import Array
from vlashift.envs.mujoco.rendering.fast.kernels.passes import draw_image, draw_labels
from vlashift.envs.mujoco.rendering.fast.kernels.poses import pose_frame
from vlashift.envs.mujoco.rendering.fast.kernels.records import (
    DIRECT_VIEW,
    MIRROR_VIEW,
    TILE_SIDE,
    VIEW,
    Frame,
    Scratch,
    Target,
)
from vlashift.envs.mujoco.rendering.fast.kernels.simd import LANE_COUNT
from vlashift.envs.mujoco.rendering.fast.textures import Textures


class Detail(NamedTuple):
    """How far a simplified mesh may stray from the full one: by the lesser of these two."""

    pixels: float
    metres: float = math.inf


IMAGE_DETAIL = Detail(pixels=0.5)
MASK_DETAIL = Detail(pixels=0.005)
"""Labels that are drawn alone are as good as exact."""
SENSOR_DETAIL = Detail(pixels=0.5, metres=0.001)
"""Labels that go with each image must be quick, and yet keep within millimetres of the surface at any image size."""
REFLECTION_COARSENESS = 2
"""A mesh may stray this many times as far in the reflection."""

# Textures keep their mipmap levels up to the larger of two sizes: a number of texels, or a multiple of the image's.
TEXTURE_SIZE_LIMIT = 1300
TEXELS_PER_PIXEL_LIMIT = 4


@dataclass
class _Canvas:
    """What one camera last drew at one `Detail`.

    Attributes:
        frame: What it was drawn from.
        tiles: The packed colours, or for labels the geom ids.
        inverse_depth: The inverse depth, which only labels fill.
        viewpoint: The bytes of the poses of the camera and the lights. It is empty until the tiles are drawn.
    """

    frame: Frame
    tiles: Array
    inverse_depth: Array
    viewpoint: bytes = b""


class FastRenderer:
    """A `Renderer` that rasterises on the CPU, and redraws only what changed since a camera's last frame.

    Any thread may use it, one at a time. It releases the GIL while it draws.

    Args:
        model: The model to draw.
        height: The height of the images, in pixels.
        width: The width of the images, in pixels.
    """

    def __init__(self, model: mujoco.MjModel, height: int, width: int) -> None:
        self._model = model
        self._height = height
        self._width = width
        self._tiles_across = math.ceil(width / TILE_SIDE)
        self._tiles_down = math.ceil(height / TILE_SIDE)
        self._tile_count = self._tiles_across * self._tiles_down
        self._padded_shape = (TILE_SIDE * self._tiles_down, TILE_SIDE * self._tiles_across)
        self._reader = ItemReader(model)
        self._textures = Textures(model, max(TEXTURE_SIZE_LIMIT, TEXELS_PER_PIXEL_LIMIT * max(height, width)))
        self._canvases: dict[tuple[int, Detail], _Canvas] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """Make a copy start afresh, because the records hold the addresses of this one's meshes and textures."""
        return FastRenderer, (self._model, self._height, self._width)

    def render_image(self, data: mujoco.MjData, camera: int) -> Array:
        """Render an upright uint8 RGB image."""
        self._refresh()
        textures = self._textures
        if textures.load(self._reader.textures):
            release_unedited_pages(self._model)
        canvas = self._take_canvas(data, camera, IMAGE_DETAIL)
        rgb = np.empty((*self._padded_shape, 3), np.uint8)
        draw_image(canvas.frame, textures.mipmaps, textures.sky_colour, self._scratch(), canvas.tiles, rgb)
        self._canvases[camera, IMAGE_DETAIL] = canvas
        return self._crop(rgb)

    def render_labels(self, data: mujoco.MjData, camera: int) -> tuple[Array, Array]:
        """Render each pixel's geom id and its depth in metres."""
        self._refresh()
        return self._draw_labels(data, camera, MASK_DETAIL)

    def render_with_labels(self, data: mujoco.MjData, camera: int) -> tuple[Array, Array, Array]:
        """Render an image, and each pixel's geom id and depth."""
        # The image's own samples would not do: none is at a pixel's centre, and its meshes stray by half a pixel.
        return self.render_image(data, camera), *self._draw_labels(data, camera, SENSOR_DETAIL)

    def reload_texture(self, texture: int) -> None:
        """Let go of a changed texture's mipmaps, and forget the frames that were drawn with them."""
        self._canvases.clear()
        self._textures.forget(texture)

    def close(self) -> None:
        """Forget the cameras' last frames, and let go of the meshes and textures."""
        self._canvases.clear()
        self._reader = ItemReader(self._model)
        self._textures = Textures(self._model, self._textures.max_size)

    def _refresh(self) -> None:
        """Read the model again if it has been edited, and then forget the frames that were drawn from it."""
        if self._reader.is_stale():
            self._canvases.clear()
            self._reader.read()
            release_unedited_pages(self._model)

    def _draw_labels(self, data: mujoco.MjData, camera: int, detail: Detail) -> tuple[Array, Array]:
        """Return the geom ids and the depth, from meshes with some detail."""
        canvas = self._take_canvas(data, camera, detail)
        geom_ids = np.empty(self._padded_shape, np.int32)
        depth = np.empty(self._padded_shape, np.float32)
        draw_labels(canvas.frame, self._scratch(), Target(1, 0, canvas.inverse_depth, canvas.tiles), geom_ids, depth)
        self._canvases[camera, detail] = canvas
        return self._crop(geom_ids), self._crop(depth)

    def _take_canvas(self, data: mujoco.MjData, camera: int, detail: Detail) -> _Canvas:
        """Pose a canvas, and take it out of the store so that an interruption leaves no half-drawn one there."""
        canvas = self._canvases.pop((camera, detail), None) or self._make_canvas(camera, detail)
        camera_pose = (data.cam_xpos[camera], data.cam_xmat[camera])
        light_poses = (data.light_xpos, data.light_xdir)
        viewpoint = b"".join(camera_pose + light_poses)
        geom_poses = (data.geom_xpos, data.geom_xmat)
        site_poses = (data.site_xpos, data.site_xmat)
        pose_frame(canvas.frame, viewpoint != canvas.viewpoint, camera_pose, geom_poses, site_poses, light_poses)
        canvas.viewpoint = viewpoint
        return canvas

    def _make_canvas(self, camera: int, detail: Detail) -> _Canvas:
        """Make a canvas on which nothing is drawn yet."""
        reader = self._reader
        is_image = detail == IMAGE_DETAIL
        frame = Frame(
            items=reader.items.copy(),
            mirror=reader.mirror if is_image else -1,
            lights=reader.lights.copy(),
            views=self._make_views(camera, detail),
            dirty=np.ones(self._tile_count + TILE_SIDE * (self._tiles_across + 1), bool)[: self._tile_count],
        )
        tiles = aligned_zeros((self._tile_count, LANE_COUNT), "i4")
        inverse_depth = aligned_zeros((0 if is_image else self._tile_count, LANE_COUNT), "f4")
        return _Canvas(frame, tiles, inverse_depth)

    def _make_views(self, camera: int, detail: Detail) -> Array:
        """Return a camera's two `VIEW` records, with all that does not depend on a pose."""
        model = self._model
        focal_length = self._height / 2 / math.tan(math.radians(model.cam_fovy[camera]) / 2)
        near = model.vis.map.znear * model.stat.extent
        views = np.zeros(2, VIEW)
        views["clip_plane"] = (0, 0, 1 / near)
        views["near"] = near
        views["far"] = model.vis.map.zfar * model.stat.extent
        views["focal_length"] = focal_length
        views["tolerance"] = detail.pixels / focal_length
        views["max_error"] = detail.metres
        views["brightness"] = 1
        views["winding"] = 1
        views["width"] = self._width
        views["height"] = self._height
        views["tiles_across"] = self._tiles_across
        views["rect"][DIRECT_VIEW] = (0, 0, self._tiles_across, self._tiles_down)
        views["winding"][MIRROR_VIEW] = -1
        views["tolerance"][MIRROR_VIEW] *= REFLECTION_COARSENESS
        return views

    def _scratch(self) -> Scratch:
        """Return the calling thread's working memory."""
        return thread_scratch(self._tile_count, len(self._reader.items), self._reader.max_triangles)

    def _crop(self, padded: Array) -> Array:
        """Cut an array of whole tiles down to the image's size."""
        return np.ascontiguousarray(padded[: self._height, : self._width])
