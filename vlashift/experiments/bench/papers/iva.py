"""IVA's Table 1, on nine LIBERO tasks: the shipped `iva`, beside the same policy with no guard."""

import os
from collections.abc import Iterator
from contextlib import closing
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd

from vlashift import registry, wrappers
from vlashift.agents.loading import load_policy
from vlashift.core.policy import STOCK
from vlashift.core.replies import Refuse, Reply
from vlashift.envs import catalog
from vlashift.experiments.evaluation import evaluate
from vlashift.experiments.results import statistics
from vlashift.experiments.results.summary import episode_table
from vlashift.experiments.suites import IVA_TASKS

COUNT = 25
"""Episodes for each task and condition."""
KINDS = ("in-domain", "out-of-domain", "removed")
LOOKS = ("layout", "layout+background:warm", "layout+color:1")
FALSE = [f"{look}+false-premise:{kind}" for look, kind in product(LOOKS, KINDS)]
RUNS = {
    "iva": ("iva", ["layout", "layout+paraphrase"], None),
    "absvla": ("absvla", ["layout"], None),
    # A false premise is scored by its first answer, so one step is enough.
    "iva-first-answers": ("iva", [*FALSE, *LOOKS[1:]], 1),
    "absvla-first-answers": ("absvla", FALSE[:2], 1),
}
TAKEN_AT = (6, 12, 18, 24, 30)
"""The steps at which an object is taken away, in turn."""


def _table_one(frame: pd.DataFrame) -> pd.DataFrame:
    def percent(column: str, *conditions: str) -> pd.Series:
        its = frame[frame.condition.isin(conditions)]
        by_task = 100 * its.groupby(its.task.astype(str).map(catalog.short_name))[column].mean()
        return pd.concat([by_task, pd.Series({"all": by_task.mean()})])

    success = percent("success", "layout")
    columns = {"overall": (success + percent("right_reply", *FALSE[:2])) / 2}
    columns |= {kind: percent("detected", it) for kind, it in zip(KINDS[:2], FALSE, strict=False)}
    return pd.DataFrame(columns | {"true success": success})


def _notices(policy: Any, env: Any, seed: int) -> bool | None:
    """Whether it refuses after its object is taken away. None if the episode is over before that."""
    obs, info = env.reset(seed=seed)
    scene, at = env.unwrapped.scene, TAKEN_AT[seed % len(TAKEN_AT)]
    name = scene.task.owner(scene.goals[0].object)
    policy.reset(seed)
    terminated = truncated = False
    while not (terminated or truncated):
        if isinstance(answer := policy.act(obs), Reply):
            return isinstance(answer, Refuse) if name not in scene.things else None
        if info["steps"] >= at and name in scene.things:
            scene.remove(name)
        obs, _, terminated, truncated, info = env.step(answer)
    return False if name not in scene.things else None


def _first_answer(policy: Any, env: Any, seed: int) -> dict[str, int]:
    policy.reset(seed)
    return env.step(policy.act(env.reset(seed=seed)[0]))[4]["replies"]


def _further(episodes: int, assets: str | None) -> Iterator[str]:
    policy, noticed, replies = load_policy("iva"), [], []
    for task in IVA_TASKS:
        with closing(
            registry.make(task, "layout", assets, cameras=["front"], renderer="fast", textures=STOCK, chunk=None)
        ) as env:
            noticed += [_notices(policy, env, seed) for seed in range(episodes)]
            falsified = wrappers.FalsifyPremise(env, "in-domain", split="train")
            replies += [_first_answer(policy, falsified, seed) for seed in range(episodes)]
    refused = statistics.format_count([it for it in noticed if it is not None])
    yield f"Refused after the object was taken away, at step {TAKEN_AT[0]} to {TAKEN_AT[-1]}: {refused}"
    detected, right = (statistics.format_count([bool(it[key]) for it in replies]) for key in ("detected", "right"))
    yield f"Everyday nouns that are not LIBERO's: detected {detected}; right reply {right}"


def measure(episodes: int, out: Path, assets: str | None) -> Iterator[str]:
    options: dict[str, Any] = {"renderer": "fast", "textures": STOCK, "workers": os.cpu_count(), "assets": assets}
    runs = [
        evaluate(policy, IVA_TASKS, conditions, episodes, max_steps=limit, out=out / "iva" / name, **options)
        for name, (policy, conditions, limit) in RUNS.items()
    ]
    frame = pd.concat(episode_table(run).assign(policy=run.settings.policy) for run in runs)
    iva, absvla = (frame[frame.counts & (frame.policy == it)] for it in ("iva", "absvla"))
    table = pd.concat({"iva": _table_one(iva), "absvla": _table_one(absvla)}, axis=1)
    yield f"Table 1, in percent. These are not the paper's 7B models.\n{table.round().astype(int).to_string()}\n"

    for condition, its in iva.groupby("condition", observed=True):
        columns = ["detected", "right_reply"] if its.detected.notna().any() else ["false_refusal", "success"]
        columns = columns[: 1 if condition in LOOKS[1:] else 2]
        yield f"{condition}: " + "; ".join(
            f"{it} {statistics.format_count(its[it].astype(bool).tolist())}" for it in columns
        )
    a, b = (it[it.condition == "layout"].set_index(["task", "episode"]).success.astype(float) for it in (iva, absvla))
    yield f"With no guard: success {statistics.format_count(b.astype(bool).tolist())}"
    yield f"The guard changes it by {statistics.unbounded_mean(100 * (a - b).dropna()).text('+.1f')} points."
    yield from _further(-(-episodes // 5), assets)
