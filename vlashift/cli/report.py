"""`vlashift report`."""

from pathlib import Path

from vlashift.cli.common.command import Command
from vlashift.core.errors import check_integer


def report(
    runs: list[Path],
    out: Path | None = None,
    videos: int = 3,
    assets: str | None = None,
    names: list[str] | None = None,
) -> None:
    """Make an HTML page of one run or several, with tables and figures for a paper.

    Args:
        runs: The folders that `eval` or `search` wrote. The other policies are compared with the first.
        out: The folder to write to. The default is a single run's own, and runs/report for several.
        videos: How many pairs of episodes to replay from each run.
        assets: A folder that holds LIBERO's assets.
        names: What the tables call each run's policy. Runs on different tasks may share a name.
    """
    from vlashift.experiments.report import write_report
    from vlashift.experiments.results.run import Run

    videos = check_integer("--videos", videos, 0, 100)
    out = out or (runs[0] if len(runs) == 1 else Path("runs/report"))
    page = write_report([Run.load(run) for run in runs], out.expanduser(), videos, assets, names or ())
    print(f"Wrote {page}")


COMMAND = Command("report", report, example="runs/raw runs/absvla --out runs/report", positional=["runs"])
