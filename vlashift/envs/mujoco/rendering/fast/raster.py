"""A z-buffer that records which triangle each sample sees.

The samples of a pixel lie at evenly spaced heights, so an image with n samples is a buffer with n times the rows, each
row shifted sideways by its own amount. Edges are set up in homogeneous coordinates, so nothing needs clipping.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from vlashift.envs.mujoco.rendering.fast.compiled import (
    Array,
    Vector,
    cross,
    dot,
    inlined,
    kernel,
    plus,
    vector,
)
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
from vlashift.envs.mujoco.rendering.fast.meshes import PATCH_FACES, Mesh
from vlashift.envs.mujoco.rendering.fast.projection import (
    BEHIND,
    Rect,
    frame_on_screen,
    grown,
    level_for,
    outline,
    projected,
    side_code,
)

FOUR_SAMPLES = np.array([0.625, 0.125, 0.875, 0.375], "f4")
"""OpenGL's standard pattern, seen upright."""
CENTRE = np.array([0.5], "f4")
ROUNDING = 1.01
"""The most by which rounding can bring a sample nearer than its triangle."""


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
        points = mesh.levels["point_count"].max()
        return cls(
            offsets, aligned(shape, "f4"), aligned(shape, "i4"), np.zeros(slots, "i4"), np.zeros(slots, "i4"), surfaces,
            np.zeros((points, 4)), np.zeros(points, "u1"), np.zeros(PATCH_FACES + 1, "u4"), np.zeros(3 * WIDTH, "f4"),
        )  # fmt: skip

    def clear(self, rect: Rect) -> None:
        area = np.s_[len(self.offsets) * rect[1] : len(self.offsets) * rect[3], rect[0] : rect[2]]
        self.nearness[area], self.slots[area] = 0, -1


@inlined
def _may_show(frame: Any, bounds: Array, view: Any, target: Target, rect: Rect) -> bool:
    """Whether a box is in the rectangle, and not wholly behind what is drawn there."""
    (left, top, right, bottom), depth = outline(frame, bounds, view, rect)
    samples, width, nearest = len(target.offsets), target.slots.shape[1], ROUNDING / depth
    for row in range(samples * top, samples * bottom):
        for column in range(left & -WIDTH, right, WIDTH):
            if bits(load(target.nearness, row * width + column) < nearest):
                return True
    return False


@kernel
def rasterize(items: Array, which: Array, views: Array, mesh: Mesh, target: Target, rect: Rect, count: int) -> int:
    """Draw some items inside a rectangle, after `count` earlier triangles. Returns the new count."""
    view = views[0]
    for index in which:
        item, first = items[index], count
        frame = frame_on_screen(item, view)
        if not _may_show(frame, item.bounds, view, target, rect):
            continue
        level = level_for(item, view, mesh.levels)
        for number in range(level.first_patch, level.first_patch + level.patch_count):
            patch = mesh.patches[number]
            if level.patch_count == 1 or _may_show(frame, patch.bounds, view, target, rect):
                count = _draw_patch(frame, level, patch, view, mesh, target, rect, count)
        for slot in range(first, count):
            target.items[slot] = index
    return count


@inlined
def _draw_patch(
    frame: Any, level: Any, patch: Any, view: Any, mesh: Mesh, target: Target, rect: Rect, count: int
) -> int:
    points, codes, own_points, near, facing = (
        target.points,
        target.codes,
        mesh.points[level.first_point :],
        view.near,
        view.facing,
    )
    for i in range(np.uint64(patch.first_point), np.uint64(patch.first_point + patch.point_count)):
        point = projected(frame, vector(own_points[i]))
        points[i, 0], points[i, 1], points[i, 2] = point
        points[i, 3] = point[1] / point[2]
        codes[i] = side_code(point, rect, near)

    # Half the faces look away, at random. Sifting them without a branch spares the processor from guessing.
    faces, survivors = mesh.faces[level.first_face + patch.first_face :], 0
    for face in range(patch.face_count):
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
                extent = grown(one, other, near, extent)
            high, low = extent[1], extent[3]
        if _fill(pa, pb, pc, high, low, view, target, rect, count):
            target.faces[count] = level.first_face + patch.first_face + face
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
