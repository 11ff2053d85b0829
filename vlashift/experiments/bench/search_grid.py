"""Compares the halving points that a search finds with those of a full grid, which has four times its episodes.

`count` is the number of episodes in each cell of the grid. The ACT of docs/lerobot.md is run too, if it is there.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import isotonic_regression

from vlashift.core.condition import BASELINE
from vlashift.experiments.bench.lerobot import CHECKPOINT
from vlashift.experiments.bench.shared import PUT_TASK
from vlashift.experiments.evaluation import evaluate
from vlashift.experiments.search import search
from vlashift.registry import parse_condition

COUNT = 20
AXES = ("background:warm", "light", "camera", "noise", "robot-pose")
SEVERITIES = [tenths / 10 for tenths in range(1, 11)]
BUDGET_SHARE = 0.25


def measure(episodes: int, out: Path, assets: str | None) -> Iterator[str]:
    """Yield, for each policy, both halving points of each axis.

    Args:
        episodes: The count.
        out: The folder in which the runs are stored, and from which they resume.
        assets: A folder that holds LIBERO's assets.
    """
    policies = {"raw": "raw"} | ({"act": f"lerobot:{CHECKPOINT}"} if CHECKPOINT.exists() else {})
    cells = {axis: [BASELINE, *(str(parse_condition(f"{axis}@{each}")) for each in SEVERITIES)] for axis in AXES}
    conditions = list(dict.fromkeys(condition for row in cells.values() for condition in row))
    budget = int(BUDGET_SHARE * episodes * len(conditions))
    options: dict[str, Any] = {"renderer": "fast", "workers": os.cpu_count(), "assets": assets}
    for name, policy in policies.items():
        folder = out / "search-grid" / name
        grid = evaluate(policy, PUT_TASK, conditions, episodes, out=folder / "grid", **options)
        rates = grid.summary().set_index("condition").success
        # With the grid's seed, the search would be confirmed on the grid's own episodes.
        found = search(policy, PUT_TASK, AXES, budget=budget, seed=1, out=folder / "search", **options)
        axes = pd.DataFrame(found.axes).set_index("axis")
        table = axes.loc[list(AXES), ["halves_at", "halves_at_low", "halves_at_high"]]
        table.insert(0, "grid", [halving_point(rates[cells[axis]].to_numpy(float)) for axis in AXES])
        yield f"{name}: a grid of {len(grid.records)} episodes, and a search of {found.episodes} with its 95% intervals"
        yield table.astype(float).to_string(float_format="{:.2f}".format, na_rep="never")


def halving_point(rates: np.ndarray) -> float:
    """Return the severity at which the best falling fit to a row of the grid passes half of its start, or NaN.

    >>> round(halving_point(np.array([1, 1, 0.7, 0.8, 0.25, 0, 0, 0, 0, 0, 0])), 2)
    0.35
    """
    fit = isotonic_regression(rates, increasing=False).x
    return float(np.interp(fit[0] / 2, fit[::-1], [*reversed(SEVERITIES), 0], left=np.nan))
