"""AbsVLA's recipe on a pretrained VLM: actions as tokens, LoRA on the vision attention, and the rest frozen."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from vlashift.agents.learned.model import CHUNK, Model, Prediction
from vlashift.agents.learned.pretrained_vlm import PretrainedVlm
from vlashift.core.networks import Batch, to_channels_first
from vlashift.core.policy import ACTION_SIZE

BINS = 256
ANSWER = 1 + CHUNK * ACTION_SIZE
"""Tokens: whether the skill is over, and then the actions."""
TEMPERATURE = 1.6
"""While exploring, as in SimpleVLA-RL."""


class Vlm(PretrainedVlm, Model):
    """Like the paper's model, it does not see the hand's state."""

    def __init__(self, base: str) -> None:
        super().__init__(base)
        self.adapt(self.vision, ["q_proj", "k_proj", "v_proj", "out_proj"])
        # As in OpenVLA, the rarest words stand for the bins.
        self._first_bin = self.tokenizer.vocab_size - BINS

    @property
    def bin_words(self) -> Tensor:
        return self.words[self._first_bin :][:BINS]

    @property
    def config(self) -> dict[str, Any]:
        return {"model": "vlm", "base": self.base}

    def inputs(self, images: np.ndarray, texts: Sequence[str], states: np.ndarray) -> Batch:
        prompts = [f"What action should the robot take to {text}?\nAssistant:" for text in texts]
        words = self.tokenizer(prompts, padding=True, return_tensors="pt")
        return {
            "planes": to_channels_first(torch.from_numpy(images)),
            "words": words.input_ids,
            "mask": words.attention_mask,
        }

    def _prompt(self, batch: Batch) -> Tensor:
        return torch.cat([self.seen(batch["planes"]), self.decoder.embed_tokens(batch["words"])], dim=1)

    def _logits(self, batch: Batch, bins: Tensor) -> Tensor:
        """For each token of the answer, given those before it. The bins are along the second axis."""
        tokens = torch.cat([self._prompt(batch), self.decoder.embed_tokens(self._first_bin + bins[:, :-1])], dim=1)
        mask = F.pad(batch["mask"], (tokens.shape[1] - batch["mask"].shape[1] - ANSWER + 1, ANSWER - 1), value=1)
        hidden = self.decoder(inputs_embeds=tokens, attention_mask=mask, position_ids=mask.cumsum(1) - 1)[0]
        return (hidden[:, -ANSWER:] @ self.bin_words.T).transpose(1, 2)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        values = torch.cat([2 * batch["is_done"][:, None] - 1, batch["actions"].flatten(1)], dim=1)
        bins = ((values + 1) / 2 * (BINS - 1)).round().long()
        errors = F.cross_entropy(self._logits(batch, bins), bins, reduction="none")
        known = F.pad(batch["known"].repeat_interleave(ACTION_SIZE, dim=1), (1, 0), value=1)
        return {"actions": (errors * known).sum() / known.sum()}

    def refinable(self) -> list[str]:
        return [f"decoder.{name}" for name, _ in self.decoder.named_modules() if name.endswith(("q_proj", "v_proj"))]

    def log_probabilities(self, batch: Batch) -> Tensor:
        return -F.cross_entropy(self._logits(batch, batch["drawn"]) / TEMPERATURE, batch["drawn"], reduction="none")

    def _next_bin(self, answer: Any) -> Tensor:
        logits = answer.last_hidden_state[:, -1:] @ self.bin_words.T
        if self.experience.explores:
            logits = logits / TEMPERATURE + logits.new_tensor(self.experience.rng.gumbel(size=BINS))
        return logits.argmax(2)

    @torch.inference_mode()
    def predict(self, image: np.ndarray, text: str, state: np.ndarray) -> Prediction:
        batch = {key: it.to(self.bin_words.device) for key, it in self.inputs(image[None], [text], state[None]).items()}
        answer = prompt = self.decoder(inputs_embeds=self._prompt(batch), use_cache=True)
        bins = [self._next_bin(answer)]
        while len(bins) < ANSWER:
            answer = self.decoder(self._first_bin + bins[-1], cache=answer.cache, use_cache=True)
            bins.append(self._next_bin(answer))
        drawn = torch.cat(bins).flatten().cpu().numpy()
        if self.experience.explores:
            self.experience.note(image=image, text=text, state=state, drawn=drawn)
        values = 2 * drawn / (BINS - 1) - 1
        return Prediction(values[1:].reshape(CHUNK, -1), values[0] > 0, prompt.last_hidden_state[0].cpu().numpy())
