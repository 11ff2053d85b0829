"""Memory over a long run, and the time that the harness adds to the simulator's and the policy's."""

import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import gymnasium as gym
import numpy as np
import psutil

from vlashift.experiments.bench.shared import PUT
from vlashift.experiments.evaluation import evaluate

COUNT = 2000
"""Episodes."""
STEPS = 10
CONDITIONS = ("none", "color+light+camera")


class _Watcher:
    """A random policy that also clocks the environment, and weighs the process, from inside the run."""

    def __init__(self) -> None:
        self.inside, self.moments = 0.0, list[tuple[float, float, int]]()

    def _clocked(self, call: Any) -> Any:
        def clocked(*arguments: Any, **options: Any) -> Any:
            started = time.perf_counter()
            result = call(*arguments, **options)
            self.inside += time.perf_counter() - started
            return result

        return clocked

    def bind(self, env: gym.Env) -> None:
        if "step" not in (methods := vars(env.unwrapped)):
            methods.update(step=self._clocked(env.unwrapped.step), reset=self._clocked(env.unwrapped.reset))

    def reset(self, seed: int) -> None:
        self._rng = np.random.default_rng(seed)
        self.moments.append((time.perf_counter(), self.inside, psutil.Process().memory_info().rss))

    def act(self, obs: Any) -> np.ndarray:
        return self._rng.uniform(-1, 1, 7)


def measure(episodes: int, out: Path, assets: str | None) -> Iterator[str]:
    watcher, each = _Watcher(), -(-episodes // len(CONDITIONS))
    with TemporaryDirectory(dir=out) as folder:
        evaluate(watcher, PUT, CONDITIONS, each, max_steps=STEPS, renderer="fast", assets=assets, out=folder)
    clock, inside, memory = np.array(watcher.moments).T
    yield f"{len(clock)} episodes of {STEPS} steps with two 256 px cameras, under {' then '.join(CONDITIONS)}."
    for index in np.linspace(0, len(clock) - 1, 6).astype(int):
        yield f"memory at reset {index + 1}: {memory[index] / 1e6:.0f} MB"
    yield f"The harness and the wrappers add {np.ptp(clock) / np.ptp(inside) - 1:.1%} to the time in the simulator."
