"""Measures how often one demonstration succeeds when its actions are replayed in other episodes, without looking.

`count` is the number of episodes for each task and condition.
"""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from vlashift import registry
from vlashift.envs.env import ManipulationEnv
from vlashift.experiments.bench.shared import record_expert_actions
from vlashift.experiments.results import statistics
from vlashift.experiments.suites import HEADLINE_TASKS

COUNT = 100


def measure(episodes: int, out: Path, assets: str | None) -> Iterator[str]:
    """Yield the replay's success rate for each task and condition.

    Args:
        episodes: The count.
        out: Unused.
        assets: A folder that holds LIBERO's assets.
    """
    for task in HEADLINE_TASKS:
        base: ManipulationEnv = registry.make(task, assets=assets, cameras=[], chunk=None)
        with closing(base):
            actions, success = record_expert_actions(base, seed=0)
            assert success
            # A multiple of the number of start states would begin where the demonstration did.
            other_seeds = [seed for seed in range(1, 2 * episodes + 1) if seed % base.task.start_states != 0]
            for condition in ("none", "layout"):
                env = registry.apply_shifts(base, condition)
                successes = []
                for seed in other_seeds[:episodes]:
                    env.reset(seed=seed)
                    *_, info = env.step(actions)
                    successes.append(info["is_success"])
                yield f"{task} under {condition}: {statistics.format_count(successes)}"
