"""AbsVLA's recipe on a pretrained VLM: actions as tokens, LoRA on the vision attention, and the rest frozen."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import LogitsProcessor, LogitsProcessorList

from vlashift.agents.learned.model import CHUNK_LENGTH, Model, Prediction
from vlashift.agents.learned.pretrained_vlm import PretrainedVlm
from vlashift.core.networks import Batch, to_channels_first
from vlashift.core.policy import ACTION_SIZE

BINS = 256
"""The number of levels that each value from -1 to 1 is rounded to."""
ANSWER_LENGTH = 1 + CHUNK_LENGTH * ACTION_SIZE
"""An answer has one token for whether the skill is over, and then one for each value of each action."""
TEMPERATURE = 1.6
"""The sampling temperature while exploring, as in SimpleVLA-RL."""


class _ActionBinProcessor(LogitsProcessor):
    """Turns the logits of the bins into scores for the vocabulary, in which only a bin's token can win.

    Args:
        first_bin_token: The token that stands for the lowest bin. The others follow it.
        rng: The source of the exploration noise, or None to choose the likeliest bin.
    """

    def __init__(self, first_bin_token: int, rng: np.random.Generator | None) -> None:
        self._first_bin_token = first_bin_token
        self._rng = rng

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Any:
        if self._rng is not None:
            # With Gumbel noise, the greedy choice is a sample from the softmax, and follows the episode's own seed.
            scores = scores / TEMPERATURE + scores.new_tensor(self._rng.gumbel(size=BINS))
        return F.pad(scores, (self._first_bin_token, 0), value=-torch.inf)


class Vlm(PretrainedVlm, Model):
    """A VLM that writes a chunk of actions as tokens. Like the paper's model, it does not see the hand's state.

    Args:
        base: The pretrained model's name on Hugging Face, or a folder that holds it.
    """

    def __init__(self, base: str) -> None:
        super().__init__(base)
        self.add_lora(self.vision, attention_only=True)
        # As in OpenVLA, the rarest tokens stand for the bins.
        self._first_bin_token = self.tokenizer.vocab_size - BINS
        # The output layer scores the bins alone, because the whole vocabulary would slow every token down.
        bin_weights = self.words[self._first_bin_token : self._first_bin_token + BINS]
        self.generator.lm_head.weight = nn.Parameter(bin_weights, requires_grad=False)

    @property
    def config(self) -> dict[str, Any]:
        """The settings that a checkpoint stores."""
        return {"model": "vlm", "base": self.base}

    def inputs(self, images: np.ndarray, texts: Sequence[str], states: np.ndarray) -> Batch:
        """Convert observations to the tensors `images`, `input_ids` and `attention_mask`, padded on the left."""
        prompts = [f"What action should the robot take to {text}?\nAssistant:" for text in texts]
        encoded = self.tokenizer(prompts, padding=True, return_tensors="pt")
        return {
            "images": to_channels_first(torch.from_numpy(images)),
            "input_ids": encoded.input_ids,
            "attention_mask": encoded.attention_mask,
        }

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Return the cross-entropy of the answer's tokens."""
        values = torch.cat([2 * batch["is_done"][:, None] - 1, batch["actions"].flatten(1)], dim=1)
        bins = ((values + 1) / 2 * (BINS - 1)).round().long()
        token_losses = F.cross_entropy(self._answer_logits(batch, bins), bins, reduction="none")
        # The first token, which says whether the skill is over, always counts.
        known = F.pad(batch["known"].repeat_interleave(ACTION_SIZE, dim=1), (1, 0), value=1)
        return {"actions": (token_losses * known).sum() / known.sum()}

    def refinable_layers(self) -> list[str]:
        """Return the names of the decoder's query and value projections."""
        return [f"decoder.{name}" for name, _ in self.decoder.named_modules() if name.endswith(("q_proj", "v_proj"))]

    def log_probabilities(self, batch: Batch) -> Tensor:
        """Return the log-probability of each sampled token, at the temperature that it was sampled with."""
        logits = self._answer_logits(batch, batch["drawn"])
        return -F.cross_entropy(logits / TEMPERATURE, batch["drawn"], reduction="none")

    @torch.inference_mode()
    def predict(self, image: np.ndarray, text: str, state: np.ndarray) -> Prediction:
        """Generate the next actions, greedily or, while exploring, by sampling."""
        batch = self.to_own_device(self.inputs(image[None], [text], state[None]))
        rng = self.experience.rng if self.experience.explores else None
        generated = self.generator.generate(
            inputs_embeds=self._embed_prompts(batch),
            max_new_tokens=ANSWER_LENGTH,
            logits_processor=LogitsProcessorList([_ActionBinProcessor(self._first_bin_token, rng)]),
            output_hidden_states=True,
            return_dict_in_generate=True,
        )
        bins = generated.sequences[0].cpu().numpy() - self._first_bin_token
        if self.experience.explores:
            self.experience.record_decision(sampled={"image": image, "text": text, "state": state, "drawn": bins})

        values = 2 * bins / (BINS - 1) - 1
        prompt_layers = generated.hidden_states[0]
        return Prediction(values[1:].reshape(CHUNK_LENGTH, -1), values[0] > 0, prompt_layers[-1][0].cpu().numpy())

    def _embed_prompts(self, batch: Batch) -> Tensor:
        """Return the embeddings of each prompt: the image's tokens, and then the text's."""
        return torch.cat([self.embed_images(batch["images"]), self.decoder.embed_tokens(batch["input_ids"])], dim=1)

    def _answer_logits(self, batch: Batch, bins: Tensor) -> Tensor:
        """Return the logits of each token given the `bins` before it, of shape (N, BINS, ANSWER_LENGTH)."""
        prompts = self._embed_prompts(batch)
        answers = self.decoder.embed_tokens(self._first_bin_token + bins[:, :-1])
        image_length = prompts.shape[1] - batch["attention_mask"].shape[1]
        mask = F.pad(batch["attention_mask"], (image_length, answers.shape[1]), value=1)
        hidden = self.decoder(
            inputs_embeds=torch.cat([prompts, answers], dim=1), attention_mask=mask, position_ids=mask.cumsum(1) - 1
        ).last_hidden_state
        return (hidden[:, -ANSWER_LENGTH:] @ self.generator.lm_head.weight.T).transpose(1, 2)
