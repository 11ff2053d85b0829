"""LoRA weights inside one of our own policies."""

from copy import copy, deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
from torch import nn

from vlashift.agents.experience import Experience
from vlashift.agents.learned.policies import RawPolicy
from vlashift.agents.loaded import LoadedPolicy
from vlashift.agents.refined.base import Refined
from vlashift.core.errors import UsageError, require_extra

with require_extra("train"):
    import peft

RANK = 8


def copy_with_own_layers(base: LoadedPolicy) -> LoadedPolicy:
    """Return a copy of one of our own policies, whose layers can be replaced. It shares the weights' memory.

    Raises:
        UsageError: If the policy is not one of our own.
    """
    if not isinstance(base.source, RawPolicy):
        raise UsageError("GRPO needs raw, absvla, iva, or a compact, points or vlm checkpoint; use --method sac")
    source = copy(base.source)
    frozen = {id(weight): nn.Parameter(weight.detach(), requires_grad=False) for weight in source.model.parameters()}
    source.model = deepcopy(source.model, frozen)
    return replace(base.with_source(source), bind=getattr(source, "bind", None))


class Lora(Refined):
    """Puts LoRA weights on the refinable layers of one of our own models, which it changes in place.

    Args:
        base: A policy from `copy_with_own_layers`.
        config: The adapter's checkpoint configuration, of which this kind needs nothing.
    """

    def __init__(self, base: LoadedPolicy, config: dict[str, Any]) -> None:
        super().__init__(base)
        self.model = base.source.model
        self.adapter = nn.ParameterDict()
        lora = peft.LoraConfig(r=RANK, lora_alpha=2 * RANK, target_modules=["0"])
        # This goes layer by layer, because a whole-model injection would switch off the LoRA weights that a VLM has.
        for name in self.model.refinable_layers():
            holder = nn.Sequential(self.model.get_submodule(name))
            layer = peft.inject_adapter_in_model(lora, holder).get_submodule("0")
            self.model.set_submodule(name, layer.eval())
            key = name.replace(".", "/")
            for part in ("lora_A", "lora_B"):
                self.adapter[f"{key}/{part}"] = getattr(layer, part)["default"].weight

    def prepare_episode(self, weights: dict[str, np.ndarray], experience: Experience) -> None:
        """Load the weights, and let the model itself explore and note its decisions."""
        super().prepare_episode(weights, experience)
        self.model.experience = experience
