"""English plurals and articles, for the names of objects."""

import re

_IRREGULAR_PLURALS = {
    "child": "children", "die": "dice", "foot": "feet", "goose": "geese", "man": "men", "mouse": "mice",
    "tooth": "teeth", "fish": "fish", "sheep": "sheep", "deer": "deer",
}  # fmt: skip
_PLURAL_ENDINGS = (
    (r"(?<=[^aeiou])y$", "ies"),
    (r"(?<=kni)fe$|(?<=shel|.hal|.loa|.lea|scar|.wol|.cal)f$|(?<=^hal|^loa|^lea|^wol|^cal)f$", "ves"),
    (r"(ss|us|as|is|lens|x|z|ch|sh|potato|tomato|mango|volcano|tornado|domino|rhinoceros)$", r"\1es"),
    # A name such as "corn flakes" is a plural already.
    (r"s$", "s"),
    (r"$", "s"),
)
"""The endings of a singular, each with what takes its place in the plural. The first that matches wins."""
_AFTER_HEAD = re.compile(r" (?:of|with|that) .*|$")
"""Matches what follows the word that takes the plural, such as the "of soup" of "can of soup"."""
_VOWEL_SOUND = re.compile(r"(?!uni|us[aeub]|ut[ei]|uk|ufo|eu|one\b|ewe)[aeiou]|hour|honest|heir|x\b|l[ce]d\b|8")
"""Matches the start of a word that takes "an"."""


def plural(name: str) -> str:
    """Return the plural of a name in lower case.

    >>> [plural(name) for name in ("cookie box", "can of soup", "shelf", "caddy", "corn flakes")]
    ['cookie boxes', 'cans of soup', 'shelves', 'caddies', 'corn flakes']
    """
    head = _AFTER_HEAD.split(name)[0]
    before, space, word = head.rpartition(" ")
    ending, replacement = next(rule for rule in _PLURAL_ENDINGS if re.search(rule[0], word))
    word = _IRREGULAR_PLURALS.get(word) or re.sub(ending, replacement, word, count=1)
    return before + space + word + name[len(head) :]


def is_plural(name: str) -> bool:
    """Say whether a name in lower case is a plural, as "mugs" and "cans of soup" are, and "glass" is not."""
    word = _AFTER_HEAD.split(name)[0].rpartition(" ")[2]
    if word in _IRREGULAR_PLURALS.values():
        return word not in _IRREGULAR_PLURALS
    return plural(word) == word


def indefinite_article(words: str) -> str:
    """Return "a" or "an", whichever stands before the words.

    >>> indefinite_article("orange juice"), indefinite_article("unicorn")
    ('an', 'a')
    """
    return "an" if _VOWEL_SOUND.match(words.lower()) else "a"


def there_is_no(name: str) -> str:
    """Say that something is absent, with the verb in the right number: "there are no mugs here"."""
    return f"there {'are' if is_plural(name) else 'is'} no {name} here"
