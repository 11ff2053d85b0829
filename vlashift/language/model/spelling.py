"""Mends a slip in the name of a known object, which the encoder would read as another word."""

import re
from collections import Counter
from collections.abc import Container
from difflib import get_close_matches

from vlashift.language.grammar import plural
from vlashift.language.vocabulary import KINDS

_NOUN_WORDS = sorted(
    {word for kind in KINDS.values() for noun in kind.nouns for word in (*noun.split(), *plural(noun).split())}
)
_MIN_LIKENESS = 0.83


def mend_spelling(sentence: str, dictionary: Container[str]) -> str:
    """Replace each unknown word that is a word of an object's name, with a letter dropped or two swapped.

    >>> mend_spelling("put the saucer and the batter in the baskt", {"batter"})
    'put the saucer and the batter in the basket'

    Args:
        sentence: Any text in lower case.
        dictionary: The words that are left as they are.
    """

    def mend(match: re.Match[str]) -> str:
        word = match[0]
        if word in dictionary:
            return word
        candidates = [noun for noun in _NOUN_WORDS if Counter(word) <= Counter(noun)]
        return next(iter(get_close_matches(word, candidates, 1, _MIN_LIKENESS)), word)

    return re.sub(r"\b[a-z]{4,}\b", mend, sentence)
