"""What is known of how success falls along one axis, as a posterior over a grid of curves.

At the level s, from 0 to 1, a policy keeps this share of its baseline success:

    floor + (1 - floor) / (1 + (s / t) ** slope / (1 - 2 * floor))

That is 1 at s = 0, and a half at the halving point t. Choosing each trial from such a posterior is the method of
QUEST+ (Watson, 2017), which finds the thresholds of perception in few trials.
"""

from functools import cached_property

import numpy as np
from scipy import special, stats

from vlashift.experiments.results.statistics import ALPHA, Estimate

LEVELS = np.arange(1, 21) / 20
"""The levels that can be played."""
BEYOND = 1.1
"""This stands for any halving point above 1, of which nothing more need be known."""

_STEP = 0.025
_POINTS_IN_RANGE = np.arange(_STEP / 2, 1, _STEP)
_POINTS_OUT_OF_RANGE = np.array([1.05, 1.15, 1.3, 1.6, 2, 3, 10, 1000])
_SLOPES = (1.5, 3, 6, 12, 60)
_FLOORS = (0.01, 0.12, 0.3)
_BASELINES = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.88, 0.94, 0.985])
_BASELINE_PRIOR = stats.beta(1.5, 0.8)
"""People search with policies that mostly work."""

_POINTS = np.concatenate([_POINTS_IN_RANGE, _POINTS_OUT_OF_RANGE])
_points, _slopes, _floors, _baselines = (
    values.reshape(-1, 1) for values in np.meshgrid(_POINTS, _SLOPES, _FLOORS, _BASELINES, indexing="ij")
)
_KEPT = _floors + (1 - _floors) * special.expit(_slopes * np.log(_points / LEVELS) + np.log(1 - 2 * _floors))
"""The share that each curve keeps, with a column for each level."""
_SUCCESS = _baselines * _KEPT


class Curve:
    """The posterior of one axis.

    Args:
        baseline: Whether each unshifted episode succeeded.
        prior: The chance, before any episode, that success halves by level 1.
        is_graded: Whether it has levels below 1. If not, all that matters is whether success halves.
    """

    def __init__(self, baseline: list[bool], prior: float, is_graded: bool) -> None:
        self._halves = _points[:, 0] <= 1
        self._playable = slice(None) if is_graded else slice(-1, None)
        # An axis with no levels is as well worth settling as a halving point that may lie 0.4 further on.
        self._targets = np.where(self._halves, _points[:, 0] if is_graded else BEYOND - 0.4, BEYOND)
        edges = np.concatenate([[0], (_BASELINES[1:] + _BASELINES[:-1]) / 2, [1]])
        by_baseline = np.diff(_BASELINE_PRIOR.cdf(edges)) * stats.binom.pmf(sum(baseline), len(baseline), _BASELINES)
        by_point = np.where(self._halves, prior / len(_POINTS_IN_RANGE), (1 - prior) / len(_POINTS_OUT_OF_RANGE))
        self._weights = by_point * np.resize(by_baseline, len(by_point))
        self._weights /= self._weights.sum()
        self._counted = np.ones(len(LEVELS))
        self._lost = np.zeros(len(LEVELS))

    def update(self, level: float, success: bool | None) -> None:
        """Take in an episode that was played at one of the `LEVELS`. One that did not count has the outcome None."""
        for cached in ("chance_of_halving", "kept", "best_trial"):
            vars(self).pop(cached, None)
        column = np.abs(LEVELS - level).argmin()
        if success is None:
            self._lost += np.where(level > LEVELS, 0.25, 1)
            return
        self._counted[: column + 1] += 1
        self._weights *= _SUCCESS[:, column] if success else 1 - _SUCCESS[:, column]
        self._weights /= self._weights.sum()

    @cached_property
    def chance_of_halving(self) -> float:
        """The chance that success halves by level 1."""
        return float(self._weights[self._halves].sum())

    @cached_property
    def kept(self) -> dict[float, float]:
        """The expected share of the baseline's success at each level that can be played."""
        shares = self._weights @ _KEPT[:, self._playable]
        return dict(zip(LEVELS[self._playable].tolist(), shares.tolist(), strict=True))

    def halving_point(self) -> Estimate:
        """Return the median level at which success halves, with its credible interval. Above 1, each is infinite."""
        # Nothing tells where between two levels a cliff lies, so the interval reaches out to them.
        low = float(np.floor(self._quantile(ALPHA / 2) * len(LEVELS))) / len(LEVELS)
        return Estimate(self._quantile(0.5), low, self.level_past_halving(1 - ALPHA / 2))

    def level_past_halving(self, chance: float) -> float:
        """Return the lowest level by which success has halved with some chance, or infinity if there is none."""
        return float(np.ceil(self._quantile(chance) * len(LEVELS))) / len(LEVELS)

    def _quantile(self, chance: float) -> float:
        """Return a quantile of the halving point, which above 1 is infinite."""
        masses = self._weights.reshape(len(_POINTS), -1).sum(axis=1)[: len(_POINTS_IN_RANGE)]
        edges = _STEP * np.arange(len(masses) + 1)
        return float(np.interp(chance, np.append(0, masses.cumsum()), edges, right=np.inf))

    @cached_property
    def best_trial(self) -> tuple[float, float, float]:
        """The level at which an episode tells most, the variance that it removes, and the variance now.

        One trial with the chance p of success removes Cov(t, p) ** 2 / (E[p] * (1 - E[p])) of the variance of t.
        """
        deviations = self._targets - self._weights @ self._targets
        chances, covariances = np.array([self._weights, self._weights * deviations]) @ _SUCCESS[:, self._playable]
        # A level whose episodes are all invalid would otherwise be asked for again and again.
        reliability = (self._counted / (self._counted + self._lost))[self._playable]
        gains = reliability**3 * covariances**2 / (chances * (1 - chances))
        variance = self._weights @ deviations**2 + np.finfo(float).tiny
        return LEVELS[self._playable][gains.argmax()].item(), gains.max(), variance
