"""Triangle meshes, each at several levels of detail, and each level cut into patches that can be culled whole."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import mujoco
import numpy as np

from vlashift.core.storage.cache import cache_folder, load_or_build
from vlashift.envs.mujoco.rendering.fast.kernels.jit import Array
from vlashift.envs.mujoco.rendering.fast.kernels.records import CORNER_SIZE, LEVEL, PATCH
from vlashift.envs.mujoco.rendering.fast.kernels.simd import LANE_COUNT
from vlashift.envs.mujoco.rendering.fast.kernels.simplify import simplify_mesh
from vlashift.envs.mujoco.rendering.fast.sharing import digest, share

CACHE_VERSION = 4
"""This names the folder of simplified meshes. Raise it with any change to their contents or their layout."""
MAX_PATCH_FACES = 160
LEVEL_ERRORS = 2.5e-5 * 2.0 ** np.arange(10)
"""A mesh is simplified to each of these errors, in metres."""
MAX_LEVEL_SHARE = 0.75
"""A level is kept only if it has less than this share of the faces of the level before it."""
CREASE_COSINE = 0.8
"""MuJoCo shades a corner flat where the cosine between its normal and its face's normal is below this."""

Level = tuple[Array, Array, float]
"""A level of detail is its faces and their corners, as `weld_triangles` gives them, and its error in metres."""


@dataclass(frozen=True, eq=False)
class Mesh:
    """One shape's levels of detail, laid end to end, with the finest first.

    Attributes:
        triangles: The positions of each face's corners, of shape (faces, 3, 3). A run of lanes of unused faces
            follows, so that the kernels may read a whole batch at any face.
        corners: The attributes of each corner of each face, of shape (faces, 3, CORNER_SIZE).
        levels: The `LEVEL` records.
        patches: The `PATCH` records.
    """

    triangles: Array
    corners: Array
    levels: Array
    patches: Array

    @cached_property
    def item_fields(self) -> dict[str, object]:
        """The fields of an `ITEM` record that has this shape. They hold only while this object lives."""
        fields = {name: getattr(self, name).ctypes.data for name in ("triangles", "corners", "levels", "patches")}
        bounds = self.patches["bounds"]
        return fields | {"level_count": len(self.levels), "bounds": (bounds.min(axis=(0, 1)), bounds.max(axis=(0, 1)))}

    @cached_property
    def max_triangles(self) -> int:
        """The most triangle ids that drawing it can take. The last batch of each patch may leave some unused."""
        return int((self.levels["face_count"] + LANE_COUNT * self.levels["patch_count"]).max())


def load_mesh(model: mujoco.MjModel, mesh_id: int) -> Mesh:
    """Return one of a model's meshes with its levels of detail, which are built once and then cached on disk.

    Args:
        model: The model that holds the mesh.
        mesh_id: The mesh's id in the model.
    """
    faces = slice(model.mesh_faceadr[mesh_id], model.mesh_faceadr[mesh_id] + model.mesh_facenum[mesh_id])
    arrays = [
        model.mesh_vert[model.mesh_vertadr[mesh_id] :][: model.mesh_vertnum[mesh_id]],
        model.mesh_face[faces],
        model.mesh_normal[model.mesh_normaladr[mesh_id] :][: model.mesh_normalnum[mesh_id]],
        model.mesh_facenormal[faces],
    ]
    if model.mesh_texcoordadr[mesh_id] >= 0:
        arrays.append(model.mesh_texcoord[model.mesh_texcoordadr[mesh_id] :][: model.mesh_texcoordnum[mesh_id]])
        arrays.append(model.mesh_facetexcoord[faces])
    name = digest(*arrays)

    def load() -> Mesh:
        """Read the mesh from the cache on disk, or else build it."""
        path = cache_folder(f"meshes-{CACHE_VERSION}") / f"{name}.npz"
        return load_or_build(path, _read_mesh, lambda: _build_all_levels(*arrays), _write_mesh)

    return share(("mesh", name), load)


def weld_triangles(triangles: Array, corners: Array) -> tuple[Array, Array, Array]:
    """Merge the equal points of separate triangles, and drop the triangles that have two equal points.

    Args:
        triangles: The positions of each triangle's corners, of shape (triangles, 3, 3).
        corners: Their attributes, of shape (triangles, 3, CORNER_SIZE).

    Returns:
        The points, of shape (points, 3), the indices of each face's points, of shape (faces, 3), and its corners.
    """
    # Adding zero turns -0.0 into 0.0.
    positions = triangles.reshape(-1, 3).astype("f4") + 0
    points, point_indices = np.unique(positions, axis=0, return_inverse=True)
    faces = point_indices.reshape(-1, 3)
    is_proper = (faces != np.roll(faces, 1, axis=1)).all(axis=1)
    return points, faces[is_proper].astype("i4"), corners[is_proper].astype("f4")


def build_mesh(points: Array, levels: list[Level]) -> Mesh:
    """Cut each level of detail into patches, and return them all as one mesh.

    Args:
        points: The vertex positions, of shape (points, 3).
        levels: The levels of detail, with the finest first.
    """
    level_records = []
    patch_records: list[tuple[int, int, tuple[Array, Array]]] = []
    triangles = []
    corners = []
    first_face = 0
    for level_faces, level_corners, error in levels:
        groups = _cluster_faces(points[level_faces].mean(axis=1), np.arange(len(level_faces)))
        level_records.append((len(patch_records), len(groups), len(level_faces), error))
        for group in groups:
            patch = points[level_faces[group]]
            patch_records.append((first_face, len(group), (patch.min(axis=(0, 1)), patch.max(axis=(0, 1)))))
            triangles.append(patch)
            corners.append(level_corners[group])
            first_face += len(group)
    return Mesh(
        triangles=np.concatenate([*triangles, np.zeros((LANE_COUNT, 3, 3))], dtype="f4"),
        corners=np.concatenate(corners, dtype="f4"),
        levels=np.array(level_records, LEVEL),
        patches=np.array(patch_records, PATCH),
    )


def _read_mesh(path: Path) -> Mesh:
    """Read a mesh from the cache."""
    with np.load(path) as stored:
        return Mesh(**stored)


def _write_mesh(mesh: Mesh, path: Path) -> None:
    """Write a mesh to the cache."""
    np.savez(path, triangles=mesh.triangles, corners=mesh.corners, levels=mesh.levels, patches=mesh.patches)


def _flatten_creases(triangles: Array, normals: Array) -> None:
    """Overwrite each corner's normal with its face's normal where the two are far apart, as MuJoCo does."""
    face_normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])[:, None]
    face_normals /= np.linalg.norm(face_normals, axis=-1, keepdims=True) + 1e-30
    is_crease = (normals * face_normals).sum(axis=-1, keepdims=True) < CREASE_COSINE
    normals[:] = np.where(is_crease, face_normals, normals)


def _build_all_levels(
    vertices: Array,
    face_vertices: Array,
    normals: Array,
    face_normals: Array,
    uvs: Array | None = None,
    face_uvs: Array | None = None,
) -> Mesh:
    """Return a mesh from MuJoCo's arrays: in full, and then each simplification that saves enough faces."""
    triangles = vertices[face_vertices]
    corners = np.zeros((len(triangles), 3, CORNER_SIZE), "f4")
    corners[..., :3] = normals[face_normals]
    if uvs is None:
        _flatten_creases(triangles, corners[..., :3])
    else:
        corners[..., 3:] = uvs[face_uvs]
    points, faces, corners = weld_triangles(triangles, corners)

    levels = [(faces, corners, 0.0)]
    simplifications = simplify_mesh(points, faces, corners, LEVEL_ERRORS)
    for error, (coarse_faces, coarse_corners) in zip(LEVEL_ERRORS, simplifications, strict=True):
        if 0 < len(coarse_faces) < MAX_LEVEL_SHARE * len(levels[-1][0]):
            levels.append((coarse_faces, coarse_corners, error))
    return build_mesh(points, levels)


def _cluster_faces(centres: Array, face_indices: Array) -> list[Array]:
    """Halve a set of faces along its longest axis, again and again, until each group fits in a patch."""
    if len(face_indices) <= MAX_PATCH_FACES:
        return [face_indices]
    longest_axis = np.ptp(centres[face_indices], axis=0).argmax()
    order = np.argsort(centres[face_indices, longest_axis], kind="stable")
    halves = np.array_split(face_indices[order], 2)
    return [group for half in halves for group in _cluster_faces(centres, half)]
