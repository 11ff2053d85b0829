"""Measures how far rendered depth lies from the model's true surfaces, with no help from either renderer."""

from itertools import product

import mujoco
import numpy as np

from vlashift.envs.mujoco.cameras import Cameras

CLOSE_ENOUGH = 0.001
"""A point that is known to be this near its surface, in metres, is not measured more closely."""
_STEPS = np.array([step for step in product((-1.0, 0.0, 1.0), repeat=3) if any(step)])
_DIRECTIONS = _STEPS / np.linalg.norm(_STEPS, axis=1, keepdims=True)


def surface_error(
    model: mujoco.MjModel, cameras: Cameras, camera: str, geom_ids: np.ndarray, depth: np.ndarray
) -> float:
    """Carry each pixel back through its depth, and return a bound on how far any lies from its geom, in metres.

    Args:
        model: The model.
        cameras: Its cameras, at the moment that the labels show.
        camera: The camera's name.
        geom_ids: The geom at each pixel, or -1 to leave the pixel out.
        depth: Each pixel's depth.
    """
    intrinsics, camera_to_world = cameras.matrices(camera)
    eye = camera_to_world[:3, 3].copy()
    rows, columns = np.nonzero(geom_ids >= 0)
    pixels = np.column_stack([columns, rows, np.ones(len(rows))])
    offsets = (pixels * depth[rows, columns, None]) @ (camera_to_world[:3, :3] @ np.linalg.inv(intrinsics)).T
    ranges = np.linalg.norm(offsets, axis=1)
    worst = 0.0
    for geom, offset, distance in zip(geom_ids[rows, columns].tolist(), offsets, ranges, strict=True):
        error = abs(_cast_ray(model, cameras.render_data, geom, eye, offset / distance) - distance)
        if error > CLOSE_ENOUGH:
            # At an outline or a grazing angle, the surface is much nearer in some other direction.
            error = min(error, _distance_to_geom(model, cameras.render_data, geom, eye + offset))
        worst = max(worst, error)
    return worst


def _distance_to_geom(model: mujoco.MjModel, data: mujoco.MjData, geom: int, point: np.ndarray) -> float:
    """Return a point's distance from a mesh, or a bound on its distance from a primitive."""
    if model.geom_type[geom] != mujoco.mjtGeom.mjGEOM_MESH:
        return min(_cast_ray(model, data, geom, point, direction) for direction in _DIRECTIONS)
    mesh = model.mesh(model.geom_dataid[geom])
    local_point = (point - data.geom_xpos[geom]) @ data.geom_xmat[geom].reshape(3, 3)
    vertices = model.mesh_vert[mesh.vertadr[0] :][: mesh.vertnum[0]] - local_point
    faces = model.mesh_face[mesh.faceadr[0] :][: mesh.facenum[0]]
    # A face is no use if its corners all lie beyond one side of the cube that reaches to the nearest vertex.
    reach = np.linalg.norm(vertices, axis=1).min()
    sides = (np.hstack([vertices, -vertices]) > reach) @ 2 ** np.arange(6)
    is_near = (sides[faces[:, 0]] & sides[faces[:, 1]] & sides[faces[:, 2]]) == 0
    return _distance_from_origin(vertices[faces[is_near]])


def _distance_from_origin(triangles: np.ndarray) -> float:
    """Return the distance from the origin to the nearest of some triangles, of shape (triangles, 3, 3)."""
    edges = np.roll(triangles, -1, axis=1) - triangles
    along = -(triangles * edges).sum(axis=2) / ((edges**2).sum(axis=2) + 1e-30)
    to_edges = np.linalg.norm(triangles + along.clip(0, 1)[..., None] * edges, axis=2)
    normals = np.cross(edges[:, 0], edges[:, 1])
    is_over_face = ((np.cross(triangles, edges) * normals[:, None]).sum(axis=2) > 0).all(axis=1)
    to_faces = np.abs((triangles[:, 0] * normals).sum(axis=1)) / (np.linalg.norm(normals, axis=1) + 1e-30)
    return float(min(to_edges.min(initial=np.inf), to_faces[is_over_face].min(initial=np.inf)))


def _cast_ray(model: mujoco.MjModel, data: mujoco.MjData, geom: int, start: np.ndarray, direction: np.ndarray) -> float:
    """Return how far a ray goes before it meets one geom, or infinity if it misses."""
    if model.geom_type[geom] == mujoco.mjtGeom.mjGEOM_MESH:
        distance = mujoco.mj_rayMesh(model, data, geom, start, direction)
    else:
        shape = (data.geom_xpos[geom], data.geom_xmat[geom], model.geom_size[geom])
        distance = mujoco.mju_rayGeom(*shape, start, direction, model.geom_type[geom])
    return distance if distance >= 0 else np.inf
