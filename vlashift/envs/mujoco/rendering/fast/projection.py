"""Where on the screen an item falls, and how much detail it needs there."""

from typing import Any

import numpy as np

from vlashift.envs.mujoco.rendering.fast.compiled import (
    Array,
    Vector,
    dot,
    helper,
    inlined,
    kernel,
    plus,
    transformed,
    turned,
    vector,
)
from vlashift.envs.mujoco.rendering.fast.lanes import WIDTH

Rect = tuple[int, int, int, int]
"""Left, top, right and bottom, in pixels; the last two are just outside."""
BEHIND = 16


@inlined
def to_world(item: Any, point: Vector) -> Vector:
    scaled = (point[0] * item.scale[0], point[1] * item.scale[1], point[2] * item.scale[2])
    return plus(turned(item.rotation, scaled), vector(item.position), 1.0)


@inlined
def side_code(point: Vector, rect: Rect, near: float) -> int:
    """One bit for each side of the view that the point lies beyond."""
    x, y, depth = point
    sides = (x < rect[0] * depth) + 2 * (y < rect[1] * depth) + 4 * (x > rect[2] * depth) + 8 * (y > rect[3] * depth)
    return sides + BEHIND * (depth < near)


@inlined
def frame_on_screen(item: Any, view: Any) -> Any:
    """The item's origin, and its three axes, as (column, row, 1) times depth."""
    origin = transformed(view.projection, to_world(item, (0.0, 0.0, 0.0)))
    return (
        origin,
        plus(transformed(view.projection, to_world(item, (1.0, 0.0, 0.0))), origin, -1.0),
        plus(transformed(view.projection, to_world(item, (0.0, 1.0, 0.0))), origin, -1.0),
        plus(transformed(view.projection, to_world(item, (0.0, 0.0, 1.0))), origin, -1.0),
    )


@inlined
def projected(frame: Any, point: Vector) -> Vector:
    return plus(plus(plus(frame[0], frame[1], point[0]), frame[2], point[1]), frame[3], point[2])


@inlined
def _box_corner(frame: Any, bounds: Array, index: int) -> Vector:
    return projected(frame, (bounds[index & 1, 0], bounds[index >> 1 & 1, 1], bounds[index >> 2, 2]))


@inlined
def grown(a: Vector, b: Vector, near: float, extent: tuple[float, float, float, float]) -> Any:
    """Grow an extent on screen by an edge's first end, or by where the edge comes through the near plane."""
    if a[2] < near:
        if b[2] < near:
            return extent
        a = plus(a, plus(b, a, -1.0), (near - a[2]) / (b[2] - a[2]))
    x, y = a[0] / a[2], a[1] / a[2]
    return min(extent[0], x), min(extent[1], y), max(extent[2], x), max(extent[3], y)


@helper
def outline(frame: Any, bounds: Array, view: Any, rect: Rect) -> tuple[Rect, float]:
    """The pixels of a rectangle that a box may touch, and its least depth."""
    extent, beyond, reflected, depth = (1e9, 1e9, -1e9, -1e9), 31, False, 1e9
    for index in range(8):
        corner = _box_corner(frame, bounds, index)
        beyond &= side_code(corner, rect, view.near)
        reflected |= dot(vector(view.ceiling), corner) > 1
        depth = min(depth, corner[2])
    if beyond or not reflected:
        return (0, 0, 0, 0), depth
    for index in range(8):
        corner = _box_corner(frame, bounds, index)
        for axis in range(3 if corner[2] < view.near else 1):
            extent = grown(corner, _box_corner(frame, bounds, index ^ 1 << axis), view.near, extent)
    right, bottom = min(int(extent[2]) + 1, rect[2]), min(int(extent[3]) + 1, rect[3])
    return (max(int(extent[0]), rect[0]), max(int(extent[1]), rect[1]), right, bottom), max(depth, view.near)


@inlined
def footprint(item: Any, view: Any, rect: Rect) -> Rect:
    return outline(frame_on_screen(item, view), item.bounds, view, rect)[0]


@kernel
def covered(items: Array, views: Array) -> Rect:
    """A rectangle around all the items' footprints, grown to whole runs of lanes."""
    left, top, right, bottom = views[0].width, views[0].height, 0, 0
    for index in range(len(items)):
        its = footprint(items[index], views[0], (0, 0, views[0].width, views[0].height))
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
