"""Results as plain text, for the terminal."""

import pandas as pd

from vlashift.experiments.results import display, summary
from vlashift.experiments.results.comparison import compare, find_mismatches
from vlashift.experiments.results.premise_scores import premise_scores
from vlashift.experiments.results.storage import StoredRun


def run_as_text(run: StoredRun) -> str:
    """Return what `print(run)` shows: the caption, the tables, and any warnings and remarks."""
    episodes = summary.episode_table(run)
    conditions = summary.condition_table(episodes)
    paragraphs = [display.caption(run), table_as_text(display.format_conditions(conditions))]
    premises = premise_scores(episodes)
    if len(premises):
        paragraphs.append(table_as_text(display.format_premises(premises)))
    curves_that_halve = summary.severity_curves(episodes).dropna()
    for shift, curve in curves_that_halve.groupby("shift", sort=False):
        paragraphs.append(f"Success halves at {shift}@{curve.halves_at.iloc[0]:.2f}.")
    paragraphs += summary.control_warnings(episodes)
    paragraphs += display.remarks(run, episodes)
    return "\n\n".join(paragraphs)


def comparison_as_text(a: StoredRun, b: StoredRun, anyway: bool) -> str:
    """Return two runs' captions, the table that compares them, and any differences in their settings.

    Args:
        a: The run to compare against.
        b: The other run.
        anyway: Allow other renderers, versions or step limits.
    """
    table = table_as_text(display.format_comparison(compare(a, b, anyway)))
    captions = f"A: {display.caption(a)}\nB: {display.caption(b)}"
    notes = [f"The runs differ in {mismatch}." for mismatch in find_mismatches(a, b)]
    return "\n\n".join([captions, table, *notes])


def table_as_text(cells: pd.DataFrame) -> str:
    """Lay out formatted cells for the terminal, with the first column aligned on the left."""
    # Only an index is aligned on the left. Naming the columns keeps its title on the header's line.
    title = cells.columns[0]
    return cells.set_index(title).rename_axis(index=None, columns=title).to_string(col_space=9)
