"""`vlashift record`."""

from pathlib import Path
from typing import Any

from vlashift.cli.common.command import Command
from vlashift.core.errors import UsageError, check_integer
from vlashift.experiments.datasets.options import RecordingOptions

DEFAULT_NOISE = 0.5


def record(
    tasks: list[str] | None = None,
    sources: list[Path] | None = None,
    shifts: list[str] | None = None,
    episodes: int | None = None,
    seed: int | None = None,
    noise: float | None = None,
    **options: Any,
) -> None:
    """Store the expert's demonstrations, or draw stored ones again.

    Args:
        tasks: The tasks for the expert to demonstrate.
        sources: In place of tasks, stored demonstrations to draw again, ours or LIBERO's.
        shifts: The conditions. The default is layout, or none with --from.
        episodes: The number of successful episodes for each task and condition. The default is 50.
        seed: The seed from which every episode follows. The default is 0.
        noise: The size of the pushes that the expert recovers from, from 0 to 1. The default is 0.5.
        **options: Those of `RecordingOptions`.
    """
    from vlashift.experiments.datasets.recording import Recorder
    from vlashift.experiments.rollout.pool import check_workers
    from vlashift.experiments.rollout.selection import select_episodes

    recorder = Recorder(**options | {"out": options["out"].expanduser()})
    check_workers(recorder.workers)
    if sources:
        if any(option is not None for option in (tasks, episodes, seed, noise)):
            raise UsageError("--from takes no --tasks, --episodes, --seed or --noise")
        lines = recorder.rerender(sources, shifts or ["none"])
    else:
        noise = DEFAULT_NOISE if noise is None else noise
        if not 0 <= noise <= 1:
            raise UsageError(f"--noise must be from 0 to 1, not {noise}")
        selection = select_episodes(tasks, shifts or ["layout"], episodes)
        seed = check_integer("seed", seed or 0, 0, 2**63)
        lines = recorder.record(selection.tasks, selection.conditions, selection.episodes, seed, noise)
    for line in lines:
        print(line, flush=True)


COMMAND = Command(
    "record",
    record,
    example="--tasks libero_goal/8 --episodes 100 --cameras --out demos",
    forwards_to=RecordingOptions,
    overrides={
        "sources": {"flag": "--from"},
        "cameras": {"nargs": "*", "action": "store"},
        "abstract": {"nargs": "?", "const": "oracle", "metavar": "GROUNDER"},
    },
)
