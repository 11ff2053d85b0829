"""OpenGL's fixed-function Blinn-Phong lighting, as MuJoCo sets it up."""

import math
from typing import Any

import mujoco
import numpy as np

from vlashift.envs.mujoco.rendering.fast.jit import Array, inlined, subroutine
from vlashift.envs.mujoco.rendering.fast.simd import Lanes, broadcast, where
from vlashift.envs.mujoco.rendering.fast.vectors import (
    ZERO,
    Vector,
    add,
    add_scaled,
    dot,
    normalise,
    scaled,
    subtract,
    transform_direction,
    vector,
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
"""The record of a light holds MuJoCo's fields, in the world's frame. A light that is not a spot is directional."""

MIN_FACTOR = 1e-15
"""Smaller factors would multiply to denormals, which some processors are slow at."""
MAX_SHININESS = 128
"""A material's shininess of 1 stands for this specular exponent."""


def read_lights(model: mujoco.MjModel, data: mujoco.MjData, camera: int) -> Array:
    """Return the `LIGHT` records of the lights that are on, with the headlight first.

    Args:
        model: The model that holds the lights.
        data: The state that gives the poses of the lights and the camera.
        camera: The id of the camera that carries the headlight.
    """
    headlight = model.vis.headlight
    lights = np.zeros(model.nlight + 1, LIGHT)
    camera_z_axis = data.cam_xmat[camera, 2::3]
    lights["direction"][0] = -camera_z_axis

    model_lights = lights[1:]
    model_lights["is_spot"] = model.light_type == mujoco.mjtLightType.mjLIGHT_SPOT
    model_lights["position"] = data.light_xpos
    model_lights["direction"] = data.light_xdir
    model_lights["attenuation"] = model.light_attenuation
    model_lights["exponent"] = model.light_exponent
    model_lights["cos_cutoff"] = np.cos(np.radians(model.light_cutoff))
    for field in ("ambient", "diffuse", "specular"):
        lights[field][0] = getattr(headlight, field)
        model_lights[field] = getattr(model, f"light_{field}")
    return lights[np.append(headlight.active, model.light_active) > 0]


@subroutine
def light_points(item: Any, view: Any, lights: Array, point: Vector, mesh_normal: Vector) -> Vector:
    """Return the lit colour of one point of an item in each lane, as RGB of at most 1.

    With the unit normal n, the direction to a light l, and the half vector h between l and the direction to the eye:

        matte = emission + sum(intensity * (ambient + diffuse * max(dot(n, l), 0)))
        glossy = sum(intensity * specular * item.specular * dot(n, h) ** (128 * shininess)), where dot(n, l) > 0
        colour = brightness * rgb * matte + glossy

    The intensity is 1 for a directional light. A spotlight's falls off with the distance, and away from its axis.

    Args:
        item: An `ITEM` record.
        view: A `VIEW` record.
        lights: The `LIGHT` records.
        point: The points in the world, in metres.
        mesh_normal: Their normals, in the coordinates of the item's mesh.
    """
    local_normal = (mesh_normal[0] / item.scale[0], mesh_normal[1] / item.scale[1], mesh_normal[2] / item.scale[2])
    normal = normalise(transform_direction(item.rotation, local_normal))
    to_eye = normalise(subtract(vector(view.eye), point))
    matte = _broadcast_vector((item.emission, item.emission, item.emission))
    glossy = _broadcast_vector(ZERO)
    for index in range(len(lights)):
        light = lights[index]
        to_light = _broadcast_vector(scaled(vector(light.direction), -1.0))
        intensity = broadcast(1.0)
        if light.is_spot:
            offset = subtract(vector(light.position), point)
            distance = math.sqrt(dot(offset, offset))
            cos_off_axis = dot(offset, to_light) / distance
            attenuation = dot(vector(light.attenuation), (1.0, distance, distance * distance))
            intensity = where(cos_off_axis < light.cos_cutoff, 0.0, _power(cos_off_axis, light.exponent) / attenuation)
            to_light = scaled(offset, 1 / distance)

        cos_incidence = dot(normal, to_light)
        matte = add_scaled(matte, vector(light.ambient), intensity)
        matte = add_scaled(matte, vector(light.diffuse), intensity * max(cos_incidence, 0.0))
        half_vector = normalise(add(to_light, to_eye))
        highlight = _power(max(dot(normal, half_vector), MIN_FACTOR), MAX_SHININESS * item.shininess)
        specular = where(cos_incidence > 0, intensity * item.specular * highlight, 0.0)
        glossy = add_scaled(glossy, vector(light.specular), specular)
    return (
        min(view.brightness * item.rgba[0] * matte[0] + glossy[0], 1.0),
        min(view.brightness * item.rgba[1] * matte[1] + glossy[1], 1.0),
        min(view.brightness * item.rgba[2] * matte[2] + glossy[2], 1.0),
    )


@inlined
def _power(base: Lanes, exponent: float) -> Lanes:
    """Raise lanes to the nearest whole exponent by repeated squaring. The result is at least `MIN_FACTOR`."""
    result = broadcast(1.0)
    remaining = int(exponent + 0.5)
    while remaining:
        if remaining & 1:
            result = max(result * base, MIN_FACTOR)
        base = max(base * base, MIN_FACTOR)
        remaining = remaining >> 1
    return result


@inlined
def _broadcast_vector(a: Vector) -> Vector:
    """Copy each component of one vector into all SIMD lanes."""
    return broadcast(a[0]), broadcast(a[1]), broadcast(a[2])
