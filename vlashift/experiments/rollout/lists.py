"""Reads the lists of names that users write."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

MAX_COMMAS_IN_A_PATH = 8


def as_list(names: str | Path | Iterable[str | Path] | None) -> list[str]:
    """Return one name, several or None as a list of strings. A string may hold several, parted by commas."""
    listed = [names] if isinstance(names, str | Path) else names or ()
    return [item for name in listed for item in split_commas(str(name))]


def split_commas(text: str) -> list[str]:
    """Split a text at its commas, except at those in a path that exists, or in a shift's own list of kinds.

    >>> split_commas("libero_goal/5, libero_goal/8,")
    ['libero_goal/5', 'libero_goal/8']
    """
    pieces = text.split(",")
    if len(pieces) == 1:
        return pieces
    items: list[str] = []
    start = 0
    while start < len(pieces):
        ends = range(min(len(pieces), start + MAX_COMMAS_IN_A_PATH + 1), start + 1, -1)
        end = next((end for end in ends if _is_one_path(",".join(pieces[start:end]).strip())), start + 1)
        item = ",".join(pieces[start:end]).strip()
        if items and item and _continues_variant(items[-1], item):
            item = f"{items.pop()},{item}"
        items.append(item)
        start = end
    return [item for item in items if item]


def _continues_variant(condition: str, item: str) -> bool:
    """Say whether an item is no shift, and follows one whose variant is a list, as in `distractor:milk,butter`."""
    name, colon, variant = condition.rpartition("+")[2].partition(":")
    if not colon or "@" in variant:
        return False
    # The command line imports this module, and its help must not wait for the shifts.
    from vlashift.registry import BASELINE, shift_types

    shift = shift_types().get(name.strip().lower())
    takes_list = shift is not None and shift.default_variant is not None and not shift.variants
    return takes_list and re.split("[:+@]", item)[0].strip().lower() not in (*shift_types(), BASELINE)


def _is_one_path(text: str) -> bool:
    """Say whether all of a text's commas lie in a path that exists, be it the text or a shift's file within it."""
    head = text.partition(",")[0]
    tail_start = text.rfind(",")
    starts = [0, *(match.end() for match in re.finditer(":", head))]
    ends = [len(text), *(tail_start + match.start() for match in re.finditer("[+@]", text[tail_start:]))]
    # Unlike `Path`'s, these functions raise nothing for a name that is too long or has no such user.
    return any(os.path.exists(os.path.expanduser(text[start:end])) for start in starts for end in ends)  # noqa: PTH110, PTH111
