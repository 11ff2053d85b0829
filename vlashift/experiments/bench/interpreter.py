"""What `--python` adds to a query, with two 256 px images and an interpreter that holds only NumPy 1.26."""

import subprocess
import time
import venv
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from vlashift.agents.loading import load_policy
from vlashift.core.actions import check_actions

COUNT = 2000
"""Queries."""
POLICY = """
import numpy as np

def policy(obs):
    return np.full((8, 7), obs["image"][0, 0, 0] / 255)
"""


def measure(queries: int, out: Path, assets: str | None) -> Iterator[str]:
    folder = out / "interpreter"
    venv.create(folder, with_pip=True, symlinks=True)
    subprocess.run([folder / "bin" / "python", "-m", "pip", "install", "--quiet", "numpy==1.26.4"], check=True)
    (folder / "policy.py").write_text(POLICY)
    name = f"{folder / 'policy.py'}:policy"
    policies = [load_policy(name), load_policy(name, str(folder))]

    images = np.random.default_rng(0).integers(0, 256, (2, 256, 256, 3), np.uint8)
    obs = {"image": images[0], "wrist_image": images[1], "instruction": "put the bowl on the plate"}
    obs |= {"state": np.zeros(8, np.float32), "joints": np.zeros(7, np.float32)}
    milliseconds = np.zeros((queries, len(policies)))
    for query, index in np.ndindex(milliseconds.shape):
        started = time.perf_counter()
        check_actions(policies[index].act(obs), None)
        milliseconds[query, index] = 1000 * (time.perf_counter() - started)
    low, median, high = np.percentile(milliseconds[:, 1] - milliseconds[:, 0], [2.5, 50, 97.5])
    yield f"--python adds {median:.2f} ms to a query; 95% of {queries} lie from {low:.2f} to {high:.2f} ms."
