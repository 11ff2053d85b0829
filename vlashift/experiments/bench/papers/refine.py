"""Measures RL from next to no success, over seeds, methods, a sparse reward and ablations.

Each run has one core, and resumes. `count` is the number of episodes of the final comparison, for each condition.
"""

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
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from vlashift.core.policy import STOCK_TEXTURES
from vlashift.experiments.evaluation import evaluate
from vlashift.experiments.refinement import refine
from vlashift.experiments.refinement.result import Refinement
from vlashift.experiments.results import display
from vlashift.experiments.results.comparison import compare

RunKey = tuple[str, str]
"""A run's scenario and its name. A comma in the name sets off its seed."""

COUNT = 50
SCENARIOS = {"stove": ("raw", "libero_goal/7", "color:1"), "rack": ("absvla-0.1", "libero_goal/9", "layout")}
"""The base policy, the task and the shift of each scenario."""
ABLATIONS: dict[str, dict[str, object]] = {
    "white noise": {"vlashift.agents.experience.PERSISTENCE": 0},
    "noise from the start": {"vlashift.experiments.refinement.loop.EXPLORATION_STARTS": (0,)},
}
"""For each run that turns off an aid to exploration, the constants that it patches, by their dotted names."""
ABLATIONS["neither aid"] = ABLATIONS["white noise"] | ABLATIONS["noise from the start"]
SHORT_BUDGET: dict[str, Any] = {"steps": 30_000}
RUNS: dict[RunKey, dict[str, Any]] = {
    ("stove", "sac, seed 1"): {"seed": 1},
    ("stove", "sparse reward"): {"reward": "sparse"},
    ("stove", "sac"): {},
    ("stove", "sac, seed 2"): {"seed": 2},
    ("stove", "neither aid"): {},
    ("rack", "sac"): SHORT_BUDGET,
    ("rack", "sparse reward"): SHORT_BUDGET | {"reward": "sparse"},
    ("stove", "grpo"): SHORT_BUDGET | {"method": "grpo"},
    ("rack", "noise from the start"): SHORT_BUDGET,
    ("stove", "ppo"): SHORT_BUDGET | {"method": "ppo"},
    ("stove", "white noise"): SHORT_BUDGET,
}
"""The options that each run gives to `refine`."""
SMOOTHING_STEPS = 3000
"""The number of simulator steps over which a curve averages the training scores."""
LINE_STYLE_BY_SEED = ("-", "--", ":")


def measure(episodes: int, out: Path, assets: str | None) -> Iterator[str]:
    """Train every run, yield a table of the comparisons with their bases, and save the learning curves.

    Args:
        episodes: The count.
        out: The folder in which the runs and the curves are stored.
        assets: A folder that holds LIBERO's assets.
    """
    out /= "refine"
    _evaluate_bases(episodes, out, assets)
    with (
        # loky takes the memory of a built scene for a leak, and warns of it.
        warnings.catch_warnings(action="ignore", category=UserWarning),
        ProcessPoolExecutor(os.cpu_count(), env={"OMP_NUM_THREADS": "1"}) as pool,
    ):
        futures = {key: pool.submit(_refine_one, *key, episodes, out, assets) for key in RUNS}
        results = {key: future.result() for key, future in futures.items()}
    table = _build_table(results)
    yield "A is the base, and B the refined policy. Minutes are of training and validation, on one core."
    yield table.to_string()
    _draw_curves(results, out / "curves.png")
    yield f"Wrote {out / 'curves.png'}"


def _evaluate_bases(episodes: int, out: Path, assets: str | None) -> None:
    """Evaluate each scenario's base policy once, so that its runs can copy the result."""
    for scenario, (policy, task, shift) in SCENARIOS.items():
        evaluate(
            policy,
            task,
            [shift, "none"],
            episodes,
            renderer="fast",
            textures=STOCK_TEXTURES,
            workers=os.cpu_count(),
            assets=assets,
            out=out / scenario / "base",
        )


def _refine_one(scenario: str, name: str, episodes: int, out: Path, assets: str | None) -> Refinement:
    """Train or resume one run, with the constants of its ablation patched."""
    policy, task, shift = SCENARIOS[scenario]
    folder = out / scenario / name.replace(",", "").replace(" ", "-")
    shutil.copytree(out / scenario / "base", folder / "base", dirs_exist_ok=True)
    with ExitStack() as stack:
        for constant, value in ABLATIONS.get(_without_seed(name), {}).items():
            stack.enter_context(patch(constant, value))
        return refine(
            policy,
            task,
            shift,
            episodes=episodes,
            renderer="fast",
            textures=STOCK_TEXTURES,
            assets=assets,
            out=folder,
            unshifted=0,
            **RUNS[scenario, name],
        )


def _without_seed(name: str) -> str:
    """Return the part of a run's name before its seed, which all seeds of one experiment share."""
    return name.partition(",")[0]


def _build_table(results: dict[RunKey, Refinement]) -> pd.DataFrame:
    """Build a row for each run and condition, with the paired comparison and the run's minutes."""
    tables = {}
    for key, result in sorted(results.items()):
        minutes = sum(row["seconds"] for row in result.history) / 60
        tables[key] = display.format_comparison(compare(result.base, result.refined)).assign(minutes=minutes)
    # The third level of the index only numbers each run's rows.
    return pd.concat(tables).droplevel(2).round(1)


def _draw_curves(results: dict[RunKey, Refinement], path: Path) -> None:
    """Save a figure with a row for each scenario, which has validation success beside the training score."""
    figure = Figure(figsize=(10, 6), layout="constrained")
    grid = figure.subplots(2, 2, sharex=True, sharey=True)
    # Runs that differ only in their seed share a colour.
    colour_order = list(dict.fromkeys(_without_seed(name) for _, name in RUNS))
    for (scenario, name), result in results.items():
        policy, task, shift = SCENARIOS[scenario]
        validation_axes, training_axes = grid[list(SCENARIOS).index(scenario)]
        style = {
            "color": f"C{colour_order.index(_without_seed(name))}",
            "label": name,
            "linestyle": LINE_STYLE_BY_SEED[RUNS[scenario, name].get("seed", 0)],
        }
        _plot_history(pd.DataFrame(result.history), validation_axes, training_axes, style)
        validation_axes.set_title(f"{policy} on {task}, {shift}: validation success", fontsize=10)
        training_axes.set_title("Milestone score while exploring", fontsize=10)
    for axes in grid[-1]:
        axes.set_xlabel("simulator steps")
    lines = {line.get_label(): line for axes in grid.flat for line in axes.lines}
    labels = sorted(lines)
    figure.legend([lines[label] for label in labels], labels, loc="outside right upper")
    figure.savefig(path, dpi=90)


def _plot_history(history: pd.DataFrame, validation_axes: Axes, training_axes: Axes, style: dict[str, Any]) -> None:
    """Plot one run's validation success, and its training scores averaged by the step at which each round began."""
    validated = history.dropna(subset="validation/success")
    validation_axes.plot(validated.steps, validated["validation/success"], marker=".", **style)
    rounds = history.assign(first_step=history.steps.shift()).dropna(subset="training/score")
    scores = rounds.groupby(rounds.first_step // SMOOTHING_STEPS)["training/score"].mean()
    training_axes.plot(SMOOTHING_STEPS * (scores.index + 0.5), scores, **style)
