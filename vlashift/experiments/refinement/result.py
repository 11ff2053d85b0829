"""The result of `refine`, as users meet it."""

from dataclasses import dataclass
from pathlib import Path

from vlashift.experiments.refinement.choice import choose_round
from vlashift.experiments.results.run import Run
from vlashift.experiments.results.terminal import comparison_as_text


@dataclass
class Refinement:
    """A trained adapter, and its comparison with the base. `print(refinement)` shows the paired table.

    Attributes:
        folder: The refined policy, which `evaluate` takes as `str(folder)`.
        history: A dict for each round of training, with its steps, returns and success rates.
        base: The run of the base.
        refined: The run of the refined policy, on the same episodes.

    Example:
        >>> import vlashift
        >>> small = dict(steps=1, validation=1, episodes=1, max_steps=3, renderer="fast")
        >>> result = vlashift.refine("idle", "robosuite/Lift", **small)
        >>> result.history[0]["validation/success"]
        0.0
    """

    folder: Path
    history: list[dict[str, float]]
    base: Run
    refined: Run

    @property
    def is_base(self) -> bool:
        """Whether no adapter was better than the base, so that the refined policy acts as the base does."""
        return choose_round(self.history) == 0

    def __repr__(self) -> str:
        return f"Refinement({str(self.folder)!r})"

    def __str__(self) -> str:
        shifts = [shift for condition in self.base.settings.conditions.values() for shift in condition]
        not_held_out = sorted({str(shift) for shift in shifts if shift.file or shift.traits.has_fixed_wordings})
        notes = [f"Training saw the wordings of {name}, so its rows are not held out." for name in not_held_out]
        if self.is_base:
            notes.append(
                "No adapter beat the base in validation and left it as good unshifted, so the refined policy is the "
                "base itself. More --steps or another --method may do better."
            )
        if any("examples" in row for row in self.history):
            notes.append("Training used the privileged expert. The refined policy itself sees nothing privileged.")
        return "\n\n".join([comparison_as_text(self.base, self.refined, anyway=False), *notes])
