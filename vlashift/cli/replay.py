"""`vlashift replay`."""

from contextlib import closing
from pathlib import Path

from vlashift.cli.common.command import Command
from vlashift.cli.common.outputs import output_file


def replay(
    run: Path,
    task: str | None = None,
    shifts: list[str] | None = None,
    episode: int = 0,
    renderer: str = "fast",
    out: Path = Path("replay.mp4"),
    assets: str | None = None,
) -> None:
    """Make a video of a stored episode.

    Args:
        run: The folder that `eval` wrote.
        task: The episode's task. The default is the run's first.
        shifts: The conditions to show side by side. The default is the run's first.
        episode: The episode's number.
        renderer: auto, mujoco (stock's pixels, through OpenGL) or fast (the CPU renderer).
        out: An .mp4 file, or a folder.
        assets: A folder that holds LIBERO's assets.
    """
    from vlashift.envs.catalog import resolve_task_id, short_names
    from vlashift.experiments.report.replay import Replayer
    from vlashift.experiments.results.run import Run
    from vlashift.experiments.rollout.settings import Job
    from vlashift.registry import parse_condition

    out = output_file(out, "replay.mp4", "video format", [".mp4"])
    stored = Run.load(run)
    # A task file may also be named as the report names it.
    by_short_name = {name: task_id for task_id, name in short_names(stored.settings.tasks).items()}
    task = by_short_name.get(task or "") or resolve_task_id(task or stored.settings.tasks[0])
    conditions = map(parse_condition, shifts or stored.settings.shifts[:1])
    jobs = [Job(task, str(condition), episode) for condition in conditions]
    with closing(Replayer(stored, assets, renderer)) as replayer:
        out.write_bytes(replayer.video(jobs))
    print(f"Wrote {out}")


COMMAND = Command("replay", replay, example="runs/raw --shifts none color:1 --episode 3", positional=["run"])
