"""A lazy search for the cheapest of many candidates, and the cost of coming close to an obstacle."""

from collections.abc import Callable

import numpy as np

FIRST_BATCH = 16
MAX_BATCH = 4096
SLACK = 2.0
"""The search ends with a candidate that costs at most this much more than the cheapest."""

Test = tuple[Callable[[np.ndarray], np.ndarray], int]
"""A function from candidates' indices to what each adds to its cost, and the most candidates that it may be given."""


def cheapest(costs: np.ndarray, *tests: Test) -> tuple[int, float]:
    """Find the cheapest candidate, running the dearer tests only on those that could still win.

    Args:
        costs: A lower bound on each candidate's cost. There must be at least one.
        *tests: Each adds a cost of 0 or more. A candidate takes them in order.

    Returns:
        The winner's index and its whole cost, which is infinite if no candidate passes.
    """
    costs = costs.astype(float)
    waiting = [np.argsort(costs, kind="stable"), *(np.zeros(0, int) for _ in tests)]
    spent = [0] * len(tests)
    while True:
        fronts = [costs[queue[0]] if len(queue) else np.inf for queue in waiting]
        bounds = [fronts[level] if spent[level] < limit else np.inf for level, (_, limit) in enumerate(tests)]
        if fronts[-1] <= min(bounds) + SLACK:
            return (int(waiting[-1][0]) if len(waiting[-1]) else 0), fronts[-1]
        level = int(np.argmin(bounds))
        batch, waiting[level] = np.split(waiting[level], [min(FIRST_BATCH + spent[level] // 2, MAX_BATCH)])
        costs[batch] += tests[level][0](batch)
        spent[level] += len(batch)
        queue = np.concatenate([waiting[level + 1], batch[np.isfinite(costs[batch])]])
        waiting[level + 1] = queue[np.argsort(costs[queue], kind="stable")]


def crowding(clearances: np.ndarray, margin: float) -> np.ndarray:
    """Return 0 for a clearance of `margin` or more, rising to 1 at contact, and by 1 for each 2 mm of overlap."""
    return (1 - clearances.clip(0, margin) / margin) ** 2 - clearances.clip(max=0) / 0.002
