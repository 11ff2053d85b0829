"""RL from next to no success: seeds, methods, sparse reward and ablations. Each run has one core, and resumes."""

import os
import shutil
import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest.mock import patch

import pandas as pd
from loky import ProcessPoolExecutor
from matplotlib.figure import Figure

from vlashift.core.policy import STOCK
from vlashift.experiments.evaluation import evaluate
from vlashift.experiments.refinement import refine
from vlashift.experiments.refinement.result import Refinement
from vlashift.experiments.results import display
from vlashift.experiments.results.comparison import compare

COUNT = 50
"""Episodes of the final comparison, for each condition."""
SCENARIOS = {"stove": ("raw", "libero_goal/7", "color:1"), "rack": ("absvla", "libero_goal/9", "layout")}
WITHOUT: dict[str, dict[str, Any]] = {
    "white noise": {"vlashift.agents.experience.PERSISTENCE": 0},
    "noise from the start": {"vlashift.experiments.refinement.loop.STARTS": (0,)},
}
WITHOUT["neither aid"] = WITHOUT["white noise"] | WITHOUT["noise from the start"]
SPAN = 3000
"""Steps over which a curve averages the training scores."""
SHORT: dict[str, Any] = {"steps": 30_000}
RUNS: dict[tuple[str, str], dict[str, Any]] = {
    ("stove", "sac, seed 1"): {"seed": 1},
    ("stove", "sparse reward"): {"reward": "sparse"},
    ("stove", "sac"): {},
    ("stove", "sac, seed 2"): {"seed": 2},
    ("stove", "neither aid"): {},
    ("rack", "sac"): SHORT,
    ("rack", "sparse reward"): SHORT | {"reward": "sparse"},
    ("stove", "grpo"): SHORT | {"method": "grpo"},
    ("rack", "noise from the start"): SHORT,
    ("stove", "ppo"): SHORT | {"method": "ppo"},
    ("stove", "white noise"): SHORT,
}


def _kind(name: str) -> str:
    """Without its seed."""
    return name.partition(",")[0]


def _run(scenario: str, name: str, episodes: int, out: Path, assets: str | None) -> Refinement:
    folder = out / scenario / name.replace(",", "").replace(" ", "-")
    shutil.copytree(out / scenario / "base", folder / "base", dirs_exist_ok=True)
    with ExitStack() as stack:
        for constant, value in WITHOUT.get(_kind(name), {}).items():
            stack.enter_context(patch(constant, value))
        options = RUNS[scenario, name]
        return refine(
            *SCENARIOS[scenario],
            episodes=episodes,
            renderer="fast",
            textures=STOCK,
            assets=assets,
            out=folder,
            **options,
        )


def _draw(results: dict[tuple[str, str], Refinement], path: Path) -> None:
    figure = Figure(figsize=(10, 6), layout="constrained")
    grid, names = figure.subplots(2, 2, sharex=True, sharey=True), list(dict.fromkeys(_kind(it) for _, it in RUNS))
    for (scenario, name), result in results.items():
        history, (left, right) = pd.DataFrame(result.history), grid[list(SCENARIOS).index(scenario)]
        style: dict[str, Any] = {"color": f"C{names.index(_kind(name))}", "label": name}
        style["linestyle"] = ("-", "--", ":")[RUNS[scenario, name].get("seed", 0)]
        validated = history.dropna(subset="validation/success")
        left.plot(validated.steps, validated["validation/success"], marker=".", **style)
        spans = history.assign(begun=history.steps.shift()).dropna(subset="training/score")
        scores = spans.groupby(spans.begun // SPAN)["training/score"].mean()
        right.plot(SPAN * (scores.index + 0.5), scores, **style)
        left.set_title("{} on {}, {}: validation success".format(*SCENARIOS[scenario]), fontsize=10)
        right.set_title("Milestone score while exploring", fontsize=10)
    for axes in grid[-1]:
        axes.set_xlabel("simulator steps")
    lines = {line.get_label(): line for axes in grid.flat for line in axes.lines}
    figure.legend([lines[it] for it in sorted(lines)], sorted(lines), loc="outside right upper")
    figure.savefig(path, dpi=90)


def measure(episodes: int, out: Path, assets: str | None) -> Iterator[str]:
    out, cores = out / "refine", os.cpu_count()
    for scenario, (policy, task, shift) in SCENARIOS.items():
        base = out / scenario / "base"
        evaluate(
            policy,
            task,
            [shift, "none"],
            episodes,
            renderer="fast",
            textures=STOCK,
            workers=cores,
            assets=assets,
            out=base,
        )
    with (
        warnings.catch_warnings(action="ignore", category=UserWarning),  # loky takes a built scene for a leak
        ProcessPoolExecutor(cores, env={"OMP_NUM_THREADS": "1"}) as pool,
    ):
        calls = {key: pool.submit(_run, *key, episodes, out, assets) for key in RUNS}
        results = {key: call.result() for key, call in calls.items()}
    tables = {
        key: display.comparison(compare(it.base, it.refined)).assign(
            minutes=sum(row["seconds"] for row in it.history) / 60
        )
        for key, it in sorted(results.items())
    }
    yield "A is the base, and B the refined policy. Minutes are of training and validation, on one core."
    yield pd.concat(tables).droplevel(2).round(1).to_string()
    _draw(results, out / "curves.png")
    yield f"Wrote {out / 'curves.png'}"
