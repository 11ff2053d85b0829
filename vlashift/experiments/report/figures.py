"""The report's figures. Each is as wide as a column of a paper, with text of the size of a caption's."""

import io
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps, rc_context
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from vlashift.experiments.results.statistics import ALPHA

COLUMN_WIDTH = 3.4
SUFFIXES = (".pdf", ".png")

# These heights are in inches.
_LINE = 0.135
_MARGIN = 0.55
_PANEL = 1.25
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
"""Okabe and Ito's, which colour-blind readers tell apart."""
_MARKERS = "osD^v"
_STYLE: Any = {
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "lines.markersize": 3.5,
    "lines.linewidth": 1,
    # A dollar sign in a user's text is no formula, and publishers refuse Type 3 fonts.
    "text.parse_math": False,
    "pdf.fonttype": 42,
    "svg.hashsalt": "vlashift",
}


def save_figures(tables: dict[str, pd.DataFrame], policies: Sequence[str], out: Path) -> dict[str, bytes]:
    """Write each figure that has any data as a PDF and a PNG, and return it as SVG by its name.

    Args:
        tables: The report's tables, each with a column `policy`.
        policies: The policies' labels, in order.
        out: The report's folder.
    """
    conditions = tables["conditions"]
    drops = conditions[conditions.pairs > 0] if len(conditions) else conditions
    plots: dict[str, tuple[pd.DataFrame, Callable[[pd.DataFrame, Sequence[str]], Figure]]] = {
        "suites": (tables["suites"], _plot_success),
        "axes": (tables["axes"], _plot_success),
        "drops": (drops, _plot_drops),
        "severity": (tables["curves"], _plot_severity),
        "failures": (tables["failures"], _plot_failures),
    }
    images = {}
    for name, (table, plot) in plots.items():
        for suffix in SUFFIXES:
            (out / name).with_suffix(suffix).unlink(missing_ok=True)
        if len(table):
            with _styled():
                images[name] = _save(plot(table, policies), out / name)
    return images


@contextmanager
def _styled() -> Iterator[None]:
    """Apply the style. A letter that the font lacks shows as a box, which needs no warning."""
    with rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def _save(figure: Figure, stem: Path) -> bytes:
    """Write a figure's files, and return its SVG. None holds a date, so the same run gives the same bytes."""
    figure.savefig(stem.with_suffix(".pdf"), metadata={"CreationDate": None})
    # The layout is settled now, and working it out again is most of a figure's time.
    figure.set_layout_engine("none")
    figure.savefig(stem.with_suffix(".png"), dpi=300)
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return svg.getvalue()


def _shorten(text: str, width: int) -> str:
    """Cut a name down to a width in letters. Paths and conditions differ most at their ends, so the middle goes."""
    text = " ".join(text.split())
    return text if len(text) <= width else f"{text[: width // 3]}…{text[width // 3 + 1 - width :]}"


def _look_of(policy: str, policies: Sequence[str]) -> dict[str, Any]:
    """Return the colour and the marker that a policy has in every figure."""
    index = policies.index(policy)
    return {"color": _COLOURS[index % len(_COLOURS)], "marker": _MARKERS[index % len(_MARKERS)]}


def _make_figure(height: float, policies: Sequence[str]) -> Figure:
    """Make a figure whose plots have some height, with a legend of the policies above them."""
    labels = [_shorten(policy, 42) for policy in policies]
    columns = int(np.clip(46 // (max(map(len, labels)) + 5), 1, len(labels)))
    legend_height = 1.25 * _LINE * math.ceil(len(labels) / columns)
    figure = Figure(figsize=(COLUMN_WIDTH, height + legend_height + _MARGIN), layout="constrained")
    handles = [Line2D([], [], **_look_of(policy, policies)) for policy in policies]
    figure.legend(handles, labels, loc="outside upper center", ncols=columns, columnspacing=1, handlelength=1.5)
    return figure


def _plot_intervals(table: pd.DataFrame, policies: Sequence[str], row: str, estimate: str) -> Any:
    """Plot an estimate in per cent, with a row for each value of a column, and return the axes.

    A marker is hollow where the table's `is_hollow` says so.
    """
    rows = list(table[row].unique())
    axes = _make_figure(len(rows) * (0.1 + 0.07 * len(policies)), policies).add_subplot()
    for index, policy in enumerate(policies):
        own = table[table.policy == policy]
        places = own[row].map(rows.index).to_numpy(float) + 0.8 * ((index + 0.5) / len(policies) - 0.5)
        look = _look_of(policy, policies)
        axes.hlines(places, 100 * own[f"{estimate}_low"], 100 * own[f"{estimate}_high"], color=look["color"])
        faces = np.where(own.is_hollow, "white", look["color"])
        axes.scatter(100 * own[estimate], places, c=faces, edgecolors=look["color"], marker=look["marker"], zorder=3)
    for place in range(0, len(rows), 2):
        axes.axhspan(place - 0.5, place + 0.5, color="0.95", linewidth=0, zorder=0)
    axes.set_yticks(range(len(rows)), [_shorten(name, 24) for name in rows])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.tick_params("y", length=0)
    return axes


def _plot_success(table: pd.DataFrame, policies: Sequence[str]) -> Figure:
    """Plot each policy's success in each group of an overview."""
    axes = _plot_intervals(table.assign(is_hollow=False), policies, "group", "success")
    axes.set(xlim=(-3, 103), xlabel="success, %")
    return axes.figure


def _plot_drops(table: pd.DataFrame, policies: Sequence[str]) -> Figure:
    """Plot the drop under each condition, the largest first. One that may be chance is hollow."""
    table = table.sort_values("drop", ascending=False, kind="stable")
    axes = _plot_intervals(table.assign(is_hollow=table.p_holm >= ALPHA), policies, "condition", "drop")
    axes.axvline(0, color="0.4", linewidth=0.6)
    axes.set(xlabel="points of success lost")
    return axes.figure


def _plot_severity(table: pd.DataFrame, policies: Sequence[str]) -> Figure:
    """Plot success against severity, with a panel for each shift and a dashed line where success halves."""
    shifts = list(table.groupby("shift", sort=False))
    columns = min(len(shifts), 2)
    rows = math.ceil(len(shifts) / columns)
    figure = _make_figure(rows * _PANEL, policies)
    for number, (shift, curves) in enumerate(shifts):
        axes = figure.add_subplot(rows, columns, number + 1, xlim=(-0.04, 1.04), ylim=(-4, 104), xticks=[0, 0.5, 1])
        axes.set_title(_shorten(str(shift), 22))
        axes.tick_params(labelleft=number % columns == 0)
        for policy, curve in curves.groupby("policy", sort=False):
            look = _look_of(policy, policies)
            low, high = 100 * curve.success_low, 100 * curve.success_high
            axes.fill_between(curve.severity, low, high, color=look["color"], alpha=0.15, linewidth=0)
            axes.plot(curve.severity, 100 * curve.success, **look)
            axes.vlines(curve.halves_at.dropna().head(1), 0, 100, look["color"], "dashed", linewidth=0.7)
    figure.supxlabel("severity", fontsize="medium")
    figure.supylabel("success, %", fontsize="medium")
    return figure


def _plot_failures(table: pd.DataFrame, policies: Sequence[str]) -> Figure:
    """Plot how many episodes failed under each condition, by their last milestone, with a panel for each policy."""
    stages = list(table.stage.unique())
    colours = dict(zip(stages, colormaps["viridis"](np.linspace(0, 0.95, len(stages))), strict=True))
    counts = {
        policy: own.pivot_table("episodes", "condition", "stage", "sum", fill_value=0, sort=False)
        for policy, own in table.groupby("policy", sort=False)
    }
    heights = [1.1 * _LINE * len(own) for own in counts.values()]
    height = sum(heights) + 2 * _LINE * len(heights) + 1.25 * _LINE * math.ceil(len(stages) / 3) + _MARGIN
    figure = Figure(figsize=(COLUMN_WIDTH, height), layout="constrained")
    panels = figure.subplots(len(counts), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for axes, (policy, own) in zip(panels, counts.items(), strict=True):
        own = own.reindex(columns=stages, fill_value=0)
        for stage, starts in (own.cumsum(axis=1) - own).items():
            axes.barh(range(len(own)), own[stage], left=starts, color=colours[stage])
        axes.set_yticks(range(len(own)), [_shorten(name, 24) for name in own.index])
        axes.set(ylim=(len(own) - 0.5, -0.5), title=_shorten(str(policy), 30))
        axes.tick_params("y", length=0)
    panels[-1].set_xlabel("failed episodes")
    panels[-1].xaxis.set_major_locator(MaxNLocator(4, integer=True))
    handles = [Patch(color=colours[stage]) for stage in stages]
    labels = [_shorten(stage, 14) for stage in stages]
    figure.legend(handles, labels, loc="outside upper center", ncols=3, columnspacing=1, handlelength=1)
    return figure
