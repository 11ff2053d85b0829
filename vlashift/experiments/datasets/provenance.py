"""Tells whether stored work was made from the options and the files that a command has now."""

import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from vlashift import registry
from vlashift.agents.names import file_digest
from vlashift.core.condition import Condition
from vlashift.core.errors import UsageError
from vlashift.envs import catalog

DIGESTS = "files"
"""The key under which settings hold the SHA-256 digest of each input file, by its path."""
MAX_NAMED_FILES = 3


def digest_inputs(paths: Iterable[str | Path], tasks: Iterable[str], conditions: Iterable[Condition]) -> dict[str, str]:
    """Return the SHA-256 digest of everything of the user's that some work is made from, by its path.

    Args:
        paths: Files and checkpoints.
        tasks: The ids of the tasks, of which task files count, with their start states and objects.
        conditions: The conditions, whose paraphrase files and objects count.
    """
    conditions = list(dict.fromkeys(conditions))
    # Sorting makes the order the same in every spelling of a condition.
    shifts = [shift for condition in conditions for shift in sorted(condition, key=lambda shift: shift.name)]
    names = dict.fromkeys([*map(str, paths), *(shift.file for shift in shifts if shift.file)])
    return {name: file_digest(name) for name in names} | catalog.pack(dict.fromkeys(tasks), conditions).digests


def differences(stored: Mapping[str, Any], asked: Mapping[str, Any]) -> list[str]:
    """Compare the settings of stored work with those that are asked for.

    Two spellings of a condition are equal. Files count by their content, and only if their digests were stored.

    Returns:
        A few words for each difference, such as "seed: 0 against 1" or "words.csv has changed".
    """
    found = _changed_files(stored[DIGESTS], asked.get(DIGESTS, {})) if DIGESTS in stored else []
    for key, value in asked.items():
        is_same = stored.get(key) == value or (key == "shifts" and _are_same_conditions(stored.get(key), value))
        if key != DIGESTS and not is_same:
            found.append(f"{key}: {stored.get(key)!r} against {value!r}")
    return found


def warn_if_unchecked(path: Path, stored: Mapping[str, Any], asked: Mapping[str, Any]) -> None:
    """Warn if work that is about to be reused is from a release that stored no digests of its input files."""
    if asked.get(DIGESTS) and DIGESTS not in stored:
        warnings.warn(
            f"{path} is from an earlier release, so a change to {next(iter(asked[DIGESTS]))} or its other inputs "
            "could not be checked; if there was one, choose another --out",
            stacklevel=2,
        )


def _changed_files(stored: Mapping[str, str], asked: Mapping[str, str]) -> list[str]:
    """Name the files that have changed, come or gone. One that has only moved is the same."""
    if list(stored.values()) == list(asked.values()):
        return []
    stored_digests = set(stored.values())
    asked_digests = set(asked.values())
    found = [f"{path} has changed" for path in asked if stored.get(path, asked[path]) != asked[path]]
    found += [f"{path} is new" for path in asked if path not in stored and asked[path] not in stored_digests]
    found += [f"{path} is gone" for path in stored if path not in asked and stored[path] not in asked_digests]
    if len(found) > MAX_NAMED_FILES:
        return [*found[:MAX_NAMED_FILES], f"{len(found) - MAX_NAMED_FILES} more files differ"]
    return found or ["the same files are given in another order, or another number of times"]


def _are_same_conditions(stored: Any, asked: Iterable[str]) -> bool:
    """Say whether two lists name the same conditions in the same order, in any spelling."""
    try:
        first, second = (list(dict.fromkeys(map(registry.parse_condition, texts))) for texts in (stored, asked))
    except (UsageError, TypeError):
        return False
    return first == second
