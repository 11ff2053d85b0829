"""The one folder that vlashift writes to without being asked."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from platformdirs import user_cache_path


def cache_folder(name: str) -> Path:
    folder = Path(os.environ.get("VLASHIFT_CACHE") or user_cache_path("vlashift")) / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """A scratch file that becomes `path` in one step, so no reader ever sees half of it."""
    scratch = path.with_name(f".{uuid4().hex}{path.suffix}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
