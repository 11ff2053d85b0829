"""Keeps two jobs from mixing their results in one folder."""

import json
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from vlashift.agents.presets import migrate_settings
from vlashift.core import checkpoints
from vlashift.core.cache import atomic_write
from vlashift.core.errors import UsageError


def lock_folder(folder: Path) -> Any:
    """A lock, for a `with` statement."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        return FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise UsageError(f"another run is writing to {folder}; wait for it, or choose another --out") from None


def stored_textures(out: Path) -> str | None:
    """Return the textures of the training that began in this folder, so that it goes on with the same."""
    path = out / "recipe.json"
    return migrate_settings(json.loads(path.read_text()))["textures"] if path.exists() else None


def claim_folder(out: Path, recipe: dict[str, Any]) -> None:
    """For a new training, or the one that began there with the same recipe."""
    out.mkdir(parents=True, exist_ok=True)
    recipe = {"format_version": checkpoints.FORMAT_VERSION} | recipe
    if not (path := out / "recipe.json").exists():
        if (out / checkpoints.FILE_NAME).exists():
            raise UsageError(f"{out} holds a checkpoint already; choose another --out")
        with atomic_write(path) as scratch:
            scratch.write_text(json.dumps(recipe, indent=2) + "\n")
    stored = migrate_settings(json.loads(path.read_text()))
    if differences := [
        f"{key}: {stored.get(key)!r} against {it!r}" for key, it in recipe.items() if stored.get(key) != it
    ]:
        raise UsageError(
            f"{out} holds another training, stored against asked ({'; '.join(differences)}); choose another --out"
        )


def release_folder(out: Path) -> None:
    """Take back a claim that has stored nothing, so that a corrected command may use the folder."""
    if {it.name for it in out.iterdir()} <= {"recipe.json", ".lock"}:
        (out / "recipe.json").unlink(missing_ok=True)
