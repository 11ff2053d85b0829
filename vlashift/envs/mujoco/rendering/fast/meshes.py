"""Triangle meshes, each at several levels of detail, and each level cut into patches that can be culled whole."""

import hashlib
from typing import NamedTuple

import mujoco
import numpy as np

from vlashift.core.cache import atomic_write, cache_folder
from vlashift.envs.mujoco.rendering.fast.jit import Array
from vlashift.envs.mujoco.rendering.fast.simplify import simplify_mesh

CACHE_VERSION = 3
"""This names the folder of simplified meshes. Raise it with any change to their contents or their layout."""
MAX_PATCH_FACES = 160
LEVEL_ERRORS = 2.5e-5 * 2.0 ** np.arange(10)
"""A mesh is simplified to each of these errors, in metres."""
MAX_LEVEL_SHARE = 0.75
"""A level is kept only if it has less than this share of the faces of the level before it."""
CREASE_COSINE = 0.8
"""MuJoCo shades a corner flat where the cosine between its normal and its face's normal is below this."""

CORNER_SIZE = 5
"""Each corner of a face has this many attributes: three for the normal, then the texture coordinates u and v."""

_RANGE_FIELDS = [(name, "i8") for name in ("first_point", "point_count", "first_face", "face_count")]
LEVEL = np.dtype([*_RANGE_FIELDS, ("first_patch", "i8"), ("patch_count", "i8"), ("error", "f8")])
"""A level of detail is a range of a mesh's points, faces and patches. Its error is in metres."""
PATCH = np.dtype([*_RANGE_FIELDS, ("bounds", "f8", (2, 3))])
"""A patch, or meshlet, is a group of neighbouring faces with its own points and its own bounding box.

Its ranges count from the start of its level.
"""


class Mesh(NamedTuple):
    """The levels of detail of one or more shapes, laid end to end, with each shape's finest level first.

    Attributes:
        points: The vertex positions, of shape (points, 3).
        faces: The indices of each triangle's points, counted from its level's first point, of shape (faces, 3).
        corners: The attributes of each corner of each face, of shape (faces, 3, CORNER_SIZE).
        levels: The `LEVEL` records.
        patches: The `PATCH` records.
    """

    points: Array
    faces: Array
    corners: Array
    levels: Array
    patches: Array


def load_mesh(model: mujoco.MjModel, mesh_id: int) -> Mesh:
    """Return one of a model's meshes with its levels of detail, which are built once and then cached on disk.

    Args:
        model: The model that holds the mesh.
        mesh_id: The mesh's id in the model.
    """
    triangles, corners = _read_triangles(model, mesh_id)
    digest = hashlib.sha256(triangles.tobytes() + corners.tobytes()).hexdigest()
    path = cache_folder(f"meshes-{CACHE_VERSION}") / f"{digest}.npz"
    if not path.exists():
        has_uvs = model.mesh_texcoordadr[mesh_id] >= 0
        if not has_uvs:
            _flatten_creases(triangles, corners[..., :3])
        mesh = _build_all_levels(*weld_triangles(triangles, corners))
        with atomic_write(path) as scratch:
            np.savez(scratch, *mesh)
    with np.load(path) as stored:
        return Mesh(*stored.values())


def join_meshes(meshes: list[Mesh]) -> Mesh:
    """Lay meshes end to end in one mesh."""
    joined = Mesh(*(np.concatenate(arrays) for arrays in zip(*meshes, strict=True)))
    _lay_end_to_end(joined.levels, "point", "face", "patch")
    return joined


def weld_triangles(triangles: Array, corners: Array) -> tuple[Array, Array, Array]:
    """Merge the equal points of separate triangles, and drop the triangles that have two equal points.

    Args:
        triangles: The positions of each triangle's corners, of shape (triangles, 3, 3).
        corners: Their attributes, of shape (triangles, 3, CORNER_SIZE).

    Returns:
        The points, the faces and the corners, as `Mesh` describes them.
    """
    # Adding zero turns -0.0 into 0.0.
    positions = triangles.reshape(-1, 3).astype("f4") + 0
    points, point_indices = np.unique(positions, axis=0, return_inverse=True)
    faces = point_indices.reshape(-1, 3)
    is_proper = (faces != np.roll(faces, 1, axis=1)).all(axis=1)
    return points, faces[is_proper].astype("i4"), corners[is_proper].astype("f4")


def build_level(points: Array, faces: Array, corners: Array, error: float = 0) -> Mesh:
    """Cut faces into patches, and return them as a mesh with one level of detail.

    Args:
        points: The vertex positions, of shape (points, 3). Those that no face uses are dropped.
        faces: The indices of each triangle's points, of shape (faces, 3).
        corners: The attributes of each face's corners, of shape (faces, 3, CORNER_SIZE).
        error: How far the faces stray from the full mesh, in metres.
    """
    groups = _cluster_faces(points[faces].mean(axis=1), np.arange(len(faces)))
    patches = np.zeros(len(groups), PATCH)
    level_points = []
    level_faces = []
    first_point = 0
    for patch, group in zip(patches, groups, strict=True):
        used_points, local_faces = np.unique(faces[group], return_inverse=True)
        patch_points = points[used_points]
        patch["point_count"] = len(patch_points)
        patch["face_count"] = len(group)
        patch["bounds"] = (patch_points.min(axis=0), patch_points.max(axis=0))
        level_points.append(patch_points)
        level_faces.append(local_faces.reshape(-1, 3) + first_point)
        first_point += len(patch_points)
    _lay_end_to_end(patches, "point", "face")

    level = np.zeros(1, LEVEL)
    level["point_count"] = patches["point_count"].sum()
    level["face_count"] = len(faces)
    level["patch_count"] = len(patches)
    level["error"] = error
    return Mesh(
        points=np.concatenate(level_points).astype("f4"),
        faces=np.concatenate(level_faces).astype("i4"),
        corners=corners[np.concatenate(groups)].astype("f4"),
        levels=level,
        patches=patches,
    )


def _read_triangles(model: mujoco.MjModel, mesh_id: int) -> tuple[Array, Array]:
    """Return the positions and the attributes of the corners of each of a mesh's triangles."""
    first_face = model.mesh_faceadr[mesh_id]
    faces = slice(first_face, first_face + model.mesh_facenum[mesh_id])
    points = model.mesh_vert[model.mesh_vertadr[mesh_id] :]
    normals = model.mesh_normal[model.mesh_normaladr[mesh_id] :]
    triangles = points.take(model.mesh_face[faces], axis=0)
    corners = np.zeros((len(triangles), 3, CORNER_SIZE), "f4")
    corners[..., :3] = normals.take(model.mesh_facenormal[faces], axis=0)
    if model.mesh_texcoordadr[mesh_id] >= 0:
        uvs = model.mesh_texcoord[model.mesh_texcoordadr[mesh_id] :]
        corners[..., 3:] = uvs.take(model.mesh_facetexcoord[faces], axis=0)
    return triangles, corners


def _flatten_creases(triangles: Array, normals: Array) -> None:
    """Overwrite each corner's normal with its face's normal where the two are far apart, as MuJoCo does."""
    face_normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])[:, None]
    face_normals /= np.linalg.norm(face_normals, axis=-1, keepdims=True) + 1e-30
    is_crease = (normals * face_normals).sum(axis=-1, keepdims=True) < CREASE_COSINE
    normals[:] = np.where(is_crease, face_normals, normals)


def _build_all_levels(points: Array, faces: Array, corners: Array) -> Mesh:
    """Return the full mesh, followed by each simplification that saves enough faces."""
    levels = [build_level(points, faces, corners)]
    simplifications = simplify_mesh(points, faces, corners, LEVEL_ERRORS)
    for error, (coarse_faces, coarse_corners) in zip(LEVEL_ERRORS, simplifications, strict=True):
        if 0 < len(coarse_faces) < MAX_LEVEL_SHARE * len(levels[-1].faces):
            levels.append(build_level(points, coarse_faces, coarse_corners, error))
    return join_meshes(levels)


def _cluster_faces(centres: Array, face_indices: Array) -> list[Array]:
    """Halve a set of faces along its longest axis, again and again, until each group fits in a patch."""
    if len(face_indices) <= MAX_PATCH_FACES:
        return [face_indices]
    longest_axis = np.ptp(centres[face_indices], axis=0).argmax()
    order = np.argsort(centres[face_indices, longest_axis], kind="stable")
    halves = np.array_split(face_indices[order], 2)
    return [group for half in halves for group in _cluster_faces(centres, half)]


def _lay_end_to_end(records: Array, *parts: str) -> None:
    """Set each record's `first_<part>` to the sum of `<part>_count` over the records before it."""
    for part in parts:
        counts = records[f"{part}_count"]
        records[f"first_{part}"] = np.cumsum(counts) - counts
