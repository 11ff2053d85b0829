"""Rasterises triangles into a visibility buffer: a z-buffer that records which triangle each sample sees.

The samples of a pixel lie at evenly spaced heights, so an image with n samples is a buffer with n times the rows, each
row shifted sideways by its own amount. Edges are set up in homogeneous coordinates, so no triangle needs clipping.

A plane here is three coefficients, whose dot product with `(x, y, 1)` gives a value at each place in the image.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from vlashift.envs.mujoco.rendering.fast.jit import Array, inlined, kernel
from vlashift.envs.mujoco.rendering.fast.meshes import MAX_PATCH_FACES, Mesh
from vlashift.envs.mujoco.rendering.fast.projection import (
    EMPTY_EXTENT,
    FAR_AWAY,
    OUTSIDE_NEAR,
    Rect,
    ScreenTransform,
    align_down,
    grow_extent,
    outcode,
    project_box,
    screen_transform,
    select_level,
    to_screen,
)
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
from vlashift.envs.mujoco.rendering.fast.vectors import Vector, add, cross, dot, scaled, subtract, vector

FOUR_SAMPLES = np.array([0.625, 0.125, 0.875, 0.375], "f4")
"""These are the x offsets, from top to bottom, of OpenGL's standard four samples in a pixel of an upright image."""
ONE_SAMPLE = np.array([0.5], "f4")
"""A single sample lies at the pixel's centre."""
DEPTH_MARGIN = 1.01
"""Rounding can bring a sample nearer than its triangle by at most this factor."""

# `RenderTarget.spans` holds three runs of lanes, which start at these indices.
_SPAN_START = 0
_SPAN_STOP = LANE_COUNT
_SPAN_INVERSE_DEPTH = 2 * LANE_COUNT

_PIXEL_Y = 3
"""This column of `RenderTarget.screen_points` holds a point's y in pixels."""


def padded_width(width: int) -> int:
    """Round an image's width up to whole runs of lanes."""
    return math.ceil(width / LANE_COUNT) * LANE_COUNT


def aligned_zeros(shape: tuple[int, int], dtype: str) -> Array:
    """Return an array of zeros in which each run of lanes lies in one cache line.

    Args:
        shape: The number of rows, and a padded width.
        dtype: A type of four bytes, such as "f4" or "i4".
    """
    size = shape[0] * shape[1]
    storage = np.zeros(size + LANE_COUNT, dtype)
    start = (-storage.ctypes.data // storage.itemsize) % LANE_COUNT
    return storage[start : start + size].reshape(shape)


class RenderTarget(NamedTuple):
    """A visibility buffer, with the scratch arrays that the kernels need because they allocate nothing.

    Each triangle that wins a sample is given the next triangle id, counting from 0 in each draw.

    Attributes:
        sample_offsets: The x offset of each of a pixel's samples, from top to bottom, in pixels.
        inverse_depth: One over the depth in metres at each sample, of shape (samples * height, padded width).
        triangle_ids: The id of the triangle that each sample sees, or -1, of the same shape.
        triangle_items: The index of each triangle's item, by triangle id.
        triangle_faces: The index of each triangle's face in the mesh, by triangle id.
        surfaces: The table that `surfaces` describes, with a column for each triangle id.
        screen_points: Scratch for the screen coordinates of a level's points, each followed by its y in pixels.
        outcodes: Scratch for the outcodes of those points.
        unculled_faces: Scratch for the faces of a patch that survive culling.
        spans: Scratch for the start, the stop and the inverse depth at column 0 of the spans of a run of rows.
    """

    sample_offsets: Array
    inverse_depth: Array
    triangle_ids: Array
    triangle_items: Array
    triangle_faces: Array
    surfaces: Array
    screen_points: Array
    outcodes: Array
    unculled_faces: Array
    spans: Array

    @classmethod
    def allocate(cls, sample_offsets: Array, height: int, width: int, mesh: Mesh, surfaces: Array) -> "RenderTarget":
        """Allocate a target, which must be cleared before it is drawn into.

        Args:
            sample_offsets: `FOUR_SAMPLES` or `ONE_SAMPLE`.
            height: The image's height, in pixels.
            width: The image's width, in pixels.
            mesh: The scene's mesh, which sets the size of the scratch arrays.
            surfaces: The table of surfaces, which several targets may share.
        """
        shape = (len(sample_offsets) * height, padded_width(width))
        max_triangles = surfaces.shape[1]
        max_points = mesh.levels["point_count"].max()
        return cls(
            sample_offsets=sample_offsets,
            inverse_depth=aligned_zeros(shape, "f4"),
            triangle_ids=aligned_zeros(shape, "i4"),
            triangle_items=np.zeros(max_triangles, "i4"),
            triangle_faces=np.zeros(max_triangles, "i4"),
            surfaces=surfaces,
            screen_points=np.zeros((max_points, 4)),
            outcodes=np.zeros(max_points, "u1"),
            unculled_faces=np.zeros(MAX_PATCH_FACES + 1, "u4"),
            spans=np.zeros(3 * LANE_COUNT, "f4"),
        )

    def clear(self, rect: Rect) -> None:
        """Mark the samples in a rectangle as seeing nothing."""
        left, top, right, bottom = rect
        samples = len(self.sample_offsets)
        area = np.s_[samples * top : samples * bottom, left:right]
        self.inverse_depth[area] = 0
        self.triangle_ids[area] = -1


@kernel
def rasterise(
    items: Array, order: Array, views: Array, mesh: Mesh, target: RenderTarget, rect: Rect, triangle_count: int
) -> int:
    """Draw some items into a visibility buffer.

    Args:
        items: The `ITEM` records.
        order: The indices of the items to draw, in the order in which to draw them.
        views: An array of one `VIEW` record.
        mesh: The scene's mesh.
        target: The buffer to draw into.
        rect: The rectangle to stay within.
        triangle_count: The number of triangles in the buffer already, which is the next triangle id.

    Returns:
        The number of triangles in the buffer afterwards.
    """
    view = views[0]
    for item_index in order:
        item = items[item_index]
        first_triangle = triangle_count
        transform = screen_transform(item, view)
        if not _may_be_visible(transform, item.bounds, view, target, rect):
            continue
        level = select_level(item, view, mesh.levels)
        for patch_index in range(level.first_patch, level.first_patch + level.patch_count):
            patch = mesh.patches[patch_index]
            if level.patch_count == 1 or _may_be_visible(transform, patch.bounds, view, target, rect):
                triangle_count = _draw_patch(transform, level, patch, view, mesh, target, rect, triangle_count)
        for triangle in range(first_triangle, triangle_count):
            target.triangle_items[triangle] = item_index
    return triangle_count


@inlined
def _may_be_visible(transform: ScreenTransform, bounds: Array, view: Any, target: RenderTarget, rect: Rect) -> bool:
    """Return whether a bounding box is in the rectangle, and not wholly occluded by what is drawn there."""
    (left, top, right, bottom), least_depth = project_box(transform, bounds, view, rect)
    samples = len(target.sample_offsets)
    width = target.triangle_ids.shape[1]
    max_inverse_depth = DEPTH_MARGIN / least_depth
    for row in range(samples * top, samples * bottom):
        for column in range(align_down(left), right, LANE_COUNT):
            if bitmask(load(target.inverse_depth, row * width + column) < max_inverse_depth):
                return True
    return False


@inlined
def _point_indices(faces: Array, face: int) -> Vector:
    """Return the indices of a face's points. They are unsigned, which spares numba's check for a negative index."""
    return np.uint32(faces[face, 0]), np.uint32(faces[face, 1]), np.uint32(faces[face, 2])


@inlined
def _draw_patch(
    transform: ScreenTransform,
    level: Any,
    patch: Any,
    view: Any,
    mesh: Mesh,
    target: RenderTarget,
    rect: Rect,
    triangle_count: int,
) -> int:
    """Project a patch's points, cull its faces and fill those that are left. Return the new number of triangles."""
    points = target.screen_points
    outcodes = target.outcodes
    mesh_points = mesh.points[level.first_point :]
    near = view.near
    winding = view.winding
    for i in range(np.uint64(patch.first_point), np.uint64(patch.first_point + patch.point_count)):
        point = to_screen(transform, vector(mesh_points[i]))
        points[i, 0], points[i, 1], points[i, 2] = point
        points[i, _PIXEL_Y] = point[1] / point[2]
        outcodes[i] = outcode(point, rect, near)

    # Half the faces look away, at random, so a branch would often be mispredicted. Instead each face is written to the
    # list, and the list grows only if the face is to stay.
    faces = mesh.faces[level.first_face + patch.first_face :]
    unculled_count = 0
    for face in range(patch.face_count):
        i, j, k = _point_indices(faces, face)
        determinant = dot(vector(points[i]), cross(vector(points[j]), vector(points[k])))
        target.unculled_faces[np.uint64(unculled_count)] = face
        is_front_facing = winding * determinant < 0
        may_be_in_view = (outcodes[i] & outcodes[j] & outcodes[k]) == 0
        unculled_count += is_front_facing & may_be_in_view

    for face in target.unculled_faces[:unculled_count]:
        i, j, k = _point_indices(faces, face)
        a = vector(points[i])
        b = vector(points[j])
        c = vector(points[k])
        min_y = min(points[i, _PIXEL_Y], points[j, _PIXEL_Y], points[k, _PIXEL_Y])
        max_y = max(points[i, _PIXEL_Y], points[j, _PIXEL_Y], points[k, _PIXEL_Y])
        # The y of a point behind the near plane says nothing, so the clipped edges give the range.
        if (outcodes[i] | outcodes[j] | outcodes[k]) & OUTSIDE_NEAR:
            extent = EMPTY_EXTENT
            for start, end in ((a, b), (b, a), (b, c), (c, b), (c, a), (a, c)):
                extent = grow_extent(extent, start, end, near)
            min_y = extent[1]
            max_y = extent[3]
        if _fill_triangle(a, b, c, min_y, max_y, view, target, rect, triangle_count):
            target.triangle_faces[triangle_count] = level.first_face + patch.first_face + face
            triangle_count += 1
    return triangle_count


@inlined
def _clip_span(span: tuple[Lanes, Lanes], plane: Vector, y: Lanes) -> tuple[Lanes, Lanes]:
    """Return the part of each row's span, from its left x to its right x, in which a plane is positive."""
    left, right = span
    if plane[0] == 0:
        return where(plane[1] * y + plane[2] < 0, FAR_AWAY, left), right
    scale = -1 / plane[0]
    crossing = plane[1] * scale * y + plane[2] * scale
    is_left_edge = broadcast(plane[0]) > 0
    return where(is_left_edge, max(crossing, left), left), where(is_left_edge, right, min(crossing, right))


@inlined
def _fill_triangle(
    a: Vector,
    b: Vector,
    c: Vector,
    min_y: float,
    max_y: float,
    view: Any,
    target: RenderTarget,
    rect: Rect,
    triangle: int,
) -> bool:
    """Write a triangle's id to the samples at which it is nearest, and return whether there were any.

    For corners `a`, `b` and `c` in screen coordinates, the edge functions are the planes `cross(b, c)`, `cross(c, a)`
    and `cross(a, b)`, signed so that they are positive inside. Their sum over `det(a, b, c)` is the plane of 1 / depth.
    """
    samples = len(target.sample_offsets)
    first_row = math.ceil(max(min_y, rect[1]) * samples - 0.5)
    end_row = math.ceil(min(max_y, rect[3]) * samples - 0.5)
    if first_row >= end_row:
        return False
    inward = -view.winding
    edge_bc = scaled(cross(b, c), inward)
    edge_ca = scaled(cross(c, a), inward)
    edge_ab = scaled(cross(a, b), inward)
    depth_plane = scaled(add(add(edge_bc, edge_ca), edge_ab), 1 / dot(a, edge_bc))
    clip_plane = vector(view.clip_plane)
    is_clipped = min(dot(clip_plane, a), dot(clip_plane, b), dot(clip_plane, c)) < 1
    spans = target.spans
    width = target.triangle_ids.shape[1]
    written_lanes = 0

    for top_row in range(first_row, end_row, LANE_COUNT):
        # With a row in each lane, find the span of columns that the triangle covers.
        rows = lane_indices() + top_row
        y = (to_float(rows) + 0.5) * (1 / samples)
        x_offset = gather(target.sample_offsets, rows & (samples - 1), 0)
        span = (rect[0] + x_offset, rect[2] + x_offset)
        span = _clip_span(span, edge_bc, y)
        span = _clip_span(span, edge_ca, y)
        span = _clip_span(span, edge_ab, y)
        if is_clipped:
            span = _clip_span(span, subtract(clip_plane, depth_plane), y)
        start = math.ceil(span[0] - x_offset)
        stop = math.ceil(span[1] - x_offset)
        has_samples = (start < stop) & (rows < end_row)
        if not bitmask(has_samples):
            continue
        store(spans, _SPAN_START, start)
        store(spans, _SPAN_STOP, stop)
        store(spans, _SPAN_INVERSE_DEPTH, depth_plane[0] * x_offset + depth_plane[1] * y + depth_plane[2])
        first_column = width - reduce_max(to_int(where(has_samples, width - start, 0.0)))
        end_column = reduce_max(to_int(where(has_samples, stop, 0.0)))

        # With a column in each lane, test the depth along each span.
        for column in range(align_down(first_column), end_column, LANE_COUNT):
            x = to_float(lane_indices() + column)
            x_term = depth_plane[0] * x
            for row in range(min(LANE_COUNT, end_row - top_row)):
                index = (top_row + row) * width + column
                inverse_depth = x_term + gather(spans, row, _SPAN_INVERSE_DEPTH)
                stored = load(target.inverse_depth, index)
                is_inside = (x >= gather(spans, row, _SPAN_START)) & (x < gather(spans, row, _SPAN_STOP))
                passes = is_inside & (inverse_depth > stored)
                store(target.inverse_depth, index, where(passes, inverse_depth, stored))
                store(target.triangle_ids, index, where(passes, triangle, load(target.triangle_ids, index)))
                written_lanes |= bitmask(passes)
    return written_lanes != 0
