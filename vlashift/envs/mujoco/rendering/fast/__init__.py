"""A software rasteriser that imitates MuJoCo's look on the CPU, with no OpenGL.

A frame passes through these modules in turn:

1. `items`, `views` and `lighting` read what to draw, the camera and the lights from the live model.
2. `projection` finds where each item falls on the screen, and which level of detail of its mesh it needs there.
3. `raster` fills a visibility buffer, which records the triangle that each sample sees.
4. `surfaces` lights the corners of the drawn triangles, and sets up their attributes for interpolation.
5. `shade` colours each pixel from those attributes and from `textures`.

Each camera keeps its last frame, and redraws only the rectangles in which something changed.
"""

from typing import NamedTuple

import mujoco
import numpy as np

from vlashift.envs.mujoco.rendering.fast.items import ItemReader
from vlashift.envs.mujoco.rendering.fast.jit import Array
from vlashift.envs.mujoco.rendering.fast.lighting import read_lights
from vlashift.envs.mujoco.rendering.fast.projection import EMPTY_RECT, Rect, bounding_rect, intersect_rects, rect_slices
from vlashift.envs.mujoco.rendering.fast.raster import (
    FOUR_SAMPLES,
    ONE_SAMPLE,
    RenderTarget,
    aligned_zeros,
    padded_width,
    rasterise,
)
from vlashift.envs.mujoco.rendering.fast.shade import draw_items, unpack_image
from vlashift.envs.mujoco.rendering.fast.surfaces import allocate_surfaces
from vlashift.envs.mujoco.rendering.fast.textures import build_textures, sky_colour, upload_texture
from vlashift.envs.mujoco.rendering.fast.views import read_view, reflect_view

# A simplified mesh may stray this many pixels from the full one in an image, in a reflection and in labels.
IMAGE_ERROR = 0.5
REFLECTION_ERROR = 1.0
LABEL_ERROR = 0.005

# Textures keep their mipmap levels up to the larger of two sizes: a number of texels, or a multiple of the image's.
TEXTURE_SIZE_LIMIT = 1300
TEXELS_PER_PIXEL_LIMIT = 4


class Frame(NamedTuple):
    """An image, and all that it is drawn from.

    Attributes:
        view: An array of one `VIEW` record.
        lights: The `LIGHT` records.
        items: The `ITEM` records.
        image: Packed RGB, of shape (height, padded width).
    """

    view: Array
    lights: Array
    items: Array
    image: Array


class FastRenderer:
    """A `Renderer` that rasterises on the CPU, and redraws only what changed since a camera's last frame.

    Args:
        model: The model to draw.
        height: The height of the images, in pixels.
        width: The width of the images, in pixels.
    """

    def __init__(self, model: mujoco.MjModel, height: int, width: int) -> None:
        self._model = model
        self._height = height
        self._width = width
        self._full_rect = (0, 0, padded_width(width), height)
        self._reader = ItemReader(model)
        self._mesh = self._reader.mesh
        max_texture_size = max(TEXTURE_SIZE_LIMIT, TEXELS_PER_PIXEL_LIMIT * max(height, width))
        self._textures = build_textures(model, max_texture_size)
        self._sky_colour = sky_colour(model)
        surfaces = allocate_surfaces(self._reader.max_triangles)
        self._multisample_target = RenderTarget.allocate(FOUR_SAMPLES, height, width, self._mesh, surfaces)
        self._single_sample_target = RenderTarget.allocate(ONE_SAMPLE, height, width, self._mesh, surfaces)
        self._reflection = aligned_zeros((height, padded_width(width)), "i4")
        self._last_frames: dict[int, Frame] = {}

    def render_image(self, data: mujoco.MjData, camera: int) -> Array:
        """Render an upright uint8 RGB image."""
        view = read_view(self._model, data, camera, self._height, self._width, IMAGE_ERROR)
        lights = read_lights(self._model, data, camera)
        items = self._reader.read(data)
        mirror_rect, mirror_view = self._locate_mirror(items, view)

        # The last frame is taken out while it is drawn over, so that an interruption leaves no half-drawn one behind.
        last_frame = self._last_frames.pop(camera, None)
        image = aligned_zeros(self._reflection.shape, "i4") if last_frame is None else last_frame.image
        frame = Frame(view, lights, items, image)
        for rect in self._dirty_rects(last_frame, frame, mirror_rect, mirror_view):
            self._redraw(frame, rect, mirror_rect, mirror_view)
        self._last_frames[camera] = frame

        rgb = np.empty((self._height, self._width, 3), np.uint8)
        unpack_image(image, rgb)
        return rgb

    def render_labels(self, data: mujoco.MjData, camera: int) -> tuple[Array, Array]:
        """Render each pixel's geom id and its depth in metres."""
        view = read_view(self._model, data, camera, self._height, self._width, LABEL_ERROR)
        items = self._reader.read(data)
        target = self._single_sample_target
        target.clear(self._full_rect)
        geom_items = np.flatnonzero(items["geom"] >= 0)[::-1].copy()
        triangle_count = rasterise(items, geom_items, view, self._mesh, target, self._full_rect, 0)

        # A pixel with no triangle has the id -1, and so reads the -1 that is appended here.
        triangle_geoms = np.append(items["geom"][target.triangle_items[:triangle_count]], -1).astype(np.int32)
        geom_ids = triangle_geoms[target.triangle_ids[:, : self._width]]
        far = self._model.vis.map.zfar * self._model.stat.extent
        depth = 1 / np.maximum(target.inverse_depth[:, : self._width], np.float32(1 / far))
        return geom_ids, depth

    def render_with_labels(self, data: mujoco.MjData, camera: int) -> tuple[Array, Array, Array]:
        """Render an image, and each pixel's geom id and depth."""
        return self.render_image(data, camera), *self.render_labels(data, camera)

    def reload_texture(self, texture: int) -> None:
        """Rebuild a changed texture's mipmaps, and forget the frames that were drawn with the old ones."""
        upload_texture(self._textures, self._model, texture)
        self._sky_colour = sky_colour(self._model)
        self._last_frames.clear()

    def close(self) -> None:
        """Forget the cameras' last frames."""
        self._last_frames.clear()

    def _locate_mirror(self, items: Array, view: Array) -> tuple[Rect, Array | None]:
        """Return the mirror's rectangle on the screen, and the view in it, which is None if no reflection shows."""
        mirror = self._reader.mirror
        if mirror is None:
            return EMPTY_RECT, None
        rect = bounding_rect(items[mirror : mirror + 1], view)
        if rect == EMPTY_RECT:
            return EMPTY_RECT, None
        return rect, reflect_view(view, items[mirror], REFLECTION_ERROR / IMAGE_ERROR)

    def _dirty_rects(
        self, last_frame: Frame | None, frame: Frame, mirror_rect: Rect, mirror_view: Array | None
    ) -> list[Rect]:
        """Return the rectangles to redraw: around the changed items and their reflections, or else the whole image."""
        changed = None if last_frame is None else _changed_items(last_frame, frame)
        if changed is None:
            return [self._full_rect]
        rects = [bounding_rect(changed, frame.view)]
        if mirror_view is not None:
            rects.append(intersect_rects(mirror_rect, bounding_rect(changed, mirror_view)))
        return [rect for rect in rects if rect != EMPTY_RECT]

    def _redraw(self, frame: Frame, rect: Rect, mirror_rect: Rect, mirror_view: Array | None) -> None:
        """Draw one rectangle of a frame anew: first the reflection, and then the scene, whose mirror shows it."""
        self._reflection[rect_slices(rect)] = 0
        reflection_rect = intersect_rects(rect, mirror_rect)
        if mirror_view is not None and reflection_rect != EMPTY_RECT:
            reflection = Frame(mirror_view, frame.lights, frame.items, self._reflection)
            self._draw(reflection, self._single_sample_target, reflection_rect, skipped_item=self._reader.mirror)
        frame.image[rect_slices(rect)] = self._sky_colour
        self._draw(frame, self._multisample_target, rect)

    def _draw(self, frame: Frame, target: RenderTarget, rect: Rect, skipped_item: int | None = None) -> None:
        """Sort a frame's items by distance, and draw them over one rectangle of its image."""
        view, lights, items, image = frame
        opaque = self._reader.opaque
        transparent = self._reader.transparent
        if skipped_item is not None:
            opaque = opaque[opaque != skipped_item]
        # Opaque items go front to back, so hidden ones can be skipped. Transparent ones must follow, back to front.
        squared_distances = ((items["position"] - view["eye"]) ** 2).sum(axis=1)
        front_to_back = opaque[squared_distances[opaque].argsort(kind="stable")]
        back_to_front = transparent[(-squared_distances[transparent]).argsort(kind="stable")]
        order = np.concatenate([front_to_back, back_to_front])
        target.clear(rect)
        draw_items(
            items, order, len(opaque), view, lights, self._mesh, self._textures, target, rect, self._reflection, image
        )


def _changed_items(last_frame: Frame, frame: Frame) -> Array | None:
    """Return both the old and the new record of each item that changed, or None if the whole frame is out of date."""
    if (
        last_frame.view.tobytes() != frame.view.tobytes()
        or last_frame.lights.tobytes() != frame.lights.tobytes()
        or len(last_frame.items) != len(frame.items)
    ):
        return None
    before = _as_words(last_frame.items)
    after = _as_words(frame.items)
    differs = (before != after).any(axis=1)
    return np.concatenate([before[differs], after[differs]]).view(frame.items.dtype)[:, 0]


def _as_words(records: Array) -> Array:
    """View each record as a row of 64-bit words, which NumPy compares and copies more quickly than fields."""
    return records.view("u8").reshape(len(records), records.itemsize // 8)
