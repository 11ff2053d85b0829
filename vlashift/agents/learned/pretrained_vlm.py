from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from vlashift.core.errors import require_extra
from vlashift.core.pretrained import load_pretrained

with require_extra("train"):
    import peft

RANK = 8


class PretrainedVlm(nn.Module):
    """One of the Idefics3 family, which includes SmolVLM. It is frozen, and only its LoRA weights are stored."""

    side = 256

    def __init__(self, base: str) -> None:
        super().__init__()
        self.base, self.tokenizer = base, load_pretrained("AutoTokenizer", base, padding_side="left")
        vlm = load_pretrained("Idefics3ForConditionalGeneration", base, dtype=torch.float32, use_safetensors=True)
        self.vision, self.connector, self.decoder = vlm.model.vision_model, vlm.model.connector, vlm.model.text_model
        self.words = vlm.requires_grad_(False).lm_head.weight

    def adapt(self, part: nn.Module, layers: list[str]) -> None:
        peft.inject_adapter_in_model(peft.LoraConfig(r=RANK, lora_alpha=2 * RANK, target_modules=layers), part)

    def seen(self, planes: Tensor) -> Tensor:
        return self.connector(self.vision(pixel_values=2 * planes - 1).last_hidden_state)

    def state_dict(self, *_: Any, **__: Any) -> Any:
        return {name: weight.detach() for name, weight in self.named_parameters() if weight.requires_grad}

    def load_state_dict(self, state_dict: Mapping[str, Any], *_: Any, **__: Any) -> Any:
        if odd := state_dict.keys() ^ self.state_dict().keys():
            raise ValueError(f"{len(odd)} weights are missing or unknown, such as {min(odd)}")
        return super().load_state_dict(state_dict, strict=False)
