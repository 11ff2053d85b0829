"""Compiled models on disk. Compiling a scene takes five seconds and three times the memory of the result."""

import hashlib
import os
from contextlib import suppress
from importlib.metadata import version

import mujoco
from filelock import FileLock

from vlashift.core.cache import atomic_write, cache_folder

MAX_BYTES = 3 * 10**9
"""About a dozen scenes. The one that has gone unused for longest makes room."""


def load_compiled_model(xml: str) -> mujoco.MjModel:
    # The XML names its meshes and textures by path; those are pinned by checksum or by robosuite's version.
    folder, key = cache_folder("models"), f"{mujoco.__version__} {version('robosuite')} {xml}"
    path = folder / f"{hashlib.sha256(key.encode()).hexdigest()}.mjb"
    # Workers that start together compile once.
    with FileLock(path.with_suffix(".lock")):
        with suppress(OSError, ValueError):
            os.utime(path)
            return mujoco.MjModel.from_binary_path(str(path))
        model = _compile(xml)
        # A full disk costs only the next start's time.
        with suppress(OSError), atomic_write(path) as scratch:
            mujoco.mj_saveModel(model, str(scratch))
            if scratch.stat().st_size != mujoco.mj_sizeModel(model):
                raise OSError
    with suppress(FileNotFoundError):
        _make_room()
    return model


def _compile(xml: str) -> mujoco.MjModel:
    # The compiler would keep a second copy of every mesh and texture. A capacity of 0 crashes it, and shrinking a
    # cache that a stock environment has filled never returns.
    cache = mujoco.mj_getCache()
    capacity = mujoco.mj_getCacheCapacity(cache)
    if not mujoco.mj_getCacheSize(cache):
        mujoco.mj_setCacheCapacity(cache, 1)
    try:
        return mujoco.MjSpec.from_string(xml).compile()
    finally:
        mujoco.mj_setCacheCapacity(cache, capacity)


def _make_room() -> None:
    used = 0
    for path in sorted(cache_folder("models").glob("*.mjb"), key=lambda path: -path.stat().st_mtime):
        used += path.stat().st_size
        if used > MAX_BYTES:
            path.unlink()
