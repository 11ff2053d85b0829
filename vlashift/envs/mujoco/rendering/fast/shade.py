"""Colours the samples that the z-buffer kept: light times texture. An image here has a pixel's RGB in one integer."""

import math
from typing import Any

import numpy as np

from vlashift.envs.mujoco.rendering.fast.compiled import Array, Vector, helper, inlined, kernel, plus
from vlashift.envs.mujoco.rendering.fast.lanes import (
    WIDTH,
    Lanes,
    bits,
    floats,
    gather,
    ints,
    largest,
    load,
    ramp,
    spread,
    store,
    where,
)
from vlashift.envs.mujoco.rendering.fast.meshes import Mesh
from vlashift.envs.mujoco.rendering.fast.projection import Rect, footprint
from vlashift.envs.mujoco.rendering.fast.raster import Target, rasterize
from vlashift.envs.mujoco.rendering.fast.surfaces import (
    BLUE,
    GREEN,
    MIRRORS,
    NEARNESS,
    OPACITY,
    RED,
    REPEATS,
    SHEET,
    U,
    V,
    prepare,
)
from vlashift.envs.mujoco.rendering.fast.textures import Textures, channels, sample


@inlined
def _field(surfaces: Array, row: int, slot: Lanes) -> Lanes:
    return gather(surfaces, slot, row * surfaces.shape[1])


@inlined
def _plane(surfaces: Array, row: int, slot: Lanes, x: Lanes, y: float) -> Vector:
    """Its value, and its slopes in x and y."""
    across, down = _field(surfaces, row, slot), _field(surfaces, row + 1, slot)
    return across * x + down * y + _field(surfaces, row + 2, slot), across, down


@inlined
def _clamped(value: Lanes) -> Lanes:
    """To [0, 1], with NaN going to 0: a sliver's values can be anything at a pixel's centre."""
    return min(max(value, 0.0), 1.0)


@inlined
def _colour(surfaces: Array, slot: Lanes, textures: Textures, x: Lanes, y: float, reflected: Lanes) -> Any:
    """RGB out of 255, and the opacity."""
    nearness = _plane(surfaces, NEARNESS, slot, x, y)
    depth, sheet = 1 / nearness[0], ints(_field(surfaces, SHEET, slot))
    texture = spread(255.0), spread(255.0), spread(255.0)
    if bits(sheet > 0):
        us, vs = _plane(surfaces, U, slot, x, y), _plane(surfaces, V, slot, x, y)
        u, v, repeats = depth * us[0], depth * vs[0], _field(surfaces, REPEATS, slot)
        slopes = (
            plus((0.0, 0.0, 0.0), plus(us, nearness, -1 * u), depth),
            plus((0.0, 0.0, 0.0), plus(vs, nearness, -1 * v), depth),
        )
        u, v = _clamped(u - repeats * math.floor(u)), _clamped(v - repeats * math.floor(v))
        texture = sample(textures, sheet, u, v, slopes[0][1:], slopes[1][1:])
    own = (
        texture[0] * _clamped(depth * _plane(surfaces, RED, slot, x, y)[0]),
        texture[1] * _clamped(depth * _plane(surfaces, GREEN, slot, x, y)[0]),
        texture[2] * _clamped(depth * _plane(surfaces, BLUE, slot, x, y)[0]),
    )
    if bits(reflected > 0):
        own = plus(own, channels(reflected), _field(surfaces, MIRRORS, slot))
    return (min(own[0], 255.0), min(own[1], 255.0), min(own[2], 255.0)), _field(surfaces, OPACITY, slot)


@helper
def _shade(textures: Textures, target: Target, rect: Rect, first: int, reflection: Array, image: Array) -> None:
    """Blend the triangles from slot `first` on over the image, each by the share of a pixel that it covers."""
    samples, surfaces = len(target.offsets), target.surfaces
    # With one sample, all four are that one.
    step = target.slots.shape[1] * (samples > 1)
    for row in range(rect[1], rect[3]):
        slots, y = target.slots[row * samples], row + 0.5
        for column in range(rect[0] // WIDTH * WIDTH, rect[2], WIDTH):
            a, b = load(slots, column), load(slots, column + step)
            c, d = load(slots, column + 2 * step), load(slots, column + 3 * step)
            x, reflected = floats(ramp() + column) + 0.5, load(reflection[row], column)
            total, rest = (spread(0.0), spread(0.0), spread(0.0)), spread(1.0)
            for _ in range(samples):
                slot = max(max(a, b), max(c, d))
                last = largest(slot)
                if last < first:
                    break
                shown = where(slot < first, last, slot)
                if bits(shown < last):
                    colour, opacity = _colour(surfaces, shown, textures, x, y, reflected)
                else:
                    colour, opacity = _colour(surfaces, last, textures, x, y, reflected)
                hits = where(a == shown, 0.25, 0.0) + where(b == shown, 0.25, 0.0)
                share = opacity * (hits + where(c == shown, 0.25, 0.0) + where(d == shown, 0.25, 0.0))
                total, rest = plus(total, colour, share), rest - share
                a, b, c, d = (
                    where(a < slot, a, -1),
                    where(b < slot, b, -1),
                    where(c < slot, c, -1),
                    where(d < slot, d, -1),
                )
            red, green, blue = plus(total, channels(load(image[row], column)), rest)
            store(image[row], column, ints(red + 0.5) | ints(green + 0.5) << 8 | ints(blue + 0.5) << 16)


@kernel
def draw(
    items: Array, order: Array, opaque: int, views: Array, lights: Array, mesh: Mesh, textures: Textures,
    target: Target, rect: Rect, reflection: Array, image: Array,
) -> None:  # fmt: skip
    """Draw over a cleared rectangle: the first `opaque` items of `order` together, then each of the others."""
    first = 0
    for layer in range(opaque - 1, len(order)):
        area, which = rect, order[:opaque]
        if layer >= opaque:
            area, which = footprint(items[order[layer]], views[0], rect), order[layer : layer + 1]
        count = rasterize(items, which, views, mesh, target, area, first)
        if count > first:
            prepare(items, views[0], lights, mesh, target, first, count)
            _shade(textures, target, area, first, reflection, image)
        first = count


@kernel
def unpack(image: Array, out: Array) -> None:
    for row in range(out.shape[0]):
        for column in range(out.shape[1]):
            for channel in range(3):
                out[row, column, channel] = np.uint8(image[row, column] >> 8 * channel)
