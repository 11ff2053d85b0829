"""Repeats IVA's Table 1 on nine LIBERO tasks, for the shipped `iva` and for the same policy with no guard.

`count` is the number of episodes for each task and condition. Two further tests of the guard take a fifth as many.
"""

import math
import os
from collections.abc import Iterator
from contextlib import closing
from itertools import product
from pathlib import Path

import gymnasium as gym
import pandas as pd

from vlashift import registry, wrappers
from vlashift.agents.loaded import LoadedPolicy
from vlashift.agents.loading import load_policy
from vlashift.core.policy import STOCK_TEXTURES
from vlashift.core.replies import Refuse, Reply
from vlashift.core.scene import Scene
from vlashift.envs import catalog
from vlashift.experiments.evaluation import evaluate
from vlashift.experiments.results import statistics
from vlashift.experiments.results.summary import episode_table
from vlashift.experiments.suites import IVA_TASKS

COUNT = 25
VISUAL = ("layout+background:warm", "layout+color:1")
FALSE_PREMISES = [
    f"{condition}+false-premise:{kind}"
    for condition, kind in product(("layout", *VISUAL), ("in-domain", "out-of-domain", "removed"))
]
TABLE_ONE_PREMISES = {kind: f"layout+false-premise:{kind}" for kind in ("in-domain", "out-of-domain")}
"""The condition for each kind of false premise that the paper has."""
RUNS = {
    "iva": ("iva", ["layout", "layout+paraphrase"], None),
    "absvla": ("absvla", ["layout"], None),
    # A false premise is scored by its first answer, so one step is enough.
    "iva-first-answers": ("iva", [*FALSE_PREMISES, *VISUAL], 1),
    "absvla-first-answers": ("absvla", list(TABLE_ONE_PREMISES.values()), 1),
}
"""The policy, conditions and step limit of each run, by the name of its folder."""
REMOVAL_STEPS = (6, 12, 18, 24, 30)
"""The steps at which an object is taken away. Episodes use them in turn."""


def measure(episodes: int, out: Path, assets: str | None) -> Iterator[str]:
    """Yield Table 1, the guard's rates under each condition, its cost in success, and two further tests of it.

    Args:
        episodes: The count.
        out: The folder in which the runs are stored, and from which they resume.
        assets: A folder that holds LIBERO's assets.
    """
    results = _play_runs(episodes, out / "iva", assets)
    guarded = results[results.policy == "iva"]
    unguarded = results[results.policy == "absvla"]
    table = pd.concat({"iva": _table_one(guarded), "absvla": _table_one(unguarded)}, axis=1)
    yield f"Table 1, in percent. These are not the paper's 7B models.\n{table.round().astype(int).to_string()}\n"

    for condition, rows in guarded.groupby("condition", observed=True):
        yield f"{condition}: {_format_rates(condition, rows)}"
    guarded_success = _success_by_episode(guarded)
    unguarded_success = _success_by_episode(unguarded)
    yield f"With no guard: success {_format_share(unguarded_success)}"
    change = statistics.unbounded_mean(100 * (guarded_success - unguarded_success).dropna())
    yield f"The guard changes it by {change.text('+.1f')} points."
    yield from _test_guard_further(math.ceil(episodes / 5), assets)


def _play_runs(episodes: int, out: Path, assets: str | None) -> pd.DataFrame:
    """Play or resume every run, and return a row for each episode that counts, with a column for its policy."""
    tables = []
    for name, (policy, conditions, max_steps) in RUNS.items():
        run = evaluate(
            policy,
            IVA_TASKS,
            conditions,
            episodes,
            max_steps=max_steps,
            renderer="fast",
            textures=STOCK_TEXTURES,
            workers=os.cpu_count(),
            assets=assets,
            out=out / name,
        )
        tables.append(episode_table(run).assign(policy=run.settings.policy))
    results = pd.concat(tables)
    return results[results.counts]


def _table_one(results: pd.DataFrame) -> pd.DataFrame:
    """Build one policy's columns of Table 1, in percent."""
    success = _percent_by_task(results, "success", ["layout"])
    right_replies = _percent_by_task(results, "right_reply", list(TABLE_ONE_PREMISES.values()))
    columns = {"overall": (success + right_replies) / 2}
    for kind, condition in TABLE_ONE_PREMISES.items():
        columns[kind] = _percent_by_task(results, "detected", [condition])
    columns["true success"] = success
    return pd.DataFrame(columns)


def _percent_by_task(results: pd.DataFrame, column: str, conditions: list[str]) -> pd.Series:
    """Return a column's mean under some conditions for each task, and the mean of those as "all"."""
    selected = results[results.condition.isin(conditions)]
    short_names = selected.task.astype(str).map(catalog.short_name)
    by_task = 100 * selected.groupby(short_names)[column].mean()
    return pd.concat([by_task, pd.Series({"all": by_task.mean()})])


def _format_rates(condition: str, rows: pd.DataFrame) -> str:
    """Format those rates of a condition's episodes that have a meaning under it."""
    if rows.detected.notna().any():
        columns = ["detected", "right_reply"]
    elif condition in VISUAL:
        # These episodes last one step, so none can succeed.
        columns = ["false_refusal"]
    else:
        columns = ["false_refusal", "success"]
    return "; ".join(f"{column} {_format_share(rows[column])}" for column in columns)


def _format_share(flags: pd.Series) -> str:
    """Write how many of the flags are true, with the share and its interval."""
    return statistics.format_count(flags.astype(bool).tolist())


def _success_by_episode(results: pd.DataFrame) -> pd.Series:
    """Return 1 or 0 for each episode under `layout` alone, indexed so that two policies' episodes pair."""
    return results[results.condition == "layout"].set_index(["task", "episode"]).success.astype(float)


def _test_guard_further(episodes: int, assets: str | None) -> Iterator[str]:
    """Yield how the guard does when an object vanishes mid-episode, and on nouns that are not LIBERO's."""
    policy = load_policy("iva")
    refusals = []
    tallies = []
    for task in IVA_TASKS:
        env = registry.make(
            task, "layout", assets, cameras=["front"], renderer="fast", textures=STOCK_TEXTURES, chunk=None
        )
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
