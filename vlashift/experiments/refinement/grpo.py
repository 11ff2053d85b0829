"""GRPO after SimpleVLA-RL, with milestone scores in place of success.

The episodes of a group share a start state. Each decision takes its episode's advantage: the return, less the group's
mean, over the group's standard deviation. There is no critic, and no KL or entropy term.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from vlashift.agents.experience import Experience
from vlashift.agents.learned.compact import Compact
from vlashift.agents.refined.lora import Lora
from vlashift.core.networks import Batch

CLIP = (0.8, 1.28)
EPOCHS = 4
MOST_KL = 0.1
"""An update ends once its answers have moved this far from those that were drawn."""


def advantages(returns: Sequence[float]) -> np.ndarray | None:
    """None for a group with no spread, which teaches nothing.

    >>> advantages([0.3, 0.5]).tolist(), advantages([0.7, 0.7])
    ([-1.0, 1.0], None)
    """
    values = np.round(returns, 6)
    return ((values - values.mean()) / values.std()).round(6) if np.ptp(values) else None


class Grpo:
    groups, group_size = 2, 8

    def __init__(self, policy: Lora) -> None:
        self._model, self._weights = policy.model, list(policy.adapter.parameters())
        self._at_once, rate = (256, 1e-3) if isinstance(self._model, Compact) else (2, 1e-4)
        self._optimizer = torch.optim.Adam(self._weights, rate)
        self.parts: list[Any] = [policy.adapter, self._optimizer]
        """All that a resumed run needs."""

    def update(self, groups: Sequence[Sequence[Experience]]) -> dict[str, float]:
        scored = [(group, advantages([it.total for it in group])) for group in groups if group]
        kept = [(group, gains) for group, gains in scored if gains is not None]
        decisions = [
            decision | {"advantage": np.float32(gain)}
            for group, gains in kept
            for episode, gain in zip(group, gains, strict=True)
            for decision in episode.decisions
        ]
        if not decisions:
            return {"groups_kept": 0}
        batches = [self._batch(decisions[at : at + self._at_once]) for at in range(0, len(decisions), self._at_once)]
        for _ in range(EPOCHS):
            self._optimizer.zero_grad()
            if (kl := sum(self._backward(batch, len(decisions)) for batch in batches)) > MOST_KL:
                break
            torch.nn.utils.clip_grad_norm_(self._weights, 1.0)
            self._optimizer.step()
        return {"groups_kept": len(kept), "kl": kl}

    def _batch(self, decisions: list[dict[str, Any]]) -> Batch:
        columns = {key: np.array([it[key] for it in decisions]) for key in decisions[0]}
        batch = self._model.inputs(columns["image"], columns["text"].tolist(), columns["state"])
        batch |= {key: torch.from_numpy(columns[key]) for key in ("drawn", "advantage")}
        return {key: it.to(self._weights[0].device) for key, it in batch.items()}

    def _backward(self, batch: Batch, decisions: int) -> float:
        """Adds the batch's share of the gradient, and returns its share of the KL divergence."""
        now = self._model.log_probabilities(batch)
        # In the first epoch, the weights are still those that played.
        change, advantage = now - batch.setdefault("played", now.detach()), batch["advantage"][:, None]
        gain = torch.minimum(change.exp() * advantage, change.exp().clamp(*CLIP) * advantage)
        (-gain.mean(1).sum() / decisions).backward()
        return float((change.exp() - 1 - change).detach().mean(1).sum()) / decisions
