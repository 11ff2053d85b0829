"""OpenGL's fixed-function Blinn-Phong lighting, as MuJoCo sets it up."""

import math
from typing import Any

from vlashift.envs.mujoco.rendering.fast.kernels.jit import Array, inlined, subroutine
from vlashift.envs.mujoco.rendering.fast.kernels.simd import Lanes, broadcast, where
from vlashift.envs.mujoco.rendering.fast.kernels.vectors import (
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

MIN_FACTOR = 1e-15
"""Smaller factors would multiply to denormals, which some processors are slow at."""
MAX_SHININESS = 128
"""A material's shininess of 1 stands for this specular exponent."""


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
