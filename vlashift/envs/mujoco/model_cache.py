"""Keeps compiled models on disk. Compiling a scene takes five seconds and three times the memory of the result."""

import ctypes
import hashlib
import os
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import mujoco

from vlashift.core.storage.cache import cache_folder, load_or_build, verify_checksum
from vlashift.envs.mujoco.model_image import is_image, open_image, save_image

MAX_CACHE_BYTES = float(os.environ.get("VLASHIFT_MODEL_CACHE_GB", "3")) * 10**9
"""The default is room for about a dozen scenes."""

_checked_files: dict[Path, tuple[int, ...]] = {}
"""The stamp that each model's file had when this process last checked it against its checksum."""


def load_compiled_model(xml: str) -> mujoco.MjModel:
    """Return a new model of an MJCF string. Those of one string share the memory that none of them writes to."""
    key = f"image {mujoco.__version__} {_asset_stamps(xml)} {xml}"
    path = cache_folder("models") / f"{hashlib.sha256(key.encode()).hexdigest()}.mjb"
    with suppress(OSError):
        if _checked_files.get(path) == _stamp(path):
            return open_image(path)
    model = load_or_build(path, _open_checked, lambda: _compile(xml), save_image)
    if is_image(model):
        return model
    # Another worker may be evicting the same files.
    with suppress(OSError):
        _evict_least_recently_used(path.parent)
    # The compiled model has all of its memory to itself, so it serves only if it could not be stored.
    with suppress(OSError):
        verify_checksum(path)
        model = _open_checked(path)
    # glibc would keep the hundreds of megabytes that the compiler has freed. Other C libraries lack this function.
    with suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)
    return model


def _asset_stamps(xml: str) -> list[tuple[int, int]]:
    """Return the size and date of each mesh and texture, which the XML names only by path."""
    stamps = []
    for element in ElementTree.fromstring(xml).iterfind(".//*[@file]"):
        # The compiler reports a file that is missing.
        with suppress(OSError):
            status = Path(element.attrib["file"]).stat()
            stamps.append((status.st_size, status.st_mtime_ns))
    return stamps


def _stamp(path: Path) -> tuple[int, ...]:
    """Return numbers that change whenever a file is written to or replaced."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_ctime_ns


def _open_checked(path: Path) -> mujoco.MjModel:
    """Open a model whose file has just passed `verify_checksum`."""
    # That check passes a file with no checksum, but MuJoCo would crash on a damaged one.
    _checksum_file(path).stat()
    _checked_files[path] = _stamp(path)
    return open_image(path)


def _checksum_file(path: Path) -> Path:
    """Return the file in which the cache keeps an entry's checksum."""
    return Path(f"{path}.crc32")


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


def _evict_least_recently_used(folder: Path) -> None:
    """Delete the models that were used longest ago, until the cache is within its limit. Open ones go on working."""
    newest_first = sorted(folder.glob("*.mjb"), key=lambda path: -path.stat().st_mtime)
    total_bytes = 0
    for path in newest_first:
        total_bytes += path.stat().st_size
        if total_bytes > MAX_CACHE_BYTES:
            path.unlink()
            _checksum_file(path).unlink(missing_ok=True)
