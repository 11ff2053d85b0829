"""IVA on a VLM that never saw a robot: one model that verifies an instruction, replies in words, and acts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from vlashift.agents.learned.action_head import sample_bins
from vlashift.agents.learned.headed_vlm import HeadedVlm
from vlashift.agents.learned.regressor import encode_hand
from vlashift.agents.learned.resampler import SIGHTING_SIZE, Actor
from vlashift.core.networks import Batch, single_thread_inference, to_channels_first

ACCEPTANCE = "Sure"
REFUSAL = "I can't find that."
MAX_ANSWER_TOKENS = 16
VERDICT_TEMPERATURE = 4
"""RL samples a verdict at this temperature. At 1, a trained model would hardly ever try another."""
NO_TOKEN = -100
"""This pads an answer. It is the label that torch's cross-entropy ignores."""


def offer(noun: str) -> str:
    """Return the answer that offers an object in place of an absent one."""
    return f"Do you mean the {noun}?"


class IvaVlm(HeadedVlm):
    """A VLM whose decoder reads the instruction and then the image, and writes its answer. A head gives the actions.

    Args:
        base: The pretrained model's name on Hugging Face, or a folder that holds it.
        depth: The share of the base's layers that it keeps.
        nouns: The noun of each object in the scenes that it learns. An image becomes a token for each.
    """

    noun_embeddings: Tensor

    def __init__(self, base: str, depth: float, nouns: Sequence[str]) -> None:
        super().__init__(base, depth)
        self.add_lora(self.decoder)
        width = self.words.shape[1]
        patch_size = self.see(np.zeros((1, self.side, self.side, 3), np.uint8)).shape[-1]
        self.nouns = list(nouns)
        self.actor = Actor(len(nouns), patch_size, width)
        self.head = self.actor.head
        self.project = nn.Linear(SIGHTING_SIZE, width)
        # The output layer was trained on the last layer's states, which a shortened decoder does not reach.
        self.speak = nn.Linear(width, width)
        for weight in (*self.project.parameters(), *self.speak.parameters()):
            nn.init.zeros_(weight)
        tokens = self.tokenizer([f" {noun}" for noun in nouns], add_special_tokens=False).input_ids
        embeddings = [self.decoder.embed_tokens(torch.tensor(row)).mean(0) for row in tokens]
        self.register_buffer("noun_embeddings", torch.stack(embeddings), persistent=False)
        self._verdict_tokens = self.tokenise_answers([ACCEPTANCE, REFUSAL, offer("")])[:, 0].tolist()

    @property
    def config(self) -> dict[str, Any]:
        """The settings that a checkpoint stores."""
        return {"model": "iva-vlm", "base": self.base, "depth": self.depth, "nouns": self.nouns}

    def state_dict(self, *_: Any, **__: Any) -> Any:
        """Return the trainable weights, and the scales of the actor's inputs."""
        return super().state_dict() | self.actor.state_dict(prefix="actor.")

    @torch.no_grad()
    def see(self, images: np.ndarray) -> Tensor:
        """Return the frozen encoder's patches for uint8 NHWC images, in half precision so that many can be kept."""
        return self.embed_patches(to_channels_first(torch.from_numpy(images)).to(self.words.device)).half()

    def inputs(self, images: np.ndarray, texts: Sequence[str], states: np.ndarray) -> Batch:
        """Convert observations to `patches`, `input_ids`, `attention_mask` and `proprioception`."""
        return self.tokenise(texts) | {"patches": self.see(images), "proprioception": encode_hand(states)}

    def tokenise(self, texts: Sequence[str]) -> Batch:
        """Convert instructions to `input_ids` and `attention_mask`, whatever their letter case and last full stop."""
        prompts = [f"Task: {' '.join(text.lower().split()).rstrip('.!')}." for text in texts]
        encoded = self.tokenizer(prompts, padding=True, return_tensors="pt", add_special_tokens=False)
        return {"input_ids": encoded.input_ids, "attention_mask": encoded.attention_mask}

    def tokenise_answers(self, answers: Sequence[str]) -> Tensor:
        """Return a padded row of tokens for each answer, with the token that ends it."""
        rows = self.tokenizer(list(answers), add_special_tokens=False).input_ids
        ended_rows = [torch.tensor([*row, self.tokenizer.eos_token_id]) for row in rows]
        return pad_sequence(ended_rows, batch_first=True, padding_value=NO_TOKEN)

    def read(self, batch: Batch) -> Tensor:
        """Return the mean of each instruction's hidden states. A batch repeats few texts, so each is read once."""
        rows, order = torch.stack([batch["input_ids"], batch["attention_mask"]], 1).unique(dim=0, return_inverse=True)
        input_ids, mask = rows.unbind(1)
        hidden = self.decoder(input_ids=input_ids, attention_mask=mask, use_cache=False).last_hidden_state
        return ((hidden * mask[..., None]).sum(1) / mask.sum(1, keepdim=True))[order]

    def encode(self, batch: Batch) -> Tensor:
        """Return the hidden states that the action head takes."""
        return self.actor.encode(self.actor.resampler(batch["patches"]), self.read(batch))

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Return the head's losses and, if the batch has prompts, the cross-entropies of their answers.

        The keys of the prompts begin with `prompt_`. An answer's first token decides between acting and replying, so it
        counts as much as all the rest.
        """
        losses = self.actor.losses(batch | {"text": self.read(batch)})
        prompts = {key.removeprefix("prompt_"): value for key, value in batch.items() if key.startswith("prompt_")}
        if prompts:
            surprises = -self._score_answers(prompts)
            is_later = prompts["answer"][:, 1:] != NO_TOKEN
            losses |= {"verdict": surprises[:, 0].mean(), "answer": surprises[:, 1:][is_later].mean()}
        return losses

    def _score_answers(self, batch: Batch) -> Tensor:
        """Return the log-probability of each token of `answer`, and 0 for its padding."""
        answers = batch["answer"]
        is_token = answers != NO_TOKEN
        hidden = self._continue(batch, answers[:, :-1].clamp(min=0))
        scores = -F.cross_entropy(self._to_logits(hidden[is_token]), answers[is_token], reduction="none")
        return scores.new_zeros(answers.shape).masked_scatter(is_token, scores)

    def score_verdicts(self, batch: Batch) -> Tensor:
        """Return the log-probabilities with which RL accepts, refuses and offers, of shape (N, 3)."""
        logits = self._to_logits(self._continue(batch, batch["input_ids"][:, :0])[:, 0])
        return (logits[:, self._verdict_tokens] / VERDICT_TEMPERATURE).log_softmax(-1)

    def answer(self, image: np.ndarray, text: str) -> str:
        """Write the likeliest answer to an instruction, token by token. While exploring, its verdict is sampled.

        Args:
            image: A uint8 image, of shape (side, side, 3).
            text: The instruction.
        """
        tokens: list[int] = []
        with single_thread_inference():
            batch = self.to_own_device(self.tokenise([text]) | {"patches": self.see(image[None])})
            if self.experience.explores:
                verdict = int(sample_bins(self.score_verdicts(batch)[0], self.experience.rng))
                self.experience.record_decision(sampled={"image": image, "text": text, "verdict": verdict})
                tokens.append(self._verdict_tokens[verdict])
            while len(tokens) < MAX_ANSWER_TOKENS and self.tokenizer.eos_token_id not in tokens:
                logits = self._to_logits(self._continue(batch, batch["input_ids"].new_tensor([tokens]))[0, -1])
                tokens.append(int(logits.argmax()))
        return self.tokenizer.decode(tokens, skip_special_tokens=True).strip()

    def refinable_layers(self) -> list[str]:
        """Return the names of the head's layers and of the one before the words, which all come after the decoder."""
        head = self.head.named_modules(prefix="head")
        return ["speak", *(name for name, layer in head if type(layer) is nn.Linear)]

    def adaptable_layers(self) -> list[str]:
        """Return the names of the actor's layers, with which corrections can also teach it to see anew."""
        return [name for name, layer in self.actor.named_modules(prefix="actor") if type(layer) is nn.Linear]

    def _continue(self, batch: Batch, written: Tensor) -> Tensor:
        """Return the hidden states that predict each of some written tokens, and the one after them."""
        sightings = self.actor.resampler(batch["patches"])
        # An object that is in sight enters as its own noun does, which the decoder can match with the instruction's.
        image = sightings.presence * self.noun_embeddings + self.project(sightings.values)
        embed = self.decoder.embed_tokens
        embeddings = torch.cat([embed(batch["input_ids"]), image, embed(written)], dim=1)
        mask = F.pad(batch["attention_mask"], (0, embeddings.shape[1] - batch["input_ids"].shape[1]), value=1)
        hidden = self.decoder(inputs_embeds=embeddings, attention_mask=mask, use_cache=False).last_hidden_state
        return hidden[:, -1 - written.shape[1] :]

    def _to_logits(self, hidden: Tensor) -> Tensor:
        """Return the logits of the next token."""
        return (self.speak(hidden) @ self.words.T).float()
