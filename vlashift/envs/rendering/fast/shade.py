"""Colours the triangles that the z-buffer kept, as OpenGL's fixed pipeline does: light at the corners, times texture."""

from typing import Any

import numpy as np

from vlashift.envs.rendering.fast.compiled import (
    Array,
    Vector,
    cross,
    dot,
    inlined,
    kernel,
    plus,
    transformed,
    turned,
    unit,
    vector,
)
from vlashift.envs.rendering.fast.items import CUBE, GIVEN, PROJECTED
from vlashift.envs.rendering.fast.meshes import Mesh
from vlashift.envs.rendering.fast.raster import Rect, Target, level_for, to_world
from vlashift.envs.rendering.fast.textures import Textures, sample

PLANES = NEARNESS, RED, GREEN, BLUE, U, V = range(6)
SURFACE = np.dtype(
    [
        ("planes", "f4", (len(PLANES), 3)),  # each value over depth, as a plane in (column, row, 1)
        ("texture", "i4"),
        ("cube_face", "i4"),
        ("repeats", "i4"),
        ("mirrors", "i4"),
        ("opacity", "f4"),
        ("is_ready", "i4"),
    ]
)
SMALL = 2.0
"""A triangle under this many pixels across is lit once, at its middle."""
ONE, ZERO = np.float32(1), np.float32(0)


@inlined
def _power(base: float, exponent: float) -> float:
    result, left = 1.0, int(exponent + 0.5)
    while left:
        result *= base if left & 1 else 1.0
        base, left = base * base, left >> 1
    return result


@kernel
def _lit(item: Any, view: Any, lights: Array, point: Vector, normal: Vector) -> Vector:
    normal = unit(
        turned(item.rotation, (normal[0] / item.scale[0], normal[1] / item.scale[1], normal[2] / item.scale[2]))
    )
    to_eye = unit(plus(vector(view.eye), point, -1.0))
    matte, glossy = (item.emission, item.emission, item.emission), (0.0, 0.0, 0.0)
    for index in range(len(lights)):
        light = lights[index]
        to_light, strength = plus((0.0, 0.0, 0.0), vector(light.direction), -1.0), 1.0
        if light.is_spot:
            offset = plus(vector(light.position), point, -1.0)
            distance = np.sqrt(dot(offset, offset))
            aim = dot(offset, to_light) / distance
            if aim < light.cos_cutoff:
                continue
            strength = _power(aim, light.exponent) / dot(
                vector(light.attenuation), (1.0, distance, distance * distance)
            )
            to_light = plus((0.0, 0.0, 0.0), offset, 1 / distance)
        facing = dot(normal, to_light)
        matte = plus(plus(matte, vector(light.ambient), strength), vector(light.diffuse), strength * max(facing, 0.0))
        if facing > 0:
            highlight = max(dot(normal, unit(plus(to_light, to_eye, 1.0))), 1e-2)
            glossy = plus(
                glossy, vector(light.specular), strength * item.specular * _power(highlight, 128 * item.shininess)
            )
    return (
        min(view.gain * item.rgba[0] * matte[0] + glossy[0], 1.0),
        min(view.gain * item.rgba[1] * matte[1] + glossy[1], 1.0),
        min(view.gain * item.rgba[2] * matte[2] + glossy[2], 1.0),
    )


@inlined
def _scaled(item: Any, point: Vector) -> Vector:
    return point[0] * item.texture_scale[0], point[1] * item.texture_scale[1], point[2] * item.texture_scale[2]


@inlined
def _cube_face(toward: Vector) -> int:
    x, y, z = abs(toward[0]), abs(toward[1]), abs(toward[2])
    axis = 0 if x >= y and x >= z else 1 if y >= z else 2
    return 2 * axis + (toward[axis] < 0)


@inlined
def _coordinates(item: Any, point: Vector, corner: Array, cube_face: int) -> tuple[float, float]:
    if item.mapping == GIVEN:
        return np.float64(corner[3]), np.float64(corner[4])
    x, y, z = _scaled(item, point)
    if item.mapping == PROJECTED:
        return 0.5 * x - 0.5, -0.5 * y - 0.5
    across, down, out = ((-z, -y, x), (z, -y, -x), (x, z, y), (x, -z, -y), (x, -y, z), (-x, -y, -z))[cube_face]
    return 0.5 + 0.5 * across / max(out, 1e-9), 0.5 + 0.5 * down / max(out, 1e-9)


@kernel
def _prepare(surface: Any, item: Any, face: int, view: Any, lights: Array, mesh: Mesh) -> None:
    points, corners = mesh.points[level_for(item, view, mesh.levels).first_point :], mesh.corners[face]
    local = (
        vector(points[mesh.faces[face, 0]]),
        vector(points[mesh.faces[face, 1]]),
        vector(points[mesh.faces[face, 2]]),
    )
    world = to_world(item, local[0]), to_world(item, local[1]), to_world(item, local[2])
    a, b, c = (
        transformed(view.projection, world[0]),
        transformed(view.projection, world[1]),
        transformed(view.projection, world[2]),
    )
    edges = cross(b, c), cross(c, a), cross(a, b)
    scale = 1 / dot(a, edges[0])

    surface.texture, surface.repeats, surface.is_ready = item.texture, item.mapping != CUBE, 1
    surface.cube_face = (
        0 if surface.repeats else _cube_face(_scaled(item, plus(plus(local[0], local[1], 1.0), local[2], 1.0)))
    )
    surface.mirrors = item.reflectance > 0 and corners[0, 2] > 0.9
    # MuJoCo draws what is transparent twice over.
    surface.opacity = 1 - (1 - min(item.rgba[3], 1.0)) ** 2

    # The first two terms of an edge are its run on screen, times the depths of its ends.
    longest = max(edges[0][0] ** 2 + edges[0][1] ** 2, edges[1][0] ** 2 + edges[1][1] ** 2)
    if longest < (SMALL * a[2] * a[2]) ** 2:
        normal = plus(plus(vector(corners[0]), vector(corners[1]), 1.0), vector(corners[2]), 1.0)
        flat = _lit(item, view, lights, world[0], normal)
        colours = flat, flat, flat
    else:
        colours = (
            _lit(item, view, lights, world[0], vector(corners[0])),
            _lit(item, view, lights, world[1], vector(corners[1])),
            _lit(item, view, lights, world[2], vector(corners[2])),
        )
    ua, va = _coordinates(item, local[0], corners[0], surface.cube_face)
    ub, vb = _coordinates(item, local[1], corners[1], surface.cube_face)
    uc, vc = _coordinates(item, local[2], corners[2], surface.cube_face)
    for term in range(3):
        weights = scale * edges[0][term], scale * edges[1][term], scale * edges[2][term]
        surface.planes[NEARNESS, term] = dot(weights, (1.0, 1.0, 1.0))
        for channel in range(3):
            surface.planes[RED + channel, term] = dot(
                weights, (colours[0][channel], colours[1][channel], colours[2][channel])
            )
        surface.planes[U, term], surface.planes[V, term] = dot(weights, (ua, ub, uc)), dot(weights, (va, vb, vc))


@inlined
def _at(planes: Array, plane: int, x: float, y: float) -> float:
    return planes[plane, 0] * x + planes[plane, 1] * y + planes[plane, 2]


@inlined
def _clamped(value: float) -> float:
    """To [0, 1], with NaN going to 0: a sliver's values can be anything at a pixel's centre."""
    value = value if value > ZERO else ZERO
    return value if value < ONE else ONE


@inlined
def _colour(surface: Any, textures: Textures, x: float, y: float) -> tuple[float, float, float]:
    planes = surface.planes
    depth = ONE / _at(planes, NEARNESS, x, y)
    red, green, blue = 255, 255, 255
    if surface.texture >= 0:
        levels = textures.levels[np.uint32(surface.texture), np.uint32(surface.cube_face)]
        u, v = depth * _at(planes, U, x, y), depth * _at(planes, V, x, y)
        width, height = depth * np.float32(levels[0, 1]), depth * np.float32(levels[0, 2])
        ux, uy = width * (planes[U, 0] - u * planes[NEARNESS, 0]), width * (planes[U, 1] - u * planes[NEARNESS, 1])
        vx, vy = height * (planes[V, 0] - v * planes[NEARNESS, 0]), height * (planes[V, 1] - v * planes[NEARNESS, 1])
        if surface.repeats:
            u, v = u - np.floor(u), v - np.floor(v)
        footprint = max(ux * ux + vx * vx, uy * uy + vy * vy)
        red, green, blue = sample(textures.texels, levels, _clamped(u), _clamped(v), footprint)
    return (
        np.float32(red) * _clamped(depth * _at(planes, RED, x, y)),
        np.float32(green) * _clamped(depth * _at(planes, GREEN, x, y)),
        np.float32(blue) * _clamped(depth * _at(planes, BLUE, x, y)),
    )


@kernel
def shade(
    items: Array, views: Array, lights: Array, mesh: Mesh, textures: Textures, target: Target, surfaces: Array,
    rect: Rect, first: int, count: int, reflection: Array, image: Array,
) -> None:  # fmt: skip
    """Blend the triangles in slots `first` to `count` over the image, each by the share of a pixel that it covers."""
    for slot in range(first, count):
        surfaces[slot].is_ready = 0
    samples, slots = len(target.offsets), target.slots
    for row in range(np.uint64(rect[1]), np.uint64(rect[3])):
        top, step = row * np.uint64(samples), np.uint64(samples > 1)
        for column in range(np.uint64(rect[0]), np.uint64(rect[2])):
            # With one sample, all four are that one.
            seen = (
                slots[top, column],
                slots[top + step, column],
                slots[top + step + step, column],
                slots[top + step + step + step, column],
            )
            red = green = blue = cover = ZERO
            slot = max(seen[0], seen[1], seen[2], seen[3])
            while slot >= first:
                surface = surfaces[np.uint32(slot)]
                if not surface.is_ready:
                    _prepare(surface, items[target.drawn[slot, 0]], target.drawn[slot, 1], views[0], lights, mesh)
                r, g, b = _colour(
                    surface, textures, np.float32(column) + np.float32(0.5), np.float32(row) + np.float32(0.5)
                )
                if surface.mirrors:
                    r = min(r + np.float32(reflection[row, column, 0]), np.float32(255))
                    g = min(g + np.float32(reflection[row, column, 1]), np.float32(255))
                    b = min(b + np.float32(reflection[row, column, 2]), np.float32(255))
                hits, following = 0, np.int32(-1)
                for other in seen:
                    hits += other == slot
                    following = max(following, other if other < slot else np.int32(-1))
                share = np.float32(0.25) * np.float32(hits) * surface.opacity
                red, green, blue, cover, slot = (
                    red + share * r,
                    green + share * g,
                    blue + share * b,
                    cover + share,
                    following,
                )
            pixel, rest = image[row, column], ONE - cover
            pixel[0] = np.int32(red + rest * np.float32(pixel[0]) + np.float32(0.5))
            pixel[1] = np.int32(green + rest * np.float32(pixel[1]) + np.float32(0.5))
            pixel[2] = np.int32(blue + rest * np.float32(pixel[2]) + np.float32(0.5))
