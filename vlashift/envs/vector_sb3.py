"""Stable-Baselines3's `VecEnv`, on the threads of one process."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import gymnasium as gym
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv

from vlashift.envs.vector import EnvThreads


class ThreadedVecEnv(DummyVecEnv):
    """A `DummyVecEnv` that steps its environments side by side. `vlashift.make_sb3_vec` builds it.

    Args:
        envs: The environments. Each gets a `Monitor`, which logs its returns.
        threads: The threads that run them.
    """

    def __init__(self, envs: Sequence[gym.Env], threads: EnvThreads) -> None:
        super().__init__([partial(Monitor, env) for env in envs])
        self._threads = threads

    def reset(self) -> Any:
        """Reset every environment, with the seeds and options that were set for it."""
        self._threads.map(lambda index: self._reset_one(index, self._seeds[index], self._options[index] or None))
        self._reset_seeds()
        self._reset_options()
        return self._obs_from_buf()

    def step_wait(self) -> Any:
        """Step every environment, and reset at once each one whose episode ends."""
        infos = self._threads.map(self._step_one)
        return self._obs_from_buf(), self.buf_rews.copy(), self.buf_dones.copy(), infos

    def get_images(self) -> Sequence[Any]:
        """Render each environment."""
        return self._threads.map(lambda index: self.envs[index].render())

    def close(self) -> None:
        """Close the environments, and end the threads."""
        self._threads.close(self.envs)

    def _reset_one(self, index: int, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        """Reset one environment, and store its observation."""
        obs, self.reset_infos[index] = self.envs[index].reset(seed=seed, options=options)
        self._save_obs(index, obs)

    def _step_one(self, index: int) -> dict[str, Any]:
        """Step one environment, store its results, and return its info."""
        obs, self.buf_rews[index], terminated, truncated, info = self.envs[index].step(self.actions[index])
        self.buf_dones[index] = terminated or truncated
        info["TimeLimit.truncated"] = truncated and not terminated
        if terminated or truncated:
            info["terminal_observation"] = obs
            self._reset_one(index)
        else:
            self._save_obs(index, obs)
        return info
