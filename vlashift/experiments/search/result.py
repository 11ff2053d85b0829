"""The result of `search`, as users meet it."""

import json
import math
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import pandas as pd

from vlashift.core.errors import UsageError
from vlashift.core.storage.cache import atomic_write
from vlashift.experiments.results.display import MISSING, format_estimates, format_p_value
from vlashift.experiments.results.terminal import table_as_text

FORMAT_VERSION = 1
FILE_NAME = "search.json"


@dataclass
class Search:
    """Where a policy breaks. `print(search)` shows the findings, and the commands to go on with.

    `search` returns one, and `Search.load` reads one from its folder. Each rate has its 95% interval under two more
    keys, which end in `_low` and `_high`. What could not be estimated is None.

    Attributes:
        folder: Where the search is stored. It is also the run of the fresh episodes, which `Run.load` reads.
        policy: The policy's name.
        budget: The number of episodes that the search could play.
        episodes: The number that the policy played.
        baseline: The number of fresh, unshifted `episodes`, and their `success`.
        breaks: The confirmed findings, in order of the severity that they take, mildest first. Each has a
            `condition`, and from fresh episodes alone its `episodes`, `success`, paired `drop` and one-sided `p`. For
            a pair, `alone` has each shift's figures. `expert` has those of the privileged expert.
        unconfirmed: The other candidates, in the same form, each with the reason as `doubt`.
        axes: For each `axis` that was probed, its `episodes`, the `chance` that success halves along it, and the
            severity that it `halves_at`, from probes and fresh episodes together.
        commands: The `eval` and `refine` commands for the findings.

    Example:
        >>> import vlashift
        >>> found = vlashift.search("idle", "robosuite/Lift", "light", budget=20, max_steps=1, renderer="fast")
        >>> vlashift.Search.load(found.folder).baseline["success"]
        0.0
    """

    folder: Path
    policy: str
    budget: int
    episodes: int
    baseline: dict[str, Any]
    breaks: list[dict[str, Any]]
    unconfirmed: list[dict[str, Any]]
    axes: list[dict[str, Any]]
    commands: list[str]

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        """Read a finished search.

        Args:
            folder: The folder that `search` wrote.

        Returns:
            The search.
        """
        path = Path(folder).expanduser() / FILE_NAME
        try:
            stored = json.loads(path.read_bytes())
            if stored["format_version"] != FORMAT_VERSION:
                raise ValueError(f"it has format {stored['format_version']}, and this vlashift reads {FORMAT_VERSION}")
            return cls(path.parent, *(stored[field.name] for field in fields(cls)[1:]))
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise UsageError(f"cannot read {path}: {error}; run the search again to write it") from None

    def __repr__(self) -> str:
        return f"Search({str(self.folder)!r}, {len(self.breaks)} breaks)"

    def __str__(self) -> str:
        (success,) = format_estimates(pd.DataFrame([self.baseline]), "success")
        paragraphs = [
            f"{self.policy} played {self.episodes} episodes of a budget of {self.budget}. Unshifted, it succeeds in "
            f"{success}% of {self.baseline['episodes']} fresh ones. Brackets hold 95% intervals."
        ]
        if not self.axes:
            return f"{paragraphs[0]}\n\nNo unshifted probe succeeded, so nothing was searched. Try other --tasks."
        paragraphs.append(f"Each axis, from all its episodes:\n{table_as_text(_format_axes(self.axes))}")
        if self.breaks:
            table = table_as_text(_format_breaks(self.breaks))
            paragraphs.append(f"Where it breaks, mildest shift first, from fresh episodes alone:\n{table}")
        else:
            paragraphs.append("No break was confirmed. A larger --budget may find one.")
        paragraphs += [f"Not confirmed: {found['condition']}, as {found['doubt']}." for found in self.unconfirmed]
        if self.commands:
            paragraphs.append("To measure them further, and to mend them:\n" + "\n".join(self.commands))
        return "\n\n".join(paragraphs)


def store(search: Search) -> Search:
    """Write `search.json`, and return the search as it is read from there."""
    content = {field.name: getattr(search, field.name) for field in fields(search)[1:]}
    with atomic_write(search.folder / FILE_NAME) as scratch:
        scratch.write_text(json.dumps(_plain({"format_version": FORMAT_VERSION, **content}), indent=2) + "\n")
    return Search.load(search.folder)


def _plain(value: Any) -> Any:
    """Round every number, and put None for those that JSON cannot hold."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, float):
        return float(f"{value:.4g}") if math.isfinite(value) else None
    return value


def _format_axes(axes: list[dict[str, Any]]) -> pd.DataFrame:
    """Turn the axes into titled cells. The pairs share one row, since most of them have only a few episodes."""
    rows = [
        [axis["axis"], axis["episodes"], f"{axis['chance']:.0%}", _format_halving_point(axis)]
        for axis in axes
        if not axis["is_pair"]
    ]
    if pairs := [axis for axis in axes if axis["is_pair"]]:
        tried = [axis["episodes"] for axis in pairs if axis["episodes"]]
        rows.append([f"{len(tried)} of {len(pairs)} pairs", sum(tried), MISSING, MISSING])
    return pd.DataFrame(rows, columns=["axis", "episodes", "chance that success halves", "at severity"])


def _format_halving_point(axis: dict[str, Any]) -> str:
    """Write where success halves, with its interval, whose upper end may lie beyond the highest severity."""
    if axis["halves_at"] is None:
        return MISSING
    high = "beyond" if axis["halves_at_high"] is None else f"{axis['halves_at_high']:.2f}"
    return f"{axis['halves_at']:.2f} [{axis['halves_at_low']:.2f}, {high}]"


def _format_breaks(breaks: list[dict[str, Any]]) -> pd.DataFrame:
    """Turn the findings into titled cells."""
    table = pd.DataFrame(breaks)
    cells = {
        "condition": table.condition,
        "episodes": table.episodes,
        "success %": format_estimates(table, "success"),
        "drop, points": format_estimates(table, "drop"),
        "p": table.p.map(format_p_value),
    }
    if table.alone.any():
        cells["each alone %"] = [" and ".join(_percent(part) for part in parts) or MISSING for parts in table.alone]
    if table.expert.any():
        cells["expert % (privileged)"] = table.expert.map(_percent)
    return pd.DataFrame(cells)


def _percent(rate: dict[str, Any]) -> str:
    """Write a success rate in whole per cent."""
    return MISSING if rate["success"] is None else f"{100 * rate['success']:.0f}"
