"""A z-buffer that records which triangle each sample sees.

The samples of a pixel lie at evenly spaced heights, so an image with n samples is a buffer with n times the rows, each
row shifted sideways by its own amount. Edges are set up in homogeneous coordinates, so nothing needs clipping.
"""

from typing import Any, NamedTuple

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
    vector,
)
from vlashift.envs.rendering.fast.meshes import Mesh

FOUR_SAMPLES = np.array([0.625, 0.125, 0.875, 0.375])
"""OpenGL's standard pattern, seen upright."""
CENTRE = np.array([0.5])
Rect = tuple[int, int, int, int]
"""Left, top, right and bottom, in pixels; the last two are just outside."""
BEHIND = 16


class Target(NamedTuple):
    offsets: Array
    nearness: Array
    """1 / depth."""
    slots: Array
    """An index into `drawn`, or -1."""
    drawn: Array
    """The item and the face of each triangle drawn so far."""
    points: Array
    codes: Array
    survivors: Array

    @classmethod
    def empty(cls, offsets: Array, height: int, width: int, mesh: Mesh, most_faces: int) -> "Target":
        shape, points, faces = (
            (len(offsets) * height, width),
            *(mesh.levels[key].max() for key in ("point_count", "face_count")),
        )
        return cls(
            offsets, np.zeros(shape, "f4"), np.zeros(shape, "i4"), np.zeros((most_faces, 2), "i4"),
            np.zeros((points, 4)), np.zeros(points, "u1"), np.zeros(faces + 1, "u4"),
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


@kernel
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
def footprints(items: Array, views: Array, out: Array) -> None:
    for index in range(len(items)):
        out[index, 0], out[index, 1], out[index, 2], out[index, 3] = footprint(items[index], views[0])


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
                target.drawn[count, 0], target.drawn[count, 1] = index, level.first_face + face
                count += 1
    return count


@inlined
def _bounding_lines(edge: Vector, facing: float) -> tuple[float, float, float]:
    """Where an edge crosses a row, as slope and intercept, and whether it bounds the left (1) or the right (-1)."""
    if edge[0] == 0:
        return 0.0, -1e9, 1.0
    scale = -1 / edge[0]
    return edge[1] * scale, edge[2] * scale, 1.0 if facing * edge[0] < 0 else -1.0


@inlined
def _fill(
    a: Vector, b: Vector, c: Vector, high: float, low: float, view: Any, target: Target, rect: Rect, slot: int
) -> bool:
    samples = len(target.offsets)
    first = int(np.ceil(max(high, rect[1]) * samples - 0.5))
    last = int(np.ceil(min(low, rect[3]) * samples - 0.5))
    if first >= last:
        return False
    edge_a, edge_b, edge_c = cross(b, c), cross(c, a), cross(a, b)
    plane = plus((0.0, 0.0, 0.0), plus(plus(edge_a, edge_b, 1.0), edge_c, 1.0), 1 / dot(a, edge_a))
    lines = (
        _bounding_lines(edge_a, view.facing),
        _bounding_lines(edge_b, view.facing),
        _bounding_lines(edge_c, view.facing),
    )
    ceiling, spacing, wrote = vector(view.ceiling), 1 / samples, False
    slope, ceiling_slope = np.float32(plane[0]), np.float32(ceiling[0])

    for row in range(first, last):
        y, offset = (row + 0.5) * spacing, target.offsets[np.uint64(row & (samples - 1))]
        left, right = float(rect[0]), float(rect[2])
        for line in lines:
            x = line[0] * y + line[1] - offset
            left = max(left, x if line[2] > 0 else -1e9)
            right = min(right, x if line[2] < 0 else 1e9)
        start, stop = np.ceil(left), np.ceil(right)
        if start >= stop:
            continue
        base = np.float32(plane[0] * offset + plane[1] * y + plane[2])
        ceiling_base = np.float32(ceiling[0] * offset + ceiling[1] * y + ceiling[2])
        nearness, slots = target.nearness[np.uint64(row)], target.slots[np.uint64(row)]
        for column in range(np.uint64(start), np.uint64(stop)):
            x32 = np.float32(np.int32(column))
            value = base + slope * x32
            wins = (value > nearness[column]) & (value < ceiling_base + ceiling_slope * x32)
            nearness[column] = value if wins else nearness[column]
            slots[column] = np.int32(slot) if wins else slots[column]
            wrote |= wins
    return wrote
