"""Finds where on the screen an item falls, and how much detail it needs there.

Screen coordinates are homogeneous, `(x * depth, y * depth, depth)`, as `views` describes.
"""

from typing import Any

import numpy as np

from vlashift.envs.mujoco.rendering.fast.jit import Array, inlined, kernel, subroutine
from vlashift.envs.mujoco.rendering.fast.simd import LANE_COUNT
from vlashift.envs.mujoco.rendering.fast.vectors import (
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
"""A rectangle is its left, top, right and bottom, in whole pixels. The right and the bottom are just outside it."""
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


def intersect_rects(first: Rect, second: Rect) -> Rect:
    """Return the overlap of the rectangles `first` and `second`, or `EMPTY_RECT` if they have none."""
    left = max(first[0], second[0])
    top = max(first[1], second[1])
    right = min(first[2], second[2])
    bottom = min(first[3], second[3])
    return (left, top, right, bottom) if left < right and top < bottom else EMPTY_RECT


def rect_slices(rect: Rect) -> tuple[slice, slice]:
    """Return the rows and the columns of an image that a rectangle covers."""
    left, top, right, bottom = rect
    return slice(top, bottom), slice(left, right)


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
    return (
        OUTSIDE_LEFT * (x < left * depth)
        + OUTSIDE_TOP * (y < top * depth)
        + OUTSIDE_RIGHT * (x > right * depth)
        + OUTSIDE_BOTTOM * (y > bottom * depth)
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
    left = max(int(extent[0]), rect[0])
    top = max(int(extent[1]), rect[1])
    right = min(int(extent[2]) + 1, rect[2])
    bottom = min(int(extent[3]) + 1, rect[3])
    return (left, top, right, bottom), max(least_depth, view.near)


@inlined
def item_rect(item: Any, view: Any, rect: Rect) -> Rect:
    """Return the part of a rectangle that an item may touch.

    Args:
        item: An `ITEM` record.
        view: A `VIEW` record.
        rect: The rectangle to stay within.
    """
    return project_box(screen_transform(item, view), item.bounds, view, rect)[0]


@kernel
def bounding_rect(items: Array, views: Array) -> Rect:
    """Return a rectangle around some items, widened to whole runs of lanes, or `EMPTY_RECT` if none is in view.

    Args:
        items: The `ITEM` records.
        views: An array of one `VIEW` record.
    """
    view = views[0]
    left = view.width
    top = view.height
    right = 0
    bottom = 0
    for index in range(len(items)):
        item_left, item_top, item_right, item_bottom = item_rect(items[index], view, (0, 0, view.width, view.height))
        if item_left < item_right and item_top < item_bottom:
            left = min(left, item_left)
            top = min(top, item_top)
            right = max(right, item_right)
            bottom = max(bottom, item_bottom)
    if right == 0:
        return EMPTY_RECT
    return align_down(left), top, align_down(right + LANE_COUNT - 1), bottom


@inlined
def align_down(column: int) -> int:
    """Round a column down to the start of its run of lanes."""
    return column & -LANE_COUNT


@inlined
def select_level(item: Any, view: Any, levels: Array) -> Any:
    """Return the coarsest level of detail whose error is within the view's tolerance at the item's nearest point.

    Args:
        item: An `ITEM` record.
        view: A `VIEW` record.
        levels: The `LEVEL` records of the scene's mesh.
    """
    to_eye = subtract(vector(view.eye), vector(item.position))
    squared_distance = 0.0
    for axis in range(3):
        eye_coordinate = dot(vector(item.rotation[:, axis]), to_eye)
        low = item.bounds[0, axis] * item.scale[axis]
        high = item.bounds[1, axis] * item.scale[axis]
        squared_distance += max(low - eye_coordinate, eye_coordinate - high, 0.0) ** 2
    max_error = view.tolerance * np.sqrt(squared_distance)

    level = item.first_level
    while level + 1 < item.first_level + item.level_count and levels[level + 1].error <= max_error:
        level += 1
    return levels[level]
