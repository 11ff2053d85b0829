"""Deferred shading: colours the samples in a visibility buffer, as light times texture, and resolves them to pixels.

A tile is a sum of layers. A layer has one triangle for each pixel, and so a tile that no edge crosses has one layer.
Layers wait in a queue until `sampling` has fetched their texels.
"""

import math
from typing import Any

import numpy as np

from vlashift.envs.mujoco.rendering.fast.kernels.jit import Array, inlined, subroutine
from vlashift.envs.mujoco.rendering.fast.kernels.memory import gather_four, load, store
from vlashift.envs.mujoco.rendering.fast.kernels.projection import Rect, lane_offsets
from vlashift.envs.mujoco.rendering.fast.kernels.records import MAX_MIP_LEVELS, MAX_SAMPLES, TILE_SIDE, Scratch, Target
from vlashift.envs.mujoco.rendering.fast.kernels.sampling import fetch_texels, filter_texels, request_texels, unpack_rgb
from vlashift.envs.mujoco.rendering.fast.kernels.simd import (
    LANE_COUNT,
    Lanes,
    bitmask,
    broadcast,
    multiply_add,
    reduce_max,
    to_float,
    to_int,
    where,
)
from vlashift.envs.mujoco.rendering.fast.kernels.surfaces import (
    BLUE_PLANE,
    GREEN_PLANE,
    INVERSE_DEPTH_PLANE,
    RED_PLANE,
    SURFACE_SIZE,
    U_PLANE,
    V_PLANE,
)
from vlashift.envs.mujoco.rendering.fast.kernels.vectors import Vector, add_scaled, scaled

QUEUE_LENGTH = 24
"""This many layers, with their lookups, fit in the processor's nearest cache."""
# A layer is these runs of lanes: the light's red, green and blue, whether it reflects, and its share of the pixel.
_REFLECTS = 3
_SHARE = 4
LAYER_SIZE = 5


@subroutine
def shade(
    view: Any,
    mipmaps: Array,
    target: Target,
    dirty: Array,
    rect: Rect,
    scratch: Scratch,
    first_triangle: int,
    opacity: float,
    image: Array,
) -> None:
    """Blend triangles over the dirty tiles of an image, each by the share of a pixel that it covers.

    As in multisampling, a triangle is shaded once for each pixel, at the pixel's centre.

    Args:
        view: A `VIEW` record.
        mipmaps: The table that `sampling` describes.
        target: The visibility buffer.
        dirty: Whether each tile is to be drawn.
        rect: The rectangle to stay within.
        scratch: The memory that holds the triangles' surfaces, and the reflection.
        first_triangle: The id of the first triangle to draw. All the later ones are drawn too.
        opacity: Their opacity.
        image: The tiles to blend over.
    """
    lane_x, lane_y = lane_offsets()
    queued = (0, 0)
    for row in range(rect[1], rect[3]):
        y = lane_y + to_float(broadcast(TILE_SIDE * row)) + 0.5
        for column in range(rect[0], rect[2]):
            tile = row * view.tiles_across + column
            if dirty[np.uint64(tile)]:
                x = lane_x + to_float(broadcast(TILE_SIDE * column)) + 0.5
                queued = _queue_tile(mipmaps, target, scratch, first_triangle, opacity, image, tile, x, y, queued)
            is_last = row == rect[3] - 1 and column == rect[2] - 1
            if is_last or queued[0] + MAX_SAMPLES + 1 > QUEUE_LENGTH:
                _resolve_queue(scratch, queued, image)
                queued = (0, 0)


@inlined
def _queue_tile(
    mipmaps: Array,
    target: Target,
    scratch: Scratch,
    first_triangle: int,
    opacity: float,
    image: Array,
    tile: int,
    x: Lanes,
    y: Lanes,
    queued: tuple[int, int],
) -> tuple[int, int]:
    """Queue the layers of a tile with pixels at (x, y). Return the numbers of layers and of lookups in the queue."""
    layer, lookup = queued
    start = (tile - target.first_tile) * target.samples * LANE_COUNT
    # With one sample, all four loads read that one.
    sample_stride = LANE_COUNT if target.samples > 1 else 0
    id_0 = load(target.image.ids, start)
    id_1 = load(target.image.ids, start + sample_stride)
    id_2 = load(target.image.ids, start + 2 * sample_stride)
    id_3 = load(target.image.ids, start + 3 * sample_stride)
    sample_share = opacity / MAX_SAMPLES
    background_share = broadcast(1.0)

    # Each layer takes the highest id that is left among each pixel's samples, and then strikes it out.
    pixel_highest = max(max(id_0, id_1), max(id_2, id_3))
    while bitmask(pixel_highest >= first_triangle):
        tile_highest = reduce_max(pixel_highest)
        # A finished pixel borrows another pixel's triangle, which covers none of its samples.
        triangle = where(pixel_highest < first_triangle, tile_highest, pixel_highest)
        share = (
            where(id_0 == triangle, sample_share, 0.0)
            + where(id_1 == triangle, sample_share, 0.0)
            + where(id_2 == triangle, sample_share, 0.0)
            + where(id_3 == triangle, sample_share, 0.0)
        )
        if bitmask(triangle < tile_highest):
            fragment = _interpolate(scratch.surfaces, SURFACE_SIZE * triangle, x, y)
        else:
            # The pixels all share one triangle, and a plain index turns each gather into a single load.
            fragment = _interpolate(scratch.surfaces, SURFACE_SIZE * tile_highest, x, y)
        light, reflects, finest_level, (u, v, squared_footprint) = fragment
        lookup_count = 0
        if bitmask(finest_level >= MAX_MIP_LEVELS):
            lookup_count = request_texels(mipmaps, finest_level, u, v, squared_footprint, scratch, lookup)
        _store_layer(scratch, layer, tile, lookup_count, light, reflects, share)
        layer += 1
        lookup += lookup_count

        background_share = background_share - share
        id_0 = where(id_0 < pixel_highest, id_0, -1)
        id_1 = where(id_1 < pixel_highest, id_1, -1)
        id_2 = where(id_2 < pixel_highest, id_2, -1)
        id_3 = where(id_3 < pixel_highest, id_3, -1)
        pixel_highest = max(max(id_0, id_1), max(id_2, id_3))

    if layer > queued[0] and bitmask(background_share > 0):
        background = scaled(unpack_rgb(load(image, tile * LANE_COUNT)), 1 / 255)
        _store_layer(scratch, layer, tile, 0, background, broadcast(0.0), background_share)
        layer += 1
    return layer, lookup


@inlined
def _store_layer(
    scratch: Scratch, layer: int, tile: int, lookup_count: int, light: Vector, reflects: Lanes, share: Lanes
) -> None:
    """Write one layer of the queue."""
    scratch.layer_tiles[np.uint64(layer)] = tile
    scratch.layer_lookups[np.uint64(layer)] = lookup_count
    start = layer * LAYER_SIZE * LANE_COUNT
    store(scratch.layers, start, light[0])
    store(scratch.layers, start + LANE_COUNT, light[1])
    store(scratch.layers, start + 2 * LANE_COUNT, light[2])
    store(scratch.layers, start + _REFLECTS * LANE_COUNT, reflects)
    store(scratch.layers, start + _SHARE * LANE_COUNT, share)


@inlined
def _resolve_queue(scratch: Scratch, queued: tuple[int, int], image: Array) -> None:
    """Colour the queued layers, and write each tile's sum of them to the image."""
    fetch_texels(scratch, queued[1])
    lookup = 0
    last_tile = -1
    total = (broadcast(0.0), broadcast(0.0), broadcast(0.0))
    for layer in range(queued[0]):
        tile = scratch.layer_tiles[np.uint64(layer)]
        lookup_count = scratch.layer_lookups[np.uint64(layer)]
        start = layer * LAYER_SIZE * LANE_COUNT
        texel = (broadcast(255.0), broadcast(255.0), broadcast(255.0))
        if lookup_count:
            texel = filter_texels(scratch, lookup, lookup_count)
            lookup += lookup_count
        colour = (
            texel[0] * load(scratch.layers, start),
            texel[1] * load(scratch.layers, start + LANE_COUNT),
            texel[2] * load(scratch.layers, start + 2 * LANE_COUNT),
        )
        reflects = load(scratch.layers, start + _REFLECTS * LANE_COUNT)
        if bitmask(reflects > 0):
            colour = add_scaled(colour, unpack_rgb(load(scratch.reflection, tile * LANE_COUNT)), reflects)
            colour = (min(colour[0], 255.0), min(colour[1], 255.0), min(colour[2], 255.0))
        # A tile's first layer starts the sum again. A branch for that would often be mispredicted.
        total = scaled(total, to_float(broadcast(np.int64(tile == last_tile))))
        total = add_scaled(total, colour, load(scratch.layers, start + _SHARE * LANE_COUNT))
        store(image, tile * LANE_COUNT, _pack_rgb(total))
        last_tile = tile


@inlined
def _interpolate(surfaces: Array, surface: Lanes, x: Lanes, y: Lanes) -> Any:
    """Return each lane's light, whether it reflects, and the arguments for sampling its texture, at (x, y)."""
    inverse_depth, inverse_depth_dx, inverse_depth_dy, level = _evaluate(surfaces, surface, INVERSE_DEPTH_PLANE, x, y)
    depth = 1 / inverse_depth
    red, _, _, reflects = _evaluate(surfaces, surface, RED_PLANE, x, y)
    green, _, _, wraps = _evaluate(surfaces, surface, GREEN_PLANE, x, y)
    blue, _, _, _ = _evaluate(surfaces, surface, BLUE_PLANE, x, y)
    light = (_saturate(depth * red), _saturate(depth * green), _saturate(depth * blue))
    if not bitmask(level >= MAX_MIP_LEVELS):
        return light, reflects, to_int(level), (x, y, x)

    u_over_depth, u_over_depth_dx, u_over_depth_dy, width = _evaluate(surfaces, surface, U_PLANE, x, y)
    v_over_depth, v_over_depth_dx, v_over_depth_dy, height = _evaluate(surfaces, surface, V_PLANE, x, y)
    u = depth * u_over_depth
    v = depth * v_over_depth
    # By the quotient rule, du = depth * (d(u / depth) - u * d(1 / depth)). These are in texels.
    du_dx = (u_over_depth_dx - u * inverse_depth_dx) * (depth * width)
    du_dy = (u_over_depth_dy - u * inverse_depth_dy) * (depth * width)
    dv_dx = (v_over_depth_dx - v * inverse_depth_dx) * (depth * height)
    dv_dy = (v_over_depth_dy - v * inverse_depth_dy) * (depth * height)
    squared_footprint = max(multiply_add(du_dx, du_dx, dv_dx * dv_dx), multiply_add(du_dy, du_dy, dv_dy * dv_dy))
    u = _saturate(u - wraps * math.floor(u))
    v = _saturate(v - wraps * math.floor(v))
    return light, reflects, to_int(level), (u, v, squared_footprint)


@inlined
def _evaluate(surfaces: Array, surface: Lanes, plane: int, x: Lanes, y: Lanes) -> Any:
    """Return a plane's value at (x, y), its slopes in x and in y, and the constant that follows it."""
    x_slope, y_slope, intercept, constant = gather_four(surfaces, surface, plane)
    return multiply_add(x_slope, x, multiply_add(y_slope, y, intercept)), x_slope, y_slope, constant


@inlined
def _saturate(value: Lanes) -> Lanes:
    """Clamp to [0, 1], and turn NaN into 0: a sliver's attributes can be anything at a pixel's centre."""
    return min(max(value, 0.0), 1.0)


@inlined
def _pack_rgb(colour: Vector) -> Lanes:
    """Round red, green and blue, each from 0 to 255, and pack them into one integer."""
    red, green, blue = colour
    return to_int(red + 0.5) | (to_int(green + 0.5) << 8) | (to_int(blue + 0.5) << 16)
