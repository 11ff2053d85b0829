"""Measures the expert on all of LIBERO, after random steps, and on task files with goals that LIBERO never sets.

`count` is the number of episodes for each task and condition. Each task's outcomes are stored as it ends, so a run
that is stopped goes on from there. What is stored counts only for as long as the expert's source is unchanged.
"""

import hashlib
import json
import zlib
from collections.abc import Iterator
from contextlib import closing
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np

from vlashift import registry
from vlashift.agents import expert
from vlashift.core.errors import SimulationError
from vlashift.core.storage.cache import atomic_write
from vlashift.experiments.results import statistics

COUNT = 10
FIRST_SEED = 5040
"""The seeds begin here, which gives the last of a task's 50 start states. Tune the expert on others."""
RANDOM_STEPS = 30
TAKEN_OVER = f"{RANDOM_STEPS} random steps"
"""The condition in which the expert takes over from uniform random actions, which count towards the step limit."""
PASS_MARK = 0.7
SUITES = {
    "Evaluation tasks": (
        [f"libero_{suite}/{number}" for suite in ("spatial", "object", "goal", "10") for number in range(10)],
        ("none", "layout", TAKEN_OVER),
    ),
    "New goals": (sorted(map(str, Path(__file__).with_name("new_goals").glob("*.bddl"))), ("none",)),
    "libero_90": ([f"libero_90/{number}" for number in range(90)], ("none",)),
    "robosuite": ([f"robosuite/{name}" for name in ("Lift", "Stack", "PickPlaceCan", "Door")], ("none", "layout")),
    "Other shifts and arms": (
        ["libero_goal/5", "libero_goal/8"],
        ("region-goal", "distractor", "robot-pose", "robot:ur5e", "robot:kinova3"),
    ),
}
"""The tasks and the conditions of each group of figures."""


def measure(episodes: int, out: Path, assets: str | None) -> Iterator[str]:
    """Yield the success rate of each group of tasks under each condition, and name the tasks that had a failure.

    Args:
        episodes: The count.
        out: The folder for the outcomes.
        assets: A folder that holds LIBERO's assets.
    """
    for title, (tasks, conditions) in SUITES.items():
        results = {task: stored_outcomes(task, conditions, episodes, out, assets) for task in tasks}
        for condition in conditions:
            outcomes = {task: result[condition] for task, result in results.items()}
            total = statistics.format_count([success for successes in outcomes.values() for success in successes])
            passed = sum(np.mean(successes) >= PASS_MARK for successes in outcomes.values())
            yield f"{title}, {condition}: {total}; {passed} of {len(tasks)} tasks reach {PASS_MARK:.0%}."
            for task, successes in outcomes.items():
                if not all(successes):
                    yield f"  {_short_name(task)}: {statistics.format_count(successes)}"


def stored_outcomes(
    task: str, conditions: tuple[str, ...], episodes: int, out: Path, assets: str | None
) -> dict[str, list[bool]]:
    """Return a task's successes under each condition, after playing them if they are not yet stored."""
    sources = [*sorted(Path(expert.__file__).parent.rglob("*.py")), *filter(Path.is_file, [Path(task)])]
    key = repr((_short_name(task), conditions, episodes)).encode() + b"".join(map(Path.read_bytes, sources))
    path = out / "expert" / f"{hashlib.sha256(key).hexdigest()[:16]}.json"
    if not path.exists():
        with closing(registry.make(task, assets=assets, cameras=[])) as base:
            outcomes = {condition: list(islice(_play(base, task, condition), episodes)) for condition in conditions}
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as scratch:
            scratch.write_text(json.dumps(outcomes))
    return json.loads(path.read_text())


def _short_name(task: str) -> str:
    """Return a task's id, or a task file's name without its folder."""
    return Path(task).stem if task.endswith(".bddl") else task


def _play(base: Any, task: str, condition: str) -> Iterator[bool]:
    """Yield whether the expert succeeds with each seed. An episode whose start is invalid is passed over."""
    env = registry.apply_shifts(base, "none" if condition == TAKEN_OVER else condition)
    policy = expert.Expert()
    policy.bind(env)
    for seed in count(FIRST_SEED):
        obs, info = env.reset(seed=seed)
        policy.reset(seed)
        rng = np.random.default_rng([seed, zlib.crc32(_short_name(task).encode())])
        is_over = bool(info["invalid"])
        try:
            while not is_over:
                is_random = condition == TAKEN_OVER and info["steps"] < RANDOM_STEPS
                obs, _, terminated, truncated, info = env.step(rng.uniform(-1, 1, 7) if is_random else policy.act(obs))
                is_over = terminated or truncated
        except SimulationError:
            info["is_success"] = False
        if not info["invalid"]:
            yield bool(info["is_success"])
