"""Measures memory over a long run, and the time that the harness adds to the simulator's and the policy's.

`count` is the number of episodes, which the conditions share equally.
"""

import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import psutil

from vlashift.core.policy import Observation
from vlashift.experiments.bench.shared import PUT_TASK
from vlashift.experiments.evaluation import evaluate

COUNT = 2000
STEPS = 10
CONDITIONS = ("none", "color+light+camera")
MEMORY_LINES = 6
"""The number of evenly spaced resets at which memory is printed."""


class _Sample(NamedTuple):
    """The wall clock, the time spent in the simulator so far, and the process's resident memory, at one reset."""

    clock_seconds: float
    simulator_seconds: float
    memory_bytes: int


class _ProfilingPolicy:
    """A random policy that also times the environment, and samples the process's memory, from inside the run."""

    def __init__(self) -> None:
        self.samples: list[_Sample] = []
        self._simulator_seconds = 0.0

    def bind(self, env: gym.Env) -> None:
        """Time the unwrapped environment's `step` and `reset`, unless an earlier episode has seen to that."""
        attributes = vars(env.unwrapped)
        if "step" not in attributes:
            attributes["step"] = self._timed(env.unwrapped.step)
            attributes["reset"] = self._timed(env.unwrapped.reset)

    def reset(self, seed: int) -> None:
        """Start an episode, and take a sample."""
        self._rng = np.random.default_rng(seed)
        self.samples.append(_Sample(time.perf_counter(), self._simulator_seconds, psutil.Process().memory_info().rss))

    def act(self, obs: Observation) -> np.ndarray:
        """Return a random action."""
        return self._rng.uniform(-1, 1, 7)

    def _timed(self, method: Callable[..., Any]) -> Callable[..., Any]:
        """Wrap a method, so that its time counts as the simulator's."""

        def timed_method(*arguments: Any, **options: Any) -> Any:
            started = time.perf_counter()
            result = method(*arguments, **options)
            self._simulator_seconds += time.perf_counter() - started
            return result

        return timed_method


def measure(episodes: int, out: Path, assets: str | None) -> Iterator[str]:
    """Play many short episodes, and yield the memory along the way and the harness's overhead.

    Args:
        episodes: The count.
        out: The folder in which the run is stored while it lasts.
        assets: A folder that holds LIBERO's assets.
    """
    policy = _ProfilingPolicy()
    episodes_each = math.ceil(episodes / len(CONDITIONS))
    with TemporaryDirectory(dir=out) as folder:
        evaluate(
            policy, PUT_TASK, CONDITIONS, episodes_each, max_steps=STEPS, renderer="fast", assets=assets, out=folder
        )
    resets = len(policy.samples)
    clock_seconds, simulator_seconds, memory_bytes = np.array(policy.samples).T
    yield f"{resets} episodes of {STEPS} steps with two 256 px cameras, under {' then '.join(CONDITIONS)}."
    for index in np.linspace(0, resets - 1, MEMORY_LINES).astype(int):
        yield f"memory at reset {index + 1}: {memory_bytes[index] / 1e6:.0f} MB"
    overhead = np.ptp(clock_seconds) / np.ptp(simulator_seconds) - 1
    yield f"The harness and the wrappers add {overhead:.1%} to the time in the simulator."
