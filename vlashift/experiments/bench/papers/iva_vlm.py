"""Trains IVA's VLM and its twin that saw no false premise, and repeats the paper's Table 1. Each stage resumes.

`count` is the number of episodes for each task and condition. Corrected episodes take a quarter as many.
"""

import math
import os
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from vlashift import registry
from vlashift.agents.loading import load_policy
from vlashift.core.policy import Observation
from vlashift.envs import catalog
from vlashift.experiments.bench.papers.iva import REMOVED, TABLE_ONE_PREMISES
from vlashift.experiments.bench.papers.runs import format_share, play_run
from vlashift.experiments.datasets.recording import Recorder
from vlashift.experiments.results import statistics
from vlashift.experiments.results.summary import pair_episodes
from vlashift.experiments.suites import IVA_TASKS
from vlashift.experiments.training.recipe import make_recipe
from vlashift.experiments.training.trainer import train

COUNT = 20
DEMONSTRATIONS_PER_TASK = 80
TRUE = "layout"
IN_DOMAIN = TABLE_ONE_PREMISES["in-domain"]
OUT_OF_DOMAIN = TABLE_ONE_PREMISES["out-of-domain"]
FALSE_PREMISES = [IN_DOMAIN, OUT_OF_DOMAIN, REMOVED]
UNTAUGHT = ["layout+paraphrase", "layout+false-premise:attribute"]
"""The model's data has nothing of these kinds."""
MODELS = {"iva-vlm": False, "true-only": True}
"""Whether each model is trained on true instructions alone."""
TIMED_QUERIES = 20


class Blindfolded:
    """A policy that shows another one a black image.

    Args:
        policy: The other policy's name.
    """

    cameras = ("front",)

    def __init__(self, policy: str) -> None:
        self._policy = load_policy(policy)

    def reset(self, seed: int) -> None:
        """Start an episode."""
        self._policy.reset(seed)

    def act(self, obs: Observation) -> Any:
        """Return the other policy's answer."""
        return self._policy.act(obs | {"image": np.zeros_like(obs["image"])})


def measure(episodes: int, out: Path, assets: str | None) -> Iterator[str]:
    """Yield both models' replies and success, the first one's answers to a blank image, and the time of its queries.

    Args:
        episodes: The count.
        out: The folder in which the demonstrations, the models and the runs are stored.
        assets: A folder that holds LIBERO's assets.
    """
    out /= "iva-vlm"
    recorder = Recorder(out / "demos", cameras=[], workers=os.cpu_count() or 1, assets=assets)
    list(recorder.record(catalog.resolve_task_ids(IVA_TASKS), [TRUE], DEMONSTRATIONS_PER_TASK, seed=1, noise=0.5))
    columns = {}
    for name, true_only in MODELS.items():
        train(make_recipe([str(out / "demos")], "iva-vlm", true_only=true_only), out / name, assets)
        columns[name] = _score(out / name, episodes, assets)
    yield f"Table 1, with 95% intervals. These are not the paper's 7B models.\n{pd.DataFrame(columns).to_string()}\n"
    yield from _test_further(out / "iva-vlm", episodes, assets)


def _play(model: Path, run: str, conditions: list[str], episodes: int, assets: str | None, **options: Any) -> Any:
    """Play or resume one of a model's runs, which is stored beside it."""
    return play_run(
        str(model), IVA_TASKS, conditions, episodes, model.with_name(f"{model.name}-{run}"), assets, **options
    )


def _score(model: Path, episodes: int, assets: str | None) -> dict[str, str]:
    """Return one model's column of the table."""
    first = _play(model, "first-answers", FALSE_PREMISES, episodes, assets, max_steps=1)
    whole = _play(model, "whole", [TRUE], episodes, assets)
    column = {
        f"{name} detected": format_share(rows.detected) for name, rows in first.groupby("condition", observed=True)
    }
    column["right object offered"] = format_share(first[first.condition == IN_DOMAIN].right_reply)
    column["absurd object refused"] = format_share(first[first.condition == OUT_OF_DOMAIN].right_reply)
    column["true instructions stopped"] = format_share(whole.false_refusal)
    column["true success"] = format_share(whole.success)
    for task, rows in whole.groupby("task", observed=True):
        column[f"  {catalog.short_name(str(task))}"] = format_share(rows.success)
    paper_premises = first[first.condition != REMOVED]
    column["overall"] = f"{(paper_premises.right_reply.mean() + whole.success.mean()) / 2:.1%}"
    return column


def _test_further(model: Path, episodes: int, assets: str | None) -> Iterator[str]:
    """Yield how a model does after a correction, on kinds of wording that it never saw and with no image."""
    fewer = math.ceil(episodes / 4)
    corrected = _play(model, "corrected", [IN_DOMAIN], fewer, assets)
    yield f"Success from a false premise, through its correction: {format_share(corrected.success)}"
    untaught = _play(model, "untaught", UNTAUGHT, fewer, assets, max_steps=1)
    is_false = untaught.detected.notna()
    yield f"Paraphrases stopped: {format_share(untaught[~is_false].false_refusal)}"
    yield f"Wrong colours that got the right reply: {format_share(untaught[is_false].right_reply)}"

    folder = model.with_name(f"{model.name}-blank")
    blank = play_run(Blindfolded(str(model)), IVA_TASKS, [TRUE, REMOVED], episodes, folder, assets, max_steps=1)
    pairs = pair_episodes(blank[blank.condition == REMOVED], blank[blank.condition == TRUE])
    balanced = statistics.mean((pairs.detected + 1 - pairs.false_refusal_other) / 2)
    yield f"With a blank image: removed detected {format_share(pairs.detected)}; balanced {balanced.text('.1%')}"
    yield _time_queries(model, assets)


def _time_queries(model: Path, assets: str | None) -> str:
    """Time the two longest kinds of query, which the model runs on one thread."""
    policy = load_policy(str(model))
    times = []
    for condition in (TRUE, IN_DOMAIN):
        with closing(registry.make(IVA_TASKS[-1], condition, assets, cameras=["front"], renderer="fast")) as env:
            seconds = []
            for seed in range(TIMED_QUERIES):
                obs, _ = env.reset(seed=seed)
                policy.reset(seed)
                start = time.perf_counter()
                policy.act(obs)
                seconds.append(time.perf_counter() - start)
        times.append(f"{np.median(seconds):.2f} s (at most {max(seconds):.2f} s)")
    return f"The median of {TIMED_QUERIES} queries: {times[0]} to accept and act, and {times[1]} to offer an object"
