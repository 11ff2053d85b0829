"""Locks and claims, which keep two jobs from mixing their results in one folder."""

import json
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from vlashift.agents.presets import migrate_settings
from vlashift.core import checkpoints
from vlashift.core.cache import atomic_write
from vlashift.core.errors import UsageError

LOCK_FILE = ".lock"
RECIPE_FILE = "recipe.json"
"""The file that claims a folder for a training, and holds that training's settings."""


def lock_folder(folder: Path) -> Any:
    """Make a folder if need be, and lock it at once against other writers.

    Returns:
        A context manager, which releases the lock on leaving.

    Raises:
        UsageError: If the folder is locked already.
    """
    folder.mkdir(parents=True, exist_ok=True)
    try:
        return FileLock(folder / LOCK_FILE).acquire(blocking=False)
    except Timeout:
        raise UsageError(f"another run is writing to {folder}; wait for it, or choose another --out") from None


def stored_textures(out: Path) -> str | None:
    """Return the textures of the training that began in a folder, if one did, so that it resumes with the same."""
    if not (out / RECIPE_FILE).exists():
        return None
    return _read_recipe(out)["textures"]


def claim_folder(out: Path, recipe: dict[str, Any]) -> None:
    """Claim a folder for a new training, or for the one that began there with the same recipe.

    Args:
        out: The training's folder, which is made if need be.
        recipe: The training's settings, as values that JSON can hold.

    Raises:
        UsageError: If the folder holds another training, or a checkpoint with no recipe.
    """
    out.mkdir(parents=True, exist_ok=True)
    recipe = {"format_version": checkpoints.FORMAT_VERSION} | recipe
    if not (out / RECIPE_FILE).exists():
        if (out / checkpoints.FILE_NAME).exists():
            raise UsageError(f"{out} holds a checkpoint already; choose another --out")
        with atomic_write(out / RECIPE_FILE) as scratch:
            scratch.write_text(json.dumps(recipe, indent=2) + "\n")
    stored = _read_recipe(out)
    differences = [
        f"{key}: {stored.get(key)!r} against {value!r}" for key, value in recipe.items() if stored.get(key) != value
    ]
    if differences:
        raise UsageError(
            f"{out} holds another training, stored against asked ({'; '.join(differences)}); choose another --out"
        )


def release_folder(out: Path) -> None:
    """Take back a claim that has stored nothing, so that a corrected command may use the folder."""
    if {path.name for path in out.iterdir()} <= {RECIPE_FILE, LOCK_FILE}:
        (out / RECIPE_FILE).unlink(missing_ok=True)


def _read_recipe(out: Path) -> dict[str, Any]:
    """Read a folder's `recipe.json`, with the settings that an earlier release left out."""
    return migrate_settings(json.loads((out / RECIPE_FILE).read_text()))
