"""Demonstrations by the expert, with random pushes that show how to recover."""

import zlib
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import repeat
from typing import Any

import numpy as np

from vlashift import registry
from vlashift.agents.expert.planner import Planner
from vlashift.core.condition import Condition
from vlashift.core.errors import VlashiftError
from vlashift.core.policy import ACTION_SIZE
from vlashift.core.task import FRESH_START_STATE
from vlashift.envs import catalog
from vlashift.experiments.datasets.files import Demonstration
from vlashift.experiments.rollout.settings import FIRST_TRAINING_SEED

MAX_ATTEMPTS = 20
"""Recording gives up once the expert has failed this many episodes in a row."""
MAX_STEPS_PAST_SUCCESS = 50
"""The hand has this many steps after the first success in which to let go and draw back."""
PUSH_PROBABILITY = 0.08
"""The chance that a push begins, at each step at which one could."""
PUSH_STEPS = 3
"""The number of steps that a push lasts."""
PUSH_SCALE = np.array([1, 1, 0.7, 0.2, 0.2, 0.2, 0])
"""A push's standard deviation in each of the action's dimensions, at a noise of 1. The gripper is never pushed."""


def collect_demonstrations(
    task: str, conditions: list[Condition], episodes: int, seed: int, noise: float, assets: str | None
) -> Iterator[Demonstration]:
    """Yield the expert's successful episodes of a task, one condition after another.

    Args:
        task: The task's id.
        conditions: The conditions to play under.
        episodes: The number of successful episodes for each condition.
        seed: The seed from which every episode's own follows.
        noise: The size of the pushes, from 0 to 1.
        assets: A folder that holds LIBERO's assets.

    Raises:
        VlashiftError: If the expert fails `MAX_ATTEMPTS` times in a row.
    """
    with closing(registry.make(task, assets=assets, cameras=[])) as base:
        for condition in conditions:
            rng = np.random.default_rng(
                [seed, zlib.crc32(f"{catalog.seed_name(task)} {_seed_name(condition)}".encode())]
            )
            env = registry.apply_shifts(base, condition, split="train")
            for _ in range(episodes):
                seeds = rng.integers(FIRST_TRAINING_SEED, 2 * FIRST_TRAINING_SEED, MAX_ATTEMPTS).tolist()
                demonstration = _play_until_success(env, condition, seeds, noise)
                if demonstration is None:
                    raise VlashiftError(f"the expert failed {task} under {condition} {len(seeds)} times in a row")
                yield demonstration


def _seed_name(condition: Condition) -> str:
    """Return one name for all spellings of a condition: its shifts sorted, without their defaults and their files."""
    shortest = [
        replace(
            shift,
            variant=None if shift.file or shift.variant == shift.default_variant else shift.variant,
            severity=None if shift.severity == shift.default_severity else shift.severity,
        )
        for shift in condition
    ]
    return str(Condition(tuple(sorted(shortest, key=str))))


def _play_until_success(env: Any, condition: Condition, seeds: list[int], noise: float) -> Demonstration | None:
    """Let the expert try each seed in turn, and return its first success, or None if it has none."""
    for seed in seeds:
        demonstration = play_expert_episode(env, condition, seed, noise)
        if demonstration is not None:
            return demonstration
    return None


def play_expert_episode(env: Any, condition: Condition, seed: int, noise: float) -> Demonstration | None:
    """Play one episode with the expert. It goes on past success, until the hand has let go and drawn back.

    Some goals hold only while the object is on its way in, so a demonstration ends at its last step of success.

    Args:
        env: The task's environment, with the condition's shifts applied.
        condition: The condition that the environment is under.
        seed: The seed of the episode and of its pushes.
        noise: The size of the pushes, from 0 to 1.

    Returns:
        The demonstration, or None if the episode is invalid or the expert runs out of steps.
    """
    # LIBERO's stored start states are the evaluation's, so a demonstration that does not spread them takes none.
    is_spread = any(shift.traits.spreads_objects and shift.severity != 0 for shift in condition)
    is_fresh = bool(env.unwrapped.task.start_states) and not is_spread
    _, info = env.reset(seed=seed, options={"init_state": FRESH_START_STATE} if is_fresh else {})
    if info["invalid"]:
        return None

    scene = env.unwrapped.scene
    planner = Planner(scene)
    pushes = _draw_pushes(np.random.default_rng(seed), noise)
    states: list[np.ndarray] = []
    actions = []
    expert_actions = []
    last_step = env.unwrapped.max_steps
    length = 0
    while len(states) < last_step and not planner.is_finished:
        expert_actions.append(planner.act())
        actions.append((expert_actions[-1] + next(pushes)).clip(-1, 1))
        states.append(scene.state())
        env.step(actions[-1])
        if scene.is_success():
            length = len(states)
            last_step = min(last_step, length + MAX_STEPS_PAST_SUCCESS)
    if not length:
        return None
    return Demonstration(
        task=scene.task.id,
        condition=condition,
        seed=seed,
        states=np.stack(states[:length]),
        actions=np.stack(actions[:length]),
        expert_actions=np.stack(expert_actions[:length]),
        fixtures=scene.fixtures(),
        is_fresh=is_fresh,
    )


def _draw_pushes(rng: np.random.Generator, noise: float) -> Iterator[np.ndarray]:
    """Yield the offset to add to each step's action, which is zero except during a push."""
    while True:
        if rng.random() < PUSH_PROBABILITY:
            push = noise * PUSH_SCALE * rng.standard_normal(ACTION_SIZE)
            yield from repeat(push, PUSH_STEPS)
        yield np.zeros(ACTION_SIZE)
