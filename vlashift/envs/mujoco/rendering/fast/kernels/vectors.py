"""Arithmetic on 3-vectors for compiled code. A vector is a tuple, so it lives in registers and is never allocated."""

import math
from typing import Any

import numpy as np

from vlashift.envs.mujoco.rendering.fast.kernels.jit import Array, inlined

Vector = tuple[Any, Any, Any]
"""A vector's components are numbers, or SIMD lanes that hold several vectors at once."""

ZERO = (0.0, 0.0, 0.0)


@inlined
def vector(values: Array) -> Vector:
    """Return an array's first three elements as a vector of float64."""
    return np.float64(values[0]), np.float64(values[1]), np.float64(values[2])


@inlined
def add(a: Vector, b: Vector) -> Vector:
    """Return `a + b`."""
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@inlined
def subtract(a: Vector, b: Vector) -> Vector:
    """Return `a - b`."""
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inlined
def add_scaled(a: Vector, b: Vector, factor: Any) -> Vector:
    """Return `a + factor * b`."""
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


@inlined
def scaled(a: Vector, factor: Any) -> Vector:
    """Return `factor * a`."""
    return factor * a[0], factor * a[1], factor * a[2]


@inlined
def lerp(a: Vector, b: Vector, fraction: Any) -> Vector:
    """Interpolate linearly: return `a + fraction * (b - a)`."""
    return add_scaled(a, subtract(b, a), fraction)


@inlined
def dot(a: Vector, b: Vector) -> Any:
    """Return the dot product of `a` and `b`."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def cross(a: Vector, b: Vector) -> Vector:
    """Return the cross product of `a` and `b`."""
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inlined
def normalise(a: Vector) -> Vector:
    """Return `a` at unit length. A zero vector stays zero."""
    inverse_length = 1 / math.sqrt(dot(a, a) + 1e-36)
    return a[0] * inverse_length, a[1] * inverse_length, a[2] * inverse_length


@inlined
def transform_direction(matrix: Array, direction: Vector) -> Vector:
    """Apply a linear transform.

    Args:
        matrix: A matrix of shape (3, 3), or one of shape (3, 4) whose last column is ignored.
        direction: The vector to multiply by it.
    """
    return dot(vector(matrix[0]), direction), dot(vector(matrix[1]), direction), dot(vector(matrix[2]), direction)


@inlined
def transform_point(matrix: Array, point: Vector) -> Vector:
    """Apply an affine transform.

    Args:
        matrix: A matrix of shape (3, 4), whose last column is the translation.
        point: The point to transform.
    """
    x, y, z = transform_direction(matrix, point)
    return x + matrix[0, 3], y + matrix[1, 3], z + matrix[2, 3]
