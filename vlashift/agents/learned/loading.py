"""Builds the model that a checkpoint names, and the policy that runs it."""

from typing import Any

import torch

from vlashift.agents.learned.compact import Compact
from vlashift.agents.learned.model import CHUNK_LENGTH, Model
from vlashift.agents.learned.points import Points
from vlashift.agents.learned.policies import AbstractPolicy, OraclePolicy, RawCloudPolicy, RawPolicy
from vlashift.agents.learned.regressor import Regressor
from vlashift.agents.presets import migrate_settings
from vlashift.core.errors import UsageError, check_choice
from vlashift.core.policy import Policy
from vlashift.core.storage import checkpoints
from vlashift.perception.familiarity import SceneCheck
from vlashift.perception.grounders import ORACLE, NamedGrounder, checkpoints_of
from vlashift.perception.grounders.learned import Segmenter

DEFAULT_ACTION_HORIZON = 6
"""How many actions of each chunk are executed before the model is asked again."""


def build_model(config: dict[str, Any]) -> Any:
    """Build an untrained model.

    Args:
        config: It has `model`, which is one of `POLICY_MODELS`. A model on a pretrained VLM names it as `base`.
    """
    if config["model"] == "compact":
        return Compact()
    if config["model"] == "points":
        return Points(Segmenter.from_config(config["encoder"]) if config.get("encoder") else None)
    # The VLMs are imported late, because they need the `train` extra.
    if config["model"] == "iva":
        from vlashift.agents.learned.iva import Iva

        return Iva(config["base"])
    if config["model"] == "absvla-vlm":
        from vlashift.agents.learned.absvla_vlm import AbsVlaVlm

        return AbsVlaVlm(config["base"], config["depth"])
    if config["model"] == "iva-vlm":
        from vlashift.agents.learned.iva_vlm import IvaVlm

        return IvaVlm(config["base"], config["depth"], config["nouns"])
    from vlashift.agents.learned.vlm import Vlm

    return Vlm(config["base"])


def load_learned(checkpoint: str, options: dict[str, str]) -> Policy:
    """Load a checkpoint of `vlashift train` as a policy.

    Args:
        checkpoint: A shipped checkpoint's name, a folder, or a safetensors file.
        options: The options after the `?` in the policy's name: `actions`, and for a model of abstract states also
            `grounder` and `fingertips`. An iva model takes none.
    """
    config = checkpoints.read_config(checkpoint, *checkpoints.POLICY_MODELS)
    model = build_model(config).eval()
    checkpoints.load_weights(checkpoint, model)
    model.to("cuda" if not isinstance(model, Regressor) and torch.cuda.is_available() else "cpu")
    if config["model"] == "iva":
        from vlashift.agents.learned.iva import IvaPolicy

        if options:
            raise UsageError(f"an iva model takes no policy option, such as {min(options)}")
        return IvaPolicy(model, SceneCheck([checkpoint]))

    is_abstract = config["observe"] == "abstract"
    valid_options = ["actions", "grounder", "fingertips"] if is_abstract else ["actions"]
    options = {check_choice("policy option", key, valid_options): value for key, value in options.items()}
    if is_abstract:
        options.setdefault("grounder", _default_grounder(config))
    policy = _build_policy(model, is_abstract, options)
    grounders = checkpoints_of(options["grounder"]) if is_abstract else []
    policy.check_task = SceneCheck([checkpoint, *grounders])
    policy.instructions = config.get("instructions", [])
    if checkpoint not in checkpoints.SHIPPED:
        policy.textures = migrate_settings(config)["textures"]
    return policy


def _default_grounder(config: dict[str, Any]) -> str:
    """Name a checkpoint's grounder. One from 0.1.0, which stored no scenes, keeps that release's, and its actions."""
    return "learned" if "scenes" in config else "learned-0.1"


def _build_policy(model: Model, is_abstract: bool, options: dict[str, str]) -> RawPolicy:
    """Check the options' values, and wrap the model in the policy that they ask for."""
    valid_horizons = [str(horizon) for horizon in range(1, CHUNK_LENGTH + 1)]
    asked_horizon = options.get("actions", str(DEFAULT_ACTION_HORIZON))
    action_horizon = int(check_choice("number of actions", asked_horizon, valid_horizons))
    if model.config["model"] == "iva-vlm":
        from vlashift.agents.learned.verifying_policy import VerifyingPolicy

        return VerifyingPolicy(model, action_horizon)
    if not is_abstract:
        return (RawCloudPolicy if isinstance(model, Points) else RawPolicy)(model, action_horizon)

    fingertips = check_choice("fingertips", options.get("fingertips", "on"), ("on", "off")) == "on"
    grounder_name = options["grounder"]
    if grounder_name == ORACLE:
        return OraclePolicy(model, action_horizon, fingertips)
    return AbstractPolicy(model, action_horizon, fingertips, NamedGrounder(grounder_name))
