"""A condition: the shifts that apply to an episode together, such as `camera@0.5+paraphrase`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from vlashift.core.errors import UsageError

BASELINE = "none"
"""The name of the condition that has no shift."""


@dataclass(frozen=True)
class ShiftTraits:
    """What the rest of vlashift needs to know about a shift. A shift's class declares it as `traits`.

    Args:
        order: The shift's place among the wrappers of a condition. A lower one is further in, and so acts first.
            vlashift's own lie from 10 to 150.
        clashes: The names of the shifts that it cannot be combined with, each with the reason.
        control_for: For a control, the input that it takes away, such as "its cameras". The results warn of a
            policy that does as well without it.
        file_suffixes: The kinds of file that can stand in the variant's place. The path is then passed as `file`.
        has_severity_curve: Whether its severity is a strength, against which success can be plotted.
        has_fixed_wordings: Whether it gives the same wordings in training as in evaluation.
        has_false_premise: Whether a policy may have to reply in place of acting.
        changes_physics: Whether actions that were recorded without it would go wrong under it.
        is_stored_in_state: Whether a stored simulator state holds all that it changes.
        depends_on_layout: Whether what it draws depends on where the objects start.
        spreads_objects: Whether it moves the objects away from the start states that LIBERO stores.
        variant_is_arm: Whether its variant names the robot's arm.
        category: The column under which a report pools it with others of its kind. The default is its name.

    Example:
        >>> from vlashift.wrappers import ShiftTraits
        >>> traits = ShiftTraits(order=95, clashes={"light": "both change the exposure"})
        >>> traits.changes_physics
        False
    """

    order: float = 1000
    clashes: Mapping[str, str] = field(default_factory=dict)
    control_for: str | None = None
    file_suffixes: tuple[str, ...] = ()
    has_severity_curve: bool = True
    has_fixed_wordings: bool = False
    has_false_premise: bool = False
    changes_physics: bool = False
    is_stored_in_state: bool = False
    depends_on_layout: bool = False
    spreads_objects: bool = False
    variant_is_arm: bool = False
    category: str | None = None


@dataclass(frozen=True)
class ShiftSpec:
    """One shift of a condition. `str()` writes it as `name[:variant][@severity]`.

    Attributes:
        name: The shift's name, such as "camera".
        variant: The variant or the file as the user wrote it, or None.
        severity: The severity as the user wrote it, or None.
        traits: The traits of the shift in this variant.
        default_variant: The wrapper's own default, or None if it has no variants.
        default_severity: The wrapper's own default, or None if it takes no severity.
    """

    name: str
    variant: str | None = None
    severity: float | None = None
    traits: ShiftTraits = field(default=ShiftTraits(), compare=False)
    default_variant: str | None = field(default=None, compare=False)
    default_severity: float | None = field(default=None, compare=False)

    @property
    def file(self) -> str | None:
        """The path that stands in the variant's place, if one does."""
        is_file = self.variant and self.variant.lower().endswith(self.traits.file_suffixes)
        return self.variant if is_file else None

    @property
    def axis(self) -> str:
        """The name and the variant, without the severity."""
        return f"{self.name}:{self.variant}" if self.variant else self.name

    @property
    def effective_severity(self) -> float | None:
        """The severity that applies, whether it was written or not."""
        return self.default_severity if self.severity is None else self.severity

    @property
    def canonical(self) -> str:
        """The one spelling of this shift, with its defaults written out and its file's path absolute."""
        variant = str(Path(self.file).resolve()) if self.file else self.variant or self.default_variant
        return str(replace(self, variant=variant, severity=self.effective_severity))

    def __str__(self) -> str:
        return self.axis if self.severity is None else f"{self.axis}@{self.severity:g}"


@dataclass(frozen=True, eq=False)
class Condition:
    """Shifts that apply together, in the order written. `registry.parse_condition` makes one from text.

    Iterating gives the shifts, `a + b` joins two conditions, and `str()` gives the name that records hold. Two
    conditions are equal if they give the same episodes, as `light+camera` and `camera@0.5+light` do.

    Raises:
        UsageError: If a shift appears twice, or two shifts clash.
    """

    shifts: tuple[ShiftSpec, ...] = ()

    def __post_init__(self) -> None:
        names = [shift.name for shift in self.shifts]
        for shift in self.shifts:
            if names.count(shift.name) > 1:
                raise UsageError(
                    f"{shift.name} appears twice in one condition; shifts listed together are applied together"
                )
            for other, reason in shift.traits.clashes.items():
                if other in names:
                    raise UsageError(f"{shift.axis} and {other} cannot be combined: {reason}")

    @property
    def files(self) -> list[str]:
        """The paths of the files that its shifts read."""
        return [shift.file for shift in self.shifts if shift.file]

    @property
    def has_false_premise(self) -> bool:
        """Whether a policy may have to reply in place of acting."""
        return any(shift.traits.has_false_premise for shift in self.shifts)

    @property
    def canonical(self) -> str:
        """The one spelling that all equal conditions share. It is for comparing them, and is not shown or stored."""
        return "+".join(sorted(shift.canonical for shift in self.shifts)) or BASELINE

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Condition) and self.canonical == other.canonical

    def __hash__(self) -> int:
        return hash(self.canonical)

    def __iter__(self) -> Iterator[ShiftSpec]:
        return iter(self.shifts)

    def __add__(self, other: "Condition") -> "Condition":
        return Condition(self.shifts + other.shifts)

    def __str__(self) -> str:
        return "+".join(map(str, self.shifts)) or BASELINE
