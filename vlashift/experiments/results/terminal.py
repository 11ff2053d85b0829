"""Results as plain text."""

import pandas as pd

from vlashift.experiments.results import display, summary
from vlashift.experiments.results.comparison import compare, mismatches
from vlashift.experiments.results.premise_scores import premise_scores
from vlashift.experiments.results.storage import StoredRun


def _table(cells: pd.DataFrame) -> str:
    return cells.set_index("condition").rename_axis(index=None, columns="condition").to_string(col_space=9)


def run_as_text(run: StoredRun) -> str:
    episodes = summary.episode_table(run)
    parts = [display.caption(run), _table(display.conditions(summary.by_condition(episodes)))]
    if len(premises := premise_scores(episodes)):
        parts.append(_table(display.premises(premises)))
    for shift, curve in summary.severity_curves(episodes).dropna().groupby("shift", sort=False):
        parts.append(f"Success halves at {shift}@{curve.halves_at.iloc[0]:.2f}.")
    return "\n\n".join([*parts, *summary.control_warnings(episodes), *display.remarks(run, episodes)])


def comparison_as_text(a: StoredRun, b: StoredRun, anyway: bool) -> str:
    table = _table(display.comparison(compare(a, b, anyway)))
    notes = [f"The runs differ in {difference}." for difference in mismatches(a, b)]
    return "\n\n".join([f"A: {display.caption(a)}\nB: {display.caption(b)}", table, *notes])
