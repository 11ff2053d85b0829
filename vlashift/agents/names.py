"""What a policy's name says: its checkpoint, its options, its base and its files."""

import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from vlashift.agents.portable.lerobot_checkpoint import model_folder, split_name
from vlashift.agents.portable.objects import LEROBOT
from vlashift.core import checkpoints
from vlashift.core.checkpoints import weights_file
from vlashift.core.errors import UsageError

SCRIPTED = ("expert", "idle", "random")
SHIPPED = ("raw", "absvla", "iva")
MODELS = ("compact", "vlm", "iva", "residual", "lora")
FORMS = (
    f"{', '.join([*SCRIPTED, *SHIPPED])}, a checkpoint folder, module:attr, file.py:attr, "
    "lerobot:FOLDER_OR_HUB_ID, sb3:FILE, openpi://HOST:PORT or vla-eval://HOST:PORT"
)


def policy_name(policy: Any) -> str:
    if isinstance(policy, str):
        # A server's time-out is no part of which policy it is.
        return re.sub(r"(?<=[?&])timeout=[^&]*&?", "", policy).rstrip("?&") if "://" in policy else policy
    named = policy if hasattr(policy, "__qualname__") else type(policy)
    return f"{named.__module__}:{named.__qualname__}"


def checkpoint_and_options(spec: Any) -> tuple[str, dict[str, str]] | None:
    """The checkpoint and the options of `CHECKPOINT?key=value&key=value`."""
    if not isinstance(spec, str) or spec.lower() in (*SCRIPTED, "iva"):
        return None
    checkpoint, _, query = spec.partition("?")
    checkpoint = checkpoint.lower() if checkpoint.lower() in checkpoints.SHIPPED else checkpoint
    if not weights_file(checkpoint).is_file():
        return None
    if model_folder(checkpoint):
        raise UsageError(f"{checkpoint} is a LeRobot checkpoint; write {LEROBOT}{checkpoint}")
    # A base comes last, because it may have options of its own.
    query, _, base = f"&{query}".partition("&base=")
    options = dict(option.partition("=")[::2] for option in query.split("&") if option)
    return checkpoint, options | ({"base": base} if base else {})


def base_of(policy: Any) -> str | None:
    """The policy that an adapter refines."""
    if not (learned := checkpoint_and_options(policy)):
        return None
    return learned[1].get("base") or checkpoints.read_config(learned[0], *MODELS).get("refines")


def replace_paths(policy: str, change: Callable[[str], Any]) -> str:
    """The policy's name, with the path of each of its files changed, also those of an adapter's base."""
    if (base := base_of(policy)) and (learned := checkpoint_and_options(policy)):
        options = learned[1] | {"base": replace_paths(base, change)}
        return f"{change(learned[0])}?{'&'.join(map('='.join, options.items()))}"
    own = "|".join(re.escape(it) for it in (*checkpoints_of(policy), script_of(policy)) if it)
    return re.sub(rf"(?:^|(?<=[:=+]))(?:{own})(?=$|[:?&+])", lambda it: str(change(it[0])), policy) if own else policy


def checkpoints_of(policy: Any) -> list[str]:
    """The user's own, as the policy's name writes them."""
    if isinstance(policy, str) and policy.startswith(LEROBOT):
        checkpoint, _ = split_name(policy.removeprefix(LEROBOT))
        return [checkpoint] if model_folder(checkpoint) else []
    if not (learned := checkpoint_and_options(policy)):
        return [policy.removeprefix("sb3:")] if isinstance(policy, str) and policy.startswith("sb3:") else []
    names = [learned[0], *learned[1].get("grounder", "").split("+")]
    own = [it for it in names if it and it not in checkpoints.SHIPPED and weights_file(it).is_file()]
    return own + checkpoints_of(base_of(policy))


def resolve_file(name: str) -> Path:
    """A file that a run names, or the weights in a checkpoint's folder."""
    return weights_file(name) if (path := Path(name).expanduser()).is_dir() else path


def file_digest(path: str) -> str:
    """Return the SHA-256 of a file, of our checkpoint's weights, or of a LeRobot checkpoint's weights and settings."""
    if folder := model_folder(path):
        parts = sorted([*folder.glob("*.safetensors"), *folder.glob("*.json")])
        return hashlib.sha256("".join(file_digest(str(part)) for part in parts).encode()).hexdigest()
    try:
        with resolve_file(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None


def script_of(policy: Any) -> str | None:
    if base := base_of(policy):
        return script_of(base)
    source = policy.rpartition(":")[0] if isinstance(policy, str) else ""
    return source if source.endswith(".py") else None
