import math
from typing import Any

import numpy as np
from numba import njit

Array = np.ndarray

# These functions allocate nothing, so they can drop reference counting, which would cost more than their arithmetic.
# Exact arithmetic matters: it leaves no crack between triangles, and makes a patch equal a frame drawn whole.
kernel = njit(cache=True, error_model="numpy", _nrt=False)
_UNCALLED: dict[str, Any] = {
    "error_model": "numpy",
    "_nrt": False,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}
helper, inlined = njit(**_UNCALLED), njit(**_UNCALLED, forceinline=True)

Vector = tuple[Any, Any, Any]
"""Of numbers, or of lanes."""


@inlined
def dot(a: Vector, b: Vector) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inlined
def plus(a: Vector, b: Vector, times: Any) -> Vector:
    return a[0] + times * b[0], a[1] + times * b[1], a[2] + times * b[2]


@inlined
def unit(a: Vector) -> Vector:
    scale = 1 / math.sqrt(dot(a, a) + 1e-36)
    return a[0] * scale, a[1] * scale, a[2] * scale


@inlined
def vector(values: Array) -> Vector:
    return np.float64(values[0]), np.float64(values[1]), np.float64(values[2])


@inlined
def turned(matrix: Array, a: Vector) -> Vector:
    return dot(vector(matrix[0]), a), dot(vector(matrix[1]), a), dot(vector(matrix[2]), a)


@inlined
def transformed(matrix: Array, a: Vector) -> Vector:
    """Through a 3 x 4 matrix."""
    x, y, z = turned(matrix, a)
    return x + matrix[0, 3], y + matrix[1, 3], z + matrix[2, 3]
