"""Reads from a policy's name its checkpoint, its options, its base and its files, without loading it."""

import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from vlashift.agents.portable.lerobot_checkpoint import find_model_folder, split_name
from vlashift.agents.portable.objects import LEROBOT_PREFIX
from vlashift.core.errors import UsageError
from vlashift.core.storage import checkpoints
from vlashift.core.storage.checkpoints import weights_file

SCRIPTED = ("expert", "idle", "random")
SHIPPED = ("raw", "raw-augmented", "absvla", "absvla-vlm", "iva", "iva-vlm")
GUARDED = {"iva": ("absvla", "learned"), "iva-0.1": ("absvla-0.1", "learned-0.1")}
"""The shipped policies that are another behind a guard, each with that other and the guard's grounder."""
GENERATION = {"generation": 2}
"""An adapter stores which generation of shipped models its base's name refers to. Those of 0.1.0 have no such entry."""
MODELS = (*checkpoints.POLICY_MODELS, "residual", "lora")
FORMS = (
    f"{', '.join([*SCRIPTED, *SHIPPED])}, a checkpoint folder, module:attr, file.py:attr, "
    "lerobot:FOLDER_OR_HUB_ID, sb3:FILE, openpi://HOST:PORT or vla-eval://HOST:PORT"
)
"""The ways to name a policy, for messages."""


class CheckpointName(NamedTuple):
    """The parts of `CHECKPOINT?key=value&key=value`."""

    path: str
    options: dict[str, str]


class IsolatedName(str):
    """A policy's name as the command line gives it. No caller shares its state, so it may run in another process."""


def works_outside(config: dict[str, Any]) -> bool:
    """Say whether an adapter needs only its base's answers. For any other, the base must run in this process."""
    return config["model"] == "residual" and config["method"] != "dsrl"


def policy_name(policy: Any) -> str:
    """Return the name under which a run records a policy: the user's own, or `module:class` for an object."""
    if not isinstance(policy, str):
        named = policy if hasattr(policy, "__qualname__") else type(policy)
        return f"{named.__module__}:{named.__qualname__}"
    if "://" in policy:
        # A server's time-out is no part of which policy it is.
        return re.sub(r"(?<=[?&])timeout=[^&]*&?", "", policy).rstrip("?&")
    return str(policy)


def parse_checkpoint_name(policy: Any) -> CheckpointName | None:
    """Return the path and the options if the policy is named as one of our checkpoints, and otherwise None."""
    if not isinstance(policy, str) or policy.lower() in (*SCRIPTED, *GUARDED):
        return None
    path, _, query = policy.partition("?")
    if path.lower() in checkpoints.SHIPPED:
        path = path.lower()
    if not weights_file(path).is_file():
        return None
    if find_model_folder(path):
        raise UsageError(f"{path} is a LeRobot checkpoint; write {LEROBOT_PREFIX}{path}")
    # A base comes last, because it may have options of its own.
    query, _, base = f"&{query}".partition("&base=")
    options = dict(option.partition("=")[::2] for option in query.split("&") if option)
    if base:
        options["base"] = base
    return CheckpointName(path, options)


def base_of(policy: Any) -> str | None:
    """Return the name of the policy that an adapter refines, or None if this is no adapter."""
    checkpoint = parse_checkpoint_name(policy)
    if checkpoint is None:
        return None
    if "base" in checkpoint.options:
        return checkpoint.options["base"]
    return migrate_base(checkpoints.read_config(checkpoint.path, *MODELS)).get("refines")


def migrate_base(stored: dict[str, Any]) -> dict[str, Any]:
    """Return a checkpoint's or a recipe's settings, with any base under the name that it has today."""
    if "refines" not in stored or GENERATION.keys() <= stored.keys():
        return stored
    # That release trained on no unshifted episodes.
    return stored | GENERATION | {"refines": rename_from_0_1_0(stored["refines"]), "unshifted": 0}


def rename_from_0_1_0(name: str) -> str:
    """Return today's name for the policy or grounder that a name stood for in release 0.1.0.

    >>> rename_from_0_1_0("absvla?grounder=owl-sam+learned"), rename_from_0_1_0("raw")
    ('absvla-0.1?grounder=owl-sam+learned-0.1', 'raw')
    """
    path = name.partition("?")[0]
    if path.lower() in ("absvla", "iva"):
        name = f"{path.lower()}-0.1{name.removeprefix(path)}"
    return re.sub(r"(^|grounder=|\+)learned(?=$|[&+])", r"\1learned-0.1", name)


def replace_paths(policy: str, change: Callable[[str], Any]) -> str:
    """Return a policy's name with the path of each of its files changed, also those of an adapter's base.

    Args:
        policy: The policy's name.
        change: Gives the new path for an old one.
    """
    base = base_of(policy)
    checkpoint = parse_checkpoint_name(policy)
    if base and checkpoint:
        options = checkpoint.options | {"base": replace_paths(base, change)}
        query = "&".join(f"{key}={value}" for key, value in options.items())
        return f"{change(checkpoint.path)}?{query}"
    paths = [path for path in (*checkpoints_of(policy), script_of(policy)) if path]
    if not paths:
        return policy
    any_path = "|".join(map(re.escape, paths))
    return re.sub(rf"(?:^|(?<=[:=+]))(?:{any_path})(?=$|[:?&+])", lambda match: str(change(match[0])), policy)


def checkpoints_of(policy: Any) -> list[str]:
    """Return the user's own checkpoints that a policy needs, as its name writes them."""
    if not isinstance(policy, str):
        return []
    if policy.startswith(LEROBOT_PREFIX):
        path, _ = split_name(policy.removeprefix(LEROBOT_PREFIX))
        return [path] if find_model_folder(path) else []
    checkpoint = parse_checkpoint_name(policy)
    if checkpoint is None:
        return [policy.removeprefix("sb3:")] if policy.startswith("sb3:") else []
    own = [] if checkpoint.path in checkpoints.SHIPPED else [checkpoint.path]
    return own + grounder_checkpoints(checkpoint.options.get("grounder")) + checkpoints_of(base_of(policy))


def grounder_checkpoints(grounder: str | None) -> list[str]:
    """Return the user's own checkpoints in a grounder's name, which may join several by `+`."""
    paths = (grounder or "").split("+")
    return [path for path in paths if path and path not in checkpoints.SHIPPED and weights_file(path).is_file()]


def digest_grounder(grounder: str | None) -> dict[str, str]:
    """Return the digest of each of the user's own checkpoints in a grounder's name."""
    return {path: file_digest(path) for path in grounder_checkpoints(grounder)}


def script_of(policy: Any) -> str | None:
    """Return the Python file of a policy, or of its base, that is named as `file.py:attr`."""
    if base := base_of(policy):
        return script_of(base)
    source = policy.rpartition(":")[0] if isinstance(policy, str) else ""
    return source if source.endswith(".py") else None


def resolve_file(name: str) -> Path:
    """Return the file at this path, or the weights file if the path is a checkpoint's folder."""
    path = Path(name).expanduser()
    return weights_file(name) if path.is_dir() else path


def file_digest(path: str) -> str:
    """Return the SHA-256 of a file, of our checkpoint's weights, or of a LeRobot checkpoint's weights and settings."""
    if folder := find_model_folder(path):
        parts = sorted([*folder.glob("*.safetensors"), *folder.glob("*.json")])
        return hashlib.sha256("".join(file_digest(str(part)) for part in parts).encode()).hexdigest()
    try:
        with resolve_file(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
