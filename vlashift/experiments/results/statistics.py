"""95% intervals and exact tests."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, stats
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

ALPHA = 0.05
Z = stats.norm.ppf(1 - ALPHA / 2)


class Estimate(NamedTuple):
    value: float = np.nan
    low: float = np.nan
    high: float = np.nan

    def columns(self, name: str) -> dict[str, float]:
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}

    def text(self, form: str) -> str:
        return f"{self.value:{form}} [{self.low:{form}}, {self.high:{form}}]"


def mean(values: ArrayLike) -> Estimate:
    """Of values in [0, 1]. Wilson's interval where each is 0 or 1.

    Otherwise it is the normal interval once Z^2 / 2 observations are added at each end, as Agresti and Coull do for
    proportions. That keeps equal scores from giving an interval of no width.

    >>> [round(x, 3) for x in mean([1] * 9 + [0])]
    [0.9, 0.596, 0.982]
    """
    values = np.asarray(values, float)
    if not len(values):
        return Estimate()
    if np.isin(values, (0, 1)).all():
        low, high = proportion_confint(values.sum(), len(values), ALPHA, "wilson")
    else:
        count = len(values) + Z**2
        centre, square = ((np.sum(values**power) + Z**2 / 2) / count for power in (1, 2))
        low, high = centre + np.array([-Z, Z]) * np.sqrt((square - centre**2) / count)
    value = float(values.mean())
    return Estimate(value, float(np.clip(low, 0, value)), float(np.clip(high, value, 1)))


def unbounded_mean(values: ArrayLike) -> Estimate:
    """With Student's interval.

    >>> unbounded_mean([1, 2, 3]).text(".2f")
    '2.00 [-0.48, 4.48]'
    """
    values = np.asarray(values, float)
    if len(values) < 2:
        return Estimate(*values)
    margin = stats.t.ppf(1 - ALPHA / 2, len(values) - 1) * values.std(ddof=1) / np.sqrt(len(values))
    return Estimate(*(values.mean() + np.array([0, -margin, margin])).tolist())


def format_count(hits: Sequence[bool]) -> str:
    """
    >>> format_count([True] * 9 + [False])
    '9 of 10, 90.0% [59.6%, 98.2%]'
    """
    return "{} of {}, {:.1%} [{:.1%}, {:.1%}]".format(sum(hits), len(hits), *mean(hits))


def paired_difference(first: ArrayLike, second: ArrayLike) -> tuple[Estimate, float]:
    """The first success rate less the second, with Bonett and Price's interval, and McNemar's exact p-value."""
    first, second = np.asarray(first, bool), np.asarray(second, bool)
    if not len(first):
        return Estimate(), np.nan
    lost, won = int((first & ~second).sum()), int((second & ~first).sum())
    a, b = (lost + 1) / (len(first) + 2), (won + 1) / (len(first) + 2)
    low, high = (a - b + np.array([-Z, Z]) * np.sqrt((a + b - (a - b) ** 2) / (len(first) + 2))).clip(-1, 1)
    p = stats.binomtest(lost, lost + won).pvalue if lost + won else 1.0
    return Estimate((lost - won) / len(first), float(low), float(high)), float(p)


def holm_correction(p_values: ArrayLike) -> np.ndarray:
    """Holm's correction across the tests that were made. NaN marks one that was not."""
    result = np.array(p_values, float)
    if (made := ~np.isnan(result)).any():
        result[made] = multipletests(result[made], ALPHA, "holm")[1]
    return result


def halving_point(severities: ArrayLike, rates: ArrayLike, counts: ArrayLike) -> float:
    """Where the best falling curve through the points is at half its first value; NaN if it never is.

    >>> halving_point([0, 0.5, 1], [0.8, 0.6, 0.2], [50, 50, 50])
    0.75
    """
    curve = optimize.isotonic_regression(rates, weights=counts, increasing=False).x
    below = np.flatnonzero(curve <= curve[0] / 2)
    if not curve[0] or not len(below):
        return np.nan
    span = [below[0], below[0] - 1]
    return round(float(np.interp(curve[0] / 2, curve[span], np.asarray(severities)[span])), 6)
