"""The expert's episodes, with pushes that it recovers from."""

import zlib
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import Any

import numpy as np

from vlashift import registry
from vlashift.agents.expert.motions import Arm
from vlashift.agents.expert.scripts import attempt
from vlashift.core.condition import Condition
from vlashift.core.errors import VlashiftError
from vlashift.core.policy import ACTION_SIZE
from vlashift.core.task import FRESH
from vlashift.experiments.datasets.files import Demonstration
from vlashift.experiments.rollout.settings import FIRST_TRAINING_SEED

FAILURES_IN_A_ROW = 20
PUSH_CHANCE, PUSH_STEPS = 0.08, 3
PUSH_SIZE = np.array([1, 1, 0.7, 0.2, 0.2, 0.2, 0])


def collect_demonstrations(
    task: str, conditions: list[Condition], episodes: int, seed: int, noise: float, assets: str | None
) -> Iterator[Demonstration]:
    with closing(registry.make(task, assets=assets, cameras=[])) as base:
        for condition in conditions:
            rng = np.random.default_rng([seed, zlib.crc32(f"{task} {condition}".encode())])
            env = registry.apply_shifts(base, condition, split="train")
            for _ in range(episodes):
                seeds = rng.integers(FIRST_TRAINING_SEED, 2 * FIRST_TRAINING_SEED, FAILURES_IN_A_ROW).tolist()
                if not (
                    found := next(filter(None, (play_expert_episode(env, condition, it, noise) for it in seeds)), None)
                ):
                    raise VlashiftError(f"the expert failed {task} under {condition} {len(seeds)} times in a row")
                yield found


def play_expert_episode(env: Any, condition: Condition, seed: int, noise: float) -> Demonstration | None:
    """It goes on past success until the hand has let go and drawn back. Brief pushes show how to recover."""
    # LIBERO's stored start states are the evaluation's, so a demonstration that does not spread them takes none.
    is_spread = any(shift.traits.spreads_objects and shift.severity != 0 for shift in condition)
    is_fresh = bool(env.unwrapped.task.start_states) and not is_spread
    if env.reset(seed=seed, options={"init_state": FRESH} if is_fresh else {})[1]["invalid"]:
        return None
    scene, limit, pushes = env.unwrapped.scene, env.unwrapped.max_steps, _pushes(np.random.default_rng(seed), noise)
    arm, rows = Arm(scene), list[tuple[np.ndarray, ...]]()
    while not scene.is_success():
        if len(rows) == limit:
            return None
        for wanted in islice(attempt(arm), limit - len(rows)):
            rows.append((scene.state(), (wanted + next(pushes)).clip(-1, 1), wanted))
            env.step(rows[-1][1])
    states, actions, expert_actions = map(np.array, zip(*rows, strict=True))
    return Demonstration(scene.task.id, condition, seed, states, actions, expert_actions, scene.fixtures(), is_fresh)


def _pushes(rng: np.random.Generator, noise: float) -> Iterator[np.ndarray]:
    while True:
        if rng.random() < PUSH_CHANCE:
            yield from [noise * PUSH_SIZE * rng.standard_normal(ACTION_SIZE)] * PUSH_STEPS
        yield np.zeros(ACTION_SIZE)
