"""Reads the name `FOLDER_OR_HUB_ID?option=value`, and matches a LeRobot checkpoint's keys to our observations."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from .errors import PolicyError

STATE_KEY = "observation.state"
STATE_SIZE = 8
ACTION_SIZES = (7, 8)
"""The lengths of an action for the hand and of one for the joints."""
LEFT_OUT = "none"
"""The source that a user names to leave one of the policy's inputs unfilled."""
VECTOR_SOURCES = ("state", "joints")
"""The sources that are not cameras."""
USUAL_CAMERAS = {"observation.images.image": "front", "observation.images.image2": "wrist"}
"""These are the keys of LeRobot's own LIBERO data and environment."""
OTHER_CAMERAS = {"observation.images.wrist_image": "wrist"}
"""This is the key of the LIBERO data that was converted from OpenVLA's."""


def split_name(name: str) -> tuple[str, dict[str, str]]:
    """Split `CHECKPOINT?option=value&...` into the checkpoint and the options."""
    checkpoint, _, query = name.partition("?")
    options = {}
    for option in filter(None, query.split("&")):
        key, _, value = option.partition("=")
        options[key] = value
    return checkpoint, options


def find_model_folder(checkpoint: str) -> Path | None:
    """Return the folder that holds a LeRobot `config.json`, or None if there is none.

    Args:
        checkpoint: That folder, a training step's folder or the output folder of `lerobot-train`.
    """
    for subfolder in ("", "pretrained_model", "checkpoints/last/pretrained_model"):
        folder = Path(checkpoint).expanduser() / subfolder
        config = folder / "config.json"
        if checkpoint and config.is_file() and b'"input_features"' in config.read_bytes():
            return folder
    return None


def stored_renames(preprocessor_file: Path) -> dict[str, str]:
    """Return the `--rename_map` that the checkpoint was trained with."""
    steps = json.loads(preprocessor_file.read_text())["steps"]
    return {old: new for step in steps for old, new in step.get("config", {}).get("rename_map", {}).items()}


def is_image(shape: Any) -> bool:
    """Say whether an input of this shape is an image: (channels, height, width)."""
    return len(shape) == 3


def match_inputs(shapes: dict[str, Any], renames: dict[str, str], options: dict[str, str]) -> dict[str, str]:
    """Decide what fills each of the policy's inputs.

    Args:
        shapes: The shape of each input, by the policy's key.
        renames: The policy's key for each key of the data that it was trained on.
        options: The user's options. Those that name an input, in full or by its last word, are removed.

    Returns:
        The source of each input that is not left out, by the policy's key: a camera's name, `state` or `joints`.

    Raises:
        PolicyError: If an input has no source, or one of the wrong kind.
    """
    usual = {**OTHER_CAMERAS, **USUAL_CAMERAS, STATE_KEY: "state"}
    renamed = {new: usual[old] for old, new in renames.items() if old in usual}
    known = {**usual, **renamed}
    sources = {}
    for key in shapes:
        chosen = options.pop(key, None)
        if not chosen:
            chosen = options.pop(_last_word(key), None)
        sources[key] = chosen or known.get(key, "")

    if not all(sources.values()):
        raise PolicyError(_explain_unmatched(shapes, sources))
    sources = {key: source for key, source in sources.items() if source != LEFT_OUT}
    for key, source in sources.items():
        is_camera = source not in VECTOR_SOURCES
        if is_camera != is_image(shapes[key]):
            raise PolicyError(f"{source} cannot fill {key}, which has shape {tuple(shapes[key])}")
    return sources


def _explain_unmatched(shapes: dict[str, Any], sources: dict[str, str]) -> str:
    """Return a message that names the inputs whose source is empty, and offers options that would fill them."""
    unmatched = [key for key, source in sources.items() if not source]
    wanted = ", ".join(f"{key} {tuple(shape)}" for key, shape in shapes.items())
    offered = ", ".join(f"{key} ({source})" for key, source in {**USUAL_CAMERAS, STATE_KEY: "state"}.items())
    spare_cameras = iter([camera for camera in USUAL_CAMERAS.values() if camera not in sources.values()])
    guesses = [next(spare_cameras, LEFT_OUT) if is_image(shapes[key]) else "state" for key in unmatched]
    example = "&".join(f"{_last_word(key)}={guess}" for key, guess in zip(unmatched, guesses))
    return (
        f"nothing matches the policy's {', '.join(unmatched)}. It takes {wanted}, and vlashift gives {offered}. "
        f"Map each key to front, wrist, another camera, state, joints or none, as in 'lerobot:FOLDER?{example}'"
    )


def _last_word(key: str) -> str:
    """Return the part of a dotted key after its last dot."""
    return key.rpartition(".")[2]
