"""Triangle setup for a batch of faces, one in each lane: culls them, and fills the table of their planes.

A plane here is three coefficients, whose dot product with `(x, y, 1)` gives a value at each place in the image. For
corners `a`, `b` and `c` in screen coordinates, the edge functions are the planes `cross(b, c)`, `cross(c, a)` and
`cross(a, b)`, signed so that they are positive inside. Their sum over `det(a, b, c)` is the plane of 1 / depth. These
are homogeneous, so no triangle needs clipping. Two faces get exactly opposite planes for the edge that they share, so
no sample falls between them.

Each entry of the table is a run of lanes. A plane takes `PLANE_SIZE` entries: its slopes in x and in y, and then
thresholds. The plane is positive at a sample if `x_slope * x + y_slope * y`, taken at the top left corner of the
sample's pixel, reaches that sample's threshold.
"""

import math
from typing import Any

from vlashift.envs.mujoco.rendering.fast.kernels.jit import Array, inlined
from vlashift.envs.mujoco.rendering.fast.kernels.memory import gather_four, store
from vlashift.envs.mujoco.rendering.fast.kernels.projection import FAR_AWAY, Rect, ScreenTransform, to_screen
from vlashift.envs.mujoco.rendering.fast.kernels.records import MAX_SAMPLES, TILE_SIDE, Scratch
from vlashift.envs.mujoco.rendering.fast.kernels.simd import (
    LANE_COUNT,
    Lanes,
    bitmask,
    broadcast,
    lane_indices,
    to_double,
    to_float,
    to_int,
    where,
)
from vlashift.envs.mujoco.rendering.fast.kernels.vectors import Vector, add, cross, dot, lerp, scaled, subtract, vector

# A plane's entries are these.
X_SLOPE = 0
Y_SLOPE = 1
TILE_THRESHOLD = 2
"""The plane is negative all over a tile whose top left corner does not reach this threshold."""
CENTRE_THRESHOLD = 3
SAMPLE_THRESHOLDS = 4
PLANE_SIZE = SAMPLE_THRESHOLDS + MAX_SAMPLES

# The planes start at these entries.
EDGE_BC = 0
EDGE_CA = PLANE_SIZE
EDGE_AB = 2 * PLANE_SIZE
CLIP_EDGE = 3 * PLANE_SIZE
"""This plane is positive where the view's clip plane leaves the face. It is filled in only for a clipped face."""
INVERSE_DEPTH = 4 * PLANE_SIZE
MAX_INVERSE_DEPTH = 5 * PLANE_SIZE
"""This last entry is the inverse depth of the face's nearest point."""
ENTRY_COUNT = MAX_INVERSE_DEPTH + 1

SAMPLE_X_OFFSETS = (0.625, 0.125, 0.875, 0.375)
"""These are the x offsets, from top to bottom, of OpenGL's standard four samples in a pixel of an upright image."""
MIN_DETERMINANT = 1e-12
"""A face with a smaller determinant is seen edge on, and only rounding would say which way it looks."""
EXTENT_MARGIN = 0.01
"""Rounding moves a face's corners by less than this, in pixels."""


@inlined
def set_up_batch(
    transform: ScreenTransform,
    triangles: Array,
    faces: tuple[int, int],
    view: Any,
    samples: int,
    rect: Rect,
    scratch: Scratch,
) -> tuple[int, int]:
    """Fill in `scratch.planes` and `scratch.tile_rects` for up to `LANE_COUNT` consecutive faces.

    Args:
        transform: The screen transform of the faces' item.
        triangles: The corners of its mesh's faces.
        faces: The index of the first face, and the index at which to stop if that comes within the batch.
        view: A `VIEW` record.
        samples: The number of the image's samples in a pixel. Its centre counts as a sample too.
        rect: The rectangle to stay within.
        scratch: The memory to fill.

    Returns:
        Two sets of lanes, as bits: the faces that may cover a sample, and those that the clip plane cuts.
    """
    first_face, end_face = faces
    a = _read_corner(transform, triangles, first_face, 0)
    b = _read_corner(transform, triangles, first_face, 1)
    c = _read_corner(transform, triangles, first_face, 2)
    inward = -view.winding
    edge_bc = scaled(cross(b, c), inward)
    determinant = dot(a, edge_bc)
    is_front_facing = (determinant > MIN_DETERMINANT) & (lane_indices() < end_face - first_face)
    if not bitmask(is_front_facing):
        return 0, 0

    least_depth = to_float(min(min(a[2], b[2]), c[2]))
    min_x, min_y, max_x, max_y = _find_extent(a, b, c, least_depth, view.near)
    left, right, has_columns = _find_tile_range(min_x, max_x, rect[0], rect[2], samples)
    top, bottom, has_rows = _find_tile_range(min_y, max_y, rect[1], rect[3], samples)
    unculled = bitmask(is_front_facing & has_columns & has_rows)
    if not unculled:
        return 0, 0
    store(scratch.tile_rects, 0, left)
    store(scratch.tile_rects, LANE_COUNT, top)
    store(scratch.tile_rects, 2 * LANE_COUNT, right)
    store(scratch.tile_rects, 3 * LANE_COUNT, bottom)

    planes = scratch.planes
    edge_ca = scaled(cross(c, a), inward)
    edge_ab = scaled(cross(a, b), inward)
    inverse_depth = scaled(add(add(edge_bc, edge_ca), edge_ab), 1 / determinant)
    _store_plane(planes, EDGE_BC, edge_bc, samples)
    _store_plane(planes, EDGE_CA, edge_ca, samples)
    _store_plane(planes, EDGE_AB, edge_ab, samples)
    _store_plane(planes, INVERSE_DEPTH, inverse_depth, samples)
    store(planes, MAX_INVERSE_DEPTH * LANE_COUNT, 1 / max(least_depth, view.near))

    clip_plane = vector(view.clip_plane)
    clipped = unculled & bitmask(min(min(dot(clip_plane, a), dot(clip_plane, b)), dot(clip_plane, c)) < 1)
    if clipped:
        _store_plane(planes, CLIP_EDGE, subtract(clip_plane, inverse_depth), samples)
    return unculled, clipped


@inlined
def _read_corner(transform: ScreenTransform, triangles: Array, first_face: int, corner: int) -> Vector:
    """Return the screen coordinates of one corner of each face. They are float64, as the planes cancel many digits."""
    x, y, z, _ = gather_four(triangles, 9 * lane_indices(), 9 * first_face + 3 * corner)
    return to_screen(transform, (to_double(x), to_double(y), to_double(z)))


@inlined
def _find_extent(a: Vector, b: Vector, c: Vector, least_depth: Lanes, near: float) -> Any:
    """Return the extent of the part of each face that lies beyond the near plane."""
    extent = (broadcast(FAR_AWAY), broadcast(FAR_AWAY), broadcast(-FAR_AWAY), broadcast(-FAR_AWAY))
    extent = _grow_extent(extent, a, a[2] >= near)
    extent = _grow_extent(extent, b, b[2] >= near)
    extent = _grow_extent(extent, c, c[2] >= near)
    if bitmask(least_depth < 2 * near):
        for start, end in ((a, b), (b, c), (c, a)):
            crossing = lerp(start, end, (near - start[2]) / (end[2] - start[2]))
            extent = _grow_extent(extent, crossing, (min(start[2], end[2]) < near) & (max(start[2], end[2]) >= near))
    return extent


@inlined
def _grow_extent(extent: Any, point: Vector, counts: Lanes) -> Any:
    """Return each lane's extent, grown to hold a point in screen coordinates where a mask says that it counts."""
    inverse_depth = 1 / to_float(point[2])
    x = to_float(point[0]) * inverse_depth
    y = to_float(point[1]) * inverse_depth
    return (
        where(counts, min(x, extent[0]), extent[0]),
        where(counts, min(y, extent[1]), extent[1]),
        where(counts, max(x, extent[2]), extent[2]),
        where(counts, max(y, extent[3]), extent[3]),
    )


@inlined
def _find_tile_range(low: Lanes, high: Lanes, first_tile: int, end_tile: int, samples: int) -> Any:
    """Return the first and the end of the tiles with a sample in a range of x or y, and whether there are any.

    Along either axis, the samples lie evenly spaced, `samples` to a pixel. The centre lies midway between two.
    """
    margin = EXTENT_MARGIN + (0.5 / MAX_SAMPLES if samples == MAX_SAMPLES else 0.0)
    per_pixel = MAX_SAMPLES if samples == MAX_SAMPLES else 1
    per_tile = TILE_SIDE * per_pixel
    first_sample = math.ceil(max((low - margin) * per_pixel - 0.5, first_tile * per_tile))
    last_sample = math.floor(min((high + margin) * per_pixel - 0.5, end_tile * per_tile - 1))
    has_samples = last_sample >= first_sample
    first = to_int(where(has_samples, first_sample * (1 / per_tile), 0.0))
    last = to_int(where(has_samples, last_sample * (1 / per_tile), 0.0))
    return first, last + 1, has_samples


@inlined
def _store_plane(planes: Array, entry: int, plane: Vector, samples: int) -> None:
    """Store a plane's slopes and thresholds."""
    x_slope = to_float(plane[0])
    y_slope = to_float(plane[1])
    threshold = 0.0 - to_float(plane[2])
    store(planes, (entry + X_SLOPE) * LANE_COUNT, x_slope)
    store(planes, (entry + Y_SLOPE) * LANE_COUNT, y_slope)
    greatest_rise = TILE_SIDE * (max(x_slope, 0.0) + max(y_slope, 0.0))
    store(planes, (entry + TILE_THRESHOLD) * LANE_COUNT, threshold - greatest_rise)
    store(planes, (entry + CENTRE_THRESHOLD) * LANE_COUNT, threshold - 0.5 * (x_slope + y_slope))
    if samples < MAX_SAMPLES:
        return
    for sample in range(MAX_SAMPLES):
        rise = x_slope * SAMPLE_X_OFFSETS[sample] + y_slope * ((sample + 0.5) / MAX_SAMPLES)
        store(planes, (entry + SAMPLE_THRESHOLDS + sample) * LANE_COUNT, threshold - rise)
