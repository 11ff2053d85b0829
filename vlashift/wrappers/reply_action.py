"""The wrapper that lets a policy with a flat action refuse or clarify."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from vlashift.core.errors import UsageError
from vlashift.core.replies import Clarify, Refuse
from vlashift.core.state import Restorable
from vlashift.core.task import Task
from vlashift.language.vocabulary import KINDS, kinds_of, usual_noun
from vlashift.rewards.replies import ReplyReward
from vlashift.wrappers.shift import Info, Step


class ReplyInAction(gym.Wrapper, gym.utils.RecordConstructorArgs, Restorable):
    """Put the reply into a flat action, so that RL can learn it.

    The motion comes first. After it stands one score for acting, one for refusing, and one for suggesting each of
    `nouns`. The highest score wins.

    Args:
        env: An environment with a `Box` action space that takes replies, usually one under `FalsifyPremise`.
        nouns: The objects that the policy can suggest. The default is every noun that vlashift knows, in
            alphabetical order, and then those of the task's own objects.
        reply_reward: What a wrong reply, or acting on a false premise, costs. A right reply to the opening prompt earns
            as much. A later one earns nothing, so that stalling for more false prompts never pays.

    Example:
        >>> import gymnasium as gym
        >>> from vlashift.wrappers import ReplyInAction
        >>> env = ReplyInAction(gym.make("vlashift/Robosuite-v0", shifts=["false-premise"]), nouns=["cube", "can"])
        >>> env.action_space.shape  # 7 for the motion, then act, refuse, "cube" and "can"
        (11,)
    """

    def __init__(self, env: gym.Env, nouns: Sequence[str] | None = None, reply_reward: float = 1.0) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, nouns=nouns, reply_reward=reply_reward)
        gym.Wrapper.__init__(self, env)
        motion_space = env.action_space
        if not isinstance(motion_space, spaces.Box):
            raise UsageError(f"ReplyInAction needs a Box action space, not {motion_space}")
        if isinstance(nouns, str):
            raise UsageError(f"nouns must be a list, such as [{nouns!r}]")
        self.nouns = _default_nouns(env) if nouns is None else list(nouns)
        # None stands for acting.
        self._replies = [None, Refuse(), *(Clarify(f"Do you mean the {noun}?", noun) for noun in self.nouns)]
        self._motion_shape = motion_space.shape
        self._reply_reward = reply_reward
        self._score_reply = ReplyReward()
        max_scores = np.ones(len(self._replies), np.float32)
        self.action_space = spaces.Box(
            np.append(motion_space.low, -max_scores), np.append(motion_space.high, max_scores)
        )

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """Start an episode.

        Args:
            seed: The episode's seed.
            options: The options for the inner environment's reset.

        Returns:
            The inner environment's observation and info.
        """
        self._score_reply = ReplyReward()
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Step:
        """Move or reply, whichever has the highest score.

        Args:
            action: One vector of the flattened motion and then the scores.

        Returns:
            Gymnasium's five values, with the reply's gain or cost added to the reward.
        """
        action = np.asarray(action)
        if action.shape != self.action_space.shape or not np.isfinite(action).all():
            raise UsageError(
                f"the action must be finite and of shape {self.action_space.shape}; its shape is {action.shape}"
            )
        motion, scores = np.split(action, [-len(self._replies)])
        reply = self._replies[scores.argmax()]
        answer = motion.reshape(self._motion_shape) if reply is None else reply
        obs, reward, terminated, truncated, info = self.env.step(answer)
        bonus = self._score_reply(reply is not None, info) * self._reply_reward
        return obs, float(reward) + bonus, terminated, truncated, info


def _default_nouns(env: gym.Env) -> list[str]:
    """Return the usual noun of every kind that vlashift knows, and then of the task's other kinds."""
    task = getattr(env.unwrapped, "task", None)
    own_kinds = kinds_of(task.things) if isinstance(task, Task) else []
    return list(dict.fromkeys([*sorted(map(usual_noun, KINDS)), *sorted(map(usual_noun, own_kinds))]))
