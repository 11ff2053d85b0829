"""The report's HTML page. This module gathers its tables, charts and videos, and `page.html` lays them out."""

import base64
import io
from collections.abc import Iterable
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
"""The videos show one step in this many."""


def render_page(
    run: StoredRun, episodes: pd.DataFrame, tables: dict[str, pd.DataFrame], videos: int, assets: str | None
) -> str:
    """Return the page's HTML, with its charts and videos embedded.

    Args:
        run: The run.
        episodes: Its `episode_table`.
        tables: Its summaries, under the names "conditions", "tasks", "premises" and "curves".
        videos: How many conditions get a video, starting from the one with the largest drop.
        assets: A folder that holds LIBERO's assets, for the videos.
    """
    conditions = tables["conditions"]
    tasks = tables["tasks"]
    premises = tables["premises"]
    drops = conditions[conditions.pairs > 0].sort_values("drop", ascending=False, kind="stable")
    task_rows = tasks.assign(label=display.format_estimates(tasks, "success")).to_dict("records")
    curves = tables["curves"].groupby("shift", sort=False)
    templates = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    return templates.get_template("page.html").render(
        run=run,
        caption=display.caption(run),
        warnings=summary.control_warnings(episodes),
        refine_command=display.suggest_refinement(run, episodes),
        remarks=display.remarks(run, episodes),
        conditions=display.format_conditions(conditions),
        drops=drops.to_dict("records"),
        premises=display.format_premises(premises) if len(premises) else None,
        tasks=catalog.short_names(tasks.task.unique()),
        cells={(row["task"], row["condition"]): row for row in task_rows},
        curves=[(shift, _plot_severity_curve(shift, curve)) for shift, curve in curves],
        stages=summary.failure_stages(episodes),
        videos=_make_videos(run, episodes, drops.condition.head(videos), assets),
    )


def _data_url(media_type: str, content: bytes) -> str:
    """Encode a file's content as a `data:` URL, so that the page needs no other file."""
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def _plot_severity_curve(shift: str, curve: pd.DataFrame) -> str:
    """Plot one shift's success against its severity, and return the SVG as a data URL."""
    figure = Figure(figsize=(3.3, 2.4), layout="constrained")
    axes = figure.add_subplot(xlim=(-0.03, 1.03), ylim=(-3, 103), xlabel="severity", ylabel="success %")
    axes.fill_between(curve.severity, 100 * curve.success_low, 100 * curve.success_high, color=BLUE, alpha=0.15, lw=0)
    axes.plot(curve.severity, 100 * curve.success, "o-", color=BLUE)
    halves_at = curve.halves_at.iloc[0]
    if pd.notna(halves_at):
        axes.axvline(halves_at, color="grey", linestyle="--")
        title = f"{shift}: halves at {halves_at:.2f}"
    else:
        title = f"{shift}: does not halve"
    axes.set_title(title, fontsize=10, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return _data_url("image/svg+xml", svg.getvalue())


def _make_videos(
    run: StoredRun, episodes: pd.DataFrame, conditions: Iterable[str], assets: str | None
) -> list[dict[str, Any]]:
    """Replay each condition's worst pair of episodes, and return the pairs with their videos."""
    pairs = [_find_worst_pair(episodes, condition) for condition in conditions]
    # Pairs of one task come together, so that its scene is built only once.
    pairs.sort(key=lambda pair: pair["task"])
    with closing(Replayer(run, assets, stride=VIDEO_STRIDE)) as replayer:
        return [pair | _replay_pair(replayer, pair) for pair in pairs]


def _find_worst_pair(episodes: pd.DataFrame, condition: str) -> dict[str, Any]:
    """Return the pair of episodes whose score fell furthest from the baseline to a condition."""
    pairs = summary.pair_episodes(summary.baseline_episodes(episodes), episodes[episodes.condition == condition])
    score_drops = pairs.score - pairs.score_other
    return pairs.loc[score_drops.idxmax()].to_dict()


def _replay_pair(replayer: Replayer, pair: dict[str, Any]) -> dict[str, str]:
    """Return the pair's video as a data URL under "source", or why there is none under "problem"."""
    jobs = [Job(pair["task"], condition, pair["episode"]) for condition in (BASELINE, pair["condition_other"])]
    try:
        return {"source": _data_url("video/mp4", replayer.video(jobs)), "problem": ""}
    except VlashiftError as error:
        return {"source": "", "problem": str(error)}
