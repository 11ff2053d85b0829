"""A residual that learns from the expert's corrections, for a policy whose weights are out of reach."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from vlashift.agents.refined.residual import Residual
from vlashift.core.networks import single_thread_inference
from vlashift.core.policy import ACTION_SIZE, HOLD_STILL, Observation
from vlashift.core.replies import Reply
from vlashift.core.scene import Scene


class CorrectedResidual(Residual):
    """A frozen policy, of whose actions a small network takes a share away, and to which it adds a chunk of its own.

    Labels say far more than rewards do, so it can afford an offset for each step, and a new one at each query.

    Attributes:
        chunk_length: The most actions that are run for a query.
        tracks_scene: Its sight follows the scene from frame to frame, and its base may too.
    """

    chunk_length = 10
    tracks_scene = True

    def _count_outputs(self) -> int:
        """Return the size of a row of shares, and of a row of additions for each step."""
        return (1 + self.chunk_length) * ACTION_SIZE

    def _adjust(self, obs: Observation, actions: np.ndarray) -> np.ndarray:
        """Return the corrected actions. An untrained adapter leaves them exactly as they are."""
        if not self.adapter.last.weight.any():
            return actions
        example = self._describe(obs, actions)
        with single_thread_inference():
            (corrected,) = self._correct([example]).numpy()
        return corrected[: len(actions)].clip(-1, 1)

    def make_example(self, obs: Observation, scene: Scene) -> dict[str, Any]:
        """Ask the base, and return what the network would be given. Nothing in it is privileged."""
        answer = self._convert(self.base.act(self.for_base(obs)))
        return self._describe(obs, np.array([HOLD_STILL]) if isinstance(answer, Reply) else answer)

    @staticmethod
    def base_actions(example: dict[str, Any]) -> np.ndarray:
        """Return the actions that the base gave for an example."""
        return example["chunk"][: example["length"]]

    def loss(self, examples: list[dict[str, Any]], actions: np.ndarray, known: np.ndarray) -> Tensor:
        """Return the L1 distance from the expert's actions, over the steps that would be run."""
        if not self.adapter.centre.any():
            self.adapter.calibrate(_column(examples, "features"))
        counts = torch.from_numpy(known & (np.arange(self.chunk_length) < _column(examples, "length")[:, None]))
        return (self._correct(examples) - torch.from_numpy(actions))[counts].abs().sum(1).mean()

    def _describe(self, obs: Observation, actions: np.ndarray) -> dict[str, Any]:
        """Return the network's features, and the base's chunk, cut or padded to `chunk_length`."""
        # From the hand's last move, the network would learn only to go on as the expert went.
        self._last_position = None
        actions = actions[: self.chunk_length].clip(-1, 1).astype(np.float32)
        padded = np.pad(actions, ((0, self.chunk_length - len(actions)), (0, 0)), "edge")
        return {"features": self._next_features(obs, actions), "chunk": padded, "length": len(actions)}

    def _correct(self, examples: list[dict[str, Any]]) -> Tensor:
        """Return each example's corrected chunk."""
        outputs = self.adapter(_column(examples, "features")).unflatten(1, (-1, ACTION_SIZE))
        share, addition = outputs.split([1, self.chunk_length], dim=1)
        return (1 - share) * torch.from_numpy(_column(examples, "chunk")) + addition


def _column(examples: list[dict[str, Any]], key: str) -> np.ndarray:
    """Return one field of every example, stacked."""
    return np.array([example[key] for example in examples])
