"""Draws the dirty tiles of a frame's image and labels, and copies the result out of its tiles."""

from typing import Any

import numpy as np

from vlashift.envs.mujoco.rendering.fast.kernels.jit import Array, inlined, kernel
from vlashift.envs.mujoco.rendering.fast.kernels.memory import load, store, store_tile
from vlashift.envs.mujoco.rendering.fast.kernels.projection import Rect, item_rect, select_levels, view_rect
from vlashift.envs.mujoco.rendering.fast.kernels.raster import clear_samples, rasterise
from vlashift.envs.mujoco.rendering.fast.kernels.records import (
    DIRECT_VIEW,
    MAX_SAMPLES,
    MIRROR_VIEW,
    TILE_SIDE,
    Frame,
    Scratch,
    Target,
    ZBuffer,
)
from vlashift.envs.mujoco.rendering.fast.kernels.shade import shade
from vlashift.envs.mujoco.rendering.fast.kernels.simd import LANE_COUNT, broadcast
from vlashift.envs.mujoco.rendering.fast.kernels.surfaces import set_up_surfaces
from vlashift.envs.mujoco.rendering.fast.kernels.vectors import dot, subtract, vector

_LAST = 1e6
"""This is more than any squared distance in a scene, in square metres."""


@kernel
def draw_frame(
    frame: Frame,
    mipmaps: Array,
    sky_colour: int,
    scratch: Scratch,
    colours: Array,
    labels: ZBuffer,
    outputs: tuple[Array, Array, Array],
) -> None:
    """Draw the reflection, and then the scene, whose mirror shows it.

    Args:
        frame: What to draw.
        mipmaps: The table that `sampling` describes.
        sky_colour: The packed colour of a pixel that sees nothing.
        scratch: The thread's working memory.
        colours: The tiles of the image as it was last drawn, which this brings up to date. With none, it is not drawn.
        labels: Likewise, the geom at each pixel's centre. Sites are left out.
        outputs: The arrays to copy the RGB, the geom ids and the depth to, with both sides rounded up to whole tiles.
    """
    for index in (MIRROR_VIEW, DIRECT_VIEW):
        is_direct = index == DIRECT_VIEW
        view = frame.views[index]
        samples = (MAX_SAMPLES if len(colours) else 0) if is_direct else 1
        view_labels = labels if is_direct else ZBuffer(labels.inverse_depth[:0], labels.ids[:0])
        image = colours if is_direct else scratch.reflection
        background = sky_colour if is_direct else 0
        skipped_item = -1 if is_direct else frame.mirror
        left, top, right, bottom = _dirty_rect(frame, view)
        if top < bottom:
            _sort_items(frame, view, scratch)
        band_rows = len(scratch.band.ids) // (max(samples, 1) * view.tiles_across)
        for band_top in range(top, bottom, band_rows):
            band = (left, band_top, right, min(band_top + band_rows, bottom))
            target = Target(scratch.band, band_top * view.tiles_across, samples, view_labels, -1)
            _clear_band(frame, view, band, background, target, image)
            _draw_band(frame, view, band, skipped_item, mipmaps, target, scratch, image)
    _copy_out(frame.views[DIRECT_VIEW], colours, labels, outputs)


@inlined
def _clear_band(frame: Frame, view: Any, rect: Rect, background: int, target: Target, image: Array) -> None:
    """Make the dirty tiles of a rectangle show nothing."""
    for row in range(rect[1], rect[3]):
        for tile in range(row * view.tiles_across + rect[0], row * view.tiles_across + rect[2]):
            if not frame.dirty[np.uint64(tile)]:
                continue
            for sample in range(target.samples):
                clear_samples(target.image, (tile - target.first_tile) * target.samples + sample)
            if target.samples:
                store(image, tile * LANE_COUNT, broadcast(background))
            if len(target.labels.ids):
                clear_samples(target.labels, tile)


@inlined
def _draw_band(
    frame: Frame,
    view: Any,
    rect: Rect,
    skipped_item: int,
    mipmaps: Array,
    target: Target,
    scratch: Scratch,
    image: Array,
) -> None:
    """Rasterise and shade a rectangle: the opaque items in one pass, then each transparent one in its own."""
    item_count = len(frame.items)
    # Each of these is a number of listed triangles, and the next triangle id.
    drawn = shaded = (np.int64(0), np.int64(0))
    for position in range(item_count):
        index = np.int64(scratch.order[position])
        item = frame.items[index]
        if index != skipped_item:
            drawn = _draw_item(frame, index, view, target, rect, scratch, drawn)
        pass_goes_on = position + 1 < item_count and frame.items[scratch.order[position + 1]].is_opaque
        if drawn[0] > shaded[0] and not pass_goes_on:
            pass_rect = rect if item.is_opaque else item_rect(item, view, rect)
            # MuJoCo draws a transparent item twice over.
            opacity = 1.0 if item.is_opaque else 1 - (1 - item.rgba[3]) ** 2
            set_up_surfaces(frame, view, mipmaps, scratch, shaded[0], drawn[0])
            shade(view, mipmaps, target, frame.dirty, pass_rect, scratch, shaded[1], opacity, image)
            shaded = drawn


@inlined
def _draw_item(
    frame: Frame, index: int, view: Any, target: Target, rect: Rect, scratch: Scratch, drawn: tuple[int, int]
) -> tuple[int, int]:
    """Rasterise one item for the image and for the labels: at once, unless the labels need a finer mesh."""
    item = frame.items[index]
    image_level, label_level = select_levels(item, view)
    samples = target.samples
    geom = item.geom if len(target.labels.ids) else -1
    while samples or geom >= 0:
        level = image_level if samples else label_level
        pass_geom = geom if level == label_level else -1
        pass_target = Target(target.image, target.first_tile, samples, target.labels, pass_geom)
        drawn = rasterise(frame, index, level, view, pass_target, rect, scratch, drawn)
        samples = 0
        geom = -1 if level == label_level else geom
    return drawn


@inlined
def _copy_out(view: Any, colours: Array, labels: ZBuffer, outputs: tuple[Array, Array, Array]) -> None:
    """Copy the tiles of the image and of the labels into arrays that are stored row by row."""
    rgb, geom_ids, depth = outputs
    _, _, tiles_across, tiles_down = view_rect(view)
    stride = TILE_SIDE * tiles_across
    min_inverse_depth = broadcast(1 / view.far)
    for row in range(tiles_down):
        for column in range(tiles_across):
            source = (row * tiles_across + column) * LANE_COUNT
            start = TILE_SIDE * (row * stride + column)
            if len(colours):
                store_tile(rgb, 3 * start, 3 * stride, load(colours, source))
            if len(labels.ids):
                store_tile(geom_ids, start, stride, load(labels.ids, source))
                store_tile(depth, start, stride, 1 / max(load(labels.inverse_depth, source), min_inverse_depth))


@inlined
def _dirty_rect(frame: Frame, view: Any) -> Rect:
    """Return the rectangle around a view's dirty tiles. If it has none, the top is not above the bottom."""
    view_left, view_top, view_right, view_bottom = view_rect(view)
    left = view_right
    top = view_bottom
    right = view_left
    bottom = view_top
    for row in range(view_top, view_bottom):
        for column in range(view_left, view_right):
            if frame.dirty[np.uint64(row * view.tiles_across + column)]:
                left = min(left, column)
                top = min(top, row)
                right = max(right, column + 1)
                bottom = row + 1
    return left, top, right, bottom


@inlined
def _sort_items(frame: Frame, view: Any, scratch: Scratch) -> None:
    """Fill `scratch.order` with the items from front to back, so that hidden ones can be skipped.

    The transparent items follow the others, from back to front. Of two items in one place, the
    later comes first, and so wins as it does in OpenGL.
    """
    for index in range(len(frame.items)):
        item = frame.items[index]
        offset = subtract(vector(item.position), vector(view.eye))
        key = min(_LAST, dot(offset, offset))
        if not item.is_opaque:
            key = 3 * _LAST - key
        position = index
        while position > 0 and scratch.sort_keys[position - 1] >= key:
            scratch.sort_keys[position] = scratch.sort_keys[position - 1]
            scratch.order[position] = scratch.order[position - 1]
            position -= 1
        scratch.sort_keys[position] = key
        scratch.order[position] = index
