"""AbsVLA on a VLM that never saw a robot: LoRA on the vision attention, and a head for discretised actions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vlashift.agents.learned.action_head import ActionHead
from vlashift.agents.learned.headed_vlm import HeadedVlm
from vlashift.agents.learned.regressor import encode_hand
from vlashift.core.networks import Batch, to_channels_first

CELLS = 4
"""The image's hidden states are pooled to this many. It is the number of tokens that SmolVLM makes of 128 px."""


class AbsVlaVlm(HeadedVlm):
    """A VLM that reads the text and then the image, and whose head gives a whole chunk of actions in one pass.

    Args:
        base: The pretrained model's name on Hugging Face, or a folder that holds it.
        depth: The share of the base's layers that it keeps.
    """

    def __init__(self, base: str, depth: float) -> None:
        super().__init__(base, depth)
        self.add_lora(self.vision, attention_only=True)
        self.head = ActionHead(CELLS, self.words.shape[1])

    @property
    def config(self) -> dict[str, Any]:
        """The settings that a checkpoint stores."""
        return {"model": "absvla-vlm", "base": self.base, "depth": self.depth}

    def state_dict(self, *_: Any, **__: Any) -> Any:
        """Return the trainable weights, and the scales of the head's inputs."""
        return super().state_dict() | self.head.state_dict(prefix="head.")

    def inputs(self, images: np.ndarray, texts: Sequence[str], states: np.ndarray) -> Batch:
        """Convert observations to `images`, `input_ids`, `attention_mask` and `proprioception`.

        There may be several states in a row for each image.
        """
        encoded = self.tokenizer(list(texts), padding=True, return_tensors="pt", add_special_tokens=False)
        return {
            "images": to_channels_first(torch.from_numpy(images)),
            # Texts that are all empty give a tensor of floats.
            "input_ids": encoded.input_ids.long(),
            "attention_mask": encoded.attention_mask.long(),
            "proprioception": encode_hand(states),
        }

    def encode(self, batch: Batch) -> Tensor:
        """Return the last hidden states, of shape (N, CELLS + 1, width): the image's, and then the text's mean."""
        image_embeddings = self.embed_images(batch["images"])
        text_mask = batch["attention_mask"]
        image_length = image_embeddings.shape[1]
        hidden = self.decoder(
            inputs_embeds=torch.cat([self.decoder.embed_tokens(batch["input_ids"]), image_embeddings], dim=1),
            attention_mask=F.pad(text_mask, (0, image_length), value=1),
            use_cache=False,
        ).last_hidden_state
        text, image = hidden.split([text_mask.shape[1], image_length], dim=1)
        cells = F.adaptive_avg_pool1d(image.mT, CELLS).mT
        text_mean = (text * text_mask[..., None]).sum(1) / text_mask.sum(1, keepdim=True).clamp(min=1)
        return torch.cat([cells, text_mean[:, None]], dim=1)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Return the head's losses, on hidden states that gradients pass through."""
        return self.head.losses(batch | {"hidden": self.encode(batch)})

    def refinable_layers(self) -> list[str]:
        """Return the names of the head's layers. They learn with no backward pass through the VLM."""
        return [name for name, layer in self.head.named_modules(prefix="head") if type(layer) is nn.Linear]
