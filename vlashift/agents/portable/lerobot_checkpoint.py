"""Reads the name `FOLDER_OR_HUB_ID?option=value`, and matches a LeRobot checkpoint's keys to our observations."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from .errors import PolicyError

STATE = "observation.state"
STATE_SIZE = 8
ACTION_SIZE = 7
LEFT_OUT = "none"
USUAL_CAMERAS = {"observation.images.image": "front", "observation.images.image2": "wrist"}
"""The keys of LeRobot's own LIBERO data and environment."""
OTHER_CAMERAS = {"observation.images.wrist_image": "wrist"}
"""The key of the LIBERO data that was converted from OpenVLA's."""


def split_name(name: str) -> tuple[str, dict[str, str]]:
    """Return the checkpoint and the options."""
    checkpoint, _, query = name.partition("?")
    return checkpoint, dict(option.partition("=")[::2] for option in query.split("&") if option)


def model_folder(checkpoint: str) -> Path | None:
    """Return the folder with `config.json`, given that folder, a step's folder or the output of `lerobot-train`."""
    for inside in ("", "pretrained_model", "checkpoints/last/pretrained_model"):
        folder = Path(checkpoint).expanduser() / inside
        config = folder / "config.json"
        if checkpoint and config.is_file() and b'"input_features"' in config.read_bytes():
            return folder
    return None


def stored_renames(preprocessor_file: Path) -> dict[str, str]:
    """Return the `--rename_map` that the checkpoint was trained with."""
    steps = json.loads(preprocessor_file.read_text())["steps"]
    return {old: new for step in steps for old, new in step.get("config", {}).get("rename_map", {}).items()}


def take_sources(shapes: dict[str, Any], renames: dict[str, str], options: dict[str, str]) -> dict[str, str]:
    """Decide what fills each of the policy's inputs: a camera, `state` or `joints`.

    Args:
        shapes: The shape of each input, by the policy's key.
        renames: The policy's key for each key of the data that it was trained on.
        options: The user's options. Those that name an input, in full or by its last word, are removed.
    """
    usual = {**OTHER_CAMERAS, **USUAL_CAMERAS, STATE: "state"}
    known = {**usual, **{new: usual[old] for old, new in renames.items() if old in usual}}
    sources = {}
    for key in shapes:
        chosen = options.pop(key, None) or options.pop(key.rpartition(".")[2], None)
        sources[key] = chosen or known.get(key)

    unmatched = [key for key, source in sources.items() if not source]
    if unmatched:
        wanted = ", ".join(f"{key} {tuple(shape)}" for key, shape in shapes.items())
        offered = ", ".join(f"{key} ({source})" for key, source in {**USUAL_CAMERAS, STATE: "state"}.items())
        spare = iter([camera for camera in USUAL_CAMERAS.values() if camera not in sources.values()])
        guesses = [next(spare, LEFT_OUT) if len(shapes[key]) == 3 else "state" for key in unmatched]
        example = "&".join(f"{key.rpartition('.')[2]}={guess}" for key, guess in zip(unmatched, guesses))
        raise PolicyError(
            f"nothing matches the policy's {', '.join(unmatched)}. It takes {wanted}, and vlashift gives {offered}. "
            f"Map each key to front, wrist, another camera, state, joints or none, as in 'lerobot:FOLDER?{example}'"
        )
    for key, source in sources.items():
        if source != LEFT_OUT and (len(shapes[key]) == 3) == (source in ("state", "joints")):
            raise PolicyError(f"{source} cannot fill {key}, which has shape {tuple(shapes[key])}")
    return {key: source for key, source in sources.items() if source and source != LEFT_OUT}
