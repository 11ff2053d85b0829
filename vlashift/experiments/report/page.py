"""Gathers what the page shows."""

import base64
import io
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from vlashift.core.condition import BASELINE
from vlashift.core.errors import VlashiftError
from vlashift.envs import catalog
from vlashift.experiments.report.replay import Replayer
from vlashift.experiments.results import display, summary
from vlashift.experiments.results.storage import StoredRun
from vlashift.experiments.rollout.settings import Job

BLUE = "#1f5fa8"
VIDEO_STRIDE = 3


def render(
    run: StoredRun, episodes: pd.DataFrame, tables: dict[str, pd.DataFrame], videos: int, assets: str | None
) -> str:
    conditions, tasks = tables["conditions"], tables["tasks"]
    cells = tasks.assign(label=display.with_interval(tasks, "success")).to_dict("records")
    templates = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    return templates.get_template("page.html").render(
        run=run,
        caption=display.caption(run),
        warnings=summary.control_warnings(episodes),
        mending=display.suggest_refinement(run, episodes),
        remarks=display.remarks(run, episodes),
        conditions=display.conditions(conditions),
        drops=conditions[conditions.pairs > 0].sort_values("drop", ascending=False, kind="stable").to_dict("records"),
        premises=display.premises(tables["premises"]) if len(tables["premises"]) else None,
        tasks={task: catalog.short_name(task) for task in tasks.task.unique()},
        cells={(cell["task"], cell["condition"]): cell for cell in cells},
        curves=[(shift, _chart(shift, curve)) for shift, curve in tables["curves"].groupby("shift", sort=False)],
        stages=summary.failure_stages(episodes),
        videos=list(_videos(run, episodes, conditions, videos, assets)),
    )


def _data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def _chart(shift: str, curve: pd.DataFrame) -> str:
    figure = Figure(figsize=(3.3, 2.4), layout="constrained")
    axes = figure.add_subplot(xlim=(-0.03, 1.03), ylim=(-3, 103), xlabel="severity", ylabel="success %")
    axes.fill_between(curve.severity, 100 * curve.success_low, 100 * curve.success_high, color=BLUE, alpha=0.15, lw=0)
    axes.plot(curve.severity, 100 * curve.success, "o-", color=BLUE)
    half = curve.halves_at.iloc[0]
    if pd.notna(half):
        axes.axvline(half, color="grey", linestyle="--")
    title = f"{shift}: halves at {half:.2f}" if pd.notna(half) else f"{shift}: does not halve"
    axes.set_title(title, fontsize=10, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    file = io.BytesIO()
    figure.savefig(file, format="svg", metadata={"Date": None})
    return _data_url("image/svg+xml", file.getvalue())


def _videos(
    run: StoredRun, episodes: pd.DataFrame, conditions: pd.DataFrame, count: int, assets: str | None
) -> Iterator[dict[str, Any]]:
    """For the conditions with the largest drops, the pair of episodes whose score fell furthest."""
    worst = conditions[conditions.pairs > 0].sort_values("drop", ascending=False, kind="stable").condition[:count]
    chosen = []
    for condition in worst:
        pairs = summary.pair_episodes(summary.baseline_episodes(episodes), episodes[episodes.condition == condition])
        chosen.append(pairs.loc[(pairs.score - pairs.score_other).idxmax()].to_dict())
    with closing(Replayer(run, assets, stride=VIDEO_STRIDE)) as replayer:
        for pair in sorted(chosen, key=lambda pair: pair["task"]):
            jobs = [Job(pair["task"], condition, pair["episode"]) for condition in (BASELINE, pair["condition_other"])]
            try:
                yield pair | {"source": _data_url("video/mp4", replayer.video(jobs)), "problem": ""}
            except VlashiftError as problem:
                yield pair | {"source": "", "problem": str(problem)}
