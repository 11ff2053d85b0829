"""The triangles of a model's meshes and primitives, each at several levels of detail."""

import hashlib
from typing import NamedTuple

import mujoco
import numpy as np

from vlashift.core.cache import cache_folder, replacing
from vlashift.envs.rendering.fast.compiled import Array
from vlashift.envs.rendering.fast.simplify import simplified

CACHE_VERSION = 2
ERRORS = 2.5e-5 * 2.0 ** np.arange(10)
Type = mujoco.mjtGeom

LEVEL = np.dtype(
    [("first_point", "i8"), ("point_count", "i8"), ("first_face", "i8"), ("face_count", "i8"), ("error", "f8")]
)


class Mesh(NamedTuple):
    """Levels of detail laid end to end, finest first. A level's faces count from its own first point."""

    points: Array
    faces: Array
    corners: Array
    """For each corner of each face: the normal, then the texture coordinates."""
    levels: Array


def join(meshes: list[Mesh]) -> Mesh:
    joined = Mesh(*map(np.concatenate, zip(*meshes, strict=True)))
    for first, count in (("first_point", "point_count"), ("first_face", "face_count")):
        joined.levels[first] = np.cumsum(joined.levels[count]) - joined.levels[count]
    return joined


def _level(points: Array, faces: Array, corners: Array, error: float = 0) -> Mesh:
    used, faces = np.unique(faces, return_inverse=True)
    level = np.array([(0, len(used), 0, len(corners), error)], LEVEL)
    return Mesh(points[used].astype("f4"), faces.reshape(-1, 3).astype("i4"), corners.astype("f4"), level)


def _merged(triangles: Array, corners: Array) -> Mesh:
    points, faces = np.unique(triangles.reshape(-1, 3).astype("f4") + 0, axis=0, return_inverse=True)
    faces = faces.reshape(-1, 3)
    proper = (faces != np.roll(faces, 1, axis=1)).all(axis=1)
    return _level(points, faces[proper], corners[proper])


def model_mesh(model: mujoco.MjModel, mesh: int) -> Mesh:
    faces = slice(model.mesh_faceadr[mesh], model.mesh_faceadr[mesh] + model.mesh_facenum[mesh])
    triangles = model.mesh_vert[model.mesh_vertadr[mesh] :].take(model.mesh_face[faces], axis=0)
    corners = np.zeros((len(triangles), 3, 5), "f4")
    corners[..., :3] = model.mesh_normal[model.mesh_normaladr[mesh] :].take(model.mesh_facenormal[faces], axis=0)
    textured = model.mesh_texcoordadr[mesh] >= 0
    if textured:
        coordinates = model.mesh_texcoord[model.mesh_texcoordadr[mesh] :]
        corners[..., 3:] = coordinates.take(model.mesh_facetexcoord[faces], axis=0)

    digest = hashlib.sha256(triangles.tobytes() + corners.tobytes()).hexdigest()
    path = cache_folder(f"meshes-{CACHE_VERSION}") / f"{digest}.npz"
    if not path.exists():
        if not textured:
            _keep_creases(triangles, corners[..., :3])
        with replacing(path) as scratch:
            np.savez(scratch, *_with_levels(_merged(triangles, corners)))
    with np.load(path) as stored:
        return Mesh(*stored.values())


def _keep_creases(triangles: Array, normals: Array) -> None:
    """MuJoCo shades a corner flat where its normal is far from the face's."""
    flat = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])[:, None]
    flat /= np.linalg.norm(flat, axis=-1, keepdims=True) + 1e-30
    normals[:] = np.where((normals * flat).sum(axis=-1, keepdims=True) < 0.8, flat, normals)


def _with_levels(full: Mesh) -> Mesh:
    levels = [full]
    for error, (faces, corners) in zip(ERRORS, simplified(full.points, full.faces, full.corners, ERRORS), strict=True):
        if 0 < len(faces) < 0.75 * len(levels[-1].faces):
            levels.append(_level(full.points, faces, corners, error))
    return join(levels)


def _sheets(*sheets: tuple[Array, Array]) -> Mesh:
    """Grids of points and normals, cut into triangles. Light is computed at corners, so the cut follows MuJoCo's."""
    triangles = []
    for points, normals in sheets:
        grid = np.concatenate([points, np.broadcast_to(normals, points.shape), np.zeros_like(points[..., :2])], axis=-1)
        a, b, c, d = grid[:-1, :-1], grid[1:, :-1], grid[1:, 1:], grid[:-1, 1:]
        triangles += [np.stack(corners, axis=2).reshape(-1, 3, 8) for corners in ((a, b, d), (b, c, d))]
    whole = np.concatenate(triangles).round(7)
    return _merged(whole[..., :3], whole[..., 3:])


def _grid(xs: Array, ys: Array, z: float) -> Array:
    return np.stack(np.broadcast_arrays(xs[:, None], ys, z), axis=-1)


def _lathe(radii: Array, heights: Array, tilts: Array, slices: int) -> tuple[Array, Array]:
    """Spin a profile, given from the bottom up with its normals' angles above the horizon, about z."""
    azimuth = np.linspace(0, 2 * np.pi, slices + 1)[:, None]

    def spun(out: Array, up: Array) -> Array:
        return np.stack(np.broadcast_arrays(out * np.cos(azimuth), out * np.sin(azimuth), up), axis=-1)

    return spun(radii, heights), spun(np.cos(tilts), np.sin(tilts))


def primitive(model: mujoco.MjModel, kind: int, size: Array) -> Mesh:
    """A plane or a capsule at its own size; the others at size 1."""
    quality, up = model.vis.quality, np.array([0.0, 0.0, 1.0])
    if kind == Type.mjGEOM_PLANE:
        halves = np.where(size[:2] > 0, size[:2], model.stat.extent * model.vis.map.zfar)
        xs, ys = (np.linspace(-half, half, int(np.clip(half / max(size[2], 1e-6), 1, 64)) + 1) for half in halves)
        return _sheets((_grid(xs, ys, 0), up))
    if kind == Type.mjGEOM_BOX:
        ticks = np.linspace(-1, 1, quality.numquads + 1)
        top = _grid(ticks, ticks, 1)
        faces = [(top, up), ((top * [1, 1, -1])[:, ::-1], -up)]
        return _sheets(*((np.roll(grid, n, axis=-1), np.roll(normal, n)) for grid, normal in faces for n in range(3)))
    if kind == Type.mjGEOM_CYLINDER:
        out, right = np.linspace(0, 1, 3), np.full(1, np.pi / 2)
        profiles = [
            (out, -np.ones(1), -right),
            (np.ones(1), np.linspace(-1, 1, 5), np.zeros(1)),
            (out[::-1], np.ones(1), right),
        ]
        return _sheets(*(_lathe(*profile, quality.numslices) for profile in profiles))
    half = np.linspace(0, np.pi / 2, quality.numstacks // 2 + 1)
    tilts = np.concatenate([-half[::-1], half])
    radius, length = size[:2] if kind == Type.mjGEOM_CAPSULE else (1, 0)
    heights = radius * np.sin(tilts) + np.repeat([-length, length], len(half))
    return _sheets(_lathe(radius * np.cos(tilts), heights, tilts, quality.numslices))
