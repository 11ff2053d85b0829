from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from vlashift.core.errors import UsageError
from vlashift.core.replies import Clarify, Refuse
from vlashift.language.vocabulary import KINDS
from vlashift.rewards.replies import ReplyReward
from vlashift.wrappers.shift import Info, Step


class ReplyInAction(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Puts the reply into a flat action, so that RL can learn it.

    The motion comes first. After it stands one score for acting, one for refusing, and one for suggesting each of
    `nouns`; the highest wins. A right reply earns `reply_reward`, and any other reply, or acting on a false premise,
    costs as much.
    """

    def __init__(self, env: gym.Env, nouns: Sequence[str] | None = None, reply_reward: float = 1.0) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, nouns=nouns, reply_reward=reply_reward)
        gym.Wrapper.__init__(self, env)
        if not isinstance(motion := env.action_space, spaces.Box):
            raise UsageError(f"ReplyInAction needs a Box action space, not {motion}")
        self.nouns = sorted({kind.nouns[0] for kind in KINDS.values()}) if nouns is None else list(nouns)
        self._replies = [None, Refuse(), *(Clarify(f"Do you mean the {noun}?", noun) for noun in self.nouns)]
        self._motion_shape, self._reply_reward, ones = (
            motion.shape,
            reply_reward,
            np.ones(len(self._replies), np.float32),
        )
        self.action_space = spaces.Box(np.append(motion.low, -ones), np.append(motion.high, ones))

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        self._earned = ReplyReward()
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Step:
        action = np.asarray(action)
        if action.shape != self.action_space.shape or not np.isfinite(action).all():
            raise UsageError(
                f"the action must be finite and of shape {self.action_space.shape}; its shape is {action.shape}"
            )
        motion, scores = np.split(action, [-len(self._replies)])
        reply = self._replies[scores.argmax()]
        obs, reward, terminated, truncated, info = self.env.step(reply or motion.reshape(self._motion_shape))
        return obs, float(reward) + self._earned(bool(reply), info) * self._reply_reward, terminated, truncated, info
