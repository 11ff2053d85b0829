"""Chooses the round whose adapter is kept."""

from collections.abc import Sequence

MIN_GAIN = 0.02
"""An adapter must raise the return under the shifts by more than this, or the base is kept."""
MAX_HARM = 0.07
"""It may lower unshifted success by this much, which is one episode of 16."""

RoundMetrics = dict[str, float]
"""The metrics of one round, by name."""


def choose_round(history: Sequence[RoundMetrics]) -> int:
    """Return the index of the round that validated best, and of equals the latest. At 0 it is the base itself.

    Where unshifted episodes were validated too, both kinds count, and a round must beat the base and do no harm.

    >>> base = {"validation/return": 0.2, "unshifted/return": 1, "unshifted/success": 1}
    >>> harmful = {"validation/return": 1, "unshifted/return": 0.9, "unshifted/success": 0.75}
    >>> choose_round([base, harmful]), choose_round([base, base | {"validation/return": 0.5}, harmful])
    (0, 1)
    """
    scores = {
        index: row["validation/return"] + row.get("unshifted/return", 0)
        for index, row in enumerate(history)
        if "validation/return" in row and _is_acceptable(row, history[0])
    }
    return max(reversed(scores), key=scores.__getitem__, default=0)


def _is_acceptable(row: RoundMetrics, base: RoundMetrics) -> bool:
    """Say whether a round may be chosen. Any may, if no unshifted episodes were validated."""
    if "unshifted/success" not in base:
        return True
    is_harmless = row.get("unshifted/success", 0) >= base["unshifted/success"] - MAX_HARM
    return is_harmless and row["validation/return"] > base["validation/return"] + MIN_GAIN
