"""LoRA weights inside a policy that is `Trainable`."""

from copy import copy, deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from vlashift.agents.experience import Experience
from vlashift.agents.learned.policies import AbstractPolicy, RawCloudPolicy, RawPolicy
from vlashift.agents.loaded import LoadedPolicy
from vlashift.agents.presets import NO_PRESET, PRESETS
from vlashift.agents.refined.base import Refined
from vlashift.agents.refined.methods import innermost
from vlashift.core.errors import require_extra
from vlashift.core.policy import Observation
from vlashift.core.scene import Scene

with require_extra("train"):
    import peft
    from peft.tuners.lora import LoraLayer

RANKS = {"grpo": 8, "dagger": 32}
"""The rank for each method. Corrections say far more than rewards do, and may have to teach a model to see anew."""
SMALL_MODEL = 5_000_000
"""A model with fewer weights than this can afford larger batches, and more of them."""


def copy_with_own_layers(base: LoadedPolicy) -> LoadedPolicy:
    """Return a copy of a policy, whose layers can be replaced. It shares the weights' memory.

    Any LoRA adapter that the policy has is merged into the copy.
    """
    source = copy(innermost(base.source))
    frozen = {id(weight): nn.Parameter(weight.detach(), requires_grad=False) for weight in source.model.parameters()}
    source.model = deepcopy(source.model, frozen)
    if isinstance(base.source, Lora):
        for name in base.source.layers:
            _merge(source.model, name)
    return replace(base.with_source(source), bind=getattr(source, "bind", None))


def _merge(model: nn.Module, name: str) -> None:
    """Replace a layer that has LoRA weights by a plain one that does the same, with weights of its own."""
    layer: Any = model.get_submodule(name)
    layer.base_layer.weight = nn.Parameter(layer.base_layer.weight.clone(), requires_grad=False)
    layer.merge()
    model.set_submodule(name, layer.base_layer)


def _choose_layers(source: Any, method: str) -> list[str]:
    """Return the names of the layers to adapt: the policy's own choice, or else every linear one.

    Corrections can also teach a model to see anew, so they reach its convolutions too.
    """
    if method == "grpo" and isinstance(source, RawPolicy):
        return source.model.refinable_layers()
    if hasattr(source, "adaptable_layers") and (chosen := source.adaptable_layers()):
        return chosen
    kinds = (nn.Linear, nn.Conv2d) if method == "dagger" else (nn.Linear,)
    layers = source.model.named_modules()
    return [name for name, layer in layers if type(layer) in kinds and getattr(layer, "groups", 1) == 1]


class Lora(Refined):
    """Puts LoRA weights on the layers of a policy's model, which it changes in place.

    Args:
        base: A policy from `copy_with_own_layers`.
        config: The adapter's checkpoint configuration, with its `method` and `preset`.

    Attributes:
        model: The policy's model.
        layers: The names of the layers that are adapted.
    """

    is_inside_model = True

    def __init__(self, base: LoadedPolicy, config: dict[str, Any]) -> None:
        super().__init__(base)
        self._preset = PRESETS.get(config["preset"], NO_PRESET)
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
            if isinstance(layer.base_layer, nn.Conv2d) and layer.base_layer.out_channels <= 2 * rank:
                layer.forward = partial(_convolve_once, layer)
            self.model.set_submodule(name, layer.eval())
            key = name.replace(".", "/")
            for part in ("lora_A", "lora_B"):
                # Small updates would be lost in the half precision that a base may have.
                self.adapter[f"{key}/{part}"] = getattr(layer, part)["default"].float().weight
        self.is_small = sum(weight.numel() for weight in self.model.parameters()) < SMALL_MODEL

    def attach(self, experience: Experience) -> None:
        """Note the next episode's decisions in `experience`. One of our own models explores and notes them itself."""
        if isinstance(self.base.source, RawPolicy):
            self.model.experience = experience
        else:
            super().attach(experience)

    @property
    def asks_base_plainly(self) -> bool:
        """Whether it takes the base's likeliest actions."""
        return not self._experience.explores

    @property
    def chunk_length(self) -> int:
        """The number of actions that `loss` takes for each example."""
        return self.base.source.chunk_length

    @property
    def tracks_scene(self) -> bool:
        """Whether an example depends on earlier frames, as it does for a policy that works out the camera's pose."""
        return isinstance(self.base.source, AbstractPolicy | RawCloudPolicy)

    def make_example(self, obs: Observation, scene: Scene) -> dict[str, Any]:
        """Return what the base's loss needs of an observation, which by default is all of it."""
        make_example = getattr(self.base.source, "make_example", None)
        return make_example(obs, scene) if make_example else obs

    def loss(self, examples: list[dict[str, Any]], actions: np.ndarray, known: np.ndarray) -> torch.Tensor:
        """Return the base's own loss, on actions that are in the environment's terms."""
        return self.base.source.loss(examples, self._preset.restore_gripper(actions), known)

    def act(self, obs: Observation) -> Any:
        """Return the policy's reply or actions, which are sampled while it explores."""
        if self.asks_base_plainly:
            return self.base.act(obs)
        actions, decision = self.base.source.sample(obs, self._experience.rng)
        self._experience.record_decision(sampled=decision)
        return actions


def _convolve_once(layer: Any, images: torch.Tensor) -> torch.Tensor:
    """Convolve with the sum of the base's and the LoRA weights. In a narrow layer, each alone costs nearly as much."""
    base = layer.base_layer
    return base._conv_forward(images, base.weight + layer.get_delta_weight("default").to(base.weight), base.bias)


def _do_nothing(layer: nn.Module, inputs: tuple[torch.Tensor, ...]) -> None:
    """Leave a layer's inputs as they are."""
