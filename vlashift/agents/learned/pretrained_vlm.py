"""The frozen vision-language model that the `absvla-vlm`, `iva-vlm`, `vlm` and `iva` models are built on."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from vlashift.core.errors import UsageError, require_extra
from vlashift.core.networks import Batch
from vlashift.core.storage.pretrained import load_pretrained

with require_extra("train"):
    import peft
    from transformers import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING, GenerationConfig

LORA_RANK = 8
ANY_SIZE_FAMILIES = ("idefics3", "smolvlm")
"""These take a small image as it is. Their own processors would enlarge it to 17 tiles."""


class PretrainedVlm(nn.Module):
    """A frozen VLM whose decoder reads an image as tokens. Only its LoRA weights are trained and stored.

    Args:
        base: The pretrained model's name on Hugging Face, or a folder that holds it.
        depth: The share of the vision encoder's layers, and of the decoder's, that it keeps. The first ones stay.

    Attributes:
        side: The width and height of the images that it takes, in pixels.
        vision: The vision encoder.
        decoder: The language model, without its output layer.
        words: The weights of the output layer, with a row for each token of the vocabulary.
        generator: The whole model, which shares those parts and has `generate`.
    """

    side = 256

    def __init__(self, base: str, depth: float = 1) -> None:
        super().__init__()
        self.base = base
        self.depth = depth
        config = load_pretrained("AutoConfig", base)
        if type(config) not in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING or config.is_encoder_decoder:
            raise UsageError(
                f"{base} is a {config.model_type} model; --base takes a VLM that reads an image as tokens, "
                "such as SmolVLM, LLaVA or Qwen2-VL"
            )
        self.tokenizer = load_pretrained("AutoTokenizer", base, padding_side="left")
        takes_any_size = config.model_type in ANY_SIZE_FAMILIES
        self._image_processor = None if takes_any_size else load_pretrained("AutoImageProcessor", base)
        vlm = load_pretrained("AutoModelForImageTextToText", base, dtype=torch.float32, use_safetensors=True)
        vlm.requires_grad_(False)
        # A base's own settings, such as sampling or a repetition penalty, would change the answers.
        vlm.generation_config = GenerationConfig(do_sample=False, use_cache=True)

        # A shared weight is named after the first attribute that holds it, and those names are the checkpoint's keys.
        self.vision = vlm.get_encoder(modality="image")
        self.decoder = vlm.get_decoder()
        self.words = vlm.lm_head.weight
        self.generator = vlm
        for part in (self.vision, self.decoder):
            layers = next(module for module in part.modules() if isinstance(module, nn.ModuleList))
            del layers[math.ceil(depth * len(layers)) :]

    def add_lora(self, module: nn.Module, attention_only: bool = False) -> None:
        """Put trainable LoRA weights on the linear layers of a part of the model.

        Args:
            module: The part to adapt, such as `vision` or `decoder`.
            attention_only: Whether to leave out the layers that are no projection of an attention block.
        """
        names = [
            f"{parent_name}.{name}".lstrip(".")
            for parent_name, parent in module.named_modules()
            for name, layer in parent.named_children()
            if type(layer) is nn.Linear and (not attention_only or type(parent).__name__.endswith("Attention"))
        ]
        config = peft.LoraConfig(r=LORA_RANK, lora_alpha=2 * LORA_RANK, target_modules=names)
        peft.inject_adapter_in_model(config, module)

    def embed_images(self, images: Tensor) -> Tensor:
        """Return the decoder's input embeddings, of shape (N, tokens, width), for NCHW images from 0 to 1."""
        features = self._encode_images(images).pooler_output
        # Some families give a tensor for each image, and some a row for each tile.
        return torch.cat(list(features)).reshape(len(images), -1, self.words.shape[1])

    def embed_patches(self, images: Tensor) -> Tensor:
        """Return the vision encoder's own states, of shape (N, side, side, features), for NCHW images from 0 to 1."""
        features = self._encode_images(images).last_hidden_state
        features = features.reshape(len(images), -1, features.shape[-1])
        side = math.isqrt(features.shape[1])
        # CLIP puts a class token first, and Qwen lists its patches block by block.
        block = getattr(self.vision, "spatial_merge_size", 1)
        blocks = features[:, -(side**2) :].unflatten(1, (side // block, side // block, block, block))
        return blocks.transpose(2, 3).reshape(len(images), side, side, -1)

    def _encode_images(self, images: Tensor) -> Any:
        """Return the outputs of the vision encoder and of its projection."""
        if self._image_processor:
            inputs = self._image_processor(images, do_rescale=False, return_tensors="pt")
        else:
            inputs = {"pixel_values": 2 * images[:, None] - 1}
        return self.generator.get_image_features(**inputs)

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
