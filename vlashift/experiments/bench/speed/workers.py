"""Times an evaluation of a small batched torch policy with its workers on threads, and in processes.

`count` is the number of workers, each of which plays two episodes.
"""

import os
import time
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import psutil
import torch
from loky import ProcessPoolExecutor

from vlashift.agents.processes import exit_with_parent
from vlashift.core.policy import Observation
from vlashift.experiments.bench.shared import PUT_TASK
from vlashift.experiments.evaluation import evaluate
from vlashift.experiments.rollout import pool

COUNT = 16
MAX_STEPS = 120


class SmallPolicy:
    """An untrained convolutional network that gives chunks of 8 actions.

    Attributes:
        batch_sizes: The size of each batch so far.
    """

    image_size = 128

    def __init__(self) -> None:
        torch.manual_seed(0)
        layers = [torch.nn.Conv2d(6, 16, 8, 4), torch.nn.ReLU(), torch.nn.Conv2d(16, 32, 4, 4), torch.nn.Flatten()]
        self._network = torch.nn.Sequential(*layers, torch.nn.Linear(32 * 7 * 7, 8 * 7), torch.nn.Tanh())
        self.batch_sizes: list[int] = []

    def act_batch(self, observations: list[Observation]) -> Any:
        """Return a chunk for each observation."""
        self.batch_sizes.append(len(observations))
        images = np.stack([np.dstack([obs["image"], obs["wrist_image"]]) for obs in observations])
        with torch.inference_mode():
            return self._network(torch.from_numpy(images).permute(0, 3, 1, 2) / 255).reshape(-1, 8, 7)


def measure(workers: int, out: Path, assets: str | None) -> Iterator[str]:
    """Yield the time, the peak memory and the mean batch of each way, from a fresh process.

    Args:
        workers: The count.
        out: Unused.
        assets: A folder that holds LIBERO's assets.
    """
    yield f"{2 * workers} episodes of {MAX_STEPS} steps on {workers} workers, with two 128 px fast cameras."
    for way, threaded_cores in (("threads", workers), ("processes", 0)):
        with ProcessPoolExecutor(1, initializer=exit_with_parent, initargs=(os.getpid(),)) as process:
            result = process.submit(_evaluate, workers, threaded_cores, assets)
            peak = 0.0
            while not wait([result], timeout=1).done:
                peak = max(peak, _megabytes_of_children())
        yield f"{way}: {result.result()}, {peak:.0f} MB at the peak"


def _evaluate(workers: int, threaded_cores: int, assets: str | None) -> str:
    """Run the evaluation, and describe its time and its batches."""
    pool.MAX_THREADED_CORES = threaded_cores
    policy = SmallPolicy()
    started = time.perf_counter()
    cpu_before = sum(psutil.Process().cpu_times()[:4])
    with TemporaryDirectory() as folder:
        options: dict[str, Any] = {"max_steps": MAX_STEPS, "renderer": "fast", "assets": assets, "out": folder}
        evaluate(policy, PUT_TASK, episodes=2 * workers, workers=workers, **options)
    seconds = time.perf_counter() - started
    cpu_seconds = sum(psutil.Process().cpu_times()[:4]) - cpu_before
    return f"{seconds:.0f} s, {cpu_seconds:.0f} s of CPU, a mean batch of {np.mean(policy.batch_sizes):.1f}"


def _megabytes_of_children() -> float:
    """Return the memory of all processes below this one. On Linux, a page that several of them map counts once."""
    total = 0
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            memory = child.memory_full_info()
            total += getattr(memory, "pss", memory.rss)
    return total / 1e6
