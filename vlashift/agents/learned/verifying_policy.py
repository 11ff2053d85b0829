"""The policy that runs `iva-vlm`: it verifies each new instruction, and acts once it has accepted one."""

from typing import Any

import torch

from vlashift.agents.learned.iva_vlm import ACCEPTANCE, IvaVlm
from vlashift.agents.learned.model import CHUNK_LENGTH
from vlashift.agents.learned.policies import RawPolicy
from vlashift.core.networks import resize_square
from vlashift.core.policy import ACTION_SIZE, Observation
from vlashift.core.replies import Refuse, parse_reply
from vlashift.core.scene import Scene


class VerifyingPolicy(RawPolicy):
    """A policy on raw pixels whose own model may reply in place of acting.

    It does not verify an instruction again once it has accepted it, because its own arm will soon hide the object.
    """

    model: IvaVlm
    _accepted: str | None = None

    def reset(self, seed: int) -> None:
        """Forget the instruction that was accepted in the last episode."""
        super().reset(seed)
        self._accepted = None

    def act(self, obs: Observation) -> Any:
        """Return the first actions of the predicted chunk, or a reply. Any answer but an acceptance stops it."""
        if obs["instruction"] != self._accepted:
            image = resize_square(self._square_frame(obs), self.model.side)
            answer = self.model.answer(image, obs["instruction"])
            if answer != ACCEPTANCE:
                return parse_reply(answer) or Refuse(answer)
            self._accepted = obs["instruction"]
        return super().act(obs)

    def make_example(self, obs: Observation, scene: Scene) -> dict[str, Any]:
        """Return an example for DAgger, whose instructions are all true."""
        self._accepted = obs["instruction"]
        return super().make_example(obs, scene)

    def log_probabilities(self, decisions: list[dict[str, Any]]) -> torch.Tensor:
        """Return a row for each decision. A verdict's repeats its one log-probability for every column."""
        rows = []
        for decision in decisions:
            if "verdict" in decision:
                batch = self.model.tokenise([decision["text"]]) | {"patches": self.model.see(decision["image"][None])}
                scores = self.model.score_verdicts(self.model.to_own_device(batch))
                rows.append(scores[0, decision["verdict"]].expand(1, CHUNK_LENGTH * ACTION_SIZE))
            else:
                rows.append(super().log_probabilities([decision]))
        return torch.cat(rows)
