"""Sweeps over all 134 tasks. `make test-integration` runs one task of each family, and `make test-all` the rest."""

import pytest

from vlashift import registry
from vlashift.core.errors import UnsupportedTask
from vlashift.core.policy import HOLD_STILL
from vlashift.envs import catalog
from vlashift.language.clauses import parse_clauses
from vlashift.language.references import Arrangement, resolve_reference

SAMPLE = ("libero_spatial/2", "libero_10/3", "robosuite/Door")
TASKS = [
    pytest.param(name, marks=pytest.mark.integration if name in SAMPLE else pytest.mark.slow)
    for name in map(catalog.short_name, catalog.mujoco_task_ids())
]
REBUILDS = ("robot", "distractor")
CONDITIONS = [
    f"{name}:{variant}" if variant else name
    for name, shift in registry.shift_types().items()
    for variant in shift.variants or [""]
    if name not in REBUILDS
]


def runs_or_refuses(base, condition):
    try:
        env = registry.apply_shifts(base, condition)
    except UnsupportedTask as refusal:
        assert base.task.id in str(refusal)
        return ""
    obs, info = env.reset(seed=1)
    assert obs in env.observation_space, condition
    _, _, terminated, _, after = env.step(HOLD_STILL)
    if info["invalid"]:
        return info["invalid"]
    return "standing still earned something" if terminated or after["milestone"] > 0.3 else ""


@pytest.mark.parametrize("task", TASKS)
def test_a_task_runs_under_every_shift_that_accepts_it(task):
    env = registry.make(task, renderer="fast", image_size=32, cameras=["front"])
    # In a few of LIBERO's own start states a carton is falling over.
    seeds = [seed for seed in range(3) if not env.reset(seed=seed)[1]["invalid"]]
    assert len(seeds) >= 2
    for seed in seeds:
        env.reset(seed=seed)
        arrangement = Arrangement.of(env.scene)
        named = {
            name for clause in parse_clauses(env.instruction) for name in resolve_reference(clause.object, arrangement)
        }
        assert named and named <= {
            env.task.owner(name) for goal in env.task.goals for name in (goal.object, goal.target)
        }
        for _ in range(10):
            _, _, terminated, _, info = env.step(HOLD_STILL)
            assert not terminated
        assert info["milestone"] == 0
    problems = {condition: runs_or_refuses(env, condition) for condition in [*CONDITIONS, "distractor+robot:ur5e"]}
    env.close()
    assert not {condition: problem for condition, problem in problems.items() if problem}
