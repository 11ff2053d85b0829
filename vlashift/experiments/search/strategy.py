"""Decides which episodes a search plays. It knows no simulator, so that it can be run on made-up policies too."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import combinations
from typing import NamedTuple

import numpy as np

from vlashift.core.condition import Condition
from vlashift.core.errors import UsageError
from vlashift.experiments.search.axes import Axis, at_level, is_graded, total_severity
from vlashift.experiments.search.curves import Curve

MIN_BUDGET = 20
MAX_FRESH_EPISODES = 25
"""A condition is confirmed on at most this many episodes of a task, which leaves half of its start states to probes."""

_BASELINE_SHARE = 0.06
_MAX_CONFIRMATION_SHARE = 0.45
_SINGLES_SHARE = 0.62
"""The share of the probes that are played before any goes to a pair."""
_SINGLE_PRIOR = 0.5
_PAIR_PRIOR = 0.1
"""The chances, before any episode, that success halves along an axis."""
_HARMLESS = 0.8
"""A level does no harm if it keeps this share of the baseline's success."""
_MIN_PAIR_LEVEL = 0.1
_MIN_CHANCE = 0.65
"""An axis is confirmed only if success is this likely to halve along it."""
_CONFIRMED_CHANCE = 0.85
"""It is confirmed at the level by which success is this likely to have halved. At the median, half would fail."""

Probe = Callable[[list[Condition]], list[bool | None]]
"""Plays a new episode under each condition, and says whether it succeeded. One that does not count gives None."""


class Candidate(NamedTuple):
    """A condition under which success seems to have halved, and the axis and the level that it lies at."""

    axis: Axis
    level: float

    @property
    def condition(self) -> Condition:
        """The condition."""
        return at_level(self.axis.full, self.level)

    @property
    def parts(self) -> list[Condition]:
        """For a pair, each of its shifts alone."""
        return [Condition((shift,)) for shift in self.condition] if self.axis.is_pair else []


def conditions_to_confirm(candidates: Sequence[Candidate]) -> list[Condition]:
    """Return the baseline, each candidate's condition and each part of a pair, without repeats."""
    listed = [condition for candidate in candidates for condition in (candidate.condition, *candidate.parts)]
    return list(dict.fromkeys([Condition(), *listed]))


class Strategy:
    """Spends a budget on probes, and keeps back what is needed to confirm their findings.

    The same outcomes always lead to the same probes, whatever the number of workers, which is how a search resumes.

    Args:
        conditions: Each axis at its full severity.
        budget: The number of episodes, for probes and confirmation together.

    Attributes:
        baseline: Whether each unshifted probe succeeded.
        axes: The axes, and after them the pairs. There are none if the policy never succeeds.
        left: The episodes of the budget that have not been spent.
    """

    def __init__(self, conditions: Sequence[Condition], budget: int) -> None:
        self._conditions = conditions
        self._budget = budget
        self._round_size = int(np.clip(budget // 50, 2, 64))
        self._fresh_episodes = int(np.clip(budget // 25, 6, 50))
        self.baseline: list[bool] = []
        self.axes: list[Axis] = []
        self.left = budget

    def run(self, probe: Probe) -> None:
        """Probe the baseline, then each axis alone, and then pairs of them too."""
        count = max(int(_BASELINE_SHARE * self._budget), 6)
        self.left -= count
        self.baseline = [success for success in probe([Condition()] * count) if success is not None]
        if not any(self.baseline):
            return
        self.axes = [self._make_axis(condition, is_pair=False) for condition in self._conditions]
        self._play_rounds(probe, _SINGLES_SHARE)
        self.axes += self._make_pairs()
        self._play_rounds(probe, 1)

    def candidates(self) -> list[Candidate]:
        """Return what seems to halve success, mildest first."""
        found = []
        for axis in self.axes:
            if axis.curve.chance_of_halving >= _MIN_CHANCE:
                level = axis.curve.level_past_halving(_CONFIRMED_CHANCE) if axis.is_graded else 1
                found.append(Candidate(axis, min(level, 1)))
        return sorted(found, key=lambda candidate: total_severity(candidate.condition))

    def plan_confirmation(self) -> tuple[list[Candidate], int]:
        """Return the candidates that the rest of the budget can confirm, and the episodes for each condition."""
        candidates = self.candidates()
        while candidates and self.left // len(conditions_to_confirm(candidates)) < min(self._fresh_episodes, 8) - 1:
            candidates.pop()
        episodes = self.left // len(conditions_to_confirm(candidates))
        return candidates, min(episodes, 2 * self._fresh_episodes)

    def _make_axis(self, full: Condition, is_pair: bool) -> Axis:
        """Start an axis, of which only the baseline is known."""
        curve = Curve(self.baseline, _PAIR_PRIOR if is_pair else _SINGLE_PRIOR, any(map(is_graded, full)))
        return Axis(full, curve, is_pair)

    def _make_pairs(self) -> list[Axis]:
        """Join every two shifts that may be combined, each at the highest severity at which it does no harm alone."""
        harmless = []
        for axis in self.axes:
            level = max((level for level, share in axis.curve.kept.items() if share >= _HARMLESS), default=0)
            if level >= _MIN_PAIR_LEVEL and len(axis.full.shifts) == 1:
                harmless.append(at_level(axis.full, level))
        pairs = []
        for first, second in combinations(harmless, 2):
            with suppress(UsageError):
                pairs.append(self._make_axis(first + second, is_pair=True))
        return pairs

    def _play_rounds(self, probe: Probe, share: float) -> None:
        """Play rounds of probes, until they have taken a share of what confirmation does not need."""
        while True:
            needed = self._fresh_episodes * len(conditions_to_confirm(self.candidates()))
            # Until the very end, one more finding may turn up.
            reserve = min(needed + self._fresh_episodes, _MAX_CONFIRMATION_SHARE * self._budget)
            count = min(self._round_size, int(share * (self._budget - reserve)) - (self._budget - self.left))
            if count <= 0:
                return
            trials = self._choose_trials(count)
            self.left -= count
            outcomes = probe([at_level(axis.full, level) for axis, level in trials])
            for (axis, level), success in zip(trials, outcomes, strict=True):
                axis.add_episode(level, success)

    def _choose_trials(self, count: int) -> list[tuple[Axis, float]]:
        """Choose the axes and levels of a round. Each further episode on one axis is expected to tell less."""
        levels, gains, variances = np.array([axis.curve.best_trial for axis in self.axes]).T
        trials = []
        for _ in range(count):
            best = gains.argmax()
            trials.append((self.axes[best], levels[best].item()))
            gains[best] *= (1 - gains[best] / variances[best]) ** 2
        return trials
