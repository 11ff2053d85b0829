"""Triangle setup: fills the table of surfaces, which says what each drawn triangle looks like.

The table has a column for each triangle id. An attribute that varies over a triangle takes three rows, which hold a
plane `(A, B, C)` such that `A * x + B * y + C` is the attribute divided by the depth at the pixel `(x, y)`. Multiplying
that by the depth gives perspective-correct interpolation.
"""

from typing import Any

import numpy as np

from vlashift.envs.mujoco.rendering.fast.items import CUBE_MAPPING, PLANAR_MAPPING, UV_MAPPING
from vlashift.envs.mujoco.rendering.fast.jit import Array, inlined, subroutine
from vlashift.envs.mujoco.rendering.fast.lighting import light_points
from vlashift.envs.mujoco.rendering.fast.meshes import CORNER_SIZE, Mesh
from vlashift.envs.mujoco.rendering.fast.projection import select_level, to_world
from vlashift.envs.mujoco.rendering.fast.raster import RenderTarget
from vlashift.envs.mujoco.rendering.fast.simd import (
    LANE_COUNT,
    Lanes,
    broadcast,
    gather,
    lane_indices,
    load,
    reduce_max,
    store,
    to_float,
    where,
)
from vlashift.envs.mujoco.rendering.fast.textures import CUBE_FACES
from vlashift.envs.mujoco.rendering.fast.vectors import (
    Vector,
    add,
    add_scaled,
    cross,
    dot,
    scaled,
    subtract,
    transform_point,
)

# The planes start at these rows: those of 1, of the lit colour, and of the texture coordinates.
INVERSE_DEPTH_PLANE = 0
RED_PLANE = 3
GREEN_PLANE = 6
BLUE_PLANE = 9
U_PLANE = 12
V_PLANE = 15

LAYER_ROW = 18
"""This row holds the texture layer, as `Textures` numbers them."""
WRAPS_ROW = 19
"""This row holds 1 if the texture repeats, and 0 if it is clamped."""
REFLECTS_ROW = 20
"""This row holds 1 if the triangle shows the reflection, and otherwise 0."""
OPACITY_ROW = 21
ROW_COUNT = 22

MIN_MIRROR_NORMAL_Z = 0.9
"""Only the top of the mirror reflects, where the z of its own normal is above this."""


def allocate_surfaces(max_triangles: int) -> Array:
    """Return an empty table of surfaces, with room for a whole run of lanes to be written at the last triangle."""
    return np.zeros((ROW_COUNT, max_triangles + LANE_COUNT), "f4")


@subroutine
def set_up_triangles(
    items: Array, view: Any, lights: Array, mesh: Mesh, target: RenderTarget, first_triangle: int, end_triangle: int
) -> None:
    """Fill in the surfaces of a range of triangles, working on a run of one item's triangles at a time.

    Args:
        items: The `ITEM` records.
        view: A `VIEW` record.
        lights: The `LIGHT` records.
        mesh: The scene's mesh.
        target: The buffer that the triangles were drawn into, which holds the table.
        first_triangle: The id of the first triangle.
        end_triangle: The id after the last.
    """
    triangle = first_triangle
    while triangle < end_triangle:
        item_index = target.triangle_items[triangle]
        in_run = (load(target.triangle_items, triangle) == item_index) & (lane_indices() < end_triangle - triangle)
        # The lanes beyond the run repeat its first face, and the next run overwrites what they store.
        faces = where(in_run, load(target.triangle_faces, triangle), target.triangle_faces[triangle])
        _set_up_run(items[item_index], view, lights, mesh, faces, target.surfaces, triangle)
        last_lane = reduce_max(where(in_run, lane_indices(), 0))
        triangle += min(last_lane + 1, LANE_COUNT)


@inlined
def _set_up_run(item: Any, view: Any, lights: Array, mesh: Mesh, faces: Lanes, surfaces: Array, triangle: int) -> None:
    """Fill the columns from `triangle` on, given one of the item's faces, with corners a, b and c, in each lane."""
    point_indices = _gather_vector(mesh.faces, 3 * faces, 0)
    level_offset = 3 * select_level(item, view, mesh.levels).first_point
    corners = 3 * CORNER_SIZE * faces
    mesh_a = _gather_vector(mesh.points, 3 * point_indices[0], level_offset)
    mesh_b = _gather_vector(mesh.points, 3 * point_indices[1], level_offset)
    mesh_c = _gather_vector(mesh.points, 3 * point_indices[2], level_offset)
    world_a = to_world(item, mesh_a)
    world_b = to_world(item, mesh_b)
    world_c = to_world(item, mesh_c)
    basis = _interpolation_basis(view, world_a, world_b, world_c)
    _store_plane(surfaces, INVERSE_DEPTH_PLANE, triangle, basis, broadcast(1.0), broadcast(1.0), broadcast(1.0))

    normal_a = _gather_vector(mesh.corners, corners, 0)
    colour_a = light_points(item, view, lights, world_a, normal_a)
    colour_b = light_points(item, view, lights, world_b, _gather_vector(mesh.corners, corners, CORNER_SIZE))
    colour_c = light_points(item, view, lights, world_c, _gather_vector(mesh.corners, corners, 2 * CORNER_SIZE))
    for channel in range(3):
        row = RED_PLANE + 3 * channel
        _store_plane(surfaces, row, triangle, basis, colour_a[channel], colour_b[channel], colour_c[channel])

    # A whole triangle takes the cube face that its centre points at. Any other mapping uses face 0.
    is_cube = item.mapping == CUBE_MAPPING
    towards_centre = _to_texture_space(item, add(add(mesh_a, mesh_b), mesh_c))
    cube_face = _select_cube_face(towards_centre) if is_cube else broadcast(0)
    u_a, v_a = _texture_coordinates(item, mesh_a, mesh.corners, corners, cube_face)
    u_b, v_b = _texture_coordinates(item, mesh_b, mesh.corners, corners + CORNER_SIZE, cube_face)
    u_c, v_c = _texture_coordinates(item, mesh_c, mesh.corners, corners + 2 * CORNER_SIZE, cube_face)
    _store_plane(surfaces, U_PLANE, triangle, basis, u_a, u_b, u_c)
    _store_plane(surfaces, V_PLANE, triangle, basis, v_a, v_b, v_c)
    store(surfaces[LAYER_ROW], triangle, to_float(CUBE_FACES * (item.texture + 1) + cube_face))
    store(surfaces[WRAPS_ROW], triangle, broadcast(0.0 if is_cube else 1.0))

    reflects = 1.0 if item.reflectance else 0.0
    store(surfaces[REFLECTS_ROW], triangle, where(normal_a[2] > MIN_MIRROR_NORMAL_Z, reflects, 0.0))
    # MuJoCo draws a transparent item twice over.
    transparency = 1 - min(item.rgba[3], 1.0)
    store(surfaces[OPACITY_ROW], triangle, broadcast(1 - transparency**2))


@inlined
def _gather_vector(array: Array, index: Lanes, offset: int) -> Vector:
    """Read the three elements from the flat index `index + offset` on."""
    return gather(array, index, offset), gather(array, index, offset + 1), gather(array, index, offset + 2)


@inlined
def _interpolation_basis(view: Any, world_a: Vector, world_b: Vector, world_c: Vector) -> Any:
    """Return the planes of three attributes: the constant 1, and the barycentric weights of corners b and c.

    They are the rows of the inverse of the matrix whose columns are `a`, `b - a` and `c - a` in screen coordinates.
    Measuring from one corner lets small triangles keep their precision.
    """
    a = transform_point(view.projection, world_a)
    ab = subtract(transform_point(view.projection, world_b), a)
    ac = subtract(transform_point(view.projection, world_c), a)
    inverse_determinant = 1 / dot(a, cross(ab, ac))
    return (
        scaled(cross(ab, ac), inverse_determinant),
        scaled(cross(ac, a), inverse_determinant),
        scaled(cross(a, ab), inverse_determinant),
    )


@inlined
def _store_plane(surfaces: Array, row: int, triangle: int, basis: Any, at_a: Lanes, at_b: Lanes, at_c: Lanes) -> None:
    """Store the plane of an attribute, given its values at the three corners."""
    plane = scaled(basis[0], at_a)
    plane = add_scaled(plane, basis[1], at_b - at_a)
    plane = add_scaled(plane, basis[2], at_c - at_a)
    for term in range(3):
        store(surfaces[row + term], triangle, plane[term])


@inlined
def _to_texture_space(item: Any, point: Vector) -> Vector:
    """Scale a point in an item's own frame by the item's texture scale."""
    return point[0] * item.texture_scale[0], point[1] * item.texture_scale[1], point[2] * item.texture_scale[2]


@inlined
def _select_cube_face(direction: Vector) -> Lanes:
    """Return the face of a cube map that a direction points at. OpenGL's order is +x, -x, +y, -y, +z, -z."""
    x = abs(direction[0])
    y = abs(direction[1])
    z = abs(direction[2])
    x_face = where(direction[0] < 0, 1, 0)
    y_face = where(direction[1] < 0, 3, 2)
    z_face = where(direction[2] < 0, 5, 4)
    return where(x >= max(y, z), x_face, where(y >= z, y_face, z_face))


@subroutine
def _texture_coordinates(
    item: Any, point: Vector, corners: Array, corner_offset: Lanes, cube_face: Lanes
) -> tuple[Lanes, Lanes]:
    """Return u and v at a corner, given its point in the mesh and the flat index of its attributes in `corners`."""
    if item.texture < 0:
        return broadcast(0.0), broadcast(0.0)
    if item.mapping == UV_MAPPING:
        return gather(corners, corner_offset, 3), gather(corners, corner_offset, 4)
    x, y, z = _to_texture_space(item, point)
    if item.mapping == PLANAR_MAPPING:
        return 0.5 * x - 0.5, -0.5 * y - 0.5

    # This is OpenGL's projection onto a face of a cube map.
    sign = to_float(1 - 2 * (cube_face & 1))
    is_x_face = cube_face < 2
    is_y_face = (cube_face >> 1) == 1
    across = where(is_x_face, -1 * sign * z, where(is_y_face, x, sign * x))
    down = where(is_y_face, sign * z, -1 * y)
    major_axis = max(sign * where(is_x_face, x, where(is_y_face, y, z)), 1e-9)
    return 0.5 + 0.5 * across / major_axis, 0.5 + 0.5 * down / major_axis
