"""A report on one run or several: a self-contained HTML page, with its tables and figures as files for a paper."""

from collections.abc import Sequence
from pathlib import Path

from vlashift.experiments.report.entries import comparison_warnings, join_episodes, make_entries
from vlashift.experiments.report.explorer import explorer_data
from vlashift.experiments.report.figures import save_figures
from vlashift.experiments.report.page import render_page
from vlashift.experiments.report.tables import format_tables, make_tables, write_tables
from vlashift.experiments.report.videos import make_videos
from vlashift.experiments.results.overview import base_condition
from vlashift.experiments.results.storage import StoredRun


def write_report(
    runs: StoredRun | Sequence[StoredRun],
    out: Path,
    videos: int = 3,
    assets: str | None = None,
    names: Sequence[str] = (),
) -> Path:
    """Write the page, and the files of each table and figure that has any data.

    Args:
        runs: The runs, finished or not. The first one's policy is the one that the others are compared with.
        out: The folder to write to, which is made if need be.
        videos: How many conditions of each run get a video, starting from the one with the largest drop.
        assets: A folder that holds LIBERO's assets, for the videos.
        names: What to call each run's policy.

    Returns:
        The page's path.
    """
    entries = make_entries([runs] if isinstance(runs, StoredRun) else runs, names)
    episodes = join_episodes(entries)
    tables = make_tables(entries, episodes)
    formatted = format_tables(entries, tables, base_condition(episodes))
    out.mkdir(parents=True, exist_ok=True)
    write_tables(tables, formatted, out)
    figures = save_figures(tables, list(episodes.policy.cat.categories), out)

    pairs_by_run = [make_videos(entry, videos, assets) for entry in entries]
    video_ids: dict[tuple[str, str, str, int], str] = {}
    for entry, pairs in zip(entries, pairs_by_run, strict=True):
        for pair in filter(lambda pair: pair["video"], pairs):
            pair["id"] = f"video-{len(video_ids)}"
            video_ids[str(entry.run.folder), pair["task"], pair["condition_other"], pair["episode"]] = pair["id"]
    html = render_page(
        entries,
        pairs_by_run,
        warnings=comparison_warnings(entries, episodes),
        tables=formatted,
        figures=figures,
        explorer=explorer_data(tables["episodes"], video_ids, out),
    )
    page = out / "report.html"
    page.write_text(html, encoding="utf-8", errors="replace")
    return page
