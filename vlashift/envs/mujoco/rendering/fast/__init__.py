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
from vlashift.envs.mujoco.rendering.fast.buffers import aligned_zeros, allocate_z_buffer, thread_scratch
from vlashift.envs.mujoco.rendering.fast.items import ItemReader
from vlashift.envs.mujoco.rendering.fast.kernels.jit import Array
from vlashift.envs.mujoco.rendering.fast.kernels.passes import draw_frame
from vlashift.envs.mujoco.rendering.fast.kernels.poses import pose_frame
from vlashift.envs.mujoco.rendering.fast.kernels.records import (
    DIRECT_VIEW,
    MIRROR_VIEW,
    TILE_SIDE,
    VIEW,
    Frame,
    ZBuffer,
)
from vlashift.envs.mujoco.rendering.fast.kernels.simd import LANE_COUNT
from vlashift.envs.mujoco.rendering.fast.textures import Textures


class Product(NamedTuple):
    """What a call draws.

    Attributes:
        has_image: Whether it draws the image.
        has_labels: Whether it draws the geom ids and the depth.
        max_error: How far a simplified mesh may stray from the full one, in pixels.
    """

    has_image: bool
    has_labels: bool
    max_error: float


IMAGE = Product(has_image=True, has_labels=False, max_error=0.5)
IMAGE_WITH_LABELS = IMAGE._replace(has_labels=True)
LABELS = Product(has_image=False, has_labels=True, max_error=0.005)
"""Labels that are drawn alone are as good as exact."""
MAX_LABEL_ERROR = 0.001
"""Labels take a finer mesh than the image where its error would be above this, in metres. Half a pixel can be 7 mm."""
REFLECTION_COARSENESS = 2
"""A mesh may stray this many times as far in the reflection."""

# Textures keep their mipmap levels up to the larger of two sizes: a number of texels, or a multiple of the image's.
TEXTURE_SIZE_LIMIT = 1300
TEXELS_PER_PIXEL_LIMIT = 4


@dataclass
class _Canvas:
    """What one camera last drew of one `Product`.

    Attributes:
        frame: What it was drawn from.
        colours: The tiles of the image, or none.
        labels: The tiles of the labels, or none.
        viewpoint: The bytes of the poses of the camera and the lights. It is empty until the tiles are drawn.
    """

    frame: Frame
    colours: Array
    labels: ZBuffer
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
        self._canvases: dict[tuple[int, Product], _Canvas] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """Make a copy start afresh, because the records hold the addresses of this one's meshes and textures."""
        return FastRenderer, (self._model, self._height, self._width)

    def render_image(self, data: mujoco.MjData, camera: int) -> Array:
        """Render an upright uint8 RGB image."""
        return self._render(data, camera, IMAGE)[0]

    def render_labels(self, data: mujoco.MjData, camera: int) -> tuple[Array, Array]:
        """Render each pixel's geom id and its depth in metres."""
        return self._render(data, camera, LABELS)[1:]

    def render_with_labels(self, data: mujoco.MjData, camera: int) -> tuple[Array, Array, Array]:
        """Render an image, and each pixel's geom id and depth."""
        return self._render(data, camera, IMAGE_WITH_LABELS)

    def reload_texture(self, texture: int) -> None:
        """Let go of a changed texture's mipmaps, and forget the frames that were drawn with them."""
        self._canvases.clear()
        self._textures.forget(texture)

    def close(self) -> None:
        """Forget the cameras' last frames, and let go of the meshes and textures."""
        self._canvases.clear()
        self._reader = ItemReader(self._model)
        self._textures = Textures(self._model, self._textures.max_size)

    def _render(self, data: mujoco.MjData, camera: int, product: Product) -> tuple[Array, Array, Array]:
        """Return the image, the geom ids and the depth. Those that are not in the product have no rows."""
        reader = self._reader
        textures = self._textures
        if reader.is_stale():
            self._canvases.clear()
            reader.read()
            release_unedited_pages(self._model)
        if product.has_image and textures.load(reader.textures):
            release_unedited_pages(self._model)

        # The canvas is taken out while it is drawn over, so that an interruption leaves no half-drawn one behind.
        canvas = self._canvases.pop((camera, product), None) or self._make_canvas(camera, product)
        self._pose(canvas, data, camera)
        height, width = self._padded_shape
        rgb = np.empty((height * product.has_image, width, 3), np.uint8)
        geom_ids = np.empty((height * product.has_labels, width), np.int32)
        depth = np.empty((height * product.has_labels, width), np.float32)
        scratch = thread_scratch(self._tile_count, len(reader.items), reader.max_triangles)
        outputs = (rgb, geom_ids, depth)
        draw_frame(canvas.frame, textures.mipmaps, textures.sky_colour, scratch, canvas.colours, canvas.labels, outputs)
        self._canvases[camera, product] = canvas
        return self._crop(rgb), self._crop(geom_ids), self._crop(depth)

    def _pose(self, canvas: _Canvas, data: mujoco.MjData, camera: int) -> None:
        """Bring a canvas's frame up to date, and mark the tiles to draw."""
        camera_pose = (data.cam_xpos[camera], data.cam_xmat[camera])
        light_poses = (data.light_xpos, data.light_xdir)
        viewpoint = b"".join(camera_pose + light_poses)
        geom_poses = (data.geom_xpos, data.geom_xmat)
        site_poses = (data.site_xpos, data.site_xmat)
        pose_frame(canvas.frame, viewpoint != canvas.viewpoint, camera_pose, geom_poses, site_poses, light_poses)
        canvas.viewpoint = viewpoint

    def _make_canvas(self, camera: int, product: Product) -> _Canvas:
        """Make a canvas on which nothing is drawn yet."""
        reader = self._reader
        frame = Frame(
            items=reader.items.copy(),
            mirror=reader.mirror if product.has_image else -1,
            lights=reader.lights.copy(),
            views=self._make_views(camera, product.max_error),
            dirty=np.ones(self._tile_count + TILE_SIDE * (self._tiles_across + 1), bool)[: self._tile_count],
        )
        colours = aligned_zeros((self._tile_count * product.has_image, LANE_COUNT), "i4")
        return _Canvas(frame, colours, allocate_z_buffer(self._tile_count * product.has_labels))

    def _make_views(self, camera: int, max_error: float) -> Array:
        """Return a camera's two `VIEW` records, with all that does not depend on a pose."""
        model = self._model
        focal_length = self._height / 2 / math.tan(math.radians(model.cam_fovy[camera]) / 2)
        near = model.vis.map.znear * model.stat.extent
        views = np.zeros(2, VIEW)
        views["clip_plane"] = (0, 0, 1 / near)
        views["near"] = near
        views["far"] = model.vis.map.zfar * model.stat.extent
        views["focal_length"] = focal_length
        views["tolerance"] = max_error / focal_length
        views["max_label_error"] = MAX_LABEL_ERROR
        views["brightness"] = 1
        views["winding"] = 1
        views["width"] = self._width
        views["height"] = self._height
        views["tiles_across"] = self._tiles_across
        views["rect"][DIRECT_VIEW] = (0, 0, self._tiles_across, self._tiles_down)
        views["winding"][MIRROR_VIEW] = -1
        views["tolerance"][MIRROR_VIEW] *= REFLECTION_COARSENESS
        return views

    def _crop(self, padded: Array) -> Array:
        """Cut an array of whole tiles down to the image's size."""
        return np.ascontiguousarray(padded[: self._height, : self._width])
