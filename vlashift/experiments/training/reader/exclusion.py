"""Keeps the phrases that are held out for evaluation from arising by chance, where two allowed words meet.

Only their digests are stored, so the generator cannot draw on them. A test checks that the list is whole.
"""

import hashlib
import re
from functools import cache

from vlashift.experiments.training.reader.grammar import MATERIAL

_MAX_WORDS = 6


def digest(phrase: str) -> str:
    """Return the SHA-256 digest of a phrase's words, singly spaced."""
    return hashlib.sha256(" ".join(re.findall("[a-z]+", phrase)).encode()).hexdigest()


def is_held_out(text: str) -> bool:
    """Say whether a text in lower case has a held-out phrase of several words."""
    words = re.findall("[a-z]+", text)
    runs = (words[start : start + size] for start in range(len(words)) for size in range(2, _MAX_WORDS + 1))
    return any(digest(" ".join(run)) in _held_out_digests() for run in runs)


@cache
def _held_out_digests() -> frozenset[str]:
    """Return the digests of the held-out phrases."""
    return frozenset((MATERIAL / "held_out.sha256").read_text().split())
