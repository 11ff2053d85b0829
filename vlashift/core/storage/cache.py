"""The cache, which is the one folder that vlashift writes to without being asked, and atomic writes.

The cache only saves time. An entry that is damaged is built again, and one that cannot be stored is done without.
"""

import atexit
import errno
import os
import shutil
import tempfile
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypeVar
from uuid import uuid4

from filelock import FileLock
from platformdirs import user_cache_path

T = TypeVar("T")

DISK_FULL_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
"""The numbers of the errors that a full disk, a quota and a limit on a file's size give."""
_STAND_IN_VARIABLE = "VLASHIFT_TEMPORARY_CACHE"
"""The environment variable through which worker processes share their parent's stand-in for the cache."""
_BLOCK_BYTES = 2**20


def cache_root() -> Path:
    """Return where the cache is meant to be, whether or not it can be written. `VLASHIFT_CACHE` sets that."""
    return Path(os.environ.get("VLASHIFT_CACHE") or user_cache_path("vlashift")).expanduser()


def cache_folder(name: str) -> Path:
    """Return a subfolder of the cache that can be written to, creating it if needed.

    Where the cache is read-only or full, a temporary folder stands in for it until this process ends.
    """
    try:
        return check_writable(cache_root() / name)
    except OSError as error:
        return check_writable(_stand_in_root(error) / name)


def check_writable(folder: Path) -> Path:
    """Make a folder if need be, and return it. An `OSError` says that nothing can be written there."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
        probe.write(b"\0")
    return folder


def _stand_in_root(cause: OSError) -> Path:
    """Return the temporary folder that stands in for the cache. The process that makes it warns, and removes it."""
    inherited = os.environ.get(_STAND_IN_VARIABLE)
    if not inherited or not Path(inherited).is_dir():
        os.environ[_STAND_IN_VARIABLE] = tempfile.mkdtemp(prefix="vlashift-cache-")
        atexit.register(shutil.rmtree, os.environ[_STAND_IN_VARIABLE], ignore_errors=True)
        warnings.warn(
            f"cannot write to the cache {cache_root()} ({cause.strerror}), so every start will be slow; "
            "set VLASHIFT_CACHE to a folder that you can write to",
            stacklevel=3,
        )
    return Path(os.environ[_STAND_IN_VARIABLE])


def load_or_build(path: Path, load: Callable[[Path], T], build: Callable[[], T], save: Callable[[T, Path], None]) -> T:
    """Return an entry of the cache. One that is missing or damaged is built, and stored if there is room.

    Args:
        path: The entry's file, in a `cache_folder`. Its date records its last use.
        load: Reads the entry from a file.
        build: Makes the entry anew.
        save: Writes the entry to a file. It must raise an `OSError` if it wrote only a part.
    """
    with ExitStack() as stack:
        # The lock makes workers that start together build once.
        with suppress(OSError):
            stack.enter_context(FileLock(path.with_suffix(".lock")))
        # Each library has its own errors for a damaged file.
        with suppress(Exception):
            verify_checksum(path)
            os.utime(path)
            return load(path)
        entry = build()
        with suppress(OSError), atomic_write(path) as scratch:
            save(entry, scratch)
            store_checksum(path, scratch)
        return entry


def store_checksum(path: Path, content: Path | None = None) -> None:
    """Store an entry's checksum beside it.

    Args:
        path: The entry's file.
        content: The file that is about to replace it, if it is not yet in place.
    """
    with atomic_write(Path(f"{path}.crc32")) as scratch:
        scratch.write_bytes(_checksum(content or path))


def verify_checksum(path: Path) -> None:
    """Raise an `OSError` if an entry differs from the checksum beside it. An earlier release's entries have none."""
    stored = Path(f"{path}.crc32")
    if stored.exists() and stored.read_bytes() != _checksum(path):
        raise OSError(f"{path} is damaged")


def _checksum(path: Path) -> bytes:
    """Return a file's CRC-32, in hexadecimal."""
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            checksum = zlib.crc32(block, checksum)
    return b"%08x" % checksum


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` in one step on success, so that no reader sees half a file.

    Raises:
        OSError: If the write fails. Its `filename` is `path`, and not the scratch path.
    """
    scratch = path.with_name(f"{_scratch_prefix(path)}{uuid4().hex}{path.suffix}")
    try:
        yield scratch
        scratch.replace(path)
    except OSError as error:
        is_full = error.errno in DISK_FULL_ERRORS and error.filename is None
        if error.errno and (is_full or str(error.filename) == str(scratch)):
            raise OSError(error.errno, os.strerror(error.errno), str(path)) from None
        raise
    finally:
        with suppress(OSError):
            scratch.unlink()


def remove_scratch_files(path: Path) -> None:
    """Delete what killed processes left of their atomic writes to a path."""
    for scratch in path.parent.glob(f"{_scratch_prefix(path)}*"):
        scratch.unlink(missing_ok=True)


def _scratch_prefix(path: Path) -> str:
    """Return how the names of a file's scratch files begin. The file's own name may leave no room for more."""
    return f".{zlib.crc32(os.fsencode(path.name)):08x}-"
