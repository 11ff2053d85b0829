"""Fills the table of surfaces, which says what each drawn triangle looks like.

The table has a row for each triangle id. An attribute that varies over a triangle is a plane `(A, B, C)` such that
`A * x + B * y + C` is the attribute divided by the depth at the pixel `(x, y)`. Multiplying that by the depth gives
perspective-correct interpolation. Numbers are read in fours, so a constant of the triangle follows each plane.

The corners are lit by OpenGL's fixed-function Blinn-Phong model, as MuJoCo sets it up.
"""

import math
from typing import Any

import numpy as np

from vlashift.envs.mujoco.rendering.fast.kernels.jit import Array, inlined, subroutine
from vlashift.envs.mujoco.rendering.fast.kernels.memory import array_at, gather_four, load, scatter_four
from vlashift.envs.mujoco.rendering.fast.kernels.projection import to_world
from vlashift.envs.mujoco.rendering.fast.kernels.records import (
    CORNER_SIZE,
    CUBE_FACES,
    CUBE_MAPPING,
    MAX_MIP_LEVELS,
    PLANAR_MAPPING,
    UV_MAPPING,
    Frame,
    Scratch,
)
from vlashift.envs.mujoco.rendering.fast.kernels.simd import Lanes, broadcast, lane_indices, reduce_max, to_float, where
from vlashift.envs.mujoco.rendering.fast.kernels.vectors import (
    ZERO,
    Vector,
    add,
    add_scaled,
    cross,
    dot,
    normalise,
    scaled,
    subtract,
    transform_direction,
    transform_point,
    vector,
)

INVERSE_DEPTH_PLANE = 0
"""This plane is followed by the index of the texture's finest level in the table of mipmaps."""
RED_PLANE = 4
"""This plane is followed by 1 if the triangle shows the reflection, and otherwise by 0."""
GREEN_PLANE = 8
"""This plane is followed by 1 if the texture repeats, and by 0 if it is clamped."""
BLUE_PLANE = 12
U_PLANE = 16
"""This plane is followed by the texture's width."""
V_PLANE = 20
"""This plane is followed by the texture's height."""
SURFACE_SIZE = 24

MIN_MIRROR_NORMAL_Z = 0.9
"""Only the top of the mirror reflects, where the z of its own normal is above this."""

MIN_FACTOR = 1e-15
"""Smaller factors would multiply to denormals, which some processors are slow at."""
MAX_SHININESS = 128
"""A material's shininess of 1 stands for this specular exponent."""


@subroutine
def set_up_surfaces(
    frame: Frame, view: Any, mipmaps: Array, scratch: Scratch, first_triangle: int, end_triangle: int
) -> None:
    """Fill in the surfaces of a range of triangles, working on a run of one item's triangles at a time.

    Args:
        frame: The items and the lights.
        view: A `VIEW` record.
        mipmaps: The table that `sampling` describes.
        scratch: The memory that lists the triangles, and holds the table.
        first_triangle: The index in the list of the first triangle.
        end_triangle: The index after the last.
    """
    triangle = first_triangle
    while triangle < end_triangle:
        item_index = scratch.triangle_items[triangle]
        in_run = (load(scratch.triangle_items, triangle) == item_index) & (lane_indices() < end_triangle - triangle)
        # The lanes beyond the run repeat its first triangle.
        faces = where(in_run, load(scratch.triangle_faces, triangle), scratch.triangle_faces[triangle])
        ids = where(in_run, load(scratch.triangle_ids, triangle), scratch.triangle_ids[triangle])
        _set_up_run(frame.items[item_index], view, frame.lights, mipmaps, faces, scratch.surfaces, SURFACE_SIZE * ids)
        triangle += reduce_max(where(in_run, lane_indices(), 0)) + 1


@inlined
def _set_up_run(
    item: Any, view: Any, lights: Array, mipmaps: Array, faces: Lanes, surfaces: Array, rows: Lanes
) -> None:
    """Fill the rows that start at these indices, for one of the item's faces, with corners a, b and c, to a lane."""
    triangles = array_at(item.triangles, np.float32)
    corners = array_at(item.corners, np.float32)
    first_corner = 3 * CORNER_SIZE * faces
    mesh_a = gather_four(triangles, 9 * faces, 0)[:3]
    mesh_b = gather_four(triangles, 9 * faces, 3)[:3]
    mesh_c = gather_four(triangles, 9 * faces, 6)[:3]
    world_a = to_world(item, mesh_a)
    world_b = to_world(item, mesh_b)
    world_c = to_world(item, mesh_c)
    basis = _interpolation_basis(view, world_a, world_b, world_c)

    # A whole triangle takes the cube face that its centre points at. Any other mapping uses face 0.
    is_cube = item.mapping == CUBE_MAPPING
    towards_centre = _to_texture_space(item, add(add(mesh_a, mesh_b), mesh_c))
    cube_face = _select_cube_face(towards_centre) if is_cube else broadcast(0)
    u_a, v_a = _texture_coordinates(item, mesh_a, corners, first_corner, cube_face)
    u_b, v_b = _texture_coordinates(item, mesh_b, corners, first_corner + CORNER_SIZE, cube_face)
    u_c, v_c = _texture_coordinates(item, mesh_c, corners, first_corner + 2 * CORNER_SIZE, cube_face)
    finest_level = MAX_MIP_LEVELS * (CUBE_FACES * (item.texture + 1) + cube_face)
    _, _, width, height = gather_four(mipmaps, 4 * MAX_MIP_LEVELS * CUBE_FACES * (item.texture + 1), 0)
    one = broadcast(1.0)
    _store_plane(surfaces, rows, INVERSE_DEPTH_PLANE, basis, (one, one, one), to_float(finest_level))
    _store_plane(surfaces, rows, U_PLANE, basis, (u_a, u_b, u_c), to_float(width))
    _store_plane(surfaces, rows, V_PLANE, basis, (v_a, v_b, v_c), to_float(height))

    normal_a = gather_four(corners, first_corner, 0)[:3]
    a = _light_points(item, view, lights, world_a, normal_a)
    b = _light_points(item, view, lights, world_b, gather_four(corners, first_corner, CORNER_SIZE)[:3])
    c = _light_points(item, view, lights, world_c, gather_four(corners, first_corner, 2 * CORNER_SIZE)[:3])
    reflects = where(normal_a[2] > MIN_MIRROR_NORMAL_Z, 1.0 if item.reflectance else 0.0, 0.0)
    _store_plane(surfaces, rows, RED_PLANE, basis, (a[0], b[0], c[0]), reflects)
    _store_plane(surfaces, rows, GREEN_PLANE, basis, (a[1], b[1], c[1]), broadcast(0.0 if is_cube else 1.0))
    _store_plane(surfaces, rows, BLUE_PLANE, basis, (a[2], b[2], c[2]), one)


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
def _store_plane(surfaces: Array, rows: Lanes, column: int, basis: Any, at_corners: Vector, constant: Lanes) -> None:
    """Store the plane of an attribute, given its values at the three corners, and the constant that follows it."""
    at_a, at_b, at_c = at_corners
    plane = add_scaled(add_scaled(scaled(basis[0], at_a), basis[1], at_b - at_a), basis[2], at_c - at_a)
    scatter_four(surfaces, rows, column, (plane[0], plane[1], plane[2], constant))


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
        return gather_four(corners, corner_offset, 1)[2:]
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


@subroutine
def _light_points(item: Any, view: Any, lights: Array, point: Vector, mesh_normal: Vector) -> Vector:
    """Return the lit colour of one point of an item in each lane, as RGB of at most 1.

    With the unit normal n, the direction to a light l, and the half vector h between l and the direction to the eye:

        matte = emission + sum(intensity * (ambient + diffuse * max(dot(n, l), 0)))
        glossy = sum(intensity * specular * item.specular * dot(n, h) ** (128 * shininess)), where dot(n, l) > 0
        colour = brightness * rgb * matte + glossy

    The intensity is 1 for a directional light. A spotlight's falls off with the distance, and away from its axis.

    Args:
        item: An `ITEM` record.
        view: A `VIEW` record.
        lights: The `LIGHT` records.
        point: The points in the world, in metres.
        mesh_normal: Their normals, in the coordinates of the item's mesh.
    """
    local_normal = (mesh_normal[0] / item.scale[0], mesh_normal[1] / item.scale[1], mesh_normal[2] / item.scale[2])
    normal = normalise(transform_direction(item.rotation, local_normal))
    to_eye = normalise(subtract(vector(view.eye), point))
    matte = _broadcast_vector((item.emission, item.emission, item.emission))
    glossy = _broadcast_vector(ZERO)
    for index in range(len(lights)):
        light = lights[index]
        to_light = _broadcast_vector(scaled(vector(light.direction), -1.0))
        intensity = broadcast(1.0)
        if light.is_spot:
            offset = subtract(vector(light.position), point)
            distance = math.sqrt(dot(offset, offset))
            cos_off_axis = dot(offset, to_light) / distance
            attenuation = dot(vector(light.attenuation), (1.0, distance, distance * distance))
            intensity = where(cos_off_axis < light.cos_cutoff, 0.0, _power(cos_off_axis, light.exponent) / attenuation)
            to_light = scaled(offset, 1 / distance)

        cos_incidence = dot(normal, to_light)
        matte = add_scaled(matte, vector(light.ambient), intensity)
        matte = add_scaled(matte, vector(light.diffuse), intensity * max(cos_incidence, 0.0))
        half_vector = normalise(add(to_light, to_eye))
        highlight = _power(max(dot(normal, half_vector), MIN_FACTOR), MAX_SHININESS * item.shininess)
        specular = where(cos_incidence > 0, intensity * item.specular * highlight, 0.0)
        glossy = add_scaled(glossy, vector(light.specular), specular)
    return (
        min(view.brightness * item.rgba[0] * matte[0] + glossy[0], 1.0),
        min(view.brightness * item.rgba[1] * matte[1] + glossy[1], 1.0),
        min(view.brightness * item.rgba[2] * matte[2] + glossy[2], 1.0),
    )


@inlined
def _power(base: Lanes, exponent: float) -> Lanes:
    """Raise lanes to the nearest whole exponent by repeated squaring. The result is at least `MIN_FACTOR`."""
    result = broadcast(1.0)
    remaining = int(exponent + 0.5)
    while remaining:
        if remaining & 1:
            result = max(result * base, MIN_FACTOR)
        base = max(base * base, MIN_FACTOR)
        remaining = remaining >> 1
    return result


@inlined
def _broadcast_vector(a: Vector) -> Vector:
    """Copy each component of one vector into all SIMD lanes."""
    return broadcast(a[0]), broadcast(a[1]), broadcast(a[2])
