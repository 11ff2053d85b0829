"""An axis: one shift, or several that grow together, from no severity to their full one."""

from dataclasses import dataclass, field, replace

from vlashift.core.condition import Condition, ShiftSpec
from vlashift.core.errors import UsageError
from vlashift.experiments.results.statistics import Estimate
from vlashift.experiments.search.curves import Curve

DEFAULT_AXES = (
    "background:warm", "background:texture", "color", "light", "camera", "noise", "robot-pose", "layout", "distractor",
    "paraphrase",
)  # fmt: skip


def is_graded(shift: ShiftSpec) -> bool:
    """Say whether a shift has a strength, and is not merely on or off."""
    return shift.traits.has_severity_curve and shift.default_severity is not None


def check_axis(condition: Condition) -> None:
    """Raise `UsageError` if a fall in success under a condition would be no fault."""
    if condition.has_false_premise:
        raise UsageError(f"success means nothing under {condition}, so it cannot be searched; use `vlashift eval`")


def at_level(full: Condition, level: float) -> Condition:
    """Scale the severities of a condition, of which those that are not written count as 1.

    >>> from vlashift.registry import parse_condition
    >>> str(at_level(parse_condition("light+camera@0.6+paraphrase"), 0.5))
    'light@0.5+camera@0.3+paraphrase'
    """
    scaled = [
        replace(shift, severity=round(level * _full_severity(shift), 3)) if is_graded(shift) else shift
        for shift in full
    ]
    return Condition(tuple(scaled))


def total_severity(condition: Condition) -> float:
    """Return the sum of a condition's severities, in which a shift that is merely on counts as 1."""
    return sum(_full_severity(shift) if is_graded(shift) else 1 for shift in condition)


def _full_severity(shift: ShiftSpec) -> float:
    """Return the severity that a graded shift has at level 1."""
    return 1 if shift.severity is None else shift.severity


@dataclass
class Axis:
    """An axis, with what has been learned of it.

    Attributes:
        full: The condition at level 1.
        curve: What is known of the success along it.
        is_pair: Whether it joins two shifts, each of which does no harm alone.
        episodes: The number of episodes that have been played on it, counted or not.
    """

    full: Condition
    curve: Curve = field(repr=False)
    is_pair: bool = False
    episodes: int = 0

    @property
    def is_graded(self) -> bool:
        """Whether any of its shifts has a strength."""
        return any(map(is_graded, self.full))

    def add_episode(self, level: float, success: bool | None) -> None:
        """Take in an episode's outcome, which is None if it does not count."""
        self.episodes += 1
        self.curve.update(level, success)

    def halves_at(self) -> Estimate:
        """Return the severity at which success halves. For several graded shifts it is a share of their full ones."""
        graded = [shift for shift in self.full if is_graded(shift)]
        if not graded:
            return Estimate()
        scale = _full_severity(graded[0]) if len(graded) == 1 else 1
        return Estimate(*(scale * level for level in self.curve.halving_point()))
