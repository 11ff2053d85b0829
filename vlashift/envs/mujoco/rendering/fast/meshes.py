"""The triangles of a model's meshes and primitives, each at several levels of detail."""

import hashlib
from typing import NamedTuple

import mujoco
import numpy as np

from vlashift.core.cache import atomic_write, cache_folder
from vlashift.envs.mujoco.rendering.fast.compiled import Array
from vlashift.envs.mujoco.rendering.fast.simplify import simplified

CACHE_VERSION = 3
PATCH_FACES = 160
ERRORS = 2.5e-5 * 2.0 ** np.arange(10)
Type = mujoco.mjtGeom

_COUNTED = [(name, "i8") for name in ("first_point", "point_count", "first_face", "face_count")]
LEVEL = np.dtype([*_COUNTED, ("first_patch", "i8"), ("patch_count", "i8"), ("error", "f8")])
PATCH = np.dtype([*_COUNTED, ("bounds", "f8", (2, 3))])
"""Neighbouring faces with points of their own, which can be skipped together. It counts from its level's start."""


class Mesh(NamedTuple):
    """Levels of detail laid end to end, finest first. A level's faces count from its own first point."""

    points: Array
    faces: Array
    corners: Array
    """For each corner of each face: the normal, then the texture coordinates."""
    levels: Array
    patches: Array


def join(meshes: list[Mesh]) -> Mesh:
    joined = Mesh(*map(np.concatenate, zip(*meshes, strict=True)))
    _lay_end_to_end(joined.levels, "point", "face", "patch")
    return joined


def _lay_end_to_end(table: Array, *parts: str) -> None:
    for part in parts:
        table[f"first_{part}"] = np.cumsum(table[f"{part}_count"]) - table[f"{part}_count"]


def _neighbourhoods(centres: Array, members: Array) -> list[Array]:
    if len(members) <= PATCH_FACES:
        return [members]
    along = centres[members, np.ptp(centres[members], axis=0).argmax()]
    halves = np.array_split(members[np.argsort(along, kind="stable")], 2)
    return [group for half in halves for group in _neighbourhoods(centres, half)]


def _level(points: Array, faces: Array, corners: Array, error: float = 0) -> Mesh:
    groups = _neighbourhoods(points[faces].mean(axis=1), np.arange(len(faces)))
    used, own_faces = zip(*(np.unique(faces[group], return_inverse=True) for group in groups), strict=True)
    patches = np.zeros(len(groups), PATCH)
    patches["point_count"], patches["face_count"] = list(map(len, used)), list(map(len, groups))
    patches["bounds"] = [(points[its].min(axis=0), points[its].max(axis=0)) for its in used]
    _lay_end_to_end(patches, "point", "face")
    faces = np.concatenate(
        [its.reshape(-1, 3) + first for its, first in zip(own_faces, patches["first_point"], strict=True)]
    )
    points, corners = points[np.concatenate(used)], corners[np.concatenate(groups)]
    level = np.array([(0, len(points), 0, len(faces), 0, len(patches), error)], LEVEL)
    return Mesh(points.astype("f4"), faces.astype("i4"), corners.astype("f4"), level, patches)


def _merged(triangles: Array, corners: Array) -> tuple[Array, Array, Array]:
    points, faces = np.unique(triangles.reshape(-1, 3).astype("f4") + 0, axis=0, return_inverse=True)
    faces = faces.reshape(-1, 3)
    proper = (faces != np.roll(faces, 1, axis=1)).all(axis=1)
    return points, faces[proper].astype("i4"), corners[proper].astype("f4")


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
        with atomic_write(path) as scratch:
            np.savez(scratch, *_with_levels(*_merged(triangles, corners)))
    with np.load(path) as stored:
        return Mesh(*stored.values())


def _keep_creases(triangles: Array, normals: Array) -> None:
    """MuJoCo shades a corner flat where its normal is far from the face's."""
    flat = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])[:, None]
    flat /= np.linalg.norm(flat, axis=-1, keepdims=True) + 1e-30
    normals[:] = np.where((normals * flat).sum(axis=-1, keepdims=True) < 0.8, flat, normals)


def _with_levels(points: Array, faces: Array, corners: Array) -> Mesh:
    levels = [_level(points, faces, corners)]
    for error, (fewer, their_corners) in zip(ERRORS, simplified(points, faces, corners, ERRORS), strict=True):
        if 0 < len(fewer) < 0.75 * len(levels[-1].faces):
            levels.append(_level(points, fewer, their_corners, error))
    return join(levels)


def _sheets(*sheets: tuple[Array, Array]) -> Mesh:
    """Grids of points and normals, cut into triangles. Light is computed at corners, so the cut follows MuJoCo's."""
    triangles = []
    for points, normals in sheets:
        grid = np.concatenate([points, np.broadcast_to(normals, points.shape), np.zeros_like(points[..., :2])], axis=-1)
        a, b, c, d = grid[:-1, :-1], grid[1:, :-1], grid[1:, 1:], grid[:-1, 1:]
        triangles += [np.stack(corners, axis=2).reshape(-1, 3, 8) for corners in ((a, b, d), (b, c, d))]
    whole = np.concatenate(triangles).round(7)
    return _level(*_merged(whole[..., :3], whole[..., 3:]))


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
