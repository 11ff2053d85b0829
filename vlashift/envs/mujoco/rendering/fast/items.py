"""Reads the draw list from the live model. An item on the list is one visible geom or site."""

import mujoco
import numpy as np

from vlashift.envs.mujoco.rendering.fast.jit import Array
from vlashift.envs.mujoco.rendering.fast.meshes import Mesh, join_meshes, load_mesh
from vlashift.envs.mujoco.rendering.fast.primitives import tessellate_primitive

ITEM = np.dtype(
    [
        ("geom", "i8"),
        ("geom_type", "i8"),
        ("first_level", "i8"),
        ("level_count", "i8"),
        ("bounds", "f8", (2, 3)),
        ("position", "f8", 3),
        ("rotation", "f8", (3, 3)),
        ("scale", "f8", 3),
        ("rgba", "f8", 4),
        ("emission", "f8"),
        ("specular", "f8"),
        ("shininess", "f8"),
        ("reflectance", "f8"),
        ("texture", "i8"),
        ("mapping", "i8"),
        ("texture_scale", "f8", 3),
    ]
)
"""The record of an item. Each field is made of 64-bit words, so that records can be copied and compared as words.

Attributes:
    geom: The geom's id, or -1 for a site.
    geom_type: Its shape, as a value of `mujoco.mjtGeom`.
    first_level: The index of its finest level of detail in the scene's mesh.
    level_count: The number of its levels of detail.
    bounds: The lowest and highest corners of its bounding box, in its mesh's coordinates.
    position: Its origin in the world, in metres.
    rotation: The rotation from its own frame to the world's.
    scale: The factors that take its mesh's coordinates to metres.
    rgba: Its colour and opacity.
    emission: Its material's emission.
    specular: Its material's specular factor.
    shininess: Its material's shininess.
    reflectance: Its material's reflectance if it is the mirror, and otherwise 0.
    texture: Its texture's id, or -1 for none.
    mapping: `UV_MAPPING`, `PLANAR_MAPPING` or `CUBE_MAPPING`.
    texture_scale: The factors on its mesh's coordinates in a planar or cube mapping.
"""

# An item's texture coordinates come from its mesh, from a point's x and y, or from a point's direction.
UV_MAPPING = 0
PLANAR_MAPPING = 1
CUBE_MAPPING = 2

POSE_RESOLUTION = 2.0**-20
"""Poses are rounded to a multiple of this, so that an object at rest counts as unmoved."""
MIN_OPAQUE_ALPHA = 0.995
"""An item with a lower alpha is drawn as transparent."""
MIN_REFLECTANCE = 0.02
"""A fainter reflection is not drawn."""

_PLANE = int(mujoco.mjtGeom.mjGEOM_PLANE)
_SPHERE = int(mujoco.mjtGeom.mjGEOM_SPHERE)
_CAPSULE = int(mujoco.mjtGeom.mjGEOM_CAPSULE)
_CYLINDER = int(mujoco.mjtGeom.mjGEOM_CYLINDER)
_BOX = int(mujoco.mjtGeom.mjGEOM_BOX)
_MESH = int(mujoco.mjtGeom.mjGEOM_MESH)
_UNSUPPORTED_TYPES = (int(mujoco.mjtGeom.mjGEOM_HFIELD), int(mujoco.mjtGeom.mjGEOM_SDF))
_FULL_SIZE_PRIMITIVES = (_PLANE, _CAPSULE)
"""These are tessellated at their own size. The other primitives share a unit mesh, which each item scales."""
_SIZE_FIELDS = {_SPHERE: (0, 0, 0), _CYLINDER: (0, 0, 1), _CAPSULE: (0, 0, 1)}
"""These entries of a shape's size give its x, y and z. A sphere has one entry, a cylinder two and a box three."""

_SHOWN_GROUPS = 3
"""MuJoCo shows the groups below this one by default."""
_DEFAULT_RGBA = np.array([0.5, 0.5, 0.5, 1], "f4")
"""A geom or site with this colour takes its material's instead."""
_DEFAULT_MATERIAL = {"emission": 0, "specular": 0.5, "shininess": 0.5, "reflectance": 0}
_APPEARANCE_FIELDS = (
    *(f"{owner}_{field}" for owner in ("geom", "site") for field in ("matid", "rgba", "group", "size")),
    *(f"mat_{field}" for field in ("rgba", "emission", "specular", "shininess", "reflectance")),
    *("mat_texid", "mat_texuniform", "mat_texrepeat"),
)
"""A change to one of these arrays of the model changes how the items look."""


class ItemReader:
    """Turns a model and its state into `ITEM` records: first the geoms, then the sites.

    Collision geoms (group 0) are never drawn, as in robosuite.

    Args:
        model: The model to read. Its shapes are read once, and its appearance again whenever it changes.

    Attributes:
        mesh: The meshes of all the items, joined into one.
        max_triangles: The most triangles that one frame can draw.
        opaque: The indices of the opaque items in the latest result of `read`, last item first.
        transparent: The indices of the other items.
        mirror: The index of the item that reflects, or None.
    """

    def __init__(self, model: mujoco.MjModel) -> None:
        self._model = model
        geom_types = _geoms_and_sites(model, "type")
        indices = np.arange(len(geom_types))
        self._all_items = np.zeros(len(geom_types), ITEM)
        self._all_items["geom"] = np.where(indices < model.ngeom, indices, -1)
        self._all_items["geom_type"] = geom_types

        is_visual = np.append(model.geom_group > 0, np.ones(model.nsite, bool))
        self._is_drawable = ~np.isin(geom_types, _UNSUPPORTED_TYPES) & is_visual
        self._is_full_size = np.isin(geom_types, (_MESH, *_FULL_SIZE_PRIMITIVES))[:, None]
        self._size_fields = np.array([_SIZE_FIELDS.get(geom_type, (0, 1, 2)) for geom_type in geom_types.tolist()])
        self._has_uvs = np.zeros(len(geom_types), bool)

        self.mesh = self._build_meshes()
        finest_levels = self._all_items["first_level"][self._is_drawable]
        self.max_triangles = int(self.mesh.levels["face_count"][finest_levels].sum())
        self._appearance_arrays = [getattr(model, field) for field in _APPEARANCE_FIELDS]
        self._last_appearance = b""

    def read(self, data: mujoco.MjData) -> Array:
        """Return a new array of the visible items, in their poses in `data`."""
        appearance = b"".join(array.tobytes() for array in self._appearance_arrays)
        if appearance != self._last_appearance:
            self._read_appearance()
            self._last_appearance = appearance
        # NumPy copies words more quickly than it copies records.
        items = self._unposed_items.view("u8").copy().view(ITEM)
        items["position"] = _round_pose(_geoms_and_sites(data, "xpos")[self._visible])
        items["rotation"] = _round_pose(_geoms_and_sites(data, "xmat")[self._visible].reshape(-1, 3, 3))
        return items

    def _build_meshes(self) -> Mesh:
        """Build each distinct shape once, point the items at their shapes, and return all the shapes joined."""
        model = self._model
        sizes = _geoms_and_sites(model, "size")
        shapes: dict[tuple[float, ...], Mesh] = {}
        first_levels: dict[tuple[float, ...], int] = {}
        for index in np.flatnonzero(self._is_drawable):
            item = self._all_items[index]
            geom_type = int(item["geom_type"])
            mesh_id = model.geom_dataid[index] if geom_type == _MESH else -1
            built_size = sizes[index] if geom_type in _FULL_SIZE_PRIMITIVES else ()
            key = (geom_type, mesh_id, *built_size)
            if key not in shapes:
                first_levels[key] = sum(len(shape.levels) for shape in shapes.values())
                if mesh_id >= 0:
                    shapes[key] = load_mesh(model, mesh_id)
                else:
                    shapes[key] = tessellate_primitive(model, geom_type, sizes[index])
            shape = shapes[key]
            item["first_level"] = first_levels[key]
            item["level_count"] = len(shape.levels)
            item["bounds"] = (shape.points.min(axis=0), shape.points.max(axis=0))
            self._has_uvs[index] = mesh_id >= 0 and model.mesh_texcoordadr[mesh_id] >= 0
        return join_meshes(list(shapes.values()))

    def _read_appearance(self) -> None:
        """Find the visible items, and fill in all their fields except the pose."""
        model = self._model
        all_materials = _geoms_and_sites(model, "matid")
        own_rgba = _geoms_and_sites(model, "rgba")
        material_rgba = _material_values(model.mat_rgba, all_materials, _DEFAULT_RGBA)
        rgba = np.where((own_rgba == _DEFAULT_RGBA).all(axis=1)[:, None], material_rgba, own_rgba)
        in_shown_group = _geoms_and_sites(model, "group") < _SHOWN_GROUPS
        visible = np.flatnonzero(self._is_drawable & in_shown_group & (rgba[:, 3] > 0))

        items = self._all_items[visible]
        materials = all_materials[visible]
        sizes = np.take_along_axis(_geoms_and_sites(model, "size")[visible], self._size_fields[visible], axis=1)
        items["scale"] = np.where(self._is_full_size[visible], 1, sizes)
        items["rgba"] = rgba[visible]
        for field, default in _DEFAULT_MATERIAL.items():
            items[field] = _material_values(getattr(model, f"mat_{field}"), materials, default)
        self._assign_textures(items, visible, materials, sizes)

        is_opaque = items["rgba"][:, 3] >= MIN_OPAQUE_ALPHA
        self.opaque = np.flatnonzero(is_opaque)[::-1]
        self.transparent = np.flatnonzero(~is_opaque)
        self.mirror = _find_mirror(items, is_opaque)
        items["reflectance"][np.arange(len(items)) != self.mirror] = 0
        self._visible = visible
        self._unposed_items = items

    def _assign_textures(self, items: Array, visible: Array, materials: Array, sizes: Array) -> None:
        """Fill in the visible items' textures, mappings and texture scales."""
        model = self._model
        textures = _material_values(model.mat_texid[:, mujoco.mjtTextureRole.mjTEXROLE_RGB], materials, -1)
        # Type 0 is a 2D texture. The appended one is for the items that have no texture.
        is_cube = np.append(model.tex_type, 0)[textures] > 0
        items["texture"] = textures
        items["mapping"] = np.where(self._has_uvs[visible], UV_MAPPING, np.where(is_cube, CUBE_MAPPING, PLANAR_MAPPING))

        # A uniform texture repeats by the metre, and any other stretches with its item.
        nonzero_sizes = np.where(sizes > 0, sizes, 1)
        is_uniform = _material_values(model.mat_texuniform, materials, 0)[:, None]
        uniform_scale = np.where(is_uniform, nonzero_sizes, 1)
        planar_scale = uniform_scale / np.where(self._is_full_size[visible], nonzero_sizes, 1)
        planar_scale[:, :2] *= _material_values(model.mat_texrepeat, materials, 1)
        items["texture_scale"] = np.where(is_cube[:, None], uniform_scale, planar_scale)


def _geoms_and_sites(source: mujoco.MjModel | mujoco.MjData, field: str) -> Array:
    """Return the array `geom_<field>` followed by the array `site_<field>`."""
    return np.concatenate([getattr(source, f"geom_{field}"), getattr(source, f"site_{field}")])


def _material_values(values: Array, materials: Array, default: object) -> Array:
    """Return `values[materials]`, with the default where the material is -1."""
    default_row = np.full((1, *values.shape[1:]), default, values.dtype)
    return np.concatenate([values, default_row])[materials]


def _round_pose(values: Array) -> Array:
    """Round positions or rotations to `POSE_RESOLUTION`, so that an object at rest compares as unchanged."""
    # Adding zero turns -0.0 into 0.0, so that equal poses have equal bits.
    return np.rint(values / POSE_RESOLUTION) * POSE_RESOLUTION + 0


def _find_mirror(items: Array, is_opaque: Array) -> int | None:
    """Return the index of the item that reflects. As in MuJoCo, only the first reflective plane or box can."""
    is_flat = np.isin(items["geom_type"], (_PLANE, _BOX))
    reflective = np.flatnonzero(is_flat & (items["reflectance"] > 0) & is_opaque)
    if len(reflective) > 0 and items["reflectance"][reflective[0]] >= MIN_REFLECTANCE:
        return int(reflective[0])
    return None
