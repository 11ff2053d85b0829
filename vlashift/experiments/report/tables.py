"""The report's tables: their numbers for CSV, and their formatted cells for the page and for papers."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from vlashift.experiments.report.entries import Entry, join_tables
from vlashift.experiments.report.exports import write_csv, write_latex, write_markdown
from vlashift.experiments.results import display, overview
from vlashift.experiments.results.statistics import ALPHA

_OF_EACH_RUN = ("conditions", "tasks", "premises", "curves", "failures")
_FORMATTED = ("suites", "suites-paired", "axes", "axes-paired", "conditions", "premises")


class Formatted(NamedTuple):
    """A table's titled cells, and its caption."""

    cells: pd.DataFrame
    caption: str


def make_tables(entries: Sequence[Entry], episodes: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return every table by its file's name. Each has a first column `policy`, and may have no rows.

    Args:
        entries: The runs.
        episodes: What `join_episodes` gave.
    """
    tables = {"suites": overview.suite_table(episodes), "axes": overview.axis_table(episodes)}
    tables |= {name: join_tables(entries, name) for name in _OF_EACH_RUN}
    return tables | {"episodes": pd.concat(map(_with_every_field, entries))}


def format_tables(entries: Sequence[Entry], tables: dict[str, pd.DataFrame], base: str) -> dict[str, Formatted]:
    """Format those tables that are fit for a paper.

    Args:
        entries: The runs.
        tables: What `make_tables` gave.
        base: The condition that stands for no shift.
    """
    formatted: dict[str, Formatted] = {}
    subjects = {"suites": f"by suite, under {base}", "axes": f"by kind of shift, with {base} as the original"}
    for name, subject in subjects.items():
        if len(tables[name]):
            formatted |= _format_overview(name, tables[name], subject, entries[0].label)
    for name, format_cells in (("conditions", display.format_conditions), ("premises", display.format_premises)):
        table = tables[name]
        if len(table) and len(entries) == 1:
            formatted[name] = Formatted(format_cells(table), display.caption(entries[0].run))
        elif len(table):
            cells = pd.concat([table.policy, format_cells(table)], axis=1)
            formatted[name] = Formatted(cells, "Each policy under each condition. Brackets hold 95% intervals.")
    return formatted


def write_tables(tables: dict[str, pd.DataFrame], formatted: dict[str, Formatted], out: Path) -> None:
    """Write each table that has rows. The file of one that has none is deleted, or it would pass for this report's."""
    for name, table in tables.items():
        (out / f"{name}.csv").unlink(missing_ok=True)
        if len(table):
            # The label comes last, so that the columns of release 0.1.0 keep their places.
            write_csv(table[[*table.columns[1:], "policy"]], out / f"{name}.csv")
    for name in _FORMATTED:
        for suffix, write in ((".tex", write_latex), (".md", write_markdown)):
            (out / f"{name}{suffix}").unlink(missing_ok=True)
            if name in formatted:
                write(*formatted[name], out / f"{name}{suffix}")


def _with_every_field(entry: Entry) -> pd.DataFrame:
    """Return a run's episode table, with the records' other fields after it. A nested field is written as JSON."""
    episodes = entry.episodes.drop(columns=["counts", "success"])
    # The episode table's index is each episode's place among the records.
    others = pd.DataFrame(entry.run.records).drop(columns=episodes.columns, errors="ignore")
    for name in others.columns.intersection(["shifts", "replies"]):
        others[name] = others[name].map(json.dumps, na_action="ignore")
    table = episodes.join(others.convert_dtypes()).assign(run=str(entry.run.folder))
    table.insert(0, "policy", entry.label)
    return table


def _format_overview(name: str, table: pd.DataFrame, subject: str, first: str) -> dict[str, Formatted]:
    """Lay an overview out with a row for each policy, and likewise its paired tests if it has any."""
    marks = ["†" if p_value < ALPHA else "" for p_value in table.p_holm]
    rates = display.format_estimates(table, "success")
    cells = [rate.replace(" ", f"{mark}\n", 1) for rate, mark in zip(rates, marks, strict=True)]
    fewest, most = table.episodes.min(), table.episodes.max()
    count = f"{fewest:,}" if fewest == most else f"{fewest:,} to {most:,}"
    caption = f"Success in per cent {subject}, with 95% intervals, from {count} episodes a cell."
    paired = table[table.pairs > 0]
    if not len(paired):
        return {name: Formatted(_by_policy(table, cells), caption)}

    gains = [
        gain.replace(" ", "\n", 1) + f"\np {display.format_p_value(p_value)}"
        for gain, p_value in zip(display.format_estimates(paired, "gain"), paired.p_holm, strict=True)
    ]
    test = "in an exact sign test on paired episodes, after Holm's correction"
    return {
        name: Formatted(_by_policy(table, cells), f"{caption} † marks a difference from {first} at p < 0.05, {test}."),
        f"{name}-paired": Formatted(
            _by_policy(paired, gains),
            f"Points of success gained over {first} {subject}, with 95% intervals, and p {test}.",
        ),
    }


def _by_policy(table: pd.DataFrame, cells: list[str]) -> pd.DataFrame:
    """Arrange the cells of an overview's rows by policy and group, both in the order in which they come."""
    wide = table.assign(cell=cells).pivot_table("cell", "policy", "group", "first", sort=False)
    return wide.fillna(display.MISSING).rename_axis(index="Policy", columns=None).reset_index()
