"""AbsVLA's recipe on a pretrained VLM: actions as tokens, LoRA on the vision attention, and the rest frozen."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from vlashift.agents.learned.model import CHUNK, Model, Prediction
from vlashift.core.errors import needing
from vlashift.core.networks import Batch, as_planes
from vlashift.core.policy import ACTION_SIZE
from vlashift.core.pretrained import pretrained

with needing("train"):
    import peft

RANK, BINS = 8, 256
ANSWER = 1 + CHUNK * ACTION_SIZE
"""Tokens: whether the skill is over, and then the actions."""


class Vlm(Model):
    """For the Idefics3 family, which includes SmolVLM. Like the paper's model, it does not see the hand's state."""

    side = 256

    def __init__(self, base: str) -> None:
        super().__init__()
        self._base, self._tokenizer = base, pretrained("AutoTokenizer", base, padding_side="left")
        vlm = pretrained("Idefics3ForConditionalGeneration", base, dtype=torch.float32, use_safetensors=True)
        self.vision, self.connector, self.decoder = vlm.model.vision_model, vlm.model.connector, vlm.model.text_model
        vlm.requires_grad_(False)
        targets = ["q_proj", "k_proj", "v_proj", "out_proj"]
        peft.inject_adapter_in_model(peft.LoraConfig(r=RANK, lora_alpha=2 * RANK, target_modules=targets), self.vision)
        # As in OpenVLA, the rarest words stand for the bins.
        self._first_bin = self._tokenizer.vocab_size - BINS
        self.bin_words = torch.nn.Buffer(vlm.lm_head.weight[self._first_bin :][:BINS].clone(), persistent=False)

    @property
    def config(self) -> dict[str, Any]:
        return {"model": "vlm", "base": self._base}

    def state_dict(self, *_: Any, **__: Any) -> Any:
        return {name: weight.detach() for name, weight in self.named_parameters() if weight.requires_grad}

    def load_state_dict(self, state_dict: Mapping[str, Any], *_: Any, **__: Any) -> Any:
        if odd := state_dict.keys() ^ self.state_dict().keys():
            raise ValueError(f"{len(odd)} weights are missing or unknown, such as {min(odd)}")
        return super().load_state_dict(state_dict, strict=False)

    def inputs(self, images: np.ndarray, texts: Sequence[str], states: np.ndarray) -> Batch:
        prompts = [f"What action should the robot take to {text}?\nAssistant:" for text in texts]
        words = self._tokenizer(prompts, padding=True, return_tensors="pt")
        return {"planes": as_planes(torch.from_numpy(images)), "words": words.input_ids, "mask": words.attention_mask}

    def _prompt(self, batch: Batch) -> Tensor:
        seen = self.connector(self.vision(pixel_values=2 * batch["planes"] - 1).last_hidden_state)
        return torch.cat([seen, self.decoder.embed_tokens(batch["words"])], dim=1)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        values = torch.cat([2 * batch["is_done"][:, None] - 1, batch["actions"].flatten(1)], dim=1)
        bins = ((values + 1) / 2 * (BINS - 1)).round().long()
        tokens = torch.cat([self._prompt(batch), self.decoder.embed_tokens(self._first_bin + bins[:, :-1])], dim=1)
        mask = F.pad(batch["mask"], (tokens.shape[1] - batch["mask"].shape[1] - ANSWER + 1, ANSWER - 1), value=1)
        hidden = self.decoder(inputs_embeds=tokens, attention_mask=mask, position_ids=mask.cumsum(1) - 1)[0]
        errors = F.cross_entropy((hidden[:, -ANSWER:] @ self.bin_words.T).transpose(1, 2), bins, reduction="none")
        known = F.pad(batch["known"].repeat_interleave(ACTION_SIZE, dim=1), (1, 0), value=1)
        return {"actions": (errors * known).sum() / known.sum()}

    @torch.inference_mode()
    def predict(self, image: np.ndarray, text: str, state: np.ndarray) -> Prediction:
        batch = {key: it.to(self.bin_words.device) for key, it in self.inputs(image[None], [text], state[None]).items()}
        answer = prompt = self.decoder(inputs_embeds=self._prompt(batch), use_cache=True)
        bins = [(answer.last_hidden_state[:, -1:] @ self.bin_words.T).argmax(2)]
        while len(bins) < ANSWER:
            answer = self.decoder(self._first_bin + bins[-1], cache=answer.cache, use_cache=True)
            bins.append((answer.last_hidden_state @ self.bin_words.T).argmax(2))
        values = 2 * torch.cat(bins).flatten().cpu().numpy() / (BINS - 1) - 1
        return Prediction(values[1:].reshape(CHUNK, -1), values[0] > 0, prompt.last_hidden_state[0].cpu().numpy())
