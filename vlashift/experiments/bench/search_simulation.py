"""Runs the search on made-up policies whose breaking points are known. No simulator runs.

`count` is the number of searches for each kind of policy. The curves are not of the family that the search fits.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from vlashift.core.condition import Condition
from vlashift.experiments.results.statistics import format_count
from vlashift.experiments.search.axes import DEFAULT_AXES, is_graded
from vlashift.experiments.search.findings import judge
from vlashift.experiments.search.strategy import Strategy, conditions_to_confirm
from vlashift.registry import parse_condition

COUNT = 500
BUDGET = 500
TOLERANCE = 0.15
PAIR_SEVERITY = 0.3
"""A made-up pair breaks a policy once both of its shifts have this severity."""

Shape = Callable[[float, float], float]
"""Gives the share of its success that a policy keeps at a severity, and with a halving point."""
SHAPES: tuple[Shape, ...] = (
    lambda severity, point: float(severity < point),
    lambda severity, point: max(1 - severity / (2 * point), 0),
    lambda severity, point: 0.5 ** ((severity / point) ** 3),
    lambda severity, point: 0.2 + 0.8 * 0.375 ** ((severity / point) ** 2),
    lambda severity, point: stats.norm.sf(severity, point, point / 4),
)
"""A cliff, a straight line, a smooth fall, one that levels out, and a steep one."""


@dataclass
class MadeUpPolicy:
    """A chance of success for every condition.

    Attributes:
        baseline: The chance with no shift.
        points: The severity at which success halves, for each shift that has one.
        shapes: The curve of each such shift.
        decline: The share of its success that the policy loses to each other shift at severity 1.
        pair: Two shifts that break it only together, or none.
    """

    baseline: float
    points: dict[str, float] = field(default_factory=dict)
    shapes: dict[str, Shape] = field(default_factory=dict)
    decline: float = 0
    pair: tuple[str, ...] = ()

    def chance(self, condition: Condition) -> float:
        """Return the chance of success under a condition."""
        severities = {shift.axis: 1 if shift.severity is None else shift.severity for shift in condition}
        shares = [
            self.shapes[axis](severity, self.points[axis]) if axis in self.points else 1 - self.decline * severity
            for axis, severity in severities.items()
        ]
        if self.pair and all(severities.get(axis, 0) >= PAIR_SEVERITY for axis in self.pair):
            shares.append(0.1)
        return self.baseline * float(np.prod(shares))


def simulate(policy: MadeUpPolicy, budget: int, rng: np.random.Generator) -> tuple[Strategy, list[dict[str, Any]]]:
    """Search a made-up policy along the default axes, and return what was learned and the confirmed findings."""
    strategy = Strategy(list(map(parse_condition, DEFAULT_AXES)), budget)
    strategy.run(lambda conditions: [bool(rng.random() < policy.chance(condition)) for condition in conditions])
    candidates, count = strategy.plan_confirmation()
    fresh = {
        condition: dict(enumerate((rng.random(count) < policy.chance(condition)).tolist()))
        for condition in conditions_to_confirm(candidates)
    }
    for candidate in candidates:
        for success in fresh[candidate.condition].values():
            candidate.axis.add_episode(candidate.level, success)
    findings = [judge(candidate, fresh, {}) for candidate in candidates]
    return strategy, [finding for finding in findings if not finding["doubt"]]


def draw_brittle_policy(rng: np.random.Generator) -> MadeUpPolicy:
    """Draw a policy that one to four shifts break alone, and two others together."""
    graded = [name for name in DEFAULT_AXES if all(map(is_graded, parse_condition(name)))]
    first, second, *others = rng.permutation(graded).tolist()
    points = {name: rng.uniform(0.1, 0.9) for name in others[: rng.integers(1, 5)]}
    shapes = {name: SHAPES[rng.integers(len(SHAPES))] for name in points}
    return MadeUpPolicy(rng.uniform(0.7, 1), points, shapes, pair=(first, second))


def measure(searches: int, out: Path, assets: str | None, seed: int = 0) -> Iterator[str]:
    """Yield how often the intervals cover the truth, how much is found, and how often something is that is not there.

    Args:
        searches: The count.
        out: Unused.
        assets: Unused.
        seed: The seed of the policies and their episodes.
    """
    rng = np.random.default_rng(seed)
    yield f"{searches} searches of {BUDGET} episodes along {len(DEFAULT_AXES)} axes, with 95% intervals"
    tallies: dict[str, list[bool]] = {}
    for _ in range(searches):
        for title, is_met in _score(draw_brittle_policy(rng), rng):
            tallies.setdefault(title, []).append(bool(is_met))
    yield from (f"{title}: {format_count(tally)}" for title, tally in sorted(tallies.items()))
    for decline in (0, 0.15):
        policies = (MadeUpPolicy(rng.uniform(0.4, 1), decline=decline) for _ in range(searches))
        has_finding = [bool(simulate(policy, BUDGET, rng)[1]) for policy in policies]
        yield f"Findings in a policy that loses {decline:.0%} to each shift: {format_count(has_finding)}"


def _score(policy: MadeUpPolicy, rng: np.random.Generator) -> Iterator[tuple[str, bool]]:
    """Search a brittle policy, and yield each check of the result with its title."""
    strategy, findings = simulate(policy, BUDGET, rng)
    found = [{shift.axis for shift in parse_condition(finding["condition"])} for finding in findings]
    for finding in findings:
        chance = policy.chance(parse_condition(finding["condition"]))
        yield "A finding's success is in its interval", finding["success_low"] <= chance <= finding["success_high"]
        yield (
            "A finding's drop is in its interval",
            finding["drop_low"] <= policy.baseline - chance <= finding["drop_high"],
        )
    for axis in strategy.axes:
        if (point := policy.points.get(str(axis.full))) is not None:
            estimate = axis.halves_at()
            yield "A halving point is in its interval", estimate.low <= point <= estimate.high
            yield f"A halving point is within {TOLERANCE}", abs(min(estimate.value, 1) - point) <= TOLERANCE
            yield "A shift that breaks alone is confirmed", {str(axis.full)} in found
    yield "The pair is confirmed", set(policy.pair) in found
