"""Which of `refine`'s methods fit a policy."""

from typing import Any

from torch import nn

from vlashift.agents.learned.policies import RawPolicy
from vlashift.agents.loaded import LoadedPolicy
from vlashift.agents.refined.base import Refined
from vlashift.core.errors import UsageError

_NEEDS = {
    "dagger": "dagger needs one of our own policies, a LeRobot checkpoint that acts on one frame, or a "
    "vlashift.Trainable",
    "grpo": "GRPO needs one of our own policies, a LeRobot ACT, or a vlashift.Trainable with `sample` and "
    "`log_probabilities`",
    "dsrl": "DSRL needs a flow or diffusion policy of LeRobot's, or one with `act_steered`",
}
"""What each method needs that works inside a policy. The others suit any."""


def innermost(source: Any) -> Any:
    """Return the policy that holds the model, from under any LoRA adapter."""
    return source.base.source if isinstance(source, Refined) and source.is_inside_model else source


def check_method(policy: LoadedPolicy, method: str) -> None:
    """Raise `UsageError` unless a method can work inside a policy. Its message names those that do."""
    inside = _methods_inside(innermost(policy.source))
    if method not in inside:
        fitting = " or ".join([*inside, "sac", "ppo"])
        residual = "" if "dagger" in inside else ", or dagger with --grounder learned"
        raise UsageError(
            f"{_NEEDS[method]}, in this process, so no server or --python; "
            f"for this one, use --method {fitting}{residual}"
        )


def _methods_inside(source: Any) -> list[str]:
    """Return the methods that can work inside a policy."""
    if isinstance(source, RawPolicy):
        return ["dagger", "grpo"]
    has_model = isinstance(getattr(source, "model", None), nn.Module)
    fits = {
        "dagger": has_model and _has(source, "loss", "chunk_length"),
        "grpo": has_model and _has(source, "sample", "log_probabilities"),
        "dsrl": _has(source, "act_steered"),
    }
    return [method for method, does_fit in fits.items() if does_fit]


def _has(source: Any, *names: str) -> bool:
    """Say whether a policy has all of some attributes, and none of them is None or 0."""
    return all(getattr(source, name, None) for name in names)
