"""Inverses of small matrices, equal to the last bit to those of numba's `np.linalg`, which robosuite uses.

On a 6 by 6 matrix, LAPACK's drivers spend half of their time on choosing block sizes and methods. These functions call
the routines that the drivers end up with.
"""

import numpy as np

from vlashift.envs.mujoco.stepping.native import fortran_function, subroutine

SINGULAR_VALUE_CUTOFF = 1e-15
"""A pseudo-inverse ignores the singular values that are below this share of the largest."""

_LEFT, _RIGHT, _UPPER, _PLAIN, _TRANSPOSED = (np.uint8(ord(letter)) for letter in "LRUNT")
_dgetrf = fortran_function("lapack", "dgetrf")
_dgetri = fortran_function("lapack", "dgetri")
_dgebd2 = fortran_function("lapack", "dgebd2")
_dbdsqr = fortran_function("lapack", "dbdsqr")
_dorm2r = fortran_function("lapack", "dorm2r")
_dorml2 = fortran_function("lapack", "dorml2")
_dgemm = fortran_function("blas", "dgemm")


@subroutine
def by_column(matrix: np.ndarray) -> np.ndarray:
    """Return a copy of a matrix that is laid out by column."""
    rows, columns = matrix.shape
    copy = np.empty((columns, rows)).T
    for column in range(columns):
        for row in range(rows):
            copy[row, column] = matrix[row, column]
    return copy


@subroutine
def inverse(matrix: np.ndarray) -> np.ndarray:
    """Return the inverse of a square matrix, laid out by column."""
    n = len(matrix)
    result = by_column(matrix)
    pivots = np.empty(n, np.int32)
    status = 0
    _dgetrf(n, n, result, n, pivots, status)
    _dgetri(n, result, n, pivots, np.empty(n), n, status)
    return result


@subroutine
def pseudo_inverse(matrix: np.ndarray) -> np.ndarray:
    """Return the pseudo-inverse of a square matrix of up to 25 rows, laid out by column, by way of its SVD."""
    n = len(matrix)
    result = by_column(matrix)
    space = np.zeros((2 * n + 8, n))
    # To LAPACK, which reads by column, these two are U and V^T.
    u = space[:n]
    vt = space[n : 2 * n]
    singular_values = space[-8]
    off_diagonal = space[-7]
    left_scales = space[-6]
    right_scales = space[-5]
    work = space[-4:]
    for i in range(n):
        u[i, i] = 1
        vt[i, i] = 1

    # Reflect the matrix into bidiagonal form, take the SVD of that, and reflect the singular vectors back.
    status = 0
    _dgebd2(n, n, result, n, singular_values, off_diagonal, left_scales, right_scales, work, status)
    _dbdsqr(_UPPER, n, n, n, 0, singular_values, off_diagonal, vt, n, u, n, u, n, work, status)
    _dorm2r(_LEFT, _PLAIN, n, n, n, result, n, left_scales, u, n, work, status)
    _dorml2(_RIGHT, _PLAIN, n, n - 1, n - 1, result.T[1:], n, right_scales, vt[1:], n, work, status)

    rank = 0
    while rank < n and singular_values[rank] > singular_values[0] * SINGULAR_VALUE_CUTOFF:
        scale = 1 / singular_values[rank]
        for i in range(n):
            vt[i, rank] *= scale
        rank += 1
    _dgemm(_TRANSPOSED, _TRANSPOSED, n, n, rank, 1.0, vt, n, u, n, 0.0, result, n)
    return result
