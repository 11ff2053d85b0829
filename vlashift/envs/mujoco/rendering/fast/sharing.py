"""Holds each mesh and texture once in a process, for as long as some renderer uses it."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from xxhash import xxh3_128

from vlashift.envs.mujoco.rendering.fast.kernels.jit import Array

T = TypeVar("T")

_assets: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()
_build_locks: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()
_lock = threading.Lock()


def share(key: Hashable, build: Callable[[], T]) -> T:
    """Return the asset that a key stands for, and build it only if nothing in this process holds it.

    Args:
        key: All that the asset is made from, with a `digest` in place of large arrays.
        build: Makes the asset, which nothing may change afterwards.
    """
    with _lock:
        build_lock = _build_locks.setdefault(key, threading.Lock())
    # Threads that want the same asset wait for one of them to build it, and the others go on.
    with build_lock:
        asset = _assets.get(key)
        if asset is None:
            asset = _assets[key] = build()
        return asset


def digest(*arrays: Array) -> str:
    """Return a name for the contents of some contiguous arrays. It takes about 0.1 ms for each megabyte."""
    state = xxh3_128(repr([array.shape for array in arrays]).encode())
    for array in arrays:
        state.update(array.data)
    return state.hexdigest()
