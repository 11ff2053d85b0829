"""The frozen vision-language model that the `vlm` and `iva` models are built on."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from vlashift.core.errors import require_extra
from vlashift.core.networks import Batch
from vlashift.core.storage.pretrained import load_pretrained

with require_extra("train"):
    import peft
    from transformers import GenerationConfig

LORA_RANK = 8


class PretrainedVlm(nn.Module):
    """A frozen VLM of the Idefics3 family, which includes SmolVLM. Only its LoRA weights are trained and stored.

    Args:
        base: The pretrained model's name on Hugging Face, or a folder that holds it.

    Attributes:
        side: The width and height of the images that it takes, in pixels.
        vision: The vision encoder.
        connector: The projection from the vision encoder's features to the decoder's embeddings.
        decoder: The language model, without its output layer.
        words: The weights of the output layer, with a row for each token of the vocabulary.
        generator: The whole model, which shares those parts and has `generate`.
    """

    side = 256

    def __init__(self, base: str) -> None:
        super().__init__()
        self.base = base
        self.tokenizer = load_pretrained("AutoTokenizer", base, padding_side="left")
        vlm = load_pretrained("Idefics3ForConditionalGeneration", base, dtype=torch.float32, use_safetensors=True)
        vlm.requires_grad_(False)
        # A base's own settings, such as sampling or a repetition penalty, would change the answers.
        vlm.generation_config = GenerationConfig(do_sample=False, use_cache=True)

        # A shared weight is named after the first attribute that holds it, and those names are the checkpoint's keys.
        self.vision = vlm.model.vision_model
        self.connector = vlm.model.connector
        self.decoder = vlm.model.text_model
        self.words = vlm.lm_head.weight
        self.generator = vlm

    def add_lora(self, module: nn.Module, layer_names: list[str]) -> None:
        """Put trainable LoRA weights on some layers.

        Args:
            module: The part of the model to adapt, such as `vision` or `decoder`.
            layer_names: The last parts of the layers' names, such as "q_proj".
        """
        config = peft.LoraConfig(r=LORA_RANK, lora_alpha=2 * LORA_RANK, target_modules=layer_names)
        peft.inject_adapter_in_model(config, module)

    def embed_images(self, images: Tensor) -> Tensor:
        """Return the decoder's input embeddings, of shape (N, tokens, width), for NCHW images from 0 to 1."""
        return self.connector(self.vision(pixel_values=2 * images - 1).last_hidden_state)

    def to_own_device(self, batch: Batch) -> Batch:
        """Return the batch on the device that the model is on."""
        return {key: tensor.to(self.words.device) for key, tensor in batch.items()}

    def state_dict(self, *_: Any, **__: Any) -> Any:
        """Return the trainable weights alone."""
        return {name: weight.detach() for name, weight in self.named_parameters() if weight.requires_grad}

    def load_state_dict(self, state_dict: Mapping[str, Any], *_: Any, **__: Any) -> Any:
        """Load the trainable weights, and raise a ValueError if any is missing or unknown."""
        if mismatched := state_dict.keys() ^ self.state_dict().keys():
            raise ValueError(f"{len(mismatched)} weights are missing or unknown, such as {min(mismatched)}")
        return super().load_state_dict(state_dict, strict=False)
