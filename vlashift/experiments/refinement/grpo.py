"""GRPO after SimpleVLA-RL, with milestone scores in place of success.

The episodes of a group share a start state. Each decision takes its episode's advantage: the return, less the group's
mean, over the group's standard deviation. There is no critic, and no KL or entropy term.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from vlashift.agents.experience import Experience
from vlashift.agents.learned.regressor import Regressor
from vlashift.agents.refined.lora import Lora
from vlashift.core.networks import Batch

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
        self._model = policy.model
        self._weights = list(policy.adapter.parameters())
        is_small = isinstance(self._model, Regressor)
        self._micro_batch_size = 256 if is_small else 2
        self._optimizer = torch.optim.Adam(self._weights, lr=1e-3 if is_small else 1e-4)
        self.parts: list[Any] = [policy.adapter, self._optimizer]

    def update(self, groups: Sequence[Sequence[Experience]]) -> dict[str, float]:
        """Learn from groups of episodes.

        Returns:
            `groups_kept`, the number of groups whose returns differed, and `kl`, the last estimate of how far the
            policy moved. If there was nothing to learn from, there is no `kl`.
        """
        decisions = []
        groups_kept = 0
        for group in filter(None, groups):
            advantages = group_advantages([episode.total for episode in group])
            if advantages is None:
                continue
            groups_kept += 1
            for episode, advantage in zip(group, advantages, strict=True):
                decisions += [decision | {"advantage": np.float32(advantage)} for decision in episode.decisions]
        if not decisions:
            return {"groups_kept": 0}
        return {"groups_kept": groups_kept, "kl": self._optimise(decisions)}

    def _optimise(self, decisions: list[dict[str, Any]]) -> float:
        """Take one step for each epoch, over all the decisions, and return the last estimate of the KL divergence."""
        size = self._micro_batch_size
        batches = [self._collate(decisions[start : start + size]) for start in range(0, len(decisions), size)]
        for _ in range(EPOCHS):
            self._optimizer.zero_grad()
            kl = sum(self._accumulate_gradient(batch, len(decisions)) for batch in batches)
            if kl > MAX_KL:
                break
            torch.nn.utils.clip_grad_norm_(self._weights, MAX_GRADIENT_NORM)
            self._optimizer.step()
        return kl

    def _collate(self, decisions: list[dict[str, Any]]) -> Batch:
        """Stack decisions into a batch on the model's device."""
        columns = {key: np.array([decision[key] for decision in decisions]) for key in decisions[0]}
        batch = self._model.inputs(columns["image"], columns["text"].tolist(), columns["state"])
        batch |= {key: torch.from_numpy(columns[key]) for key in ("drawn", "advantage")}
        return {key: tensor.to(self._weights[0].device) for key, tensor in batch.items()}

    def _accumulate_gradient(self, batch: Batch, decision_count: int) -> float:
        """Add the batch's share of the gradient, and return its share of the KL divergence."""
        log_probabilities = self._model.log_probabilities(batch)
        # In the first epoch, the weights are still those that played.
        old_log_probabilities = batch.setdefault("old_log_probabilities", log_probabilities.detach())
        log_ratio = log_probabilities - old_log_probabilities
        ratio = log_ratio.exp()
        advantage = batch["advantage"][:, None]
        objective = torch.minimum(ratio * advantage, ratio.clamp(*CLIP_RANGE) * advantage)
        loss = -objective.mean(1).sum() / decision_count
        loss.backward()
        token_kl = (ratio - 1 - log_ratio).detach()
        return float(token_kl.mean(1).sum()) / decision_count
