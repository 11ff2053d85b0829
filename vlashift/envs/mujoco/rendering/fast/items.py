"""Reads what there is to draw from the live model: every visible geom and site, the lights and the camera."""

from typing import Any

import mujoco
import numpy as np

from vlashift.envs.mujoco.rendering.fast import meshes
from vlashift.envs.mujoco.rendering.fast.compiled import Array

Type = mujoco.mjtGeom
MESH, PLANE, BOX = int(Type.mjGEOM_MESH), int(Type.mjGEOM_PLANE), int(Type.mjGEOM_BOX)
OWN_SIZE = (MESH, PLANE, int(Type.mjGEOM_CAPSULE))
UNDRAWN = (int(Type.mjGEOM_HFIELD), int(Type.mjGEOM_SDF))
GIVEN, PROJECTED, CUBE = range(3)
"""Where an item's texture coordinates come from."""
DEFAULT_RGBA = np.array([0.5, 0.5, 0.5, 1], "f4")
GRAIN = 2.0**-20
"""Poses are rounded to this, so that an object at rest counts as unmoved."""
OPAQUE = 0.995
FAINTEST_MIRROR = 0.02
LOOK_FIELDS = (
    *(f"{owner}_{field}" for owner in ("geom", "site") for field in ("matid", "rgba", "group", "size")),
    *(f"mat_{field}" for field in ("rgba", "emission", "specular", "shininess", "reflectance")),
    *("mat_texid", "mat_texuniform", "mat_texrepeat"),
)

ITEM = np.dtype(
    [
        ("geom", "i8"),  # -1 for a site
        ("kind", "i8"),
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
LIGHT = np.dtype(
    [
        ("is_spot", "i8"),
        ("position", "f8", 3),
        ("direction", "f8", 3),
        ("ambient", "f8", 3),
        ("diffuse", "f8", 3),
        ("specular", "f8", 3),
        ("attenuation", "f8", 3),
        ("cos_cutoff", "f8"),
        ("exponent", "f8"),
    ]
)
VIEW = np.dtype(
    [
        ("projection", "f8", (3, 4)),  # from the world to (column, row, 1) times depth
        ("eye", "f8", 3),
        ("facing", "f8"),  # -1 in a mirror
        ("ceiling", "f8", 3),  # 1 / depth must stay below this plane in (column, row, 1): the near plane, or a mirror
        ("near", "f8"),
        ("tolerance", "f8"),  # the mesh error allowed, per metre of distance
        ("gain", "f8"),
        ("width", "i8"),
        ("height", "i8"),
    ]
)


class Items:
    """Geoms, then sites. Collision geoms (group 0) are never drawn, as in robosuite."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self._model = model
        kinds = np.concatenate([model.geom_type, model.site_type])
        sizes = np.concatenate([model.geom_size, model.site_size])
        self._all = np.zeros(len(kinds), ITEM)
        self._all["geom"] = np.where(np.arange(len(kinds)) < model.ngeom, np.arange(len(kinds)), -1)
        self._all["kind"] = kinds
        self._has_coordinates = np.zeros(len(kinds), bool)
        self._drawable = ~np.isin(kinds, UNDRAWN) & np.append(model.geom_group > 0, np.ones(model.nsite, bool))
        self._own_size = np.isin(kinds, OWN_SIZE)[:, None]
        # The size field that gives each axis: a sphere has one, a cylinder two.
        axes = {
            int(Type.mjGEOM_SPHERE): (0, 0, 0),
            int(Type.mjGEOM_CYLINDER): (0, 0, 1),
            int(Type.mjGEOM_CAPSULE): (0, 0, 1),
        }
        self._axes = np.array([axes.get(kind, (0, 1, 2)) for kind in kinds.tolist()])

        shapes: dict[tuple[float, ...], meshes.Mesh] = {}
        first_levels: dict[tuple[float, ...], int] = {}
        for index in np.flatnonzero(self._drawable):
            kind, mesh = int(kinds[index]), model.geom_dataid[index] if kinds[index] == MESH else -1
            key = (kind, mesh, *(sizes[index] if kind in OWN_SIZE[1:] else ()))
            if key not in shapes:
                first_levels[key] = sum(len(shape.levels) for shape in shapes.values())
                shapes[key] = (
                    meshes.model_mesh(model, mesh) if mesh >= 0 else meshes.primitive(model, kind, sizes[index])
                )
            item, shape = self._all[index], shapes[key]
            item["first_level"], item["level_count"] = first_levels[key], len(shape.levels)
            item["bounds"] = shape.points.min(axis=0), shape.points.max(axis=0)
            self._has_coordinates[index] = mesh >= 0 and model.mesh_texcoordadr[mesh] >= 0
        self.mesh = meshes.join(list(shapes.values()))
        self.most_faces = int(self.mesh.levels["face_count"][self._all["first_level"][self._drawable]].sum())
        self._look_arrays, self._looks = [getattr(model, field) for field in LOOK_FIELDS], b""

    def read(self, data: mujoco.MjData) -> Array:
        looks = b"".join(array.tobytes() for array in self._look_arrays)
        if looks != self._looks:
            self._read_looks()
            self._looks = looks
        items = self._unposed.view("u8").copy().view(ITEM)
        items["position"] = np.rint(_both(data, "xpos", self._rows) / GRAIN) * GRAIN + 0
        items["rotation"] = np.rint(_both(data, "xmat", self._rows).reshape(-1, 3, 3) / GRAIN) * GRAIN + 0
        return items

    def _read_looks(self) -> None:
        model = self._model

        def of_material(values: Array, default: object) -> Array:
            return np.concatenate([values, np.full((1, *values.shape[1:]), default, values.dtype)])[materials]

        materials, rgba = _both(model, "matid"), _both(model, "rgba")
        rgba = np.where((rgba == DEFAULT_RGBA).all(axis=1)[:, None], of_material(model.mat_rgba, DEFAULT_RGBA), rgba)
        rows = np.flatnonzero(self._drawable & (_both(model, "group") < 3) & (rgba[:, 3] > 0))
        items, materials = self._all[rows], materials[rows]
        size = np.take_along_axis(_both(model, "size", rows), self._axes[rows], axis=1)

        items["scale"] = np.where(self._own_size[rows], 1, size)
        items["rgba"] = rgba[rows]
        for field, default in (("emission", 0), ("specular", 0.5), ("shininess", 0.5), ("reflectance", 0)):
            items[field] = of_material(getattr(model, f"mat_{field}"), default)

        items["texture"] = textures = of_material(model.mat_texid[:, mujoco.mjtTextureRole.mjTEXROLE_RGB], -1)
        is_cube = np.append(model.tex_type, 0)[textures] > 0
        items["mapping"] = np.where(self._has_coordinates[rows], GIVEN, np.where(is_cube, CUBE, PROJECTED))
        known_size = np.where(size > 0, size, 1)
        per_metre = np.where(of_material(model.mat_texuniform, 0)[:, None], known_size, 1)
        repeats = per_metre / np.where(self._own_size[rows], known_size, 1)
        repeats[:, :2] *= of_material(model.mat_texrepeat, 1)
        items["texture_scale"] = np.where(is_cube[:, None], per_metre, repeats)

        # As in MuJoCo, only the first reflective plane or box reflects.
        is_opaque = items["rgba"][:, 3] >= OPAQUE
        first = np.flatnonzero(np.isin(items["kind"], (PLANE, BOX)) & (items["reflectance"] > 0) & is_opaque)[:1]
        self.mirror = int(first[0]) if len(first) and items["reflectance"][first[0]] >= FAINTEST_MIRROR else None
        items["reflectance"][np.arange(len(items)) != self.mirror] = 0
        self.opaque, self.transparent = np.flatnonzero(is_opaque)[::-1], np.flatnonzero(~is_opaque)
        self._rows, self._unposed = rows, items


def _both(source: mujoco.MjModel | mujoco.MjData, field: str, rows: Array | slice = slice(None)) -> Array:
    return np.concatenate([getattr(source, f"geom_{field}"), getattr(source, f"site_{field}")])[rows]


def read_lights(model: mujoco.MjModel, data: mujoco.MjData, camera: int) -> Array:
    lights, headlight = np.zeros(model.nlight + 1, LIGHT), model.vis.headlight
    lights["is_spot"][1:] = model.light_type == mujoco.mjtLightType.mjLIGHT_SPOT
    lights["position"][1:], lights["direction"][1:] = data.light_xpos, data.light_xdir
    lights["direction"][0] = -data.cam_xmat[camera, 2::3]
    for field in ("ambient", "diffuse", "specular"):
        lights[field][0], lights[field][1:] = getattr(headlight, field), getattr(model, f"light_{field}")
    lights["attenuation"][1:], lights["exponent"][1:] = model.light_attenuation, model.light_exponent
    lights["cos_cutoff"][1:] = np.cos(np.radians(model.light_cutoff))
    return lights[np.append(headlight.active, model.light_active) > 0]


def read_view(model: mujoco.MjModel, data: mujoco.MjData, camera: int, height: int, width: int, error: float) -> Array:
    """`error` is how far, in pixels, a simplified mesh may stray."""
    view = np.zeros(1, VIEW)
    focal = height / 2 / np.tan(np.radians(model.cam_fovy[camera]) / 2)
    lens = np.array([[focal, 0, -width / 2], [0, -focal, -height / 2], [0, 0, -1]])
    turn, eye = lens @ data.cam_xmat[camera].reshape(3, 3).T, data.cam_xpos[camera]
    near = model.vis.map.znear * model.stat.extent
    view[0] = np.column_stack([turn, -turn @ eye]), eye, 1, (0, 0, 1 / near), near, error / focal, 1, width, height
    return view


def mirrored(view: Array, mirror: Any, coarser: float) -> Array | None:
    """The view in a plane, or in the top of a box; None from behind it."""
    normal = mirror["rotation"][:, 2]
    offset = normal @ mirror["position"] + (mirror["scale"][2] if mirror["kind"] == BOX else 0)
    projection, height = view["projection"][0], normal @ view["eye"][0] - offset
    if height <= 0:
        return None
    reflection = np.eye(4)
    reflection[:3] -= 2 * np.outer(normal, np.append(normal, -offset))
    result = view.copy()
    result["projection"], result["eye"] = projection @ reflection, view["eye"] - 2 * height * normal
    result["ceiling"] = -np.linalg.solve(projection[:, :3].T, normal) / height
    result["facing"], result["gain"] = -1, mirror["reflectance"]
    result["tolerance"] *= coarser
    return result
