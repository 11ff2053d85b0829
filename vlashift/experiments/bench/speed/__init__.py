"""Measures speed and memory in three parts: beside bare physics, beside stock LIBERO, and with many environments.

`count` is the number of rounds in each part. Every figure is a ratio between turns of the same round.
"""

from collections.abc import Iterator
from pathlib import Path

from vlashift.experiments.bench.speed import step, stock, vector

COUNT = 5


def measure(rounds: int, out: Path, assets: str | None) -> Iterator[str]:
    """Yield the lines of each part.

    Args:
        rounds: The count.
        out: Unused.
        assets: A folder that holds LIBERO's assets.
    """
    for part in (step, stock, vector):
        yield from part.measure(rounds, out, assets)
        yield ""
