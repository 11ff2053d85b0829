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
    """Split a text at its commas, except at those in the path of a file or a folder that exists.

    >>> split_commas("libero_goal/5, libero_goal/8,")
    ['libero_goal/5', 'libero_goal/8']
    """
    pieces = text.split(",")
    if len(pieces) == 1:
        return pieces
    items = []
    start = 0
    while start < len(pieces):
        ends = range(min(len(pieces), start + MAX_COMMAS_IN_A_PATH + 1), start + 1, -1)
        end = next((end for end in ends if _is_one_path(",".join(pieces[start:end]).strip())), start + 1)
        items.append(",".join(pieces[start:end]).strip())
        start = end
    return [item for item in items if item]


def _is_one_path(text: str) -> bool:
    """Say whether all of a text's commas lie in a path that exists, be it the text or a shift's file within it."""
    head = text.partition(",")[0]
    tail_start = text.rfind(",")
    starts = [0, *(match.end() for match in re.finditer(":", head))]
    ends = [len(text), *(tail_start + match.start() for match in re.finditer("[+@]", text[tail_start:]))]
    # Unlike `Path`'s, these functions raise nothing for a name that is too long or has no such user.
    return any(os.path.exists(os.path.expanduser(text[start:end])) for start in starts for end in ends)  # noqa: PTH110, PTH111
