"""Mends `raw`: with DAgger and then RL, with either reward, and behind a server with a residual that sees or is blind.

`count` is the number of episodes of each final comparison, for each task and condition.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Thread

from vlashift.agents.serving import DEFAULT_HOST, make_server
from vlashift.experiments.bench.refinement.runs import Scenario, measure_scenarios

COUNT = 50
PORT = 8719
"""An adapter names its base's address, so a resume needs the same port."""
SCENARIOS = {
    "two-tasks": Scenario(
        "raw",
        ["libero_goal/1", "libero_goal/8"],
        "layout+color",
        {
            "dagger": {"method": "dagger", "steps": 37_000},
            "then-grpo": {"method": "grpo", "steps": 12_000, "after": "dagger"},
        },
    ),
    "stove": Scenario(
        "raw",
        ["libero_goal/7"],
        "color:1",
        {"milestone": {"steps": 30_000}, "sparse": {"steps": 30_000, "reward": "sparse"}},
    ),
    "server": Scenario(
        f"openpi://{DEFAULT_HOST}:{PORT}",
        ["libero_goal/8"],
        "layout+color",
        {
            "seeing": {"method": "dagger", "steps": 12_000, "grounder": "learned"},
            "blind": {"method": "dagger", "steps": 12_000, "grounder": "none"},
        },
    ),
}


def measure(episodes: int, out: Path, assets: str | None) -> Iterator[str]:
    """Yield a table of every run's comparison with its base, and save the learning curves.

    Args:
        episodes: The count.
        out: The folder in which the runs and the curves are stored.
        assets: A folder that holds LIBERO's assets.
    """
    with serve_raw():
        yield from measure_scenarios(SCENARIOS, episodes, out / "refine", assets)


@contextmanager
def serve_raw() -> Iterator[None]:
    """Serve `raw` from a thread, as `vlashift serve` does."""
    with make_server("raw", port=PORT) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield
