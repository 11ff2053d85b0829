"""Deferred shading: colours the samples in a visibility buffer, as light times texture, and resolves them to pixels.

An image here is packed: each pixel is one int32, with red in its lowest byte, and then green and blue.
"""

import math
from typing import Any

import numpy as np

from vlashift.envs.mujoco.rendering.fast.jit import Array, inlined, kernel, subroutine
from vlashift.envs.mujoco.rendering.fast.meshes import Mesh
from vlashift.envs.mujoco.rendering.fast.projection import Rect, align_down, item_rect
from vlashift.envs.mujoco.rendering.fast.raster import RenderTarget, rasterise
from vlashift.envs.mujoco.rendering.fast.simd import (
    LANE_COUNT,
    Lanes,
    bitmask,
    broadcast,
    gather,
    lane_indices,
    load,
    reduce_max,
    store,
    to_float,
    to_int,
    where,
)
from vlashift.envs.mujoco.rendering.fast.surfaces import (
    BLUE_PLANE,
    GREEN_PLANE,
    INVERSE_DEPTH_PLANE,
    LAYER_ROW,
    OPACITY_ROW,
    RED_PLANE,
    REFLECTS_ROW,
    U_PLANE,
    V_PLANE,
    WRAPS_ROW,
    set_up_triangles,
)
from vlashift.envs.mujoco.rendering.fast.textures import Textures, sample_trilinear, unpack_rgb
from vlashift.envs.mujoco.rendering.fast.vectors import Vector, add_scaled, scaled


@kernel
def draw_items(
    items: Array,
    order: Array,
    opaque_count: int,
    views: Array,
    lights: Array,
    mesh: Mesh,
    textures: Textures,
    target: RenderTarget,
    rect: Rect,
    reflection: Array,
    image: Array,
) -> None:
    """Rasterise and shade items over an image: the opaque ones in one pass, then each transparent one in its own.

    Args:
        items: The `ITEM` records.
        order: The indices of the items to draw, with the opaque ones first.
        opaque_count: The number of opaque items in `order`.
        views: An array of one `VIEW` record.
        lights: The `LIGHT` records.
        mesh: The scene's mesh.
        textures: The scene's textures.
        target: A visibility buffer, which must be clear inside the rectangle.
        rect: The rectangle to draw.
        reflection: The packed image that the mirror shows.
        image: The packed image to blend over, of shape (height, padded width).
    """
    first_triangle = 0
    # A pass is numbered by the position in `order` of its last item.
    for position in range(opaque_count - 1, len(order)):
        if position < opaque_count:
            pass_rect = rect
            pass_items = order[:opaque_count]
        else:
            pass_rect = item_rect(items[order[position]], views[0], rect)
            pass_items = order[position : position + 1]
        end_triangle = rasterise(items, pass_items, views, mesh, target, pass_rect, first_triangle)
        if end_triangle > first_triangle:
            set_up_triangles(items, views[0], lights, mesh, target, first_triangle, end_triangle)
            _shade_rect(textures, target, pass_rect, first_triangle, reflection, image)
        first_triangle = end_triangle


@kernel
def unpack_image(image: Array, rgb: Array) -> None:
    """Copy a packed image into separate channels, without its padding.

    Args:
        image: The packed image, of shape (height, padded width).
        rgb: The uint8 array to fill, of shape (height, width, 3).
    """
    for row in range(rgb.shape[0]):
        for column in range(rgb.shape[1]):
            for channel in range(3):
                rgb[row, column, channel] = np.uint8(image[row, column] >> (8 * channel))


@subroutine
def _shade_rect(
    textures: Textures, target: RenderTarget, rect: Rect, first_triangle: int, reflection: Array, image: Array
) -> None:
    """Blend the triangles from `first_triangle` on over the image, each by the share of a pixel that it covers.

    Each lane is a pixel. As in multisampling, a triangle is shaded once for each pixel, at the pixel's centre.
    """
    samples = len(target.sample_offsets)
    surfaces = target.surfaces
    # With one sample, all four loads below read that one.
    sample_stride = target.triangle_ids.shape[1] if samples > 1 else 0
    for row in range(rect[1], rect[3]):
        triangle_ids = target.triangle_ids[row * samples]
        y = row + 0.5
        for column in range(align_down(rect[0]), rect[2], LANE_COUNT):
            id_0 = load(triangle_ids, column)
            id_1 = load(triangle_ids, column + sample_stride)
            id_2 = load(triangle_ids, column + 2 * sample_stride)
            id_3 = load(triangle_ids, column + 3 * sample_stride)
            x = to_float(lane_indices() + column) + 0.5
            reflected = load(reflection[row], column)
            total = (broadcast(0.0), broadcast(0.0), broadcast(0.0))
            background_share = broadcast(1.0)

            # Each round shades the highest id that is left among each pixel's samples, and then strikes it out.
            for _ in range(samples):
                pixel_highest = max(max(id_0, id_1), max(id_2, id_3))
                run_highest = reduce_max(pixel_highest)
                if run_highest < first_triangle:
                    break
                # A finished pixel borrows another pixel's triangle, which covers none of its samples.
                triangle = where(pixel_highest < first_triangle, run_highest, pixel_highest)
                if bitmask(triangle < run_highest):
                    colour, opacity = _shade_pixels(surfaces, triangle, textures, x, y, reflected)
                else:
                    # The pixels all share one triangle, and a plain id turns each gather into a single load.
                    colour, opacity = _shade_pixels(surfaces, run_highest, textures, x, y, reflected)
                coverage = (
                    where(id_0 == triangle, 0.25, 0.0)
                    + where(id_1 == triangle, 0.25, 0.0)
                    + where(id_2 == triangle, 0.25, 0.0)
                    + where(id_3 == triangle, 0.25, 0.0)
                )
                share = opacity * coverage
                total = add_scaled(total, colour, share)
                background_share = background_share - share
                id_0 = where(id_0 < pixel_highest, id_0, -1)
                id_1 = where(id_1 < pixel_highest, id_1, -1)
                id_2 = where(id_2 < pixel_highest, id_2, -1)
                id_3 = where(id_3 < pixel_highest, id_3, -1)

            background = unpack_rgb(load(image[row], column))
            store(image[row], column, _pack_rgb(add_scaled(total, background, background_share)))


@inlined
def _shade_pixels(surfaces: Array, triangle: Lanes, textures: Textures, x: Lanes, y: float, reflected: Lanes) -> Any:
    """Return the RGB, from 0 to 255, and the opacity of each lane's triangle at the pixel (x, y)."""
    inverse_depth = _evaluate_plane(surfaces, INVERSE_DEPTH_PLANE, triangle, x, y)
    depth = 1 / inverse_depth[0]
    layer = to_int(_read_row(surfaces, LAYER_ROW, triangle))
    texel = (broadcast(255.0), broadcast(255.0), broadcast(255.0))
    if bitmask(layer > 0):
        u_over_depth = _evaluate_plane(surfaces, U_PLANE, triangle, x, y)
        v_over_depth = _evaluate_plane(surfaces, V_PLANE, triangle, x, y)
        u = depth * u_over_depth[0]
        v = depth * v_over_depth[0]
        wraps = _read_row(surfaces, WRAPS_ROW, triangle)
        # By the quotient rule, du = depth * (d(u / depth) - u * d(1 / depth)).
        u_gradient = scaled(add_scaled(u_over_depth, inverse_depth, -1 * u), depth)[1:]
        v_gradient = scaled(add_scaled(v_over_depth, inverse_depth, -1 * v), depth)[1:]
        u = _saturate(u - wraps * math.floor(u))
        v = _saturate(v - wraps * math.floor(v))
        texel = sample_trilinear(textures, layer, u, v, u_gradient, v_gradient)
    colour = (
        texel[0] * _saturate(depth * _evaluate_plane(surfaces, RED_PLANE, triangle, x, y)[0]),
        texel[1] * _saturate(depth * _evaluate_plane(surfaces, GREEN_PLANE, triangle, x, y)[0]),
        texel[2] * _saturate(depth * _evaluate_plane(surfaces, BLUE_PLANE, triangle, x, y)[0]),
    )
    if bitmask(reflected > 0):
        colour = add_scaled(colour, unpack_rgb(reflected), _read_row(surfaces, REFLECTS_ROW, triangle))
    clamped = (min(colour[0], 255.0), min(colour[1], 255.0), min(colour[2], 255.0))
    return clamped, _read_row(surfaces, OPACITY_ROW, triangle)


@inlined
def _read_row(surfaces: Array, row: int, triangle: Lanes) -> Lanes:
    """Return `surfaces[row, triangle]` in each lane."""
    return gather(surfaces, triangle, row * surfaces.shape[1])


@inlined
def _evaluate_plane(surfaces: Array, row: int, triangle: Lanes, x: Lanes, y: float) -> Vector:
    """Return the value at (x, y) of the plane that starts at a row, and then its slopes in x and in y."""
    x_slope = _read_row(surfaces, row, triangle)
    y_slope = _read_row(surfaces, row + 1, triangle)
    return x_slope * x + y_slope * y + _read_row(surfaces, row + 2, triangle), x_slope, y_slope


@inlined
def _saturate(value: Lanes) -> Lanes:
    """Clamp to [0, 1], and turn NaN into 0: a sliver's attributes can be anything at a pixel's centre."""
    return min(max(value, 0.0), 1.0)


@inlined
def _pack_rgb(colour: Vector) -> Lanes:
    """Round red, green and blue, each from 0 to 255, and pack them into one integer."""
    red, green, blue = colour
    return to_int(red + 0.5) | (to_int(green + 0.5) << 8) | (to_int(blue + 0.5) << 16)
