"""Trains a benchmark's refinements, each on one core, and sums them up in a table and in curves."""

import os
import shutil
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from loky import ProcessPoolExecutor
from matplotlib.figure import Figure

from vlashift.agents.names import replace_paths
from vlashift.experiments.evaluation import evaluate
from vlashift.experiments.refinement import refine
from vlashift.experiments.refinement.result import Refinement
from vlashift.experiments.results import display, statistics
from vlashift.experiments.results.comparison import compare
from vlashift.experiments.results.summary import episode_table, pair_episodes

SEEDS = (0, 1, 2)


class Scenario(NamedTuple):
    """A fault, and the ways of mending it.

    Attributes:
        policy: The base.
        tasks: The tasks that it is mended on.
        shift: The condition that breaks it.
        methods: The options of `refine`, by the name of each way. With `after`, one goes on from an earlier one.
    """

    policy: str
    tasks: list[str]
    shift: str
    methods: dict[str, dict[str, Any]]


class RunKey(NamedTuple):
    """The names of a run's scenario and method, and its seed."""

    scenario: str
    method: str
    seed: int


def measure_scenarios(scenarios: Mapping[str, Scenario], episodes: int, out: Path, assets: str | None) -> Iterator[str]:
    """Train or resume every run, yield a table of the comparisons with their bases, and save the learning curves.

    Args:
        scenarios: The scenarios, by name.
        episodes: The number of episodes in each final comparison, for each task and condition.
        out: The folder in which the runs and the curves are stored.
        assets: A folder that holds LIBERO's assets.
    """
    with (
        # loky takes the memory of a built scene for a leak, and warns of it.
        warnings.catch_warnings(action="ignore", category=UserWarning),
        ProcessPoolExecutor(os.cpu_count(), env={"OMP_NUM_THREADS": "1"}) as pool,
    ):
        bases = [pool.submit(evaluate_base, each, episodes, out / name, assets) for name, each in scenarios.items()]
        for base in bases:
            base.result()
        futures = [
            pool.submit(refine_each_way, name, scenario, seed, episodes, out, assets)
            for name, scenario in scenarios.items()
            for seed in SEEDS
        ]
        results = dict(sorted(item for future in futures for item in future.result().items()))
    yield "A is the base, and B the refined policy. Minutes are of training and validation, on one core."
    yield _build_table(results).to_string()
    _draw_curves(scenarios, results, out / "curves.png")
    yield f"Wrote {out / 'curves.png'}"


def evaluate_base(scenario: Scenario, episodes: int, out: Path, assets: str | None) -> None:
    """Evaluate a scenario's base once, so that its runs can copy the result."""
    conditions = [scenario.shift, "none"]
    options: dict[str, Any] = {"seed": 0, "renderer": "fast", "workers": 1, "assets": assets, "out": out / "base"}
    # A run is copied only if it names the policy as `refine` does.
    policy = replace_paths(scenario.policy, lambda path: Path(path).resolve())
    evaluate(policy, scenario.tasks, conditions, episodes, **options)


def refine_each_way(
    name: str, scenario: Scenario, seed: int, episodes: int, out: Path, assets: str | None
) -> dict[RunKey, Refinement]:
    """Train or resume a scenario's runs of one seed, in order. Each result's base is the scenario's."""
    results: dict[RunKey, Refinement] = {}
    for method, given in scenario.methods.items():
        folder = out / name / f"{method}-{seed}"
        shared: dict[str, Any] = {"episodes": episodes, "seed": seed, "renderer": "fast", "assets": assets}
        options: dict[str, Any] = given | shared | {"out": folder}
        if after := options.pop("after", None):
            earlier = results[RunKey(name, after, seed)]
            result = replace(refine(str(earlier.folder), scenario.tasks, scenario.shift, **options), base=earlier.base)
        else:
            shutil.copytree(out / name / "base", folder / "base", dirs_exist_ok=True)
            result = refine(scenario.policy, scenario.tasks, scenario.shift, **options)
        results[RunKey(name, method, seed)] = result
    return results


def _build_table(results: Mapping[RunKey, Refinement]) -> pd.DataFrame:
    """Build a row for each run and condition, with the paired comparison and the run's minutes."""
    tables = {}
    for key, result in results.items():
        minutes = sum(row["seconds"] for row in result.history) / 60
        cells = display.format_comparison(compare(result.base, result.refined))
        scores = pd.DataFrame([_compare_scores(result, condition) for condition in cells.condition])
        tables[key] = cells.join(scores).assign(minutes=minutes, returned_base=result.is_base)
    # The last level of the index only numbers each run's rows.
    return pd.concat(tables).droplevel(-1).round(1)


def _compare_scores(result: Refinement, condition: str) -> dict[str, str]:
    """Return both mean milestone scores under a condition, and their paired difference, with intervals."""
    base, refined = (episode_table(run) for run in (result.base, result.refined))
    pairs = pair_episodes(base[base.condition == condition], refined[refined.condition == condition])
    return {
        "A score": statistics.mean(pairs.score).text(".2f"),
        "B score": statistics.mean(pairs.score_other).text(".2f"),
        "B - A score": statistics.unbounded_mean(pairs.score_other - pairs.score).text(".2f"),
    }


def _draw_curves(scenarios: Mapping[str, Scenario], results: Mapping[RunKey, Refinement], path: Path) -> None:
    """Save a figure of the milestone score in validation, with a panel for each scenario and a line for each run."""
    figure = Figure(figsize=(4.5 * len(scenarios), 3.2), layout="constrained")
    (panels,) = figure.subplots(1, len(scenarios), sharey=True, squeeze=False)
    for key, result in results.items():
        scenario = scenarios[key.scenario]
        validated = pd.DataFrame(result.history).dropna(subset="validation/score")
        axes = panels[list(scenarios).index(key.scenario)]
        colour = f"C{list(scenario.methods).index(key.method)}"
        label = key.method if key.seed == SEEDS[0] else None
        axes.plot(validated.steps, validated["validation/score"], marker=".", color=colour, label=label)
        axes.set(title=f"{key.scenario}: {scenario.shift}", xlabel="simulator steps", ylim=(0, 1.02))
        axes.legend()
    panels[0].set_ylabel("milestone score in validation")
    figure.savefig(path, dpi=90)
