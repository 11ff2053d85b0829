"""Reads the nested lists of a BDDL file, and remembers the line of every word and list.

LIBERO's own parser keeps no lines, turns the instruction into lower case, and passes a region's angles to `eval`.
"""

import re
from collections.abc import Iterable
from typing import Any

from vlashift.core.errors import UsageError

MAX_DEPTH = 20
"""The most levels to which a file's brackets may be nested."""
MAX_SHOWN = 60
"""The most characters of a word that an error repeats."""

_COMMENT = re.compile(r";.*")
_TOKEN = re.compile(r"[()\n]|[^\s()]+")


class Word(str):
    """A name or a number, in lower case, as LIBERO reads it."""

    line: int


class Group(list[Any]):
    """The words and groups between two brackets.

    Attributes:
        line: The line of the opening bracket.
        text: All that stands between the brackets, as it is written, but for comments.
    """

    line: int
    text: str

    @property
    def head(self) -> str:
        """The first word, or an empty string if the group does not start with one."""
        return self[0] if self and isinstance(self[0], str) else ""


class Mistake(UsageError):
    """A task file is wrong at one line. Whoever knows the file's path adds it, with `located`."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(line, cause)
        self.line = line
        self.cause = cause

    def located(self, path: object) -> UsageError:
        """Return the error to show to the user."""
        return UsageError(f"{path}, line {self.line}: {self.cause}")


def read_groups(text: str) -> Group:
    """Return the one outermost group of a file's text.

    >>> read_groups("(On (A b)) ; a comment")
    ['on', ['a', 'b']]
    """
    text = _COMMENT.sub("", text)
    outside = Group()
    open_groups = [(outside, 0)]
    line = 1
    for token in _TOKEN.finditer(text):
        if token[0] == "\n":
            line += 1
        elif token[0] == ")":
            if len(open_groups) == 1:
                raise Mistake(line, "this ) closes nothing; there is one too many, here or earlier")
            group, start = open_groups.pop()
            group.text = text[start : token.start()]
        else:
            item = Group() if token[0] == "(" else Word(token[0].lower())
            item.line = line
            open_groups[-1][0].append(item)
            if isinstance(item, Group):
                open_groups.append((item, token.end()))
            if len(open_groups) > MAX_DEPTH:
                raise Mistake(line, f"brackets are nested deeper than the limit of {MAX_DEPTH}")
    if len(open_groups) > 1:
        raise _unclosed([group for group, _ in open_groups[1:]])
    if not outside or not isinstance(outside[0], Group):
        raise Mistake(outside[0].line if outside else 1, "a task file starts with (define (problem NAME)")
    if len(outside) > 1:
        raise Mistake(outside[1].line, "this follows the ) that ends (define ...); there may be one ) too many earlier")
    return outside[0]


def _unclosed(open_groups: list[Group]) -> Mistake:
    """Blame the section that lacks its bracket, which shows in that it has swallowed the next section."""
    sections = (":domain", ":language", ":regions", ":fixtures", ":objects", ":obj_of_interest", ":init", ":goal")
    culprit = open_groups[-1]
    for section in _groups_in(open_groups[0]):
        if any(inner.head in sections for inner in _groups_in(section)):
            culprit = section
            break
    return Mistake(culprit.line, f"({shown(culprit.head)} is never closed; a ) is missing, or follows a ; on its line")


def _groups_in(group: Group) -> Iterable[Group]:
    """Yield the groups directly inside a group."""
    return (item for item in group if isinstance(item, Group))


def shown(item: str | Group) -> str:
    """Return a word or a group as an error may repeat it: short, printable and on one line."""
    text = f"({' '.join(item.text.split())})" if isinstance(item, Group) else item
    printable = "".join(letter if letter.isprintable() else "?" for letter in text[:MAX_SHOWN])
    return printable + ("..." if len(text) > MAX_SHOWN else "")
