"""Measures what `--python` adds to a query, with two 256 px images and an interpreter that holds only NumPy 1.26.

`count` is the number of queries.
"""

import subprocess
import time
import venv
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from vlashift.agents.loaded import LoadedPolicy
from vlashift.agents.loading import load_policy
from vlashift.core.actions import check_actions
from vlashift.core.policy import Observation

COUNT = 2000
POLICY_SOURCE = """
import numpy as np

def policy(obs):
    return np.full((8, 7), obs["image"][0, 0, 0] / 255)
"""


def measure(queries: int, out: Path, assets: str | None) -> Iterator[str]:
    """Query one policy in this interpreter and in another by turns, and yield the difference in time.

    Args:
        queries: The count.
        out: The folder in which the other interpreter is installed.
        assets: Unused.
    """
    folder = out / "interpreter"
    venv.create(folder, with_pip=True, symlinks=True)
    subprocess.run([folder / "bin" / "python", "-m", "pip", "install", "--quiet", "numpy==1.26.4"], check=True)
    (folder / "policy.py").write_text(POLICY_SOURCE)
    name = f"{folder / 'policy.py'}:policy"
    in_this_interpreter = load_policy(name)
    in_other_interpreter = load_policy(name, python=str(folder))

    obs = _make_observation()
    added_milliseconds = []
    for _ in range(queries):
        baseline = _time_query(in_this_interpreter, obs)
        added_milliseconds.append(_time_query(in_other_interpreter, obs) - baseline)
    low, median, high = np.percentile(added_milliseconds, [2.5, 50, 97.5])
    yield f"--python adds {median:.2f} ms to a query; 95% of {queries} lie from {low:.2f} to {high:.2f} ms."


def _make_observation() -> Observation:
    """Make an observation with two random images of 256 px."""
    images = np.random.default_rng(0).integers(0, 256, (2, 256, 256, 3), np.uint8)
    return {
        "image": images[0],
        "wrist_image": images[1],
        "instruction": "put the bowl on the plate",
        "state": np.zeros(8, np.float32),
        "joints": np.zeros(7, np.float32),
    }


def _time_query(policy: LoadedPolicy, obs: Observation) -> float:
    """Return the milliseconds that it takes to get the policy's actions and check them."""
    started = time.perf_counter()
    check_actions(policy.act(obs), None)
    return 1000 * (time.perf_counter() - started)
