"""Turns any rigid MJCF object into the form that robosuite and LIBERO need.

They want one body named `object`, three sites that give its size, geoms that either collide or are drawn, and no
defaults. So MuJoCo compiles the user's file by itself, and the result is written out again in that form.
"""

import hashlib
import re
from collections.abc import Iterator
from copy import deepcopy
from functools import lru_cache, reduce
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, SubElement, fromstring, tostring

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from vlashift.core.box import Box
from vlashift.core.errors import UsageError
from vlashift.core.objects import OwnObject, registered_objects
from vlashift.core.scene import Build
from vlashift.core.storage.cache import atomic_write, cache_folder
from vlashift.envs.mujoco.queries import BOUNDS_GEOM
from vlashift.envs.mujoco.stock import import_robosuite

MIN_SIZE = 0.002
MAX_SIZE = 1.5
"""An object's longest side lies between these, in metres. One outside them was probably drawn in other units."""
MAX_GEOMS = 1000
FOOT_RADIUS = 0.001
FOOT_DEPTH = 0.0003
"""An object's feet reach this many metres below its base, which is about how far they sink into a table."""
SHAPES = ("sphere", "capsule", "ellipsoid", "cylinder", "box", "mesh")
ROBOSUITE_SITES = ("bottom_site", "top_site", "horizontal_radius_site")
LAST_DRAWN_GROUP = 2
"""MuJoCo's viewer draws the groups of geoms up to this one."""


class ConvertedObject(NamedTuple):
    """An object in robosuite's form, but for the sites that give its size.

    Attributes:
        body: The body named `object`.
        assets: Its meshes, textures and materials.
        bounds: The box around its collision geoms, in its own frame.
        regions: The names of its box sites, on or in which a task can ask for another object.
    """

    body: Element
    assets: list[Element]
    bounds: Box
    regions: tuple[str, ...]


def find_extra(build: Build, kind: str) -> OwnObject | None:
    """Return the model of one of a build's extra objects, or None if the kind is the benchmark's own."""
    return next((model for model in build.objects if model.kind == kind), registered_objects().get(kind))


def make_robosuite_object(
    own_object: OwnObject, name: str, is_movable: bool = True, heights: tuple[float, float] | None = None
) -> Any:
    """Make robosuite's model of an object.

    Args:
        own_object: The kind of object.
        name: The name of this one in the scene.
        is_movable: Whether it has a free joint.
        heights: What samplers are told of its bottom and top, in metres from its origin. The default is the truth.
    """
    converted = convert_object(own_object)
    bottom, top = heights or (converted.bounds.low[2], converted.bounds.high[2])
    radius = converted.bounds.half_size[:2].min()
    root = Element("mujoco", model=own_object.kind)
    SubElement(root, "asset").extend(converted.assets)
    outer = SubElement(SubElement(root, "worldbody"), "body")
    outer.append(converted.body)
    for site, position in zip(ROBOSUITE_SITES, ((0, 0, bottom), (0, 0, top), (radius, radius, 0)), strict=True):
        SubElement(outer, "site", name=site, pos=_numbers(position))
    xml = tostring(root)
    _store_assets(own_object)
    file = _store(f"{hashlib.sha256(xml).hexdigest()}.xml", xml)
    joints = [{"type": "free", "damping": "0.0005"}] if is_movable else None
    return import_robosuite().models.objects.MujocoXMLObject(str(file), name, joints, duplicate_collision_geoms=False)


@lru_cache(maxsize=32)
def convert_object(own_object: OwnObject) -> ConvertedObject:
    """Compile an object, and write it out in robosuite's form.

    Raises:
        UsageError: MuJoCo cannot compile it, or it is not one rigid object of a sensible size.
    """
    _store_assets(own_object)
    root = fromstring(own_object.xml)
    # robosuite's own files draw group 1 alone, weigh group 0 alone, and leave those settings to its scene.
    is_robosuite_file = root.find("worldbody/body/body[@name='object']") is not None
    try:
        model = _compile(root, is_robosuite_file)
        data = mujoco.MjData(model)
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        return _write_out(root, model, data, is_robosuite_file)
    except ValueError as error:
        # MuJoCo's lines are those of the rewritten text.
        reason = re.sub(r"^(XML )?Error: |,? line \d+", "", " ".join(str(error).split()))
        raise UsageError(f"{own_object.source}: {reason}") from None


def _store_assets(own_object: OwnObject) -> None:
    """Write an object's meshes and textures to the cache, from where MuJoCo reads them."""
    for name, content in own_object.assets.items():
        _store(name, content)


def _store(name: str, content: bytes) -> Path:
    """Write a file that is named after its content to the cache, unless it is there, and return its path."""
    path = cache_folder("objects") / name
    if not path.exists():
        with atomic_write(path) as scratch:
            scratch.write_bytes(content)
    return path


def _compile(root: Element, is_robosuite_file: bool) -> mujoco.MjModel:
    """Compile the file as it is, but with its assets in our cache and with any loose geoms in a body."""
    root = deepcopy(root)
    if root.find(".//replicate") is not None or root.find(".//composite") is not None:
        raise ValueError("an object cannot hold <replicate> or <composite>; list its geoms")
    settings = {"angle": "radian", "inertiagrouprange": "0 0"} if is_robosuite_file else {}
    root.insert(0, Element("compiler", settings, assetdir=str(cache_folder("objects"))))
    SubElement(root, "compiler", fusestatic="false", discardvisual="false", strippath="false")
    # The memory is for contacts, which are never computed here.
    for size in root.findall("size"):
        root.remove(size)
    world = root.find("worldbody")
    if world is not None and root.find("worldbody//body") is None:
        parts = [child for child in world if child.get("type") != "plane"]
        world[:] = [Element("body")]
        world[0].extend(parts)
    return mujoco.MjModel.from_xml_string(tostring(root, encoding="unicode"))


def _write_out(root: Element, model: mujoco.MjModel, data: mujoco.MjData, is_robosuite_file: bool) -> ConvertedObject:
    """Write a compiled object as one body. The floor, lights and cameras of its file are left out."""
    geoms = np.flatnonzero(model.geom_bodyid > 0)
    colliders = geoms[(model.geom_contype[geoms] | model.geom_conaffinity[geoms]) > 0]
    top_body = _check_rigid(model, geoms, colliders)
    origin, bounds = _measure(model, data, colliders, top_body)
    body = Element("body", name="object")
    # Each row holds a body's inertia about the centre of mass of the whole, in the order of `fullinertia`.
    inertia = data.cinert[model.body_rootid == top_body, :6].sum(axis=0)
    centre = data.subtree_com[top_body] - origin
    mass = model.body_subtreemass[top_body]
    if mass <= 0:
        raise ValueError("it has no mass; give its geoms a mass or a density")
    SubElement(body, "inertial", pos=_numbers(centre), mass=_numbers(mass), fullinertia=_numbers(inertia))
    for geom in colliders:
        contact = {key: _numbers(getattr(model, f"geom_{key}")[geom]) for key in ("friction", "solref", "solimp")}
        feet = _feet(model, data, geom, floor=origin[2] + bounds.low[2]) - origin
        spheres = [{"type": "sphere", "size": _numbers(FOOT_RADIUS), "pos": _numbers(foot)} for foot in feet]
        for shape in (_shape(model, data, geom, origin), *spheres):
            SubElement(body, "geom", shape | contact, condim=str(model.geom_condim[geom]), group="0")
    for geom in _drawn_geoms(model, geoms, colliders, is_robosuite_file):
        look = {"rgba": _numbers(model.geom_rgba[geom])}
        if model.geom_matid[geom] >= 0:
            look["material"] = f"material-{model.geom_matid[geom]}"
        SubElement(body, "geom", _shape(model, data, geom, origin) | look, group="1", contype="0", conaffinity="0")
    box = {"type": "box", "pos": _numbers(bounds.centre), "size": _numbers(bounds.half_size)}
    SubElement(body, "geom", box, name=BOUNDS_GEOM, group="0", contype="0", conaffinity="0", rgba="0 0 0 0")
    regions: list[str] = []
    for site in np.flatnonzero((model.site_bodyid > 0) & (model.site_type == mujoco.mjtGeom.mjGEOM_BOX)):
        name = model.site(site).name.lower()
        if name and name not in (*ROBOSUITE_SITES, *regions):
            pose = _pose(data.site_xpos[site] - origin, data.site_xmat[site].reshape(3, 3))
            SubElement(body, "site", pose, name=name, type="box", size=_numbers(model.site_size[site]), rgba="0 0 0 0")
            regions.append(name)
    return ConvertedObject(body, list(_assets(root, model, body)), bounds, tuple(regions))


def _check_rigid(model: mujoco.MjModel, geoms: np.ndarray, colliders: np.ndarray) -> int:
    """Check that a model is one rigid object of plain shapes that can collide, and return its topmost body."""
    top_bodies = np.unique(model.body_rootid[model.geom_bodyid[geoms]])
    if len(top_bodies) != 1:
        raise ValueError(f"<worldbody> must hold one body with geoms, not {len(top_bodies)}")
    if model.nflex or (model.jnt_type != mujoco.mjtJoint.mjJNT_FREE).any():
        raise ValueError("an object must be rigid; remove every joint but a free one")
    if len(geoms) > MAX_GEOMS:
        raise ValueError(f"it has {len(geoms)} geoms, and the limit is {MAX_GEOMS}")
    for geom in geoms:
        if _shape_name(model, geom) not in SHAPES:
            raise ValueError(f"an object cannot hold a {_shape_name(model, geom)}; choose from {', '.join(SHAPES)}")
    if not len(colliders):
        raise ValueError("none of its geoms can collide; leave out contype and conaffinity on at least one")
    return int(top_bodies[0])


def _measure(model: mujoco.MjModel, data: mujoco.MjData, colliders: np.ndarray, body: int) -> tuple[np.ndarray, Box]:
    """Return an object's origin, and its bounds from there. An origin outside it moves to the middle of its base."""
    bounds = reduce(Box.joined, (_tight_box(model, data, geom) for geom in colliders))
    size = 2 * bounds.half_size.max()
    if not MIN_SIZE <= size <= MAX_SIZE:
        raise ValueError(f"it is {size:.3g} m long, and must be from {MIN_SIZE} to {MAX_SIZE} m; check its scale")
    origin = data.xpos[body]
    # LIBERO judges where an object is by its origin.
    if bounds.distance(origin) > MIN_SIZE:
        origin = np.append(bounds.centre[:2], bounds.low[2])
    return origin, bounds.moved(-origin)


def _tight_box(model: mujoco.MjModel, data: mujoco.MjData, geom: int) -> Box:
    """Return the smallest upright box around a geom."""
    rotation = data.geom_xmat[geom].reshape(3, 3)
    if _shape_name(model, geom) == "mesh":
        vertices = _vertices(model, data, geom)
        return Box(vertices.min(axis=0), vertices.max(axis=0))
    size = model.geom_size[geom]
    along_axis = size[1] * np.abs(rotation[:, 2])
    half_sizes = {
        "sphere": size[0],
        "capsule": along_axis + size[0],
        "ellipsoid": np.linalg.norm(rotation * size, axis=1),
        "cylinder": along_axis + size[0] * np.linalg.norm(rotation[:, :2], axis=1),
        "box": np.abs(rotation) @ size,
    }
    return Box.around(data.geom_xpos[geom], half_sizes[_shape_name(model, geom)])


def _vertices(model: mujoco.MjModel, data: mujoco.MjData, geom: int) -> np.ndarray:
    """Return the world positions of a mesh geom's vertices."""
    mesh = model.geom_dataid[geom]
    local = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
    return data.geom_xpos[geom] + local @ data.geom_xmat[geom].reshape(3, 3).T


def _feet(model: mujoco.MjModel, data: mujoco.MjData, geom: int, floor: float) -> np.ndarray:
    """Return the centres of small spheres at the corners of a geom's flat base, if it stands on one.

    A mesh or a cylinder touches a table at a single point, on which it would rock and creep for ever.
    """
    angles = np.linspace(0, 2 * np.pi, 6, endpoint=False)
    directions = np.column_stack([np.cos(angles), np.sin(angles), np.zeros(len(angles))])
    points = np.empty((0, 3))
    if _shape_name(model, geom) == "mesh":
        points = _vertices(model, data, geom)
    elif _shape_name(model, geom) == "cylinder":
        radius, half_height, _ = model.geom_size[geom]
        rims = np.concatenate([radius * directions + [0, 0, side * half_height] for side in (-1, 1)])
        points = data.geom_xpos[geom] + rims @ data.geom_xmat[geom].reshape(3, 3).T
    base = points[points[:, 2] < floor + FOOT_RADIUS]
    if len(base) < 3:
        return base[:0]
    corners = base[np.unique((base @ directions.T).argmax(axis=0))]
    corners[:, 2] = floor + FOOT_RADIUS - FOOT_DEPTH
    return corners


def _drawn_geoms(model: mujoco.MjModel, geoms: np.ndarray, colliders: np.ndarray, is_robosuite_file: bool) -> Any:
    """Return the geoms that are meant to be seen, or those that collide if none is."""
    groups = model.geom_group[geoms]
    has_visual_group = (groups == 1).any() and (is_robosuite_file or not np.isin(geoms[groups == 1], colliders).any())
    is_drawn = (groups <= LAST_DRAWN_GROUP) & (groups >= int(has_visual_group)) & (model.geom_rgba[geoms, 3] > 0)
    return geoms[is_drawn] if is_drawn.any() else colliders


def _shape_name(model: mujoco.MjModel, geom: int) -> str:
    """Return a geom's type as MJCF spells it."""
    return mujoco.mjtGeom(model.geom_type[geom]).name.removeprefix("mjGEOM_").lower()


def _shape(model: mujoco.MjModel, data: mujoco.MjData, geom: int, origin: np.ndarray) -> dict[str, str]:
    """Return the attributes that give a geom's shape, and its pose from the object's origin."""
    position = data.geom_xpos[geom] - origin
    rotation = data.geom_xmat[geom].reshape(3, 3)
    if _shape_name(model, geom) != "mesh":
        return {"type": _shape_name(model, geom), "size": _numbers(model.geom_size[geom])} | _pose(position, rotation)
    # The compiler has moved the geom to its mesh's centre and axes, and will do so again.
    mesh = model.geom_dataid[geom]
    rotation = rotation @ Rotation.from_quat(np.roll(model.mesh_quat[mesh], -1)).as_matrix().T
    return {"type": "mesh", "mesh": f"mesh-{mesh}"} | _pose(position - rotation @ model.mesh_pos[mesh], rotation)


def _pose(position: np.ndarray, rotation: np.ndarray) -> dict[str, str]:
    """Return the attributes for a position and a rotation matrix."""
    return {"pos": _numbers(position), "quat": _numbers(np.roll(Rotation.from_matrix(rotation).as_quat(), 1))}


def _assets(root: Element, model: mujoco.MjModel, body: Element) -> Iterator[Element]:
    """Yield the meshes, materials and textures that a body uses, under the names that it uses, with no defaults."""
    used = {geom.get(key) for geom in body for key in ("mesh", "material")}
    for mesh, element in enumerate(root.iterfind("asset/mesh")):
        if f"mesh-{mesh}" in used:
            attributes = {key: value for key, value in element.items() if key != "class"}
            yield Element("mesh", attributes, name=f"mesh-{mesh}", scale=_numbers(model.mesh_scale[mesh]))
    keys = ("rgba", "emission", "specular", "shininess", "reflectance", "texrepeat")
    for material in range(model.nmat):
        if f"material-{material}" not in used:
            continue
        attributes = {key: _numbers(getattr(model, f"mat_{key}")[material]) for key in keys}
        attributes["texuniform"] = str(bool(model.mat_texuniform[material])).lower()
        texture = model.mat_texid[material, mujoco.mjtTextureRole.mjTEXROLE_RGB]
        if texture >= 0:
            # robosuite leaves out a repeat of an asset's name.
            attributes["texture"] = f"texture-{texture}"
            yield Element("texture", root.findall("asset/texture")[texture].attrib, name=f"texture-{texture}")
        yield Element("material", attributes, name=f"material-{material}")


def _numbers(values: Any) -> str:
    """Write one number or several as an attribute."""
    return " ".join(f"{value:.9g}" for value in np.ravel(values))
