"""A training's claim on its folder, which keeps work from other options or other data from passing as its own."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

from vlashift.agents.names import migrate_base
from vlashift.agents.presets import migrate_settings
from vlashift.core.errors import UsageError
from vlashift.core.policy import TEXTURES
from vlashift.core.storage import checkpoints
from vlashift.core.storage.cache import atomic_write, remove_scratch_files
from vlashift.core.storage.files import read_json
from vlashift.experiments.datasets.provenance import DIGESTS, differences, warn_if_unchecked

RECIPE_FILE = "recipe.json"
"""The file that claims a folder for a training, and holds that training's settings."""
MAX_RECIPE_BYTES = 1_000_000_000
_WORK = (
    checkpoints.FILE_NAME, "samples.npz", "pairs.npz", "corrections", "labelled", "head", "paused", "paused.pt",
    "history.jsonl",
)  # fmt: skip
"""What `train` and `refine` store. A folder with none of these is free, whatever its recipe says."""


def stored_recipe(out: Path) -> dict[str, Any]:
    """Return the settings of the training whose work a folder holds, or an empty dict if it holds none.

    Raises:
        UsageError: If the folder holds work whose recipe is missing or damaged.
    """
    work = [name for name in _WORK if (out / name).exists()]
    if not work:
        return {}
    path = out / RECIPE_FILE
    if not path.exists():
        held = "a checkpoint" if checkpoints.FILE_NAME in work else work[0]
        raise UsageError(f"{out} holds {held} already, and no {RECIPE_FILE} to say of what; choose another --out")
    try:
        stored = read_json(path, MAX_RECIPE_BYTES)
        if not _is_recipe(stored):
            raise UsageError(f"{path} is damaged")
    except UsageError as error:
        raise UsageError(f"{error}; restore it, or start anew in another --out") from None
    return migrate_base(migrate_settings(stored))


def claim_folder(out: Path, recipe: dict[str, Any], ignoring: Collection[str] = ()) -> None:
    """Claim a folder for a new training, or for the one that began there with the same recipe and the same files.

    Args:
        out: The training's folder, which the caller has locked.
        recipe: The training's settings, as values that JSON can hold, with the digests of its input files.
        ignoring: The settings that are stored, and may differ.

    Raises:
        UsageError: If the folder holds the work of another training.
    """
    recipe = {"format_version": checkpoints.FORMAT_VERSION} | recipe
    if stored := stored_recipe(out):
        found = differences(stored, {key: value for key, value in recipe.items() if key not in ignoring})
        if found:
            raise UsageError(
                f"{out} holds another training, stored against asked ({'; '.join(found)}); "
                "delete it to train again, or choose another --out"
            )
        warn_if_unchecked(out, stored, recipe)
    if recipe.keys() - stored.keys():
        write_recipe(out, recipe | stored)
    for name in _WORK:
        remove_scratch_files(out / name)


def write_recipe(out: Path, recipe: dict[str, Any]) -> None:
    """Store a training's settings in its folder."""
    with atomic_write(out / RECIPE_FILE) as scratch:
        scratch.write_text(json.dumps(recipe, indent=2) + "\n")


def _is_recipe(content: Any) -> bool:
    """Say whether what a file holds has the form of a recipe."""
    if not isinstance(content, dict) or not {"format_version", "model", "shifts"} <= content.keys():
        return False
    digests = content.get(DIGESTS, {})
    has_digests = isinstance(digests, dict) and all(isinstance(digest, str) for digest in digests.values())
    return has_digests and content.get("textures", TEXTURES[0]) in TEXTURES
