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
from vlashift.perception.familiarity import SceneCheck

MAX_ANSWER_TOKENS = 80

# These are the roles of a conversation's tokens. The verdict is an answer's first token, and ANSWER marks its rest.
PADDING = -1
PROMPT = 0
VERDICT = 1
ANSWER = 2

Turns = Sequence[str]
"""The turns of a conversation. The user speaks first, and then the model and the user alternate."""


class Iva(PretrainedVlm):
    """A VLM that answers a prompt with a plan, a clarification or a refusal, in the wording of `dialogue`.

    Args:
        base: The pretrained model's name on Hugging Face, or a folder that holds it.
    """

    def __init__(self, base: str) -> None:
        super().__init__(base)
        self.add_lora(self.decoder)
        self._end_of_turn = self.tokenizer.eos_token
        self._end_token = self.tokenizer.eos_token_id

    @property
    def config(self) -> dict[str, Any]:
        """The settings that a checkpoint stores."""
        return {"model": "iva", "base": self.base}

    @torch.no_grad()
    def encode_image(self, image: np.ndarray) -> Tensor:
        """Return the embeddings, of shape (tokens, width), of a uint8 image of shape (height, width, 3)."""
        images = to_channels_first(torch.from_numpy(resize_square(image, self.side))[None])
        return self.embed_images(images.to(self.words.device))[0]

    def inputs(self, image_embeddings: Sequence[Tensor], conversations: Sequence[Turns]) -> Batch:
        """Build a batch of `image_embeddings`, `input_ids` that are padded on the left, and those tokens' `roles`.

        Args:
            image_embeddings: The result of `encode_image` for each conversation.
            conversations: The turns of each conversation.
        """
        rows = [self._tokenise(turns) for turns in conversations]
        length = max(map(len, rows))
        padded_rows = [[(self._end_token, PADDING)] * (length - len(row)) + row for row in rows]
        input_ids, roles = torch.tensor(padded_rows).unbind(2)
        return {"image_embeddings": torch.stack(list(image_embeddings)), "input_ids": input_ids, "roles": roles}

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Return the cross-entropy of the answers' first tokens, and that of their other tokens.

        The first token decides between acting and replying, so it counts as much as all the rest.
        """
        embeddings, mask = self._embed_conversations(batch)
        hidden = self.decoder(
            inputs_embeds=embeddings, attention_mask=mask, position_ids=mask.cumsum(1) - 1, use_cache=False
        ).last_hidden_state
        # Each token of the text is predicted from the hidden state before it.
        image_length = batch["image_embeddings"].shape[1]
        hidden = hidden[:, image_length - 1 : -1]

        is_answer = batch["roles"] > PROMPT
        logits = (hidden[is_answer] @ self.words.T).float()
        token_losses = F.cross_entropy(logits, batch["input_ids"][is_answer], reduction="none")
        roles = batch["roles"][is_answer]
        return {"verdict": token_losses[roles == VERDICT].mean(), "answer": token_losses[roles == ANSWER].mean()}

    @torch.inference_mode()
    def generate_answers(self, images: Sequence[np.ndarray], conversations: Sequence[Turns]) -> list[str]:
        """Generate the model's next turn in each conversation, greedily.

        Args:
            images: A uint8 image of shape (height, width, 3) for each conversation.
            conversations: The turns so far, of which the last is the user's.
        """
        batch = self.inputs([self.encode_image(image) for image in images], conversations)
        embeddings, mask = self._embed_conversations(self.to_own_device(batch))
        sequences = self.generator.generate(
            inputs_embeds=embeddings,
            attention_mask=mask,
            max_new_tokens=MAX_ANSWER_TOKENS,
            eos_token_id=self._end_token,
            pad_token_id=self._end_token,
        )
        return [self.tokenizer.decode(tokens).partition(self._end_of_turn)[0].strip() for tokens in sequences]

    def _tokenise(self, turns: Turns) -> list[tuple[int, int]]:
        """Return each token of a conversation with its role."""
        row = []
        for index, turn in enumerate(turns):
            if index % 2 == 0:
                text = f"\nUser: {turn}{self._end_of_turn}\nAssistant:"
                tokens = self.tokenizer.encode(text, add_special_tokens=False)
                row += [(token, PROMPT) for token in tokens]
            else:
                verdict, *tokens = self.tokenizer.encode(f" {turn}{self._end_of_turn}", add_special_tokens=False)
                row.append((verdict, VERDICT))
                row += [(token, ANSWER) for token in tokens]
        return row

    def _embed_conversations(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the embeddings of each image and then its text, and their attention mask."""
        image_embeddings = batch["image_embeddings"]
        embeddings = torch.cat([image_embeddings, self.decoder.embed_tokens(batch["input_ids"])], dim=1)
        mask = F.pad(batch["roles"] != PADDING, (image_embeddings.shape[1], 0), value=True).long()
        return embeddings, mask


class IvaPolicy:
    """A policy that asks IVA's model at every step, and commands joint velocities or replies.

    Args:
        model: The fine-tuned model.
        check_task: What warns of a task whose scene the model never saw. By default nothing does.
    """

    cameras = ("front",)
    control = JOINT_VELOCITY

    def __init__(self, model: Iva, check_task: SceneCheck | None = None) -> None:
        self.model = model
        self.check_task = check_task or SceneCheck([])
        self.reset(0)

    def reset(self, seed: int) -> None:
        """Forget the joint states and the conversation of the last episode."""
        self._joint_history: deque[np.ndarray] = deque(maxlen=dialogue.HISTORY_LENGTH)
        # After a clarification, this holds the prompt and the question, and the next instruction is its answer.
        self._open_turns: list[str] = []

    def act(self, obs: Observation) -> np.ndarray | Reply:
        """Return seven joint velocities and the gripper, or a reply in place of acting."""
        if "image" not in obs or np.shape(obs.get("joints", ())) != (7,):
            raise UsageError("this policy needs `image`, from the front camera, and 7 `joints`")
        if self._open_turns:
            turns = [*self._open_turns, dialogue.confirmation(obs["instruction"])]
        else:
            self._joint_history.append(obs["joints"])
            turns = [dialogue.prompt(obs["instruction"], np.array(self._joint_history))]
        (text,) = self.model.generate_answers([centre_crop(obs["image"])], [turns])
        answer = dialogue.parse_answer(text)
        self._open_turns = [turns[0], text] if isinstance(answer, Clarify) else []
        return answer.action if isinstance(answer, dialogue.Plan) else answer
