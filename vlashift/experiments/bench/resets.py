"""Measures how many episodes are invalid under the harshest shifts, and whether a valid one hides what it needs.

`count` is the number of resets, which LIBERO's five suites share equally. Each draws a random mix of shifts at severity
1. Sight is judged from the renderer's masks, which are privileged, and not by the rays that a reset itself casts.
"""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import gymnasium as gym
import numpy as np

from vlashift import registry
from vlashift.core.condition import Condition
from vlashift.core.errors import UsageError
from vlashift.core.scene import MARK, Scene
from vlashift.envs import libero
from vlashift.experiments.progress import show_progress
from vlashift.experiments.results import statistics
from vlashift.wrappers import SwapRobot
from vlashift.wrappers.placement import names_in_goals

COUNT = 1000
RESETS_PER_TASK = 20
IMAGE_SIZE = 256
MIN_PIXELS = 20
"""An object counts as hidden if its mask has fewer pixels than this."""
SHARES = {
    "layout@1": 0.6,
    "camera@1": 0.6,
    "robot-pose@1": 0.4,
    "region-goal": 0.3,
    "false-premise:removed": 0.1,
    "color": 0.2,
    "light@1": 0.2,
    "background:texture@1": 0.05,
    "noise@1": 0.1,
    "paraphrase": 0.1,
}
"""The share of the resets in which each shift that keeps the model applies."""
DISTRACTOR_SHARE = 0.5
OTHER_ARM_SHARE = 0.3


def measure(resets: int, out: Path, assets: str | None) -> Iterator[str]:
    """Yield the shares of hidden objects and of invalid episodes, and then each reason for the latter.

    Args:
        resets: The count.
        out: Unused.
        assets: A folder that holds LIBERO's assets.
    """
    rng = np.random.default_rng(0)
    suites = [rng.permutation(task_ids) for task_ids in libero.suites().values()]
    rounds = math.ceil(resets / RESETS_PER_TASK / len(suites))
    task_ids = [str(suite[index % len(suite)]) for index in range(rounds) for suite in suites]
    task_ids = task_ids[: math.ceil(resets / RESETS_PER_TASK)]
    results: list[tuple[str, int]] = []
    for task_id in show_progress(task_ids, "tasks", len(task_ids)):
        results += _reset_task(task_id, min(RESETS_PER_TASK, resets - len(results)), rng, assets)

    pixel_counts = [pixels for reason, pixels in results if not reason]
    yield f"Valid, and an object is hidden: {statistics.format_count([count < MIN_PIXELS for count in pixel_counts])}"
    yield f"Invalid: {statistics.format_count([bool(reason) for reason, _ in results])}"
    yield f"The least that a needed object shows is {min(pixel_counts)} pixels of a {IMAGE_SIZE} px frame."
    for reason, count in Counter(reason for reason, _ in results if reason).most_common():
        yield f"{count:>4}  {reason}"


def _reset_task(task_id: str, count: int, rng: np.random.Generator, assets: str | None) -> Iterator[tuple[str, int]]:
    """Yield, for each of a task's resets, why it is invalid and how many pixels its least visible object has."""
    # These two shifts need a model of their own, so they are drawn once for the task.
    lasting = ["distractor@1"] if rng.random() < DISTRACTOR_SHARE else []
    if rng.random() < OTHER_ARM_SHARE:
        lasting.append(f"robot:{rng.choice(SwapRobot.variants[:-1])}")
    with closing(registry.make(task_id, assets=assets, cameras=[], renderer="fast", image_size=IMAGE_SIZE)) as base:
        for _ in range(count):
            condition = registry.parse_condition(lasting)
            for shift, share in SHARES.items():
                if rng.random() < share:
                    condition = _add_if_it_applies(base, condition, shift)
            _, info = registry.apply_shifts(base, condition).reset(seed=int(rng.integers(10**6)))
            yield info["invalid"], _least_pixels(base.scene)


def _add_if_it_applies(base: gym.Env, condition: Condition, shift: str) -> Condition:
    """Return a condition with one more shift, or as it was if the task or the other shifts rule that one out."""
    try:
        wider = condition + registry.parse_condition(shift)
        registry.apply_shifts(base, wider)
    except UsageError:
        return condition
    return wider


def _least_pixels(scene: Scene) -> int:
    """Return the size of the smallest mask among the objects that the goals name and that were not removed."""
    names = [name for name in names_in_goals(scene) if name in (*scene.things, MARK)]
    return min((int(mask.sum()) for mask in scene.masks(names=names).values()), default=IMAGE_SIZE**2)
