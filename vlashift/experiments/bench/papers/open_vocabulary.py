"""Compares `owl-sam` with the simulator's masks on the 40 evaluation tasks, and asks it for objects that are absent.

`count` is the number of tasks, which are spread over the four suites. Each has one of the expert's episodes.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from random import Random

import numpy as np

from vlashift import registry
from vlashift.core.policy import STOCK_TEXTURES
from vlashift.envs import catalog
from vlashift.envs.env import ManipulationEnv
from vlashift.experiments.bench.shared import successful_episodes
from vlashift.experiments.datasets import viewing
from vlashift.experiments.results import statistics
from vlashift.language.references import objects_named_by
from vlashift.language.vocabulary import PART_NOUNS
from vlashift.perception.detections import Grounder
from vlashift.perception.grounders.grounded_sam import GroundedSam, OwlVit
from vlashift.perception.grounders.tracked import TrackedGrounder
from vlashift.perception.open_vocabulary import phrases_to_find
from vlashift.wrappers.wording import premises

COUNT = 40
SEEDS = range(5040, 5050)
STEPS_PER_FRAME = 6
"""The tracker gets a frame as often as `absvla` asks for one."""


def measure(tasks: int, out: Path, assets: str | None) -> Iterator[str]:
    """Yield the rates of missing a present object and of finding an absent one, and the masks' IoU.

    Args:
        tasks: The count.
        out: Unused.
        assets: A folder that holds LIBERO's assets.
    """
    detector = OwlVit()
    grounder = GroundedSam(detector)
    rates: dict[str, list[bool]] = defaultdict(list)
    ious = defaultdict(list)
    evaluation_tasks = catalog.mujoco_task_ids()[:COUNT]
    for task in evaluation_tasks[:: max(1, COUNT // tasks)][:tasks]:
        base = registry.make(task, assets=assets, cameras=["front"], renderer="fast", textures=STOCK_TEXTURES)
        with closing(base):
            instruction = catalog.instruction_of(task)
            first_image, is_found, ious_by_phrase = _follow_episode(grounder, base, task, assets)
            rates["Present objects that are missed"] += [not found for found in is_found]
            rates["True instructions that the guard stops at once"].append(not all(is_found))
            for first, *later in ious_by_phrase:
                ious["Mask IoU of what is found"].append(first)
                ious["The same, tracked through the episode"].append(float(np.mean(later)))
            for variant in ("in-domain", "out-of-domain"):
                noun = Random(task).choice(premises.absent_nouns(variant, instruction, base.scene.things))
                found = detector.detect(first_image, [noun, *phrases_to_find(instruction)[1:]])
                rates[f"Absent objects that are found, {variant}"].append(noun in dict(found))

    for name, outcomes in rates.items():
        yield f"{name}: {statistics.format_count(outcomes)}"
    for name, values in ious.items():
        yield f"{name}: {statistics.mean(values).text('.2f')}, over {len(values)} objects"


def _follow_episode(
    grounder: Grounder, base: ManipulationEnv, task: str, assets: str | None
) -> tuple[np.ndarray, list[bool], list[list[float]]]:
    """Ground a task's instruction in one of the expert's episodes.

    Returns:
        The first frame, whether each phrase was found in it, and the IoU in each frame of each whole object that was.
    """
    with closing(registry.make(task, assets=assets, cameras=[])) as env:
        episode = next(successful_episodes(env, "none", SEEDS))
    phrases = phrases_to_find(catalog.instruction_of(task))
    tracker = TrackedGrounder(grounder)
    images = []
    is_found: dict[str, bool] = {}
    ious = defaultdict(list)
    steps = range(0, len(episode.states), STEPS_PER_FRAME)
    for obs in viewing.replay_observations(viewing.rebuild_env(base, episode), episode, steps):
        images.append(obs["image"])
        for phrase, mask in tracker.find(obs["image"], phrases).masks.items():
            names = objects_named_by(phrase, base.scene.things)
            if is_found.setdefault(phrase, bool(mask.any())) and names and set(PART_NOUNS).isdisjoint(phrase.split()):
                truth = np.logical_or.reduce(list(base.scene.masks("front", names).values()))
                ious[phrase].append((mask & truth).sum() / max(1, (mask | truth).sum()))
    return images[0], list(is_found.values()), list(ious.values())
