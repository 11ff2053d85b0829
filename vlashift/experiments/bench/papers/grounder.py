"""Compares the shipped grounder with the simulator's own masks and fingertips, on frames of the expert's episodes.

`count` is the number of episodes for each task and condition.
"""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from vlashift import registry
from vlashift.agents.loaded import LoadedPolicy
from vlashift.agents.loading import load_policy
from vlashift.envs import catalog
from vlashift.envs.env import ManipulationEnv
from vlashift.experiments.bench.shared import successful_episodes
from vlashift.experiments.datasets import viewing
from vlashift.experiments.datasets.files import Demonstration
from vlashift.experiments.results import statistics
from vlashift.experiments.suites import LIBERO_SUITES
from vlashift.perception.detections import Detections, Grounder, kind_of
from vlashift.perception.grounders import load_grounder
from vlashift.perception.grounders.oracle import OracleGrounder

COUNT = 1
FRAMES_PER_EPISODE = 3
MAX_SEEDS_PER_EPISODE = 10
"""The expert may try this many seeds for each successful episode that is wanted."""
VISUAL_SHIFTS = ("camera", "background:texture", "light", "color")
CONDITIONS = {
    "layout": (LIBERO_SUITES, ("none", *VISUAL_SHIFTS)),
    "layout+distractor": (LIBERO_SUITES, ("none",)),
    "layout+robot:ur5e": (["libero_goal"], ("none",)),
}
"""For each condition that the expert plays under, its tasks and the visual shifts that its episodes are drawn under."""


def measure(episodes: int, out: Path, assets: str | None) -> Iterator[str]:
    """Yield the grounder's mask IoU and fingertip error under each condition, and the time of a query of `absvla`.

    Args:
        episodes: The count.
        out: Unused.
        assets: A folder that holds LIBERO's assets.
    """
    grounder = load_grounder("learned")
    policy = load_policy("absvla")
    scores_by_condition = defaultdict(list)
    query_seconds = []
    for physical_shifts, (tasks, visual_shifts) in CONDITIONS.items():
        for task in catalog.resolve_task_ids(tasks):
            base = registry.make(task, assets=assets, cameras=["front"], renderer="fast")
            with closing(base):
                for episode in _play_expert(task, physical_shifts, episodes, assets):
                    for visual_shift in visual_shifts:
                        scores, seconds = _score_episode(grounder, policy, base, episode, visual_shift)
                        condition = registry.parse_condition([physical_shifts, visual_shift])
                        scores_by_condition[str(condition)].append(scores)
                        query_seconds += seconds

    yield from _format_table(scores_by_condition)
    median, slow = 1000 * np.percentile(query_seconds, [50, 95])
    yield (
        f"Grounder and policy on one core: {median:.0f} ms a query, "
        f"and under {slow:.0f} ms in 95% of {len(query_seconds)}."
    )


def _play_expert(task: str, condition: str, count: int, assets: str | None) -> list[Demonstration]:
    """Return the expert's first `count` successful episodes."""
    with closing(registry.make(task, condition, assets, cameras=[])) as env:
        episodes = successful_episodes(env, condition, range(MAX_SEEDS_PER_EPISODE * count))
        return [next(episodes) for _ in range(count)]


def _score_episode(
    grounder: Grounder, policy: LoadedPolicy, base: ManipulationEnv, episode: Demonstration, visual_shift: str
) -> tuple[np.ndarray, list[float]]:
    """Draw a few frames of an episode under a visual shift, and score the grounder on them.

    Returns:
        The mean of `_score_frame` over the frames, and the seconds that the policy took on each. The policy is timed
        only where there is no visual shift.
    """
    # These are the middles of equal parts of the episode.
    steps = np.linspace(0, len(episode.states) - 1, 2 * FRAMES_PER_EPISODE + 1).astype(int)[1::2]
    policy.reset(0)
    env = viewing.rebuild_env(base, episode, visual_shift)
    scores = []
    query_seconds = []
    for obs in viewing.replay_observations(env, episode, steps):
        scores.append(_score_frame(grounder.find(obs["image"]), OracleGrounder(base.scene).find()))
        if visual_shift == "none":
            started = time.perf_counter()
            policy.act(obs)
            query_seconds.append(time.perf_counter() - started)
    return np.mean(scores, axis=0), query_seconds


def _score_frame(detections: Detections, truth: Detections) -> tuple[float, float]:
    """Return the mean IoU of the objects that show, and the fingertips' mean error in pixels."""
    ious = []
    for kind in set(map(kind_of, truth.masks)):
        mask = detections.mask_of_kind(kind)
        true_mask = truth.mask_of_kind(kind)
        if true_mask.any():
            ious.append((mask & true_mask).sum() / (mask | true_mask).sum())
    # The two fingertips come in no order, so the closer pairing counts.
    pairings = (detections.fingertips, detections.fingertips[::-1])
    fingertip_error = min(np.linalg.norm(fingertips - truth.fingertips, axis=1).mean() for fingertips in pairings)
    return float(np.mean(ious)), fingertip_error


def _format_table(scores_by_condition: dict[str, list[np.ndarray]]) -> Iterator[str]:
    """Yield the lines of a table of the mask IoU and the fingertip error under each condition."""
    yield f"{FRAMES_PER_EPISODE} frames of 256 px from each episode. Brackets hold 95% intervals over episodes."
    yield f"{'condition':<28}{'episodes':>9}{'mask IoU':>24}{'fingertip error, px':>24}"
    for condition, scores in scores_by_condition.items():
        ious, fingertip_errors = np.array(scores).T
        iou = statistics.unbounded_mean(ious).text(".3f")
        fingertip_error = statistics.unbounded_mean(fingertip_errors).text(".1f")
        yield f"{condition:<28}{len(scores):>9}{iou:>24}{fingertip_error:>24}"
