"""IVA's recipe on a pretrained VLM: frozen encoders, LoRA on the decoder, and answers in plain text."""

from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from vlashift.agents.learned import dialogue
from vlashift.agents.learned.pretrained_vlm import PretrainedVlm
from vlashift.core.errors import UsageError
from vlashift.core.networks import Batch, centre_crop, resize_square, to_channels_first
from vlashift.core.policy import JOINT_VELOCITY, Observation
from vlashift.core.replies import Clarify, Reply

MAX_ANSWER = 80
"""Tokens."""
END = "<end_of_utterance>"

Turns = Sequence[str]
"""The user's and the model's, in turn."""


class Iva(PretrainedVlm):
    def __init__(self, base: str) -> None:
        super().__init__(base)
        self.adapt(self.decoder, ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"])
        self._end = self.tokenizer.convert_tokens_to_ids(END)

    @property
    def config(self) -> dict[str, Any]:
        return {"model": "iva", "base": self.base}

    @torch.no_grad()
    def features(self, image: np.ndarray) -> Tensor:
        return self.seen(
            to_channels_first(torch.from_numpy(resize_square(image, self.side))[None]).to(self.words.device)
        )[0]

    def inputs(self, features: Sequence[Tensor], conversations: Sequence[Turns]) -> Batch:
        """Padded on the left. `part` is 1 at the token that opens an answer, 2 in its rest, and 0 elsewhere."""
        rows = []
        for turns in conversations:
            rows.append(row := list[tuple[int, int]]())
            for number, turn in enumerate(turns):
                is_answer = number % 2
                text = f" {turn}{END}" if is_answer else f"\nUser: {turn}{END}\nAssistant:"
                words = self.tokenizer.encode(text, add_special_tokens=False)
                row += [(word, is_answer * min(1 + place, 2)) for place, word in enumerate(words)]
        length = max(map(len, rows))
        words, parts = torch.tensor([[(self._end, -1)] * (length - len(it)) + it for it in rows]).unbind(2)
        return {"features": torch.stack(list(features)), "words": words, "part": parts}

    def _decoded(self, batch: Batch, **options: Any) -> tuple[Any, Tensor]:
        mask = F.pad(batch["part"] >= 0, (batch["features"].shape[1], 0), value=True).long()
        tokens = torch.cat([batch["features"], self.decoder.embed_tokens(batch["words"])], dim=1)
        return self.decoder(inputs_embeds=tokens, attention_mask=mask, position_ids=mask.cumsum(1) - 1, **options), mask

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """An answer's first token decides between acting and replying, so it counts as much as all the rest."""
        hidden = self._decoded(batch, use_cache=False)[0].last_hidden_state[:, batch["features"].shape[1] - 1 : -1]
        said = batch["part"] > 0
        errors = F.cross_entropy((hidden[said] @ self.words.T).float(), batch["words"][said], reduction="none")
        return {name: errors[batch["part"][said] == part].mean() for part, name in ((1, "verdict"), (2, "answer"))}

    @torch.inference_mode()
    def answers(self, images: Sequence[np.ndarray], conversations: Sequence[Turns]) -> list[str]:
        batch = self.inputs([*map(self.features, images)], conversations)
        decoded, mask = self._decoded({key: it.to(self.words.device) for key, it in batch.items()}, use_cache=True)
        said = (decoded.last_hidden_state[:, -1:] @ self.words.T).argmax(2)
        while said.shape[1] < MAX_ANSWER and not (said == self._end).any(1).all():
            places, mask = mask.sum(1, keepdim=True), F.pad(mask, (0, 1), value=1)
            decoded = self.decoder(said[:, -1:], mask, places, cache=decoded.cache, use_cache=True)
            said = torch.cat([said, (decoded.last_hidden_state @ self.words.T).argmax(2)], dim=1)
        return [self.tokenizer.decode(row).partition(END)[0].strip() for row in said]


class IvaPolicy:
    cameras, control = ("front",), JOINT_VELOCITY

    def __init__(self, model: Iva) -> None:
        self.model = model
        self.reset(0)

    def reset(self, seed: int) -> None:
        self._joints: deque[np.ndarray] = deque(maxlen=dialogue.HISTORY)
        self._asked: list[str] = []

    def act(self, obs: Observation) -> np.ndarray | Reply:
        if "image" not in obs or np.shape(obs.get("joints", ())) != (7,):
            raise UsageError("this policy needs `image`, from the front camera, and 7 `joints`")
        if self._asked:
            turns = [*self._asked, dialogue.confirmation(obs["instruction"])]
        else:
            self._joints.append(obs["joints"])
            turns = [dialogue.prompt(obs["instruction"], np.array(self._joints))]
        (text,) = self.model.answers([centre_crop(obs["image"])], [turns])
        answer = dialogue.read(text)
        self._asked = [turns[0], text] if isinstance(answer, Clarify) else []
        return answer.action if isinstance(answer, dialogue.Plan) else answer
