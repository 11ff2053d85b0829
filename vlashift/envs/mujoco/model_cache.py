"""Keeps compiled models on disk. Compiling a scene takes five seconds and three times the memory of the result."""

import hashlib
import os
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import mujoco
from filelock import FileLock

from vlashift.core.cache import atomic_write, cache_folder

MAX_CACHE_BYTES = 3 * 10**9
"""This is room for about a dozen scenes."""


def load_compiled_model(xml: str) -> mujoco.MjModel:
    """Return the model that an MJCF string describes, from the cache if it has been compiled before."""
    # The XML names its meshes and textures by path; those are pinned by checksum or by robosuite's version.
    key = f"{mujoco.__version__} {version('robosuite')} {xml}"
    path = cache_folder("models") / f"{hashlib.sha256(key.encode()).hexdigest()}.mjb"
    # The lock makes workers that start together compile once.
    with FileLock(path.with_suffix(".lock")):
        with suppress(OSError, ValueError):
            # The file's date records its last use.
            os.utime(path)
            return mujoco.MjModel.from_binary_path(str(path))
        model = _compile(xml)
        # A full disk costs only the next start's time.
        with suppress(OSError):
            _save(model, path)
    # Another worker may be evicting the same files.
    with suppress(FileNotFoundError):
        _evict_least_recently_used()
    return model


def _compile(xml: str) -> mujoco.MjModel:
    """Compile a model without letting MuJoCo's asset cache keep a second copy of every mesh and texture."""
    asset_cache = mujoco.mj_getCache()
    capacity = mujoco.mj_getCacheCapacity(asset_cache)
    # A capacity of 0 crashes the compiler, and shrinking a cache that a stock environment has filled never returns.
    if not mujoco.mj_getCacheSize(asset_cache):
        mujoco.mj_setCacheCapacity(asset_cache, 1)
    try:
        return mujoco.MjSpec.from_string(xml).compile()
    finally:
        mujoco.mj_setCacheCapacity(asset_cache, capacity)


def _save(model: mujoco.MjModel, path: Path) -> None:
    """Write a compiled model, so that the file appears whole or not at all."""
    with atomic_write(path) as scratch:
        mujoco.mj_saveModel(model, str(scratch))
        if scratch.stat().st_size != mujoco.mj_sizeModel(model):
            raise OSError("the model was saved only in part")


def _evict_least_recently_used() -> None:
    """Delete the compiled models that were used longest ago, until the cache is within its limit."""
    newest_first = sorted(cache_folder("models").glob("*.mjb"), key=lambda path: -path.stat().st_mtime)
    total_bytes = 0
    for path in newest_first:
        total_bytes += path.stat().st_size
        if total_bytes > MAX_CACHE_BYTES:
            path.unlink()
