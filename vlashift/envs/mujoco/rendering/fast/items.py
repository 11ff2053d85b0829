"""Reads the draw list and the lights from the live model. An item on the list is one visible geom or site."""

import mujoco
import numpy as np

from vlashift.envs.mujoco.rendering.fast.kernels.jit import Array
from vlashift.envs.mujoco.rendering.fast.kernels.records import CUBE_MAPPING, ITEM, LIGHT, PLANAR_MAPPING, UV_MAPPING
from vlashift.envs.mujoco.rendering.fast.meshes import Mesh, load_mesh
from vlashift.envs.mujoco.rendering.fast.primitives import FULL_SIZE_PRIMITIVES, load_primitive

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
_SIZE_FIELDS = {_SPHERE: (0, 0, 0), _CYLINDER: (0, 0, 1), _CAPSULE: (0, 0, 1)}
"""These entries of a shape's size give its x, y and z. A sphere has one entry, a cylinder two and a box three."""

_SHOWN_GROUPS = 3
"""MuJoCo shows the groups below this one by default."""
_DEFAULT_RGBA = np.array([0.5, 0.5, 0.5, 1], "f4")
"""A geom or site with this colour takes its material's instead."""
_DEFAULT_MATERIAL = {"emission": 0, "specular": 0.5, "shininess": 0.5, "reflectance": 0}
_LIGHT_COLOURS = ("ambient", "diffuse", "specular")
_APPEARANCE_FIELDS = (
    *(f"{owner}_{field}" for owner in ("geom", "site") for field in ("matid", "rgba", "group", "size")),
    *(f"mat_{field}" for field in ("rgba", "emission", "specular", "shininess", "reflectance")),
    *("mat_texid", "mat_texuniform", "mat_texrepeat", "cam_fovy"),
    *(f"light_{field}" for field in (*_LIGHT_COLOURS, "active", "type", "attenuation", "exponent", "cutoff")),
)
"""A change to one of these arrays of the model changes how the items look."""


class ItemReader:
    """Turns a model into records of its items and lights, with all their fields except the poses.

    Collision geoms (group 0) are never drawn, as in robosuite.

    Args:
        model: The model to read. Each of its meshes is read once, when it first shows.

    Attributes:
        items: The `ITEM` records: first the geoms, then the sites.
        mirror: The index of the item that reflects, or -1.
        textures: The ids of the items' textures.
        max_triangles: The most triangle ids that drawing them all can take.
        lights: The `LIGHT` records of the lights that are on.
    """

    def __init__(self, model: mujoco.MjModel) -> None:
        self._model = model
        self._headlight = model.vis.headlight
        self._depth_range = model.vis.map
        self._statistics = model.stat
        arrays = [getattr(model, field) for field in _APPEARANCE_FIELDS]
        arrays += [getattr(self._headlight, field) for field in _LIGHT_COLOURS]
        self._appearance_buffers = [array.data for array in arrays]
        self._last_appearance: tuple[object, ...] = ()
        self._meshes: dict[int, Mesh] = {}
        # The records point into these.
        self._shapes: list[Mesh] = []

    def is_stale(self) -> bool:
        """Return whether the model looks different from when it was last read."""
        return self._appearance() != self._last_appearance

    def read(self) -> None:
        """Find the visible items and the lights, and fill in the attributes."""
        model = self._model
        self._last_appearance = ()
        all_materials = _geoms_and_sites(model, "matid")
        own_rgba = _geoms_and_sites(model, "rgba")
        material_rgba = _material_values(model.mat_rgba, all_materials, _DEFAULT_RGBA)
        rgba = np.where((own_rgba == _DEFAULT_RGBA).all(axis=1)[:, None], material_rgba, own_rgba)
        is_visual = np.append(model.geom_group > 0, np.ones(model.nsite, bool))
        in_shown_group = is_visual & (_geoms_and_sites(model, "group") < _SHOWN_GROUPS)
        geom_types = _geoms_and_sites(model, "type")
        visible = np.flatnonzero(in_shown_group & (rgba[:, 3] > 0) & ~np.isin(geom_types, _UNSUPPORTED_TYPES))

        items = np.zeros(len(visible), ITEM)
        items["geom"] = np.where(visible < model.ngeom, visible, -1)
        items["site"] = np.maximum(visible - model.ngeom, -1)
        items["geom_type"] = geom_types[visible]
        items["rgba"] = rgba[visible]
        items["is_opaque"] = items["rgba"][:, 3] >= MIN_OPAQUE_ALPHA
        materials = all_materials[visible]
        for field, default in _DEFAULT_MATERIAL.items():
            items[field] = _material_values(getattr(model, f"mat_{field}"), materials, default)
        sizes = _geoms_and_sites(model, "size")[visible]
        has_uvs = self._assign_shapes(items, sizes)
        _assign_scales_and_textures(model, items, materials, sizes, has_uvs)

        self.mirror = _find_mirror(items)
        items["reflectance"][np.arange(len(items)) != self.mirror] = 0
        items["mirror_offset"] = np.where(items["geom_type"] == _BOX, sizes[:, 2], 0)
        self.items = items
        self.textures = set(items["texture"].tolist()) - {-1}
        self.max_triangles = sum(shape.max_triangles for shape in self._shapes)
        self.lights = _read_lights(model)
        self._last_appearance = self._appearance()

    def _appearance(self) -> tuple[object, ...]:
        """Return all of the model that a frame depends on, except the poses, the meshes and the textures' pixels."""
        arrays = b"".join(self._appearance_buffers)
        return arrays, self._headlight.active, self._depth_range.znear, self._depth_range.zfar, self._statistics.extent

    def _assign_shapes(self, items: Array, sizes: Array) -> Array:
        """Point each item at its mesh, and return which of those have texture coordinates."""
        model = self._model
        shapes = []
        has_uvs = np.zeros(len(items), bool)
        for index, (geom, geom_type) in enumerate(items[["geom", "geom_type"]].tolist()):
            if geom_type == _MESH:
                mesh_id = int(model.geom_dataid[geom])
                if mesh_id not in self._meshes:
                    self._meshes[mesh_id] = load_mesh(model, mesh_id)
                shapes.append(self._meshes[mesh_id])
                has_uvs[index] = model.mesh_texcoordadr[mesh_id] >= 0
            else:
                shapes.append(load_primitive(model, geom_type, sizes[index]))
        for field in shapes[0].item_fields if shapes else ():
            items[field] = [shape.item_fields[field] for shape in shapes]
        self._shapes = shapes
        return has_uvs


def _assign_scales_and_textures(
    model: mujoco.MjModel, items: Array, materials: Array, sizes: Array, has_uvs: Array
) -> None:
    """Fill in the items' scales, textures, mappings and texture scales."""
    size_fields = [_SIZE_FIELDS.get(geom_type, (0, 1, 2)) for geom_type in items["geom_type"].tolist()]
    half_extents = np.take_along_axis(sizes, np.array(size_fields, int).reshape(-1, 3), axis=1)
    is_full_size = np.isin(items["geom_type"], (_MESH, *FULL_SIZE_PRIMITIVES))[:, None]
    items["scale"] = np.where(is_full_size, 1, half_extents)

    textures = _material_values(model.mat_texid[:, mujoco.mjtTextureRole.mjTEXROLE_RGB], materials, -1)
    # Type 0 is a 2D texture. The appended one is for the items that have no texture.
    is_cube = np.append(model.tex_type, 0)[textures] > 0
    items["texture"] = textures
    items["mapping"] = np.where(has_uvs, UV_MAPPING, np.where(is_cube, CUBE_MAPPING, PLANAR_MAPPING))

    # A uniform texture repeats by the metre, and any other stretches with its item.
    nonzero_extents = np.where(half_extents > 0, half_extents, 1)
    is_uniform = _material_values(model.mat_texuniform, materials, 0)[:, None]
    uniform_scale = np.where(is_uniform, nonzero_extents, 1)
    planar_scale = uniform_scale / np.where(is_full_size, nonzero_extents, 1)
    planar_scale[:, :2] *= _material_values(model.mat_texrepeat, materials, 1)
    items["texture_scale"] = np.where(is_cube[:, None], uniform_scale, planar_scale)


def _read_lights(model: mujoco.MjModel) -> Array:
    """Return the `LIGHT` records of the lights that are on, with the headlight first."""
    headlight = model.vis.headlight
    lights = np.zeros(model.nlight + 1, LIGHT)
    lights["id"] = np.arange(-1, model.nlight)
    model_lights = lights[1:]
    model_lights["is_spot"] = model.light_type == mujoco.mjtLightType.mjLIGHT_SPOT
    model_lights["attenuation"] = model.light_attenuation
    model_lights["exponent"] = model.light_exponent
    model_lights["cos_cutoff"] = np.cos(np.radians(model.light_cutoff))
    for field in _LIGHT_COLOURS:
        lights[field][0] = getattr(headlight, field)
        model_lights[field] = getattr(model, f"light_{field}")
    return lights[np.append(headlight.active, model.light_active) > 0]


def _geoms_and_sites(model: mujoco.MjModel, field: str) -> Array:
    """Return the array `geom_<field>` followed by the array `site_<field>`."""
    return np.concatenate([getattr(model, f"geom_{field}"), getattr(model, f"site_{field}")])


def _material_values(values: Array, materials: Array, default: object) -> Array:
    """Return `values[materials]`, with the default where the material is -1."""
    default_row = np.full((1, *values.shape[1:]), default, values.dtype)
    return np.concatenate([values, default_row])[materials]


def _find_mirror(items: Array) -> int:
    """Return the index of the item that reflects, or -1. As in MuJoCo, only the first reflective plane or box can."""
    is_flat = np.isin(items["geom_type"], (_PLANE, _BOX))
    reflective = np.flatnonzero(is_flat & (items["reflectance"] > 0) & (items["is_opaque"] > 0))
    if len(reflective) > 0 and items["reflectance"][reflective[0]] >= MIN_REFLECTANCE:
        return int(reflective[0])
    return -1
