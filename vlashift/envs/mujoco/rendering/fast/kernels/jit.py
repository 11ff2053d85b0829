"""The numba decorators that the fast renderer compiles with.

The functions that they compile allocate nothing, so they can drop reference counting, which would cost more than their
arithmetic. None uses fast maths: exact arithmetic leaves no crack between triangles, and makes a redrawn tile equal
to the same part of a frame that is drawn whole.
"""

from typing import Any

import numpy as np
from numba import njit

Array = np.ndarray

_NO_PYTHON_ENTRY: dict[str, Any] = {
    "error_model": "numpy",
    "_nrt": False,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}

kernel = njit(cache=True, error_model="numpy", _nrt=False, nogil=True)
"""Compile a function that Python may call and that releases the GIL, and cache it on disk."""

brief_kernel = njit(cache=True, error_model="numpy", _nrt=False)
"""Likewise, but keep the GIL, because the function takes less time than to win the GIL back."""

subroutine = njit(**_NO_PYTHON_ENTRY)
"""Compile a function that only compiled code may call."""

inlined = njit(**_NO_PYTHON_ENTRY, forceinline=True)
"""Compile a function that only compiled code may call, and inline it into each caller."""
