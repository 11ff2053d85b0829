"""The shipped grounder against the simulator's own masks and fingertips, on frames of the expert's episodes."""

import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from vlashift import registry
from vlashift.agents.loading import load_policy
from vlashift.core.policy import STOCK
from vlashift.experiments.datasets import viewing
from vlashift.experiments.datasets.expert_episodes import play_expert_episode
from vlashift.experiments.results import statistics
from vlashift.experiments.suites import HEADLINE_TASKS, VISUAL_SHIFTS
from vlashift.perception.detections import Detections, kind_of
from vlashift.perception.grounders import load_grounder
from vlashift.perception.grounders.oracle import Oracle

COUNT = 50
"""Episodes for each task and condition."""
FRAMES = 3
CASES = {"layout": ("none", *VISUAL_SHIFTS), "layout+robot:ur5e": ("none",)}


def errors(found: Detections, truth: Detections) -> tuple[float, float]:
    """The mean IoU of the things that show, and the fingertips' mean distance in pixels."""
    pairs = [(found.whole(kind), truth.whole(kind)) for kind in set(map(kind_of, truth.masks))]
    distance = min(np.linalg.norm(found.fingertips[::order] - truth.fingertips, axis=1).mean() for order in (1, -1))
    return float(np.mean([(a & b).sum() / (a | b).sum() for a, b in pairs if b.any()])), distance


def _episodes(task: str, physical: str, count: int, assets: str | None) -> Iterator[Any]:
    with closing(registry.make(task, physical, assets, cameras=[])) as env:
        seeds = iter(range(10 * count))
        for _ in range(count):
            yield next(
                filter(
                    None,
                    (play_expert_episode(env, registry.parse_condition(physical), seed, noise=0) for seed in seeds),
                )
            )


def measure(episodes: int, out: Path, assets: str | None) -> Iterator[str]:
    grounder, policy, seconds = load_grounder("learned"), load_policy("absvla"), []
    found: dict[str, list[np.ndarray]] = {}
    for task in HEADLINE_TASKS:
        for physical, looks in CASES.items():
            with closing(
                registry.make(task, assets=assets, cameras=["front"], renderer="fast", textures=STOCK)
            ) as base:
                for episode in list(_episodes(task, physical, episodes, assets)):
                    steps = np.linspace(0, len(episode.states) - 1, 2 * FRAMES + 1).astype(int)[1::2]
                    for look in looks:
                        frames = []
                        policy.reset(0)
                        for obs in viewing.replay_observations(
                            viewing.rebuild_env(base, episode, look), episode, steps
                        ):
                            frames.append(errors(grounder.find(obs["image"]), Oracle(base.scene).find()))
                            if look == "none":
                                started = time.perf_counter()
                                policy.act(obs)
                                seconds.append(time.perf_counter() - started)
                        found.setdefault(str(registry.parse_condition([physical, look])), []).append(
                            np.mean(frames, axis=0)
                        )

    yield f"{FRAMES} frames of 256 px from each episode. Brackets hold 95% intervals over episodes."
    yield f"{'condition':<28}{'episodes':>9}{'mask IoU':>24}{'fingertip error, px':>24}"
    for condition, its in found.items():
        iou, distance = map(statistics.unbounded_mean, np.array(its).T)
        yield f"{condition:<28}{len(its):>9}{iou.text('.3f'):>24}{distance.text('.1f'):>24}"
    median, slow = 1000 * np.percentile(seconds, [50, 95])
    yield f"Grounder and policy on one core: {median:.0f} ms a query, and under {slow:.0f} ms in 95% of {len(seconds)}."
