"""LoRA weights inside a policy that is `Trainable`."""

from copy import copy, deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn

from vlashift.agents.experience import Experience
from vlashift.agents.learned.policies import RawPolicy
from vlashift.agents.loaded import LoadedPolicy
from vlashift.agents.refined.base import Refined
from vlashift.core.errors import UsageError, require_extra

with require_extra("train"):
    import peft
    from peft.tuners.lora import LoraLayer

RANKS = {"grpo": 8, "dagger": 32}
"""The rank for each method. Corrections say far more than rewards do, and may have to teach a model to see anew."""


def fitting_methods(policy: LoadedPolicy) -> list[str]:
    """Return the methods that can train a policy's own weights."""
    source = _innermost(policy.source)
    if isinstance(source, RawPolicy):
        return ["dagger", "grpo"]
    is_trainable = isinstance(getattr(source, "model", None), nn.Module) and hasattr(source, "loss")
    return ["dagger"] if is_trainable and getattr(source, "chunk_length", None) else []


def copy_with_own_layers(base: LoadedPolicy, method: str) -> LoadedPolicy:
    """Return a copy of a policy, whose layers can be replaced. It shares the weights' memory.

    Any LoRA adapter that the policy has is merged into the copy.

    Raises:
        UsageError: If the method does not fit the policy.
    """
    fitting = fitting_methods(base)
    if method not in fitting:
        needs = {
            "grpo": "GRPO needs one of our own policies",
            "dagger": "dagger needs the policy's weights in this process, so no server or --python: one of our own "
            "policies, a LeRobot checkpoint that acts on one frame, or a vlashift.Trainable",
        }
        raise UsageError(f"{needs[method]}; for this one, use --method {' or '.join([*fitting, 'sac', 'ppo'])}")
    source = copy(_innermost(base.source))
    frozen = {id(weight): nn.Parameter(weight.detach(), requires_grad=False) for weight in source.model.parameters()}
    source.model = deepcopy(source.model, frozen)
    if isinstance(base.source, Lora):
        for name in base.source.layers:
            _merge(source.model, name)
    return replace(base.with_source(source), bind=getattr(source, "bind", None))


def _innermost(source: Any) -> Any:
    """Return the policy that holds the model, from under any LoRA adapter."""
    return source.base.source if isinstance(source, Lora) else source


def _merge(model: nn.Module, name: str) -> None:
    """Replace a layer that has LoRA weights by a plain one that does the same, with weights of its own."""
    layer: Any = model.get_submodule(name)
    layer.base_layer.weight = nn.Parameter(layer.base_layer.weight.clone(), requires_grad=False)
    layer.merge()
    model.set_submodule(name, layer.base_layer)


def _choose_layers(source: Any, method: str) -> list[str]:
    """Return the names of the layers to adapt: the policy's own choice, or every linear and convolutional one."""
    if method == "grpo":
        return source.model.refinable_layers()
    if hasattr(source, "adaptable_layers") and (chosen := source.adaptable_layers()):
        return chosen
    layers = source.model.named_modules()
    return [
        name for name, layer in layers if type(layer) in (nn.Linear, nn.Conv2d) and getattr(layer, "groups", 1) == 1
    ]


class Lora(Refined):
    """Puts LoRA weights on the layers of a policy's model, which it changes in place.

    Args:
        base: A policy from `copy_with_own_layers`.
        config: The adapter's checkpoint configuration, with its `method`.

    Attributes:
        model: The policy's model.
        layers: The names of the layers that are adapted.
    """

    def __init__(self, base: LoadedPolicy, config: dict[str, Any]) -> None:
        super().__init__(base)
        self.model = base.source.model
        self.layers = _choose_layers(base.source, config["method"])
        self.adapter = nn.ParameterDict()
        rank = RANKS[config["method"]]
        lora = peft.LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=["0"])
        # This goes layer by layer, because a whole-model injection would switch off the LoRA weights that a VLM has.
        for name in self.layers:
            holder = nn.Sequential(self.model.get_submodule(name))
            layer = peft.inject_adapter_in_model(lora, holder).get_submodule("0")
            assert isinstance(layer, LoraLayer)
            # Unless a layer has a hook, torch's fused transformer reads its weight without calling it.
            layer.register_forward_pre_hook(_do_nothing)
            self.model.set_submodule(name, layer.eval())
            key = name.replace(".", "/")
            for part in ("lora_A", "lora_B"):
                # Small updates would be lost in the half precision that a base may have.
                self.adapter[f"{key}/{part}"] = getattr(layer, part)["default"].float().weight

    def prepare_episode(self, weights: dict[str, np.ndarray], experience: Experience) -> None:
        """Load the weights, and let one of our own models explore and note its decisions itself."""
        super().prepare_episode(weights, experience)
        if isinstance(self.base.source, RawPolicy):
            self.model.experience = experience


def _do_nothing(layer: nn.Module, inputs: tuple[torch.Tensor, ...]) -> None:
    """Leave a layer's inputs as they are."""
