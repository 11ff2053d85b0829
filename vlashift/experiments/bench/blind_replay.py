"""How often one demonstration succeeds when it is replayed, unseeing, in other episodes."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from vlashift import registry
from vlashift.experiments.bench.shared import demonstration
from vlashift.experiments.results import statistics
from vlashift.experiments.suites import HEADLINE_TASKS

COUNT = 100
"""Episodes for each task and condition."""


def measure(episodes: int, out: Path, assets: str | None) -> Iterator[str]:
    for task in HEADLINE_TASKS:
        with closing(registry.make(task, assets=assets, cameras=[], chunk=None)) as base:
            actions, success = demonstration(base, seed=0)
            assert success
            for condition in ("none", "layout"):
                env, successes = registry.apply_shifts(base, condition), []
                for seed in [seed for seed in range(1, 2 * episodes + 1) if seed % 50][:episodes]:
                    env.reset(seed=seed)
                    successes.append(env.step(actions)[4]["is_success"])
                yield f"{task} under {condition}: {statistics.format_count(successes)}"
