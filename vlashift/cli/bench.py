"""`vlashift bench`."""

from importlib import import_module
from pathlib import Path

from vlashift.cli.common.command import Command
from vlashift.core.errors import check_integer
from vlashift.experiments.bench import BENCHMARKS


def bench(
    what: str = "speed", count: int | None = None, out: Path = Path("runs/bench"), assets: str | None = None
) -> None:
    """Measure speed and faithfulness beside stock LIBERO, or repeat a paper's experiments.

    Args:
        what: The measurement.
        count: The number of rounds or episodes. docs/performance.md says which.
        out: The folder for what the measurement stores.
        assets: A folder that holds LIBERO's assets.
    """
    benchmark = import_module(BENCHMARKS[what])
    count = check_integer("--count", benchmark.COUNT if count is None else count, 1, 10**6)
    out.mkdir(parents=True, exist_ok=True)
    for line in benchmark.measure(count, out, assets):
        print(line, flush=True)


COMMAND = Command(
    "bench",
    bench,
    example="speed --count 5",
    positional=["what"],
    overrides={"what": {"nargs": "?", "choices": BENCHMARKS, "default": "speed"}},
)
