"""More data for a `points` model: what the expert does in the states that the model reaches, as the model sees them."""

import zlib
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np

from vlashift import registry
from vlashift.agents.experience import Experience
from vlashift.agents.learned.model import CHUNK_LENGTH
from vlashift.agents.learned.policies import AbstractPolicy, RawPolicy
from vlashift.agents.refined.examples import unpack_example
from vlashift.core.errors import VlashiftError
from vlashift.core.policy import Observation
from vlashift.core.scene import Scene
from vlashift.envs import catalog
from vlashift.experiments.rollout.corrections import TakeTurns
from vlashift.experiments.rollout.settings import FIRST_TRAINING_SEED
from vlashift.experiments.training.imitation import Sample
from vlashift.experiments.training.recipe import Recipe
from vlashift.language.step_tracker import StepTracker
from vlashift.perception.point_cloud import POINTS_PER_ROLE

POLICY_STEPS = (12, 90)
"""The range of a turn of the policy. It has learned the task already, and needs long turns to go wrong in."""
MAX_MISPLACEMENT = 0.04
"""A cloud whose object lies further than this many metres from the true one shows something else."""


def play_corrections(policy: RawPolicy, task: str, recipe: Recipe, assets: str | None) -> Iterator[Sample]:
    """Let a policy and the expert take turns on new layouts of a task, and yield samples of the expert's turns.

    Args:
        policy: The policy of a `points` model.
        task: The task's id.
        recipe: The settings, with the number of episodes and the shifts that they take in turn.
        assets: The folder of LIBERO's assets, or None for the default.
    """
    rng = np.random.default_rng([recipe.seed, zlib.crc32(f"{catalog.seed_name(task)} corrections".encode())])
    seeds = rng.integers(FIRST_TRAINING_SEED, 2 * FIRST_TRAINING_SEED, recipe.corrections).tolist()
    base = registry.make(task, assets=assets, cameras=["front"], renderer="fast", textures=recipe.textures, chunk=None)
    with closing(base):
        for index, seed in enumerate(seeds):
            shifts = registry.parse_condition(recipe.shifts[index % len(recipe.shifts)])
            env = registry.apply_shifts(base, registry.parse_condition("layout") + shifts, split="train")
            yield from _label_turns(_play_episode(policy, env, seed))


def _play_episode(policy: RawPolicy, env: Any, seed: int) -> Experience:
    """Play one episode in turns. An example is empty where the policy has no plan, or has the wrong object in view."""

    def make_example(obs: Observation, scene: Scene) -> dict[str, Any]:
        tracker.advance(1)
        try:
            example = policy.make_example(obs, scene)
        except VlashiftError:
            return {}
        misplacement = scene.box(tracker.roles[0]).distance(example["image"][:POINTS_PER_ROLE, :3].mean(axis=0))
        if isinstance(policy, AbstractPolicy) and misplacement > MAX_MISPLACEMENT:
            return {}
        return example | {"positions": policy.model.locate_roles(scene, tracker.roles)}

    experience = Experience(seed)
    env = TakeTurns(env, experience, make_example, POLICY_STEPS)
    obs, info = env.reset(seed=seed)
    tracker = StepTracker(env.unwrapped.scene)
    policy.reset(seed)
    is_over = info["invalid"]
    while not is_over:
        obs, _, terminated, truncated, _ = env.step(policy.act(obs))
        tracker.advance(1)
        is_over = terminated or truncated
    return experience


def _label_turns(experience: Experience) -> Iterator[Sample]:
    """Yield each example of an episode with the expert's next actions, as far as its turn went."""
    for correction in experience.corrections:
        for step, packed in correction.examples.items():
            if example := unpack_example(packed):
                actions = np.array(correction.actions[step : step + CHUNK_LENGTH], np.float32)
                yield {key: example[key] for key in ("image", "text", "state", "positions")} | {
                    "is_done": np.float32(False),
                    "actions": np.pad(actions, ((0, CHUNK_LENGTH - len(actions)), (0, 0))),
                    "known": (np.arange(CHUNK_LENGTH) < len(actions)).astype(np.float32),
                }
