"""DSRL (arXiv 2506.15799): a small network steers a flow or diffusion policy by the noise that it starts from.

The paper's network replaces that noise. Ours adds to it, so that an untrained adapter is the base itself.
"""

from typing import Any

import numpy as np

from vlashift.agents.refined.methods import innermost
from vlashift.agents.refined.residual import REFUSAL, Residual
from vlashift.core.actions import check_actions
from vlashift.core.policy import Observation
from vlashift.core.replies import Reply, read_answer

MAX_NOISE_OFFSET = 3
"""The largest offset, in standard deviations of the noise."""


class Steering(Residual):
    """A frozen policy, whose starting noise gets a learned offset. The offset is the same for each action of a chunk.

    It must be chosen before the base answers, so the network sees the base's last answer in place of its next.
    """

    asks_base_plainly = False

    def _clear_episode_state(self) -> None:
        """Forget the last episode, and the base's last answer in it."""
        super()._clear_episode_state()
        self._last_actions = np.zeros((1, len(self._max_offset)))

    def act(self, obs: Observation) -> Any:
        """Return the adapter's own refusal, or what the base answers from the steered noise."""
        if self._decide_if_due(obs, self._last_actions):
            return REFUSAL
        obs = self.for_base(obs)
        offset = self._offset_scale * MAX_NOISE_OFFSET * self._output[: len(self._max_offset)]
        answer = (
            read_answer(innermost(self.base.source).act_steered(obs, offset)) if offset.any() else self.base.act(obs)
        )
        if not isinstance(answer, Reply):
            self._last_actions = self._preset.convert_actions(check_actions(answer, None, self.control))
            self._steps_held += len(self._last_actions)
        return answer
