"""Estimates with 95% confidence intervals, and exact tests."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, stats

ALPHA = 0.05
"""The chance that an interval misses the true value."""
Z = stats.norm.ppf(1 - ALPHA / 2)
"""The half-width of a normal interval, in standard errors."""


class Estimate(NamedTuple):
    """A value with its 95% confidence interval. Whatever could not be estimated is NaN.

    Attributes:
        value: The point estimate.
        low: The interval's lower end.
        high: The interval's upper end.
    """

    value: float = np.nan
    low: float = np.nan
    high: float = np.nan

    def columns(self, name: str) -> dict[str, float]:
        """Return the three numbers as a table's columns `name`, `name_low` and `name_high`."""
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}

    def text(self, spec: str) -> str:
        """Return "value [low, high]", with each number in a format such as ".2f"."""
        return f"{self.value:{spec}} [{self.low:{spec}}, {self.high:{spec}}]"


def mean(values: ArrayLike) -> Estimate:
    """Estimate the mean of values from 0 to 1, such as successes or milestone scores.

    The interval is Wilson's if each value is 0 or 1, and otherwise an adjusted normal one.

    Example:
        >>> [round(x, 3) for x in mean([1] * 9 + [0])]
        [0.9, 0.596, 0.982]
    """
    values = np.asarray(values, float)
    if not len(values):
        return Estimate()
    if np.isin(values, (0, 1)).all():
        low, high = _wilson_interval(int(values.sum()), len(values))
    else:
        low, high = _adjusted_normal_interval(values)
    value = float(values.mean())
    return Estimate(value, float(np.clip(low, 0, value)), float(np.clip(high, value, 1)))


@cache
def _wilson_interval(successes: int, trials: int) -> tuple[float, float]:
    """Return Wilson's 95% interval for a success rate."""
    # SciPy also computes a p-value, which is slow. A report asks for the same few counts thousands of times.
    return stats.binomtest(successes, trials).proportion_ci(1 - ALPHA, method="wilson")


def _adjusted_normal_interval(values: np.ndarray) -> tuple[float, float]:
    """Return the normal interval after adding Z^2 / 2 observations of 0, and as many of 1.

    Agresti and Coull do the same for proportions. It keeps equal scores from giving an interval of no width.
    """
    count = len(values) + Z**2
    center = (np.sum(values) + Z**2 / 2) / count
    mean_square = (np.sum(values**2) + Z**2 / 2) / count
    margin = Z * np.sqrt((mean_square - center**2) / count)
    return center - margin, center + margin


def unbounded_mean(values: ArrayLike) -> Estimate:
    """Estimate the mean of any real values, with Student's interval. A single value gets no interval.

    Example:
        >>> unbounded_mean([1, 2, 3]).text(".2f")
        '2.00 [-0.48, 4.48]'
    """
    values = np.asarray(values, float)
    if len(values) < 2:
        return Estimate(*values)
    margin = stats.t.ppf(1 - ALPHA / 2, len(values) - 1) * values.std(ddof=1) / np.sqrt(len(values))
    value, low, high = (values.mean() + np.array([0, -margin, margin])).tolist()
    return Estimate(value, low, high)


def format_count(successes: Sequence[bool]) -> str:
    """Say how many trials succeeded, with the rate and its interval.

    Example:
        >>> format_count([True] * 9 + [False])
        '9 of 10, 90.0% [59.6%, 98.2%]'
    """
    return f"{sum(successes)} of {len(successes)}, {mean(successes).text('.1%')}"


def paired_difference(first: ArrayLike, second: ArrayLike) -> tuple[Estimate, float]:
    """Estimate the first success rate less the second, from paired trials.

    Args:
        first: Whether each trial succeeded, or the share of successes in a cluster of trials that are not independent.
        second: The same for its partner, in the same order.

    Returns:
        The difference with Bonett and Price's interval, and the p-value of the exact sign test, which for single
        trials is McNemar's. With no trials, all are NaN.
    """
    differences = np.asarray(first, float) - np.asarray(second, float)
    if not len(differences):
        return Estimate(), np.nan
    discordant = np.count_nonzero(differences)
    p_value = stats.binomtest(np.count_nonzero(differences > 0), discordant).pvalue if discordant else 1.0
    return Estimate(float(differences.mean()), *_bonett_price_interval(differences)), float(p_value)


def _bonett_price_interval(differences: np.ndarray) -> tuple[float, float]:
    """Return the normal interval of a paired difference, after adding one discordant pair of each kind."""
    adjusted = np.append(differences, [-1, 1])
    margin = Z * adjusted.std() / np.sqrt(len(adjusted))
    return float(max(adjusted.mean() - margin, -1)), float(min(adjusted.mean() + margin, 1))


def holm_correction(p_values: ArrayLike) -> np.ndarray:
    """Correct p-values for multiple testing by Holm's step-down method.

    Args:
        p_values: One for each test. NaN marks a test that was not made, which is not counted and stays NaN.

    Example:
        >>> holm_correction([0.04, np.nan, 0.01, 0.03]).tolist()
        [0.06, nan, 0.03, 0.06]
    """
    corrected = np.array(p_values, float)
    test_count = np.count_nonzero(~np.isnan(corrected))
    # NaN sorts last.
    ascending = np.argsort(corrected)[:test_count]
    scaled = corrected[ascending] * np.arange(test_count, 0, -1)
    corrected[ascending] = np.maximum.accumulate(scaled).clip(max=1)
    return corrected


def halving_point(severities: ArrayLike, rates: ArrayLike, counts: ArrayLike) -> float:
    """Return the severity at which success falls to half its first value, or NaN if it never does.

    The rates are fitted with the best curve that never rises, which is interpolated linearly.

    Args:
        severities: The severities that were run, in rising order.
        rates: The success rate at each.
        counts: The number of episodes at each, which weights the fit.

    Example:
        >>> halving_point([0, 0.5, 1], [0.8, 0.6, 0.2], [50, 50, 50])
        0.75
    """
    curve = optimize.isotonic_regression(rates, weights=counts, increasing=False).x
    half = curve[0] / 2
    below_half = np.flatnonzero(curve <= half)
    if not curve[0] or not len(below_half):
        return np.nan
    # np.interp needs rising rates, so the later point comes first.
    crossing = [below_half[0], below_half[0] - 1]
    return round(float(np.interp(half, curve[crossing], np.asarray(severities)[crossing])), 6)
