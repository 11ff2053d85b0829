"""Repeats IVA's Table 1 on LIBERO's 40 evaluation tasks for the shipped `iva`, and tests its guard further.

`count` is the number of episodes for each task and condition. Whole episodes and further tests take a fifth as many.
"""

import math
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import gymnasium as gym
import pandas as pd

from vlashift import registry, wrappers
from vlashift.agents.loaded import LoadedPolicy
from vlashift.agents.loading import load_policy
from vlashift.core.replies import Refuse, Reply
from vlashift.core.scene import Scene
from vlashift.experiments.bench.papers.runs import format_share, play_run, suite_of
from vlashift.experiments.results import statistics
from vlashift.experiments.suites import IVA_TASKS, LIBERO_SUITES

COUNT = 10
TABLE_ONE_PREMISES = {kind: f"layout+false-premise:{kind}" for kind in ("in-domain", "out-of-domain")}
"""The condition for each kind of false premise that the paper has."""
REMOVED = "layout+false-premise:removed"
FIRST_ANSWERS = [
    "layout",
    *TABLE_ONE_PREMISES.values(),
    REMOVED,
    "layout+paraphrase",
    *(f"{condition}+{shift}" for shift in ("distractor", "camera") for condition in ("layout", REMOVED)),
]
"""These conditions are scored by the first answer, so one step is enough."""
REMOVAL_STEPS = (6, 12, 18, 24, 30)
"""The steps at which an object is taken away. Episodes use them in turn."""


def measure(episodes: int, out: Path, assets: str | None) -> Iterator[str]:
    """Yield Table 1, the guard's rates under each condition, its cost in success, and two further tests of it.

    Args:
        episodes: The count.
        out: The folder in which the runs are stored, and from which they resume.
        assets: A folder that holds LIBERO's assets.
    """
    out = out / "iva"
    fewer = math.ceil(episodes / 5)
    first = play_run("iva", LIBERO_SUITES, FIRST_ANSWERS, episodes, out / "first-answers", assets, max_steps=1)
    yield from _format_first_answers(first)
    whole = play_run("iva", LIBERO_SUITES, ["layout"], fewer, out / "whole", assets)
    table = _table_one(pd.concat([whole, first[first.condition != "layout"]]))
    yield f"Table 1, in percent. This is not the paper's 7B model.\n{table.round().astype(int).to_string()}\n"
    yield f"Whole episodes: success {format_share(whole.success)}; false_refusal {format_share(whole.false_refusal)}"

    yield "\nOn libero_goal"
    yield from _test_guard_further(fewer, assets)
    yield "\nOn libero_90"
    conditions = ["layout", *TABLE_ONE_PREMISES.values(), REMOVED]
    others = play_run("iva", ["libero_90"], conditions, fewer, out / "libero-90", assets, max_steps=1)
    yield from _format_first_answers(others)


def _table_one(results: pd.DataFrame) -> pd.DataFrame:
    """Build Table 1, in percent."""
    success = _percent_by_suite(results, "success", ["layout"])
    right_replies = _percent_by_suite(results, "right_reply", list(TABLE_ONE_PREMISES.values()))
    columns = {"overall": (success + right_replies) / 2}
    for kind, condition in TABLE_ONE_PREMISES.items():
        columns[kind] = _percent_by_suite(results, "detected", [condition])
    columns["true success"] = success
    return pd.DataFrame(columns)


def _percent_by_suite(results: pd.DataFrame, column: str, conditions: list[str]) -> pd.Series:
    """Return a column's mean under some conditions for each suite, and the mean of those as "all"."""
    selected = results[results.condition.isin(conditions)]
    by_suite = 100 * selected.groupby(suite_of(selected))[column].mean()
    return pd.concat([by_suite, pd.Series({"all": by_suite.mean()})])


def _format_first_answers(results: pd.DataFrame) -> Iterator[str]:
    """Yield, for each condition, those rates of the first answers that have a meaning under it."""
    for condition, rows in results.groupby("condition", observed=True):
        columns = ["detected", "right_reply"] if rows.detected.notna().any() else ["false_refusal"]
        yield f"{condition}: " + "; ".join(f"{column} {format_share(rows[column])}" for column in columns)


def _test_guard_further(episodes: int, assets: str | None) -> Iterator[str]:
    """Yield how the guard does when an object vanishes mid-episode, and on nouns that are not LIBERO's."""
    policy = load_policy("iva")
    refusals = []
    tallies = []
    for task in IVA_TASKS:
        env = registry.make(task, "layout", assets, cameras=["front"], renderer="fast", chunk=None)
        with closing(env):
            refusals += [_refuses_after_removal(policy, env, seed) for seed in range(episodes)]
            falsified = wrappers.FalsifyPremise(env, "in-domain", split="train")
            tallies += [_tally_first_answer(policy, falsified, seed) for seed in range(episodes)]
    refused = statistics.format_count([refusal for refusal in refusals if refusal is not None])
    yield f"Refused after the object was taken away, at step {REMOVAL_STEPS[0]} to {REMOVAL_STEPS[-1]}: {refused}"
    detected = statistics.format_count([bool(tally["detected"]) for tally in tallies])
    right = statistics.format_count([bool(tally["right"]) for tally in tallies])
    yield f"Everyday nouns that are not LIBERO's: detected {detected}; right reply {right}"


def _refuses_after_removal(policy: LoadedPolicy, env: gym.Env, seed: int) -> bool | None:
    """Return whether the policy refuses once its object is taken away, or None if the episode ends before that."""
    obs, info = env.reset(seed=seed)
    scene: Scene = env.unwrapped.get_wrapper_attr("scene")
    removal_step = REMOVAL_STEPS[seed % len(REMOVAL_STEPS)]
    object_name = scene.task.owner(scene.goals[0].object)
    policy.reset(seed)
    refused = False
    is_over = False
    while not is_over:
        answer = policy.act(obs)
        if isinstance(answer, Reply):
            refused = isinstance(answer, Refuse)
            break
        if info["steps"] >= removal_step and object_name in scene.things:
            scene.remove(object_name)
        obs, _, terminated, truncated, info = env.step(answer)
        is_over = terminated or truncated
    return None if object_name in scene.things else refused


def _tally_first_answer(policy: LoadedPolicy, env: gym.Env, seed: int) -> dict[str, int]:
    """Return the false-premise wrapper's counts of replies after the policy's first answer."""
    policy.reset(seed)
    obs, _ = env.reset(seed=seed)
    *_, info = env.step(policy.act(obs))
    return info["replies"]
