"""LoRA weights inside a compact or VLM policy."""

from typing import Any

import numpy as np
from torch import nn

from vlashift.agents.experience import Experience
from vlashift.agents.learned.model import Model
from vlashift.agents.refined.base import Refined
from vlashift.core.errors import UsageError, require_extra
from vlashift.core.policy import Observation

with require_extra("train"):
    import peft

RANK = 8


class Lora(Refined):
    def __init__(self, base: Any, config: dict[str, Any]) -> None:
        super().__init__(base, config)
        if isinstance(base, Refined) or not isinstance(model := getattr(base, "model", None), Model):
            raise UsageError("GRPO needs raw, absvla, iva, or a compact or vlm checkpoint; use --method sac")
        lora = peft.LoraConfig(r=RANK, lora_alpha=2 * RANK, target_modules=["0"])
        self.adapter = nn.ParameterDict()
        # Layer by layer, because a whole-model injection would switch off the LoRA weights that a VLM has learned.
        for name in model.requires_grad_(False).refinable():
            layer = peft.inject_adapter_in_model(lora, nn.Sequential(model.get_submodule(name))).get_submodule("0")
            model.set_submodule(name, layer.eval())
            for part in ("lora_A", "lora_B"):
                self.adapter[f"{name}.{part}".replace(".", "/")] = getattr(layer, part)["default"].weight

    def practise(self, weights: dict[str, np.ndarray], experience: Experience) -> None:
        super().practise(weights, experience)
        self.base.model.experience = experience

    def reset(self, seed: int) -> None:
        self.base.reset(seed)

    def act(self, obs: Observation) -> Any:
        return self.base.act(obs)
