"""GRPO after SimpleVLA-RL, with milestone scores in place of success.

The episodes of a group share a start state. Each decision takes its episode's advantage: the return, less the group's
mean, over the group's standard deviation. There is no critic, and no KL or entropy term.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from vlashift.agents.experience import Experience
from vlashift.agents.refined.lora import Lora

CLIP_RANGE = (0.8, 1.28)
"""The bounds on the ratio of a token's probability to the one that it was sampled with."""
EPOCHS = 4
MAX_KL = 0.1
"""An update ends once the policy has moved this far from the one that played the episodes."""
MAX_GRADIENT_NORM = 1.0


def group_advantages(returns: Sequence[float]) -> np.ndarray | None:
    """Return the advantage of each episode of a group, or None if the returns are all equal and so teach nothing.

    >>> group_advantages([0.3, 0.5]).tolist(), group_advantages([0.7, 0.7])
    ([-1.0, 1.0], None)
    """
    rounded = np.round(returns, 6)
    if not np.ptp(rounded):
        return None
    return ((rounded - rounded.mean()) / rounded.std()).round(6)


@dataclass
class _MicroBatch:
    """Some decisions with their advantages, and their log-probabilities under the weights that played them."""

    decisions: list[dict[str, Any]]
    advantages: torch.Tensor
    old_log_probabilities: torch.Tensor | None = None


class Grpo:
    """The learner that trains a policy's LoRA weights with GRPO.

    Args:
        policy: The policy whose adapter is trained in place.

    Attributes:
        groups: The number of groups that are played for each update.
        group_size: The number of episodes in a group.
        parts: Everything whose `state_dict` a resumed run needs.
    """

    groups = 2
    group_size = 8

    def __init__(self, policy: Lora) -> None:
        self._trainable = policy.base.source
        self._weights = list(policy.adapter.parameters())
        self._micro_batch_size = 256 if policy.is_small else 2
        has_small_layers = policy.is_small or getattr(policy.model, "refines_head", False)
        self._optimizer = torch.optim.Adam(self._weights, lr=1e-3 if has_small_layers else 1e-4)
        self.parts: list[Any] = [policy.adapter, self._optimizer]

    def update(self, groups: Sequence[Sequence[Experience]]) -> dict[str, float]:
        """Learn from groups of episodes.

        Returns:
            `groups_kept`, the number of groups whose returns differed, and `kl`, the last estimate of how far the
            policy moved. If there was nothing to learn from, there is no `kl`.
        """
        decisions = []
        decision_advantages = []
        groups_kept = 0
        for group in filter(None, groups):
            advantages = group_advantages([episode.total for episode in group])
            if advantages is None:
                continue
            groups_kept += 1
            for episode, advantage in zip(group, advantages, strict=True):
                decisions += [decision["sampled"] for decision in episode.decisions]
                decision_advantages += [advantage] * len(episode.decisions)
        if not decisions:
            return {"groups_kept": 0}
        return {"groups_kept": groups_kept, "kl": self._optimise(decisions, torch.tensor(decision_advantages).float())}

    def _optimise(self, decisions: list[dict[str, Any]], advantages: torch.Tensor) -> float:
        """Take one step for each epoch, over all the decisions, and return the last estimate of the KL divergence."""
        size = self._micro_batch_size
        parts = [slice(start, start + size) for start in range(0, len(decisions), size)]
        batches = [_MicroBatch(decisions[part], advantages[part]) for part in parts]
        for _ in range(EPOCHS):
            self._optimizer.zero_grad()
            kl = sum(self._accumulate_gradient(batch, len(decisions)) for batch in batches)
            if kl > MAX_KL:
                break
            torch.nn.utils.clip_grad_norm_(self._weights, MAX_GRADIENT_NORM)
            self._optimizer.step()
        return kl

    def _accumulate_gradient(self, batch: _MicroBatch, decision_count: int) -> float:
        """Add the batch's share of the gradient, and return its share of the KL divergence."""
        log_probabilities = self._trainable.log_probabilities(batch.decisions).reshape(len(batch.decisions), -1)
        if batch.old_log_probabilities is None:
            # In the first epoch, the weights are still those that played.
            batch.old_log_probabilities = log_probabilities.detach()
        log_ratio = log_probabilities - batch.old_log_probabilities
        ratio = log_ratio.exp()
        advantage = batch.advantages[:, None].to(ratio.device)
        objective = torch.minimum(ratio * advantage, ratio.clamp(*CLIP_RANGE) * advantage)
        loss = -objective.mean(1).sum() / decision_count
        loss.backward()
        token_kl = (ratio - 1 - log_ratio).detach()
        return float(token_kl.mean(1).sum()) / decision_count
