"""Tessellates MuJoCo's primitive shapes. Light is computed at the corners of triangles, so the cut follows MuJoCo's."""

from typing import Any, NamedTuple

import mujoco
import numpy as np

from vlashift.envs.mujoco.rendering.fast.kernels.jit import Array
from vlashift.envs.mujoco.rendering.fast.kernels.records import CORNER_SIZE
from vlashift.envs.mujoco.rendering.fast.meshes import Mesh, build_mesh, weld_triangles
from vlashift.envs.mujoco.rendering.fast.sharing import share

FULL_SIZE_PRIMITIVES = (int(mujoco.mjtGeom.mjGEOM_PLANE), int(mujoco.mjtGeom.mjGEOM_CAPSULE))
"""These are tessellated at their own size. The other primitives have a unit mesh, which each item scales."""
MAX_PLANE_CELLS = 64
"""A plane is cut into at most this many cells along each side."""

_UP = np.array([0.0, 0.0, 1.0])


class _Grid(NamedTuple):
    """A smooth piece of surface, as points of shape (rows, columns, 3) and normals that broadcast to that shape."""

    points: Array
    normals: Array


def load_primitive(model: mujoco.MjModel, geom_type: int, size: Array) -> Mesh:
    """Return the mesh of a plane, box, cylinder, capsule, sphere or ellipsoid, with one level of detail.

    Args:
        model: The model whose visual settings say how finely to cut.
        geom_type: The shape, as a value of `mujoco.mjtGeom`.
        size: The geom's size. A plane or a capsule is built at this size, and the other shapes at size 1.
    """
    quality = model.vis.quality
    far = model.stat.extent * model.vis.map.zfar
    extents = (*size, far) if geom_type in FULL_SIZE_PRIMITIVES else ()
    key = ("primitive", geom_type, quality.numquads, quality.numslices, quality.numstacks, *extents)
    return share(key, lambda: _tessellate(geom_type, size, far, quality))


def _tessellate(geom_type: int, size: Array, far: float, quality: Any) -> Mesh:
    """Build a primitive's mesh, as finely as the model's `vis.quality` says."""
    if geom_type == mujoco.mjtGeom.mjGEOM_PLANE:
        grids = [_plane(size, far)]
    elif geom_type == mujoco.mjtGeom.mjGEOM_BOX:
        grids = _unit_box(quality.numquads)
    elif geom_type == mujoco.mjtGeom.mjGEOM_CYLINDER:
        grids = _unit_cylinder(quality.numslices)
    elif geom_type == mujoco.mjtGeom.mjGEOM_CAPSULE:
        grids = [_capsule(radius=size[0], half_length=size[1], stacks=quality.numstacks, slices=quality.numslices)]
    else:
        grids = [_capsule(radius=1, half_length=0, stacks=quality.numstacks, slices=quality.numslices)]
    return _triangulate(grids)


def _plane(size: Array, far: float) -> _Grid:
    """Return a plane, whose size is two half extents and a grid spacing. An endless side stops at `far`."""
    half_extents = np.where(size[:2] > 0, size[:2], far)
    spacing = max(size[2], 1e-6)
    ticks = []
    for half_extent in half_extents:
        cells = int(np.clip(half_extent / spacing, 1, MAX_PLANE_CELLS))
        ticks.append(np.linspace(-half_extent, half_extent, cells + 1))
    return _Grid(_horizontal_points(ticks[0], ticks[1], 0), _UP)


def _unit_box(cells: int) -> list[_Grid]:
    """Return the six faces of a box, each with this many cells along a side."""
    ticks = np.linspace(-1, 1, cells + 1)
    top = _Grid(_horizontal_points(ticks, ticks, 1), _UP)
    # Reversing the columns makes the bottom's triangles face outwards.
    bottom = _Grid((top.points * [1, 1, -1])[:, ::-1], -_UP)
    # Cycling x, y and z turns these two faces into the other four.
    return [
        _Grid(np.roll(face.points, shift, axis=-1), np.roll(face.normals, shift))
        for face in (top, bottom)
        for shift in range(3)
    ]


def _unit_cylinder(slices: int) -> list[_Grid]:
    """Return the bottom cap, the side and the top cap of a cylinder."""
    cap_radii = np.linspace(0, 1, 3)
    right_angle = np.full(1, np.pi / 2)
    return [
        _revolve(radii=cap_radii, heights=-np.ones(1), elevations=-right_angle, slices=slices),
        _revolve(radii=np.ones(1), heights=np.linspace(-1, 1, 5), elevations=np.zeros(1), slices=slices),
        _revolve(radii=cap_radii[::-1], heights=np.ones(1), elevations=right_angle, slices=slices),
    ]


def _capsule(radius: float, half_length: float, stacks: int, slices: int) -> _Grid:
    """Return a capsule along z. With no length, it is a sphere."""
    hemisphere = np.linspace(0, np.pi / 2, stacks // 2 + 1)
    elevations = np.concatenate([-hemisphere[::-1], hemisphere])
    heights = radius * np.sin(elevations) + np.repeat([-half_length, half_length], len(hemisphere))
    return _revolve(radius * np.cos(elevations), heights, elevations, slices)


def _horizontal_points(xs: Array, ys: Array, z: float) -> Array:
    """Return the points at each pair of an x and a y, of shape (xs, ys, 3)."""
    return np.stack(np.broadcast_arrays(xs[:, None], ys, z), axis=-1)


def _revolve(radii: Array, heights: Array, elevations: Array, slices: int) -> _Grid:
    """Revolve a profile about z. It is given from the bottom up, with its normals' angles above the horizon."""
    azimuths = np.linspace(0, 2 * np.pi, slices + 1)[:, None]

    def sweep(radial: Array, vertical: Array) -> Array:
        return np.stack(np.broadcast_arrays(radial * np.cos(azimuths), radial * np.sin(azimuths), vertical), axis=-1)

    return _Grid(sweep(radii, heights), sweep(np.cos(elevations), np.sin(elevations)))


def _triangulate(grids: list[_Grid]) -> Mesh:
    """Cut each cell of the grids into two triangles, and weld them all into one mesh."""
    batches = []
    for points, normals in grids:
        uvs = np.zeros_like(points[..., :2])
        vertices = np.concatenate([points, np.broadcast_to(normals, points.shape), uvs], axis=-1)
        # These are each cell's four corners, anticlockwise as seen from outside.
        a = vertices[:-1, :-1]
        b = vertices[1:, :-1]
        c = vertices[1:, 1:]
        d = vertices[:-1, 1:]
        for triangle in ((a, b, d), (b, c, d)):
            batches.append(np.stack(triangle, axis=2).reshape(-1, 3, 3 + CORNER_SIZE))
    # Rounding makes the points on the two sides of a seam equal, so that they weld.
    triangles = np.concatenate(batches).round(7)
    points, faces, corners = weld_triangles(triangles[..., :3], triangles[..., 3:])
    return build_mesh(points, [(faces, corners, 0.0)])
