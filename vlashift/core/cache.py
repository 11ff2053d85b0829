"""The cache, which is the one folder that vlashift writes to without being asked, and atomic writes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from platformdirs import user_cache_path


def cache_folder(name: str) -> Path:
    """Return a subfolder of the cache, creating it if needed. `VLASHIFT_CACHE` sets where the cache is."""
    root = Path(os.environ.get("VLASHIFT_CACHE") or user_cache_path("vlashift"))
    folder = root / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` in one step on success, so that no reader sees half a file."""
    scratch = path.with_name(f".{uuid4().hex}{path.suffix}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
