"""Finds where on the screen an item falls, and how much detail it needs there.

Screen coordinates are homogeneous, `(x * depth, y * depth, depth)`, as `records.VIEW` describes.
"""

import math
from typing import Any

import numpy as np

from vlashift.envs.mujoco.rendering.fast.kernels.jit import Array, inlined, subroutine
from vlashift.envs.mujoco.rendering.fast.kernels.memory import array_at
from vlashift.envs.mujoco.rendering.fast.kernels.records import LEVEL, TILE_SIDE
from vlashift.envs.mujoco.rendering.fast.kernels.simd import Lanes, lane_indices, to_float
from vlashift.envs.mujoco.rendering.fast.kernels.vectors import (
    ZERO,
    Vector,
    add,
    add_scaled,
    dot,
    lerp,
    subtract,
    transform_direction,
    transform_point,
    vector,
)

Rect = tuple[int, int, int, int]
"""A rectangle is its left, top, right and bottom, in whole tiles. The right and the bottom are just outside it."""
EMPTY_RECT = (0, 0, 0, 0)

Extent = tuple[float, float, float, float]
"""An extent is the least x, the least y, the greatest x and the greatest y of some points, in pixels."""
FAR_AWAY = 1e9
"""This stands in for infinity, and still converts to a 32-bit integer."""
EMPTY_EXTENT = (FAR_AWAY, FAR_AWAY, -FAR_AWAY, -FAR_AWAY)

ScreenTransform = tuple[Vector, Vector, Vector, Vector]
"""A screen transform is the origin and the three axes of an item's mesh, in screen coordinates."""

# An outcode has one bit for each side of the view frustum that a point lies beyond.
OUTSIDE_LEFT = 1
OUTSIDE_TOP = 2
OUTSIDE_RIGHT = 4
OUTSIDE_BOTTOM = 8
OUTSIDE_NEAR = 16
OUTSIDE_ALL = 31


@inlined
def view_rect(view: Any) -> Rect:
    """Return the rectangle that a `VIEW` record fills."""
    return view.rect[0], view.rect[1], view.rect[2], view.rect[3]


@inlined
def lane_offsets() -> tuple[Lanes, Lanes]:
    """Return each lane's column and row in a tile."""
    return to_float(lane_indices() & (TILE_SIDE - 1)), math.floor(to_float(lane_indices()) * (1 / TILE_SIDE))


@inlined
def to_world(item: Any, point: Vector) -> Vector:
    """Return a point's position in the world, in metres.

    Args:
        item: An `ITEM` record.
        point: A point in the coordinates of the item's mesh.
    """
    stretched = (point[0] * item.scale[0], point[1] * item.scale[1], point[2] * item.scale[2])
    return add(transform_direction(item.rotation, stretched), vector(item.position))


@inlined
def screen_transform(item: Any, view: Any) -> ScreenTransform:
    """Return the transform from the coordinates of an item's mesh to screen coordinates.

    Args:
        item: An `ITEM` record.
        view: A `VIEW` record.
    """
    origin = transform_point(view.projection, to_world(item, ZERO))
    x_axis = subtract(transform_point(view.projection, to_world(item, (1.0, 0.0, 0.0))), origin)
    y_axis = subtract(transform_point(view.projection, to_world(item, (0.0, 1.0, 0.0))), origin)
    z_axis = subtract(transform_point(view.projection, to_world(item, (0.0, 0.0, 1.0))), origin)
    return origin, x_axis, y_axis, z_axis


@inlined
def to_screen(transform: ScreenTransform, point: Vector) -> Vector:
    """Return a point's screen coordinates.

    Args:
        transform: An item's screen transform.
        point: A point in the coordinates of the item's mesh.
    """
    origin, x_axis, y_axis, z_axis = transform
    return add_scaled(add_scaled(add_scaled(origin, x_axis, point[0]), y_axis, point[1]), z_axis, point[2])


@inlined
def outcode(point: Vector, rect: Rect, near: float) -> int:
    """Return the `OUTSIDE_*` bits of a point. A shape is out of view if all its points share a bit.

    Args:
        point: A point in screen coordinates.
        rect: The rectangle that gives the frustum's four sides.
        near: The depth of the near plane, in metres.
    """
    x, y, depth = point
    left, top, right, bottom = rect
    tile_size = TILE_SIDE * depth
    return (
        OUTSIDE_LEFT * (x < left * tile_size)
        + OUTSIDE_TOP * (y < top * tile_size)
        + OUTSIDE_RIGHT * (x > right * tile_size)
        + OUTSIDE_BOTTOM * (y > bottom * tile_size)
        + OUTSIDE_NEAR * (depth < near)
    )


@inlined
def grow_extent(extent: Extent, start: Vector, end: Vector, near: float) -> Extent:
    """Return an extent grown to hold the start of an edge, once the edge is clipped by the near plane.

    Args:
        extent: The extent so far. It is returned unchanged if the whole edge is clipped.
        start: The edge's start, in screen coordinates.
        end: The edge's end, in screen coordinates.
        near: The depth of the near plane, in metres.
    """
    if start[2] < near:
        if end[2] < near:
            return extent
        start = lerp(start, end, (near - start[2]) / (end[2] - start[2]))
    x = start[0] / start[2]
    y = start[1] / start[2]
    return min(extent[0], x), min(extent[1], y), max(extent[2], x), max(extent[3], y)


@inlined
def _box_corner(transform: ScreenTransform, bounds: Array, index: int) -> Vector:
    """Return the screen coordinates of a box's corner. The index's three bits choose the high x, y and z."""
    return to_screen(transform, (bounds[index & 1, 0], bounds[(index >> 1) & 1, 1], bounds[index >> 2, 2]))


@subroutine
def project_box(transform: ScreenTransform, bounds: Array, view: Any, rect: Rect) -> tuple[Rect, float]:
    """Return the part of a rectangle that a bounding box may touch, and the box's least depth in metres.

    Args:
        transform: The screen transform of the item that the box belongs to.
        bounds: The box's lowest and highest corners in the mesh's coordinates, of shape (2, 3).
        view: A `VIEW` record.
        rect: The rectangle to stay within.
    """
    shared_outcode = OUTSIDE_ALL
    passes_clip_plane = False
    least_depth = FAR_AWAY
    for index in range(8):
        corner = _box_corner(transform, bounds, index)
        shared_outcode &= outcode(corner, rect, view.near)
        passes_clip_plane |= dot(vector(view.clip_plane), corner) > 1
        least_depth = min(least_depth, corner[2])
    if shared_outcode or not passes_clip_plane:
        return EMPTY_RECT, least_depth

    extent = EMPTY_EXTENT
    for index in range(8):
        corner = _box_corner(transform, bounds, index)
        # The three edges of a clipped corner each cross the near plane at their own place.
        edge_count = 3 if corner[2] < view.near else 1
        for axis in range(edge_count):
            neighbour = _box_corner(transform, bounds, index ^ (1 << axis))
            extent = grow_extent(extent, corner, neighbour, view.near)
    left = _clamp(extent[0] / TILE_SIDE, rect[0], rect[2])
    top = _clamp(extent[1] / TILE_SIDE, rect[1], rect[3])
    right = _clamp(extent[2] / TILE_SIDE + 1, rect[0], rect[2])
    bottom = _clamp(extent[3] / TILE_SIDE + 1, rect[1], rect[3])
    return (left, top, right, bottom), max(least_depth, view.near)


@inlined
def _clamp(value: float, low: int, high: int) -> int:
    """Round a number down to a whole one in a range. NaN gives the low end."""
    return int(min(value, high)) if value > low else low


@inlined
def item_rect(item: Any, view: Any, rect: Rect) -> Rect:
    """Return the part of a rectangle that an item may touch.

    Args:
        item: An `ITEM` record.
        view: A `VIEW` record.
        rect: The rectangle to stay within.
    """
    return project_box(screen_transform(item, view), item.bounds, view, rect)[0]


@inlined
def select_levels(item: Any, view: Any) -> tuple[int, int]:
    """Return the indices of an item's levels of detail for the image and for the labels.

    Each is the coarsest whose error is within the view's limits at the item's nearest point.

    Args:
        item: An `ITEM` record.
        view: A `VIEW` record.
    """
    to_eye = subtract(vector(view.eye), vector(item.position))
    squared_distance = 0.0
    for axis in range(3):
        eye_coordinate = dot(vector(item.rotation[:, axis]), to_eye)
        low = item.bounds[0, axis] * item.scale[axis]
        high = item.bounds[1, axis] * item.scale[axis]
        squared_distance += max(low - eye_coordinate, eye_coordinate - high, 0.0) ** 2
    max_error = view.tolerance * np.sqrt(squared_distance)

    levels = array_at(item.levels, LEVEL)
    level = 0
    label_level = 0
    while level + 1 < item.level_count and levels[level + 1].error <= max_error:
        level += 1
        label_level += levels[level].error <= view.max_label_error
    return level, label_level
