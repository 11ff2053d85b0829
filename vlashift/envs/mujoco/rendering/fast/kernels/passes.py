"""Draws the dirty tiles of a frame's image or labels, and copies the result out of its tiles."""

from typing import Any

import numpy as np

from vlashift.envs.mujoco.rendering.fast.kernels.jit import Array, inlined, kernel
from vlashift.envs.mujoco.rendering.fast.kernels.memory import load, store, store_tile
from vlashift.envs.mujoco.rendering.fast.kernels.projection import Rect, item_rect, view_rect
from vlashift.envs.mujoco.rendering.fast.kernels.raster import clear_tile, rasterise
from vlashift.envs.mujoco.rendering.fast.kernels.records import (
    DIRECT_VIEW,
    MAX_SAMPLES,
    MIRROR_VIEW,
    TILE_SIDE,
    Frame,
    Scratch,
    Target,
)
from vlashift.envs.mujoco.rendering.fast.kernels.shade import shade
from vlashift.envs.mujoco.rendering.fast.kernels.simd import LANE_COUNT, broadcast
from vlashift.envs.mujoco.rendering.fast.kernels.surfaces import set_up_surfaces
from vlashift.envs.mujoco.rendering.fast.kernels.vectors import dot, subtract, vector

_LAST = 1e6
"""This is more than any squared distance in a scene, in square metres."""


@kernel
def draw_image(frame: Frame, mipmaps: Array, sky_colour: int, scratch: Scratch, tiles: Array, rgb: Array) -> None:
    """Draw the reflection, and then the scene, whose mirror shows it.

    Args:
        frame: What to draw.
        mipmaps: The table that `sampling` describes.
        sky_colour: The packed colour of a pixel that sees nothing.
        scratch: The thread's working memory.
        tiles: The image as it was last drawn, which this brings up to date.
        rgb: The uint8 array to copy it to, of shape (height, width, 3), with both sides rounded up to whole tiles.
    """
    for index in (MIRROR_VIEW, DIRECT_VIEW):
        is_direct = index == DIRECT_VIEW
        view = frame.views[index]
        samples = MAX_SAMPLES if is_direct else 1
        image = tiles if is_direct else scratch.reflection
        background = sky_colour if is_direct else 0
        skipped_item = -1 if is_direct else frame.mirror
        left, top, right, bottom = _dirty_rect(frame, view)
        if top < bottom:
            _sort_items(frame, view, scratch, True)
        band_rows = len(scratch.ids) // (samples * view.tiles_across)
        for band_top in range(top, bottom, band_rows):
            band = (left, band_top, right, min(band_top + band_rows, bottom))
            target = Target(samples, band_top * view.tiles_across, scratch.inverse_depth, scratch.ids)
            _draw_band(frame, view, band, skipped_item, mipmaps, background, target, scratch, image)

    tiles_across = frame.views[DIRECT_VIEW].tiles_across
    stride = 3 * rgb.shape[1]
    for row in range(rgb.shape[0] // TILE_SIDE):
        for column in range(tiles_across):
            tile = load(tiles, (row * tiles_across + column) * LANE_COUNT)
            store_tile(rgb, TILE_SIDE * (row * stride + 3 * column), stride, tile)


@kernel
def draw_labels(frame: Frame, scratch: Scratch, target: Target, geom_ids: Array, depth: Array) -> None:
    """Draw the id and the depth of the geom at each pixel's centre. Sites are left out.

    Args:
        frame: What to draw.
        scratch: The thread's working memory.
        target: The labels as they were last drawn, with one sample, which this brings up to date.
        geom_ids: The array to copy the ids to, with both sides rounded up to whole tiles.
        depth: The array of that shape for the depth, in metres.
    """
    view = frame.views[DIRECT_VIEW]
    rect = _dirty_rect(frame, view)
    for tile in range(len(frame.dirty)):
        if frame.dirty[tile]:
            clear_tile(target, tile)
    _sort_items(frame, view, scratch, False)
    for position in range(len(frame.items)):
        index = np.int64(scratch.order[position])
        if frame.items[index].geom >= 0:
            rasterise(frame, index, view, target, rect, scratch, (np.int64(0), np.int64(0)), frame.items[index].geom)

    stride = depth.shape[1]
    for row in range(depth.shape[0] // TILE_SIDE):
        for column in range(view.tiles_across):
            source = (row * view.tiles_across + column) * LANE_COUNT
            start = TILE_SIDE * (row * stride + column)
            store_tile(geom_ids, start, stride, load(target.ids, source))
            store_tile(depth, start, stride, 1 / max(load(target.inverse_depth, source), 1 / view.far))


@inlined
def _draw_band(
    frame: Frame,
    view: Any,
    rect: Rect,
    skipped_item: int,
    mipmaps: Array,
    background: int,
    target: Target,
    scratch: Scratch,
    image: Array,
) -> None:
    """Rasterise and shade a rectangle: the opaque items in one pass, then each transparent one in its own."""
    for row in range(rect[1], rect[3]):
        for tile in range(row * view.tiles_across + rect[0], row * view.tiles_across + rect[2]):
            if frame.dirty[tile]:
                clear_tile(target, tile)
                store(image, tile * LANE_COUNT, broadcast(background))

    item_count = len(frame.items)
    # Each of these is a number of listed triangles, and the next triangle id.
    drawn = shaded = (np.int64(0), np.int64(0))
    for position in range(item_count):
        index = np.int64(scratch.order[position])
        item = frame.items[index]
        if index != skipped_item:
            drawn = rasterise(frame, index, view, target, rect, scratch, drawn, np.int64(-1))
        pass_goes_on = position + 1 < item_count and frame.items[scratch.order[position + 1]].is_opaque
        if drawn[0] > shaded[0] and not pass_goes_on:
            pass_rect = rect if item.is_opaque else item_rect(item, view, rect)
            # MuJoCo draws a transparent item twice over.
            opacity = 1.0 if item.is_opaque else 1 - (1 - item.rgba[3]) ** 2
            set_up_surfaces(frame, view, mipmaps, scratch, shaded[0], drawn[0])
            shade(view, mipmaps, target, frame.dirty, pass_rect, scratch, shaded[1], opacity, image)
            shaded = drawn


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
def _sort_items(frame: Frame, view: Any, scratch: Scratch, blends: bool) -> None:
    """Fill `scratch.order` with the items from front to back, so that hidden ones can be skipped.

    If the view blends, the transparent items follow the others, from back to front. Of two items in one place, the
    later comes first, and so wins as it does in OpenGL.
    """
    for index in range(len(frame.items)):
        item = frame.items[index]
        offset = subtract(vector(item.position), vector(view.eye))
        key = min(_LAST, dot(offset, offset))
        if blends and not item.is_opaque:
            key = 3 * _LAST - key
        position = index
        while position > 0 and scratch.sort_keys[position - 1] >= key:
            scratch.sort_keys[position] = scratch.sort_keys[position - 1]
            scratch.order[position] = scratch.order[position - 1]
            position -= 1
        scratch.sort_keys[position] = key
        scratch.order[position] = index
