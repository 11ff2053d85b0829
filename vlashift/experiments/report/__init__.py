"""One self-contained page, with the same tables as CSV and LaTeX."""

from pathlib import Path

from vlashift.experiments.report import exports, page
from vlashift.experiments.results import display, summary
from vlashift.experiments.results.premise_scores import premise_scores
from vlashift.experiments.results.storage import StoredRun


def write_report(run: StoredRun, out: Path, videos: int = 3, assets: str | None = None) -> Path:
    """Returns the page's path."""
    episodes = summary.episode_table(run)
    tables = {
        "conditions": summary.by_condition(episodes),
        "tasks": summary.by_task(episodes),
        "premises": premise_scores(episodes),
        "curves": summary.severity_curves(episodes),
        "episodes": episodes.drop(columns=["counts", "success"]),
    }
    out.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        if len(table):
            exports.write_csv(table, out / f"{name}.csv")
    for name, cells in (("conditions", display.conditions), ("premises", display.premises)):
        if len(tables[name]):
            exports.write_latex(cells(tables[name]), display.caption(run), out / f"{name}.tex")
    (out / "report.html").write_text(page.render(run, episodes, tables, videos, assets), encoding="utf-8")
    return out / "report.html"
