"""Mends the ACT of docs/lerobot.md, with the expert's corrections and with RL alone.

`count` is the number of episodes of each final comparison, for each condition.
"""

from collections.abc import Iterator
from pathlib import Path

from vlashift.experiments.bench.lerobot import CHECKPOINT
from vlashift.experiments.bench.refinement.runs import Scenario, measure_scenarios

COUNT = 50
SCENARIOS = {
    "act": Scenario(
        f"lerobot:{CHECKPOINT}?batch=true",
        ["libero_goal/8"],
        "noise:fog@1",
        {"dagger": {"method": "dagger", "steps": 12_000}, "sac": {"steps": 36_000, "offset_scale": 0.3}},
    ),
}


def measure(episodes: int, out: Path, assets: str | None) -> Iterator[str]:
    """Yield a table of every run's comparison with its base, and save the learning curves.

    Args:
        episodes: The count.
        out: The folder in which the runs and the curves are stored.
        assets: A folder that holds LIBERO's assets.
    """
    yield from measure_scenarios(SCENARIOS, episodes, out / "refine-lerobot", assets)
