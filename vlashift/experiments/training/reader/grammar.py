"""Expands the rules in `material` into text.

A line `= name` starts a rule. The lines below it hold its entries, parted by ` / `, and each is as likely as the next.
In an entry, `(a|b)` is a choice, `[a|b]` a choice or nothing, and `$name` another rule. `put~` is a verb that takes its
clause's form, and `{...}` a slot that `sentences` fills.
"""

import re
from functools import cache
from pathlib import Path
from random import Random

MATERIAL = Path(__file__).with_name("material")
FORMS = ("do", "doing", "done", "did")
"""The forms of a verb: plain, present participle, past participle and past."""

_INNERMOST_CHOICE = re.compile(r"\([^()\[\]]*\)|\[[^()\[\]]*\]")
_RULE_NAME = re.compile(r"\$([a-z_]+(?:\.[a-z]+)?)")


@cache
def rules() -> dict[str, list[str]]:
    """Return the entries of every rule, by its name."""
    by_name: dict[str, list[str]] = {}
    for path in sorted(MATERIAL.glob("*.txt")):
        for line in path.read_text(encoding="utf-8").splitlines():
            if line.startswith("= "):
                entries = by_name.setdefault(line[2:], [])
            elif line and not line.startswith("#"):
                entries += line.split(" / ")
    return by_name


def expand(text: str, rng: Random) -> str:
    """Make every choice in a text, and replace each rule's name with one of its entries.

    Args:
        text: Text in the notation of the rules.
        rng: Makes the choices.
    """

    def choose(match: re.Match[str]) -> str:
        is_left_out = match[0].startswith("[") and rng.random() < 0.5
        return "" if is_left_out else rng.choice(match[0][1:-1].split("|"))

    count = 1
    while count:
        text, count = _INNERMOST_CHOICE.subn(choose, text)
    return " ".join(_RULE_NAME.sub(lambda match: draw(match[1], rng), text).split())


def draw(rule: str, rng: Random) -> str:
    """Expand one of a rule's entries.

    Args:
        rule: The rule's name.
        rng: Makes the choices.
    """
    return expand(rng.choice(rules()[rule]), rng)


def inflect(text: str, form: str) -> str:
    """Put each marked verb of a text in one form.

    >>> inflect("pick~ up the cup and place~ it", "doing"), inflect("take~ it and carry~ it", "done")
    ('picking up the cup and placing it', 'taken it and carried it')

    Args:
        text: Text in which a tilde follows each verb.
        form: One of `FORMS`.
    """
    return re.sub(r"(\w+)~", lambda match: _forms_of(match[1])[FORMS.index(form)], text)


@cache
def _forms_of(verb: str) -> list[str]:
    """Return a verb in each of the forms."""
    irregular = (entry.split() for entry in rules()["inflections"])
    stem = verb.removesuffix("e")
    past = re.sub(r"(?<=[^aeiou])y$", "i", stem) + "ed"
    return next((forms for forms in irregular if forms[0] == verb), [verb, f"{stem}ing", past, past])
