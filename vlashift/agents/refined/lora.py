"""LoRA weights inside a compact or VLM policy."""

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


class Lora(Refined):
    """Puts LoRA weights on the refinable layers of one of our own models, which it changes in place.

    Args:
        base: A policy that `vlashift train` made, or a shipped one.
        config: The adapter's checkpoint configuration, of which this kind needs nothing.
    """

    def __init__(self, base: LoadedPolicy, config: dict[str, Any]) -> None:
        super().__init__(base)
        if not isinstance(base.source, RawPolicy):
            raise UsageError("GRPO needs raw, absvla, iva, or a compact or vlm checkpoint; use --method sac")
        self.model = base.source.model.requires_grad_(False)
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
