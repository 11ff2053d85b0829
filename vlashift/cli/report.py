"""`vlashift report`."""

from pathlib import Path

from vlashift.cli.common.command import Command
from vlashift.core.errors import check_integer


def report(run: Path, out: Path | None = None, videos: int = 3, assets: str | None = None) -> None:
    """Make an HTML page, CSV and LaTeX of a run.

    Args:
        run: The folder that `eval` wrote.
        out: The folder to write to. The default is the run's own.
        videos: How many pairs of episodes to replay.
        assets: A folder that holds LIBERO's assets.
    """
    from vlashift.experiments.report import write_report
    from vlashift.experiments.results.run import Run

    page = write_report(Run.load(run), (out or run).expanduser(), check_integer("--videos", videos, 0, 100), assets)
    print(f"Wrote {page}")


COMMAND = Command("report", report, example="runs/raw", positional=["run"])
