"""A run's report: one self-contained HTML page, with the same tables as CSV and LaTeX."""

from pathlib import Path

from vlashift.experiments.report.exports import write_csv, write_latex
from vlashift.experiments.report.page import render_page
from vlashift.experiments.results import display, summary
from vlashift.experiments.results.premise_scores import premise_scores
from vlashift.experiments.results.storage import StoredRun


def write_report(run: StoredRun, out: Path, videos: int = 3, assets: str | None = None) -> Path:
    """Write a run's page, and a file for each of its tables that has any rows.

    Args:
        run: The run, finished or not.
        out: The folder to write to, which is made if need be.
        videos: How many conditions get a video, starting from the one with the largest drop.
        assets: A folder that holds LIBERO's assets, for the videos.

    Returns:
        The page's path.
    """
    episodes = summary.episode_table(run)
    tables = {
        "conditions": summary.condition_table(episodes),
        "tasks": summary.task_table(episodes),
        "premises": premise_scores(episodes),
        "curves": summary.severity_curves(episodes),
        "episodes": episodes.drop(columns=["counts", "success"]),
    }
    out.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        if len(table):
            write_csv(table, out / f"{name}.csv")
        else:
            # Another run's table would pass for this one's.
            for suffix in (".csv", ".tex"):
                (out / name).with_suffix(suffix).unlink(missing_ok=True)
    for name, format_cells in (("conditions", display.format_conditions), ("premises", display.format_premises)):
        if len(tables[name]):
            write_latex(format_cells(tables[name]), display.caption(run), out / f"{name}.tex")
    page = out / "report.html"
    page.write_text(render_page(run, episodes, tables, videos, assets), encoding="utf-8")
    return page
