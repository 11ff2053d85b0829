"""Steps many environments at once, on the threads of one process."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, TypeVar

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

from vlashift.core.errors import UsageError

T = TypeVar("T")


class EnvThreads:
    """Runs a function for each of several environments, on a pool of threads.

    Args:
        count: The number of environments.
        threads: The number of threads.
        is_pinned: Whether each environment must keep to one thread, as its OpenGL context must. Otherwise whichever
            thread is free takes the next, so that a reset holds up no other environment.
    """

    def __init__(self, count: int, threads: int, is_pinned: bool) -> None:
        self._count = count
        sizes = [1] * threads if is_pinned else [threads]
        self._pools = [ThreadPoolExecutor(size, "vlashift-env") for size in sizes]
        self._is_warm = False

    def map(self, function: Callable[[int], T], indices: Iterable[int] | None = None) -> list[T]:
        """Call a function with each environment's index, and return the results in order.

        Args:
            function: The function. If it raises, the first error is raised once all calls have ended.
            indices: The environments. The default is all of them.
        """
        if not self._pools:
            raise UsageError("these environments are closed")
        futures = []
        for index in range(self._count) if indices is None else indices:
            futures.append(self._pools[index % len(self._pools)].submit(function, index))
            if not self._is_warm:
                # The first call imports the simulator and compiles its code, which two threads must not do at once.
                futures[0].result()
                self._is_warm = True
        wait(futures)
        return [future.result() for future in futures]

    def close(self, envs: Sequence[gym.Env]) -> None:
        """Close each environment in its own thread, and end the threads. A second call does nothing."""
        if self._pools:
            self.map(lambda index: envs[index].close())
        while self._pools:
            self._pools.pop().shutdown()


class ThreadedVectorEnv(VectorEnv):
    """A Gymnasium vector environment whose sub-environments share a process. `vlashift.make_vec` builds it.

    It gives what `SyncVectorEnv` would, with any number of threads.

    Args:
        envs: The sub-environments, which must have the same spaces.
        threads: The threads that run them.
        autoreset_mode: When a sub-environment whose episode has ended is reset.

    Attributes:
        envs: The sub-environments.
    """

    def __init__(self, envs: Sequence[gym.Env], threads: EnvThreads, autoreset_mode: AutoresetMode) -> None:
        self.envs = list(envs)
        self.num_envs = len(envs)
        self.autoreset_mode = autoreset_mode
        self.metadata = envs[0].metadata | {"autoreset_mode": autoreset_mode}
        self.render_mode = envs[0].render_mode
        self.single_action_space = envs[0].action_space
        self.single_observation_space = envs[0].observation_space
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self._threads = threads
        self._observations: list[Any] = [None] * self.num_envs
        self._has_ended = np.zeros(self.num_envs, bool)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Reset the sub-environments.

        Args:
            seed: A number, which gives sub-environment `i` the seed `seed + i`, or a seed for each.
            options: The options of each reset. With `reset_mask`, a boolean for each sub-environment, only those that
                it marks are reset, and the others repeat their latest observations.

        Returns:
            The batched observations and infos.
        """
        options = dict(options or {})
        mask = np.asarray(options.pop("reset_mask", np.ones(self.num_envs, bool)))
        if mask.dtype != bool or mask.shape != (self.num_envs,):
            raise UsageError(f"reset_mask needs {self.num_envs} booleans, not {mask.dtype} of shape {mask.shape}")
        if self._observations[0] is None and not mask.all():
            raise UsageError("the first reset must be of every environment, so leave out reset_mask")
        seeds = self._seeds(seed)
        indices = np.flatnonzero(mask).tolist()

        def reset_one(index: int) -> dict[str, Any]:
            self._observations[index], info = self.envs[index].reset(seed=seeds[index], options=options or None)
            self._has_ended[index] = False
            return info

        infos = self._threads.map(reset_one, indices)
        return self._batch_observations(), self._batch_infos(indices, infos)

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        """Step every sub-environment.

        Args:
            actions: A batch that fits `action_space`, or a list with an action or a reply for each sub-environment.

        Returns:
            The batched observations, rewards, terminations, truncations and infos.

        Raises:
            UsageError: If the batch has the wrong length or holds NaN or infinity. No sub-environment has then moved.
        """
        if self._observations[0] is None:
            raise gym.error.ResetNeeded("call reset() before step()")
        if self.autoreset_mode == AutoresetMode.DISABLED and self._has_ended.any():
            ended = np.flatnonzero(self._has_ended).tolist()
            raise gym.error.ResetNeeded(f"environments {ended} have ended; reset them with options['reset_mask']")
        single_actions = self._unbatch(actions)
        results = self._threads.map(lambda index: self._step_one(index, single_actions[index]))
        rewards, terminations, truncations, infos = zip(*results, strict=True)
        return (
            self._batch_observations(),
            np.array(rewards, float),
            np.array(terminations, bool),
            np.array(truncations, bool),
            self._batch_infos(range(self.num_envs), infos),
        )

    def render(self) -> tuple[Any, ...]:
        """Render each sub-environment."""
        return self.call("render")

    def call(self, name: str, *arguments: Any, **options: Any) -> tuple[Any, ...]:
        """Call a method of each sub-environment, or read an attribute.

        Args:
            name: The method or attribute, of the environment or of one of its wrappers.
            *arguments: The method's positional arguments.
            **options: Its keyword arguments.
        """

        def call_one(index: int) -> Any:
            value = self.envs[index].get_wrapper_attr(name)
            return value(*arguments, **options) if callable(value) else value

        return tuple(self._threads.map(call_one))

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """Read an attribute of each sub-environment."""
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """Set an attribute of each sub-environment.

        Args:
            name: The attribute.
            values: A list or tuple with a value for each, or one value for all.
        """
        values = values if isinstance(values, list | tuple) else [values] * self.num_envs
        for env, value in zip(self.envs, self._one_each("values", values), strict=True):
            env.set_wrapper_attr(name, value)

    def get_state(self) -> tuple[Any, ...]:
        """Save each sub-environment's episode, for `set_state`."""
        return tuple(zip(self.call("get_state"), self._observations, self._has_ended.tolist(), strict=True))

    def set_state(self, states: Sequence[Any]) -> Any:
        """Put each sub-environment at a saved moment, and return the batched observations of those moments.

        Args:
            states: One item of what `get_state` returned for each sub-environment. An item may be repeated, to try
                several actions from one moment.
        """
        states = self._one_each("states", states)

        def restore_one(index: int) -> None:
            state, self._observations[index], self._has_ended[index] = states[index]
            self.envs[index].get_wrapper_attr("set_state")(state)

        self._threads.map(restore_one)
        return self._batch_observations()

    def close_extras(self, **options: Any) -> None:
        """Close the sub-environments, and end the threads."""
        self._threads.close(self.envs)

    def __del__(self) -> None:
        # Older Gymnasium closes here, which would wait for threads that may have ended, or be the one that collects.
        pass

    def _step_one(self, index: int, action: Any) -> tuple[Any, bool, bool, dict[str, Any]]:
        """Step one sub-environment, or reset it as the autoreset mode says. Return all but its observation."""
        env = self.envs[index]
        if self._has_ended[index]:
            self._observations[index], info = env.reset()
            self._has_ended[index] = False
            return 0.0, False, False, info
        obs, reward, terminated, truncated, info = env.step(action)
        if (terminated or truncated) and self.autoreset_mode == AutoresetMode.SAME_STEP:
            final = {"final_obs": obs, "final_info": info}
            obs, info = env.reset()
            info = final | info
        else:
            self._has_ended[index] = terminated or truncated
        self._observations[index] = obs
        return reward, terminated, truncated, info

    def _seeds(self, seed: int | Sequence[int | None] | None) -> Sequence[int | None]:
        """Return the seed of each sub-environment."""
        if seed is None:
            return [None] * self.num_envs
        if isinstance(seed, int | np.integer):
            return range(int(seed), int(seed) + self.num_envs)
        return [None if one is None else int(one) for one in self._one_each("seeds", seed)]

    def _unbatch(self, actions: Any) -> Sequence[Any]:
        """Return the action of each sub-environment."""
        if isinstance(actions, dict):
            actions = list(iterate(self.action_space, actions))
        for index, action in enumerate(self._one_each("actions", actions)):
            if isinstance(action, np.ndarray) and action.dtype.kind == "f" and not np.isfinite(action).all():
                raise UsageError(f"the action of environment {index} holds NaN or infinity")
        return actions

    def _one_each(self, what: str, values: Sequence[T]) -> Sequence[T]:
        """Return values, after checking that there is one for each sub-environment."""
        if len(values) != self.num_envs:
            raise UsageError(f"{self.num_envs} environments need {self.num_envs} {what}, not {len(values)}")
        return values

    def _batch_observations(self) -> Any:
        """Stack the latest observations into new arrays."""
        space = self.single_observation_space
        batch: Any = create_empty_array(space, self.num_envs, np.empty)
        return concatenate(space, self._observations, batch)

    def _batch_infos(self, indices: Iterable[int], infos: Iterable[dict[str, Any]]) -> dict[str, Any]:
        """Merge the infos of some sub-environments, in Gymnasium's form."""
        batched: dict[str, Any] = {}
        for index, info in zip(indices, infos, strict=True):
            batched = self._add_info(batched, info, index)
        return batched
