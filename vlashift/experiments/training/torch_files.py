"""Reads and writes the torch files of a paused training, with errors that name the file and the way out."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import torch

from vlashift.core.errors import UsageError
from vlashift.core.storage.cache import atomic_write


def save_state(state: Any, path: Path) -> None:
    """Write tensors and plain data to a file, which appears whole or not at all."""
    # Writing to a full disk, torch would raise an error that names neither the file nor the cause.
    content = io.BytesIO()
    torch.save(state, content)
    with atomic_write(path) as scratch:
        scratch.write_bytes(content.getbuffer())


def load_state(path: Path) -> Any:
    """Read what `save_state` wrote, and no other pickle."""
    verify_archive(path)
    return torch.load(path, map_location="cpu", weights_only=True)


def verify_archive(path: Path) -> None:
    """Raise an error if a torch file fails its own checksums, which torch itself does not read."""
    with ZipFile(path) as archive:
        if member := archive.testzip():
            raise BadZipFile(f"{member} fails its checksum")


@contextmanager
def explain_damage(path: Path, way_out: str) -> Iterator[None]:
    """Turn any failure to read a stored file, or to use what it holds, into a `UsageError` of one line.

    Args:
        path: The file.
        way_out: What the user can do about it.
    """
    try:
        yield
    except Exception as error:
        raise UsageError(f"{path} is missing or damaged; {way_out}") from error
