"""A z-buffer that records which triangle each sample sees.

The samples of a pixel lie at evenly spaced heights, so an image with n samples is a buffer with n times the rows, each
row shifted sideways by its own amount. Edges are set up in homogeneous coordinates, so nothing needs clipping.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from vlashift.envs.rendering.fast.compiled import (
    Array,
    Vector,
    cross,
    dot,
    helper,
    inlined,
    kernel,
    plus,
    transformed,
    turned,
    vector,
)
from vlashift.envs.rendering.fast.lanes import (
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
from vlashift.envs.rendering.fast.meshes import Mesh

FOUR_SAMPLES = np.array([0.625, 0.125, 0.875, 0.375], "f4")
"""OpenGL's standard pattern, seen upright."""
CENTRE = np.array([0.5], "f4")
Rect = tuple[int, int, int, int]
"""Left, top, right and bottom, in pixels; the last two are just outside."""
BEHIND = 16


def padded(width: int) -> int:
    return -(-width // WIDTH) * WIDTH


def aligned(shape: tuple[int, int], dtype: str) -> Array:
    """Zeros, with each run of lanes in one cache line."""
    room = np.zeros(shape[0] * shape[1] + WIDTH, dtype)
    return room[-room.ctypes.data // 4 % WIDTH :][: len(room) - WIDTH].reshape(shape)


class Target(NamedTuple):
    offsets: Array
    nearness: Array
    """1 / depth."""
    slots: Array
    """Which triangle each sample sees, or -1."""
    items: Array
    faces: Array
    surfaces: Array
    """With the two above: by slot, each triangle drawn so far."""
    points: Array
    codes: Array
    survivors: Array
    spans: Array

    @classmethod
    def empty(cls, offsets: Array, height: int, width: int, mesh: Mesh, surfaces: Array) -> "Target":
        shape, slots = (len(offsets) * height, padded(width)), surfaces.shape[1]
        points, faces = (mesh.levels[key].max() for key in ("point_count", "face_count"))
        return cls(
            offsets, aligned(shape, "f4"), aligned(shape, "i4"), np.zeros(slots, "i4"), np.zeros(slots, "i4"), surfaces,
            np.zeros((points, 4)), np.zeros(points, "u1"), np.zeros(faces + 1, "u4"), np.zeros(3 * WIDTH, "f4"),
        )  # fmt: skip

    def clear(self, rect: Rect) -> None:
        area = np.s_[len(self.offsets) * rect[1] : len(self.offsets) * rect[3], rect[0] : rect[2]]
        self.nearness[area], self.slots[area] = 0, -1


@inlined
def to_world(item: Any, point: Vector) -> Vector:
    scaled = (point[0] * item.scale[0], point[1] * item.scale[1], point[2] * item.scale[2])
    return plus(turned(item.rotation, scaled), vector(item.position), 1.0)


@inlined
def _code(point: Vector, rect: Rect, near: float) -> int:
    """One bit for each side of the view that the point lies beyond."""
    x, y, depth = point
    sides = (x < rect[0] * depth) + 2 * (y < rect[1] * depth) + 4 * (x > rect[2] * depth) + 8 * (y > rect[3] * depth)
    return sides + BEHIND * (depth < near)


@inlined
def _box_corner(item: Any, view: Any, index: int) -> Vector:
    corner = (item.bounds[index & 1, 0], item.bounds[index >> 1 & 1, 1], item.bounds[index >> 2, 2])
    return transformed(view.projection, to_world(item, corner))


@inlined
def _extent(a: Vector, b: Vector, near: float, extent: tuple[float, float, float, float]) -> Any:
    """Grow an extent on screen by an edge's first end, or by where the edge comes through the near plane."""
    if a[2] < near:
        if b[2] < near:
            return extent
        a = plus(a, plus(b, a, -1.0), (near - a[2]) / (b[2] - a[2]))
    x, y = a[0] / a[2], a[1] / a[2]
    return min(extent[0], x), min(extent[1], y), max(extent[2], x), max(extent[3], y)


@helper
def footprint(item: Any, view: Any) -> Rect:
    """The pixels that an item's bounding box may touch."""
    extent, beyond, reflected = (1e9, 1e9, -1e9, -1e9), 31, False
    for index in range(8):
        corner = _box_corner(item, view, index)
        beyond &= _code(corner, (0, 0, view.width, view.height), view.near)
        reflected |= dot(vector(view.ceiling), corner) > 1
        for axis in range(3):
            extent = _extent(corner, _box_corner(item, view, index ^ 1 << axis), view.near, extent)
    if beyond or not reflected:
        return 0, 0, 0, 0
    right, bottom = min(int(extent[2]) + 1, view.width), min(int(extent[3]) + 1, view.height)
    return max(int(extent[0]), 0), max(int(extent[1]), 0), right, bottom


@kernel
def covered(items: Array, views: Array) -> Rect:
    """A rectangle around all the items' footprints, grown to whole runs of lanes."""
    left, top, right, bottom = views[0].width, views[0].height, 0, 0
    for index in range(len(items)):
        its = footprint(items[index], views[0])
        if its[0] < its[2] and its[1] < its[3]:
            left, top, right, bottom = min(left, its[0]), min(top, its[1]), max(right, its[2]), max(bottom, its[3])
    return (left & -WIDTH, top, right + WIDTH - 1 & -WIDTH, bottom) if right else (0, 0, 0, 0)


@inlined
def level_for(item: Any, view: Any, levels: Array) -> Any:
    """The coarsest level whose error stays within the view's tolerance at the item's nearest point."""
    offset, squared = plus(vector(view.eye), vector(item.position), -1.0), 0.0
    for axis in range(3):
        along = dot(vector(item.rotation[:, axis]), offset)
        low, high = item.bounds[0, axis] * item.scale[axis], item.bounds[1, axis] * item.scale[axis]
        squared += max(low - along, along - high, 0.0) ** 2
    level = item.first_level
    while level + 1 < item.first_level + item.level_count and levels[level + 1].error <= view.tolerance * np.sqrt(
        squared
    ):
        level += 1
    return levels[level]


@kernel
def rasterize(items: Array, which: Array, views: Array, mesh: Mesh, target: Target, rect: Rect, count: int) -> int:
    """Draw some items inside a rectangle, after `count` earlier triangles. Returns the new count."""
    view, points, codes = views[0], target.points, target.codes
    for index in which:
        item = items[index]
        left, top, right, bottom = footprint(item, view)
        if max(left, rect[0]) >= min(right, rect[2]) or max(top, rect[1]) >= min(bottom, rect[3]):
            continue
        level = level_for(item, view, mesh.levels)
        origin = transformed(view.projection, to_world(item, (0.0, 0.0, 0.0)))
        x_axis = plus(transformed(view.projection, to_world(item, (1.0, 0.0, 0.0))), origin, -1.0)
        y_axis = plus(transformed(view.projection, to_world(item, (0.0, 1.0, 0.0))), origin, -1.0)
        z_axis = plus(transformed(view.projection, to_world(item, (0.0, 0.0, 1.0))), origin, -1.0)
        own_points, near, facing = mesh.points[level.first_point :], view.near, view.facing
        for i in range(level.point_count):
            x, y, z = vector(own_points[i])
            point = plus(plus(plus(origin, x_axis, x), y_axis, y), z_axis, z)
            points[i, 0], points[i, 1], points[i, 2] = point
            points[i, 3] = point[1] / point[2]
            codes[i] = _code(point, rect, near)

        # Half the faces look away, at random. Sifting them without a branch spares the processor from guessing.
        faces, survivors = mesh.faces[level.first_face :], 0
        for face in range(level.face_count):
            a, b, c = np.uint32(faces[face, 0]), np.uint32(faces[face, 1]), np.uint32(faces[face, 2])
            volume = dot(vector(points[a]), cross(vector(points[b]), vector(points[c])))
            target.survivors[np.uint64(survivors)] = face
            survivors += (facing * volume < 0) & ((codes[a] & codes[b] & codes[c]) == 0)

        for face in target.survivors[:survivors]:
            a, b, c = np.uint32(faces[face, 0]), np.uint32(faces[face, 1]), np.uint32(faces[face, 2])
            pa, pb, pc = vector(points[a]), vector(points[b]), vector(points[c])
            high, low = min(points[a, 3], points[b, 3], points[c, 3]), max(points[a, 3], points[b, 3], points[c, 3])
            if (codes[a] | codes[b] | codes[c]) & BEHIND:
                extent = (1e9, 1e9, -1e9, -1e9)
                for one, other in ((pa, pb), (pb, pa), (pb, pc), (pc, pb), (pc, pa), (pa, pc)):
                    extent = _extent(one, other, near, extent)
                high, low = extent[1], extent[3]
            if _fill(pa, pb, pc, high, low, view, target, rect, count):
                target.items[count], target.faces[count] = index, level.first_face + face
                count += 1
    return count


@inlined
def _narrowed(span: tuple[Lanes, Lanes], line: Vector, y: Lanes) -> tuple[Lanes, Lanes]:
    """What is left of each row's span where a plane in (column, row, 1) is positive."""
    if line[0] == 0:
        return where(line[1] * y + line[2] < 0, 1e9, span[0]), span[1]
    scale = -1 / line[0]
    x, bounds_left = line[1] * scale * y + line[2] * scale, spread(line[0]) > 0
    return where(bounds_left, max(x, span[0]), span[0]), where(bounds_left, span[1], min(x, span[1]))


@inlined
def _fill(
    a: Vector, b: Vector, c: Vector, high: float, low: float, view: Any, target: Target, rect: Rect, slot: int
) -> bool:
    samples = len(target.offsets)
    first = math.ceil(max(high, rect[1]) * samples - 0.5)
    last = math.ceil(min(low, rect[3]) * samples - 0.5)
    if first >= last:
        return False
    origin, inward = (0.0, 0.0, 0.0), -view.facing
    edges = plus(origin, cross(b, c), inward), plus(origin, cross(c, a), inward), plus(origin, cross(a, b), inward)
    plane = plus(origin, plus(plus(edges[0], edges[1], 1.0), edges[2], 1.0), 1 / dot(a, edges[0]))
    ceiling, spans, width, wrote = vector(view.ceiling), target.spans, target.slots.shape[1], 0
    is_cut = min(dot(ceiling, a), dot(ceiling, b), dot(ceiling, c)) < 1

    # The lanes are rows while the spans are found, and then columns while they are filled.
    for top in range(first, last, WIDTH):
        rows = ramp() + top
        y, offset = (floats(rows) + 0.5) * (1 / samples), gather(target.offsets, rows & (samples - 1), 0)
        span = _narrowed((rect[0] + offset, rect[2] + offset), edges[0], y)
        span = _narrowed(_narrowed(span, edges[1], y), edges[2], y)
        if is_cut:
            span = _narrowed(span, plus(ceiling, plane, -1.0), y)
        start, stop = math.ceil(span[0] - offset), math.ceil(span[1] - offset)
        is_filled = (start < stop) & (rows < last)
        if not bits(is_filled):
            continue
        store(spans, 0, start)
        store(spans, WIDTH, stop)
        store(spans, 2 * WIDTH, plane[0] * offset + plane[1] * y + plane[2])
        leftmost = width - largest(ints(where(is_filled, width - start, 0.0)))
        for column in range(leftmost & -WIDTH, largest(ints(where(is_filled, stop, 0.0))), WIDTH):
            x = floats(ramp() + column)
            rise = plane[0] * x
            for row in range(min(WIDTH, last - top)):
                place, value = (top + row) * width + column, rise + gather(spans, row, 2 * WIDTH)
                before = load(target.nearness, place)
                wins = (x >= gather(spans, row, 0)) & (x < gather(spans, row, WIDTH)) & (value > before)
                store(target.nearness, place, where(wins, value, before))
                store(target.slots, place, where(wins, slot, load(target.slots, place)))
                wrote |= bits(wins)
    return wrote != 0
