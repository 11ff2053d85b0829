"""OpenGL's fixed lighting, as MuJoCo sets it up."""

import math
from typing import Any

from vlashift.envs.mujoco.rendering.fast.compiled import Array, Vector, dot, helper, inlined, plus, turned, unit, vector
from vlashift.envs.mujoco.rendering.fast.lanes import Lanes, spread, where

TINY = 1e-15
"""Smaller factors would multiply to denormals, which some processors are slow at."""


@inlined
def _power(base: Lanes, exponent: float) -> Lanes:
    result, left = spread(1.0), int(exponent + 0.5)
    while left:
        if left & 1:
            result = max(result * base, TINY)
        base, left = max(base * base, TINY), left >> 1
    return result


@inlined
def _everywhere(a: Vector) -> Vector:
    return spread(a[0]), spread(a[1]), spread(a[2])


@helper
def lit(item: Any, view: Any, lights: Array, point: Vector, normal: Vector) -> Vector:
    """The colours at points in the world, given their normals in the item's own frame."""
    normal = unit(
        turned(item.rotation, (normal[0] / item.scale[0], normal[1] / item.scale[1], normal[2] / item.scale[2]))
    )
    to_eye = unit(plus(vector(view.eye), point, -1.0))
    matte, glossy = _everywhere((item.emission, item.emission, item.emission)), _everywhere((0.0, 0.0, 0.0))
    for index in range(len(lights)):
        light = lights[index]
        to_light, strength = _everywhere(plus((0.0, 0.0, 0.0), vector(light.direction), -1.0)), spread(1.0)
        if light.is_spot:
            offset = plus(vector(light.position), point, -1.0)
            distance = math.sqrt(dot(offset, offset))
            aim = dot(offset, to_light) / distance
            fading = dot(vector(light.attenuation), (1.0, distance, distance * distance))
            strength = where(aim < light.cos_cutoff, 0.0, _power(aim, light.exponent) / fading)
            to_light = plus((0.0, 0.0, 0.0), offset, 1 / distance)
        facing = dot(normal, to_light)
        matte = plus(plus(matte, vector(light.ambient), strength), vector(light.diffuse), strength * max(facing, 0.0))
        highlight = _power(max(dot(normal, unit(plus(to_light, to_eye, 1.0))), TINY), 128 * item.shininess)
        glossy = plus(glossy, vector(light.specular), where(facing > 0, strength * item.specular * highlight, 0.0))
    return (
        min(view.gain * item.rgba[0] * matte[0] + glossy[0], 1.0),
        min(view.gain * item.rgba[1] * matte[1] + glossy[1], 1.0),
        min(view.gain * item.rgba[2] * matte[2] + glossy[2], 1.0),
    )
