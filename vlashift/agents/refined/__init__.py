"""A frozen base policy, with the small adapter that RL trained."""

from importlib import import_module
from typing import Any

from vlashift.agents.loading import load_policy
from vlashift.agents.names import file_digest
from vlashift.agents.presets import migrate_settings
from vlashift.core import checkpoints
from vlashift.core.errors import UsageError, check_choice


def attach_adapter(base: Any, config: dict[str, Any]) -> Any:
    """With a new adapter, which changes no action yet."""
    return getattr(import_module(f"{__name__}.{config['model']}"), config["model"].title())(base, config)


def load_refined(base: str, checkpoint: str, options: dict[str, str], python: str | None = None) -> Any:
    config = migrate_settings(checkpoints.read_config(checkpoint, "residual", "lora"))
    options = {check_choice("policy option", key, ("adapter", "base")): value for key, value in options.items()}
    try:
        for path, digest in () if "base" in options else config["base_files"].items():
            if file_digest(path) != digest:
                raise UsageError(f"{path} has changed since")
        loaded = load_policy(base, python or (None if "base" in options else config.get("python")))
    except UsageError as error:
        raise UsageError(
            f"{checkpoint} refines {base}, but {error}; to name its base, write {checkpoint}?base=POLICY"
        ) from None
    policy = attach_adapter(loaded, config)
    if check_choice("adapter", options.get("adapter", "on"), ("on", "off")) == "on":
        checkpoints.load_weights(checkpoint, policy.adapter)
    return policy
