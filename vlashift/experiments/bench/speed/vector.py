"""Measures the memory and the speed of `make_vec`, beside `AsyncVectorEnv` with a process for each environment.

`count` is the number of rounds.
"""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from gymnasium.vector import AsyncVectorEnv, VectorEnv
from loky import ProcessPoolExecutor

from vlashift import registry
from vlashift.experiments.bench.shared import PUT_TASK
from vlashift.experiments.bench.speed.workloads import format_ratios, record_workloads
from vlashift.vector import make_vec

COUNT = 5
THREADS = 2
IMAGE_SIZE = 128
RACE_SIZE = 16
"""The number of environments with which threads and processes are compared."""
SIZES = (8, 64, 128)
STEPS_AT_EACH_SIZE = 16
RESETS = 2000


def measure(rounds: int, out: Path, assets: str | None) -> Iterator[str]:
    """Yield the speed beside processes, the cost of a step and the memory at each size, and the memory over resets.

    Args:
        rounds: The count.
        out: Unused.
        assets: A folder that holds LIBERO's assets.
    """
    options = {"task": PUT_TASK, "assets": assets, "renderer": "fast", "image_size": IMAGE_SIZE}
    with closing(registry.make(PUT_TASK, assets=assets, cameras=[])) as env:
        workloads = record_workloads(env)
    yield f"make_vec on {THREADS} threads, with two {IMAGE_SIZE} px fast cameras; medians of {rounds} rounds."
    yield from _race(options, workloads, rounds)
    # A process of its own makes the memory that of these environments alone.
    with ProcessPoolExecutor(1) as process:
        yield from process.submit(_measure_sizes, options, workloads["random actions"], rounds).result()


def _race(options: dict[str, Any], workloads: dict[str, np.ndarray], rounds: int) -> Iterator[str]:
    """Yield our steps a second on each workload, and their ratio to those of `AsyncVectorEnv`."""
    with ExitStack() as stack:
        threads = stack.enter_context(closing(make_vec(RACE_SIZE, threads=THREADS, **options)))
        threads.reset(seed=0)
        makers = [partial(registry.make, **options)] * RACE_SIZE
        processes = stack.enter_context(closing(AsyncVectorEnv(makers, context="spawn")))
        for workload, actions in workloads.items():
            turns = [[_time_step(envs, actions) for envs in (threads, processes)] for _ in range(rounds)]
            ours, theirs = np.transpose(turns)
            yield (
                f"{workload}, {RACE_SIZE} envs: {1 / np.median(ours):.0f} steps a second, which is "
                f"{format_ratios(theirs / ours)} times AsyncVectorEnv's"
            )


def _measure_sizes(options: dict[str, Any], actions: np.ndarray, rounds: int) -> list[str]:
    """Return lines that give the memory and the cost of a step at each size, and the memory over many resets."""
    lines = []
    memory = {}
    for size in SIZES:
        with closing(make_vec(size, threads=THREADS, **options)) as envs:
            seconds = np.median([_time_step(envs, actions[:STEPS_AT_EACH_SIZE]) for _ in range(rounds)])
            memory[size] = _megabytes()
            lines.append(f"{size} envs: {1000 * seconds:.2f} ms for each env's step, and {memory[size]:.0f} MB in all")
            if size == min(SIZES):
                lines.append(_describe_resets(envs))
    further = (memory[max(SIZES)] - memory[min(SIZES)]) / (max(SIZES) - min(SIZES))
    return [*lines, f"Each further env takes {further:.1f} MB."]


def _describe_resets(envs: VectorEnv) -> str:
    """Reset the environments many times, and say how much memory the process holds along the way."""
    memory = []
    for _ in range(RESETS // envs.num_envs):
        envs.reset()
        memory.append(_megabytes())
    samples = ", ".join(f"{part[-1]:.0f}" for part in np.array_split(memory, 5))
    return f"  after each fifth of {RESETS} resets: {samples} MB"


def _time_step(envs: VectorEnv, actions: np.ndarray) -> float:
    """Return the seconds for each sub-environment's step, when all of them play the same episode."""
    envs.reset(seed=[0] * envs.num_envs)  # type: ignore[arg-type]
    started = time.perf_counter()
    for action in actions:
        envs.step(np.tile(action, (envs.num_envs, 1)))
    return (time.perf_counter() - started) / len(actions) / envs.num_envs


def _megabytes() -> float:
    """Return this process's memory. On Linux, a page that several environments map counts once."""
    memory = psutil.Process().memory_full_info()
    return getattr(memory, "pss", memory.rss) / 1e6
