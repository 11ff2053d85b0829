"""Reads the sections of a task file into plain data. `checks` then says whether LIBERO can do what they ask."""

import math
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

from vlashift.core.errors import MAX_LISTED_CHOICES
from vlashift.core.spaces import MAX_INSTRUCTION_LENGTH
from vlashift.core.storage.files import read_text
from vlashift.envs.libero.syntax import Group, Mistake, read_groups, shown

MAX_FILE_BYTES = 1_000_000
MAX_OBJECTS = 40
"""The most objects and fixtures in one file. Each has its own copy of its textures."""
MAX_ENTRIES = 500
"""The most regions, ranges of one region, or predicates of one section."""
MAX_NUMBER = 1000

SECTIONS = (
    "problem", ":domain", ":requirements", ":language", ":regions", ":fixtures", ":objects", ":obj_of_interest",
    ":init", ":goal",
)  # fmt: skip
REQUIRED_SECTIONS = ("problem", ":language", ":regions", ":fixtures", ":init", ":goal")
NAME = re.compile(r"[a-z0-9_][a-z0-9_.-]{0,249}")
"""Matches the name of an object, a kind or a region."""
_MULTIPLE_OF_PI = re.compile(r"(?P<sign>-?)(?:(?P<times>[\d.]+)\*)?(?:np\.)?pi(?:/(?P<over>[\d.]+))?")


class Declaration(NamedTuple):
    """An entry of `:objects` or `:fixtures`."""

    kind: str
    is_fixture: bool
    line: int


class Region(NamedTuple):
    """An entry of `:regions`: rectangles of the table, or a box that the model of its `target` names as `part`."""

    part: str
    target: str
    ranges: list[list[float]]
    yaw_rotation: list[float]
    rgba: list[float]
    line: int


class Predicate(NamedTuple):
    """An entry of `:init` or `:goal`, such as `(On bowl_1 plate_1)`."""

    name: str
    arguments: tuple[str, ...]
    line: int


@dataclass(frozen=True)
class Problem:
    """What a task file says. Every name is in lower case.

    Attributes:
        name: The problem's name, which chooses the scene.
        line: The line of that name.
        language: The instruction, as it is written.
        declared: The objects and the fixtures, with the table, by name.
        regions: The regions by their full names, such as `main_table_plate_region`.
        init: How the scene starts.
        goal: What must all hold for success.
        text: The whole file.
    """

    name: str
    line: int
    language: str
    declared: dict[str, Declaration]
    regions: dict[str, Region]
    init: list[Predicate]
    goal: list[Predicate]
    text: str

    def names_by_kind(self, fixtures: bool) -> dict[str, list[str]]:
        """Return the names of the fixtures, or of the movable objects, in the order in which LIBERO builds them."""
        names: dict[str, list[str]] = {}
        for name, declaration in self.declared.items():
            if declaration.is_fixture == fixtures:
                names.setdefault(declaration.kind, []).append(name)
        return names

    def as_stock(self) -> dict[str, Any]:
        """Return those entries of the result of LIBERO's own parser that its environments work from."""
        keys = ("target", "ranges", "yaw_rotation", "rgba")
        return {
            "problem_name": self.name,
            "fixtures": self.names_by_kind(fixtures=True),
            "objects": self.names_by_kind(fixtures=False),
            "regions": {name: {key: getattr(region, key) for key in keys} for name, region in self.regions.items()},
            "initial_state": [[predicate.name, *predicate.arguments] for predicate in self.init],
            "goal_state": [[predicate.name, *predicate.arguments] for predicate in self.goal],
        }


def read_problem(path: Path) -> Problem:
    """Read a task file.

    Raises:
        UsageError: The file cannot be read, or is malformed.
    """
    text = read_text(path, MAX_FILE_BYTES)
    try:
        return parse_problem(text)
    except Mistake as mistake:
        raise mistake.located(path) from None


def parse_problem(text: str) -> Problem:
    """Read the text of a task file, or raise a `Mistake`."""
    definition = read_groups(text)
    if definition.head != "define":
        raise Mistake(definition.line, "a task file starts with (define (problem NAME)")
    sections = _by_head("section", definition[1:], SECTIONS)
    for head in REQUIRED_SECTIONS:
        if head not in sections:
            raise Mistake(definition.line, f"(define ...) has no ({head} ...) section")
    if ":domain" in sections and _only_name(sections[":domain"]) != "robosuite":
        raise Mistake(sections[":domain"].line, f"the domain must be robosuite, not {sections[':domain'][1]}")
    declared: dict[str, Declaration] = {}
    for head in (":objects", ":fixtures"):
        if head in sections:
            _read_declarations(sections[head], declared)
    return Problem(
        name=_only_name(sections["problem"]),
        line=sections["problem"].line,
        language=_read_language(sections[":language"]),
        declared=declared,
        regions=dict(map(_read_region, _entries(sections[":regions"], sections[":regions"][1:]))),
        init=[_read_predicate(entry) for entry in _entries(sections[":init"], sections[":init"][1:])],
        goal=_read_goal(sections[":goal"]),
        text=text,
    )


def unknown(line: int, what: str, name: str, choices: Collection[str], advice: str = "") -> Mistake:
    """Make the error for a name that is none of the valid ones, which it lists, or the closest of them."""
    if len(choices) > MAX_LISTED_CHOICES:
        listed = f"the closest of {len(choices)} are {', '.join(get_close_matches(name, choices, cutoff=0))}"
    else:
        listed = f"choose from {', '.join(choices)}" if choices else "there is none to choose from"
    return Mistake(line, f"unknown {what} {name!r}; {listed}" + (f"; {advice}" if advice else ""))


def _by_head(what: str, items: list[Any], heads: tuple[str, ...]) -> dict[str, Group]:
    """Return groups by their first words, each of which must be one of `heads`, and may come once."""
    groups = {}
    for item in items:
        if not isinstance(item, Group):
            raise Mistake(item.line, f"{shown(item)} stands where a {what} in brackets should")
        if item.head not in heads:
            raise unknown(item.line, what, shown(item.head), heads)
        if item.head in groups:
            raise Mistake(item.line, f"({item.head} ...) comes twice; join the two")
        groups[item.head] = item
    return groups


def _entries(section: Group, items: list[Any]) -> list[Group]:
    """Return a section's entries, each of which must be a group."""
    if len(items) > MAX_ENTRIES:
        raise Mistake(section.line, f"this has {len(items)} entries, and the limit is {MAX_ENTRIES}")
    for item in items:
        if not isinstance(item, Group):
            raise Mistake(item.line, f"{shown(item)} stands where an entry in brackets should")
    return items


def _name(item: Any) -> str:
    """Return a word that is a valid name, as a plain string."""
    if not isinstance(item, str) or not NAME.fullmatch(item):
        raise Mistake(item.line, f"{shown(item)} is not a name; use up to 250 letters, digits and underscores")
    return str(item)


def _only_name(group: Group) -> str:
    """Return the one name in a group such as `(:target main_table)`."""
    if len(group) != 2:
        raise Mistake(group.line, f"({group.head} ...) takes one name")
    return _name(group[1])


def _read_language(section: Group) -> str:
    """Return the instruction as it is written, with a space in place of each line break."""
    lines = section.text.lstrip()[len(section.head) :].split("\n")
    language = " ".join(filter(None, map(str.strip, lines)))
    if not language:
        raise Mistake(section.line, "(:language ...) is empty; write the instruction there")
    if len(language) > MAX_INSTRUCTION_LENGTH:
        raise Mistake(section.line, f"the instruction is over the limit of {MAX_INSTRUCTION_LENGTH} characters")
    return language


def _read_declarations(section: Group, declared: dict[str, Declaration]) -> None:
    """Add the entries of `:objects` or `:fixtures`, which are written as `NAME... - KIND`."""
    waiting: list[Any] = []
    words = iter(section[1:])
    for word in words:
        if word != "-":
            _name(word)
            waiting.append(word)
            continue
        kind = next(words, None)
        if kind is None or not waiting:
            raise Mistake(word.line, "write each entry as NAME - KIND")
        for name in waiting:
            if name in declared:
                raise Mistake(max(name.line, declared[name].line), f"{name} is declared twice")
            if len(declared) > MAX_OBJECTS:
                raise Mistake(name.line, f"a task may have {MAX_OBJECTS} objects and fixtures at most")
            declared[str(name)] = Declaration(_name(kind), section.head == ":fixtures", kind.line)
        waiting = []
    if waiting:
        raise Mistake(waiting[0].line, f"{waiting[0]} has no kind; write {waiting[0]} - KIND")


def _read_region(entry: Group) -> tuple[str, Region]:
    """Return a region's full name, and the region."""
    if not entry:
        raise Mistake(entry.line, "a region is written as (NAME (:target OWNER) ...)")
    part = _name(entry[0])
    properties = _by_head("property of a region", entry[1:], (":target", ":ranges", ":yaw_rotation", ":rgba"))
    if ":target" not in properties:
        raise Mistake(entry.line, f"the region {part} has no (:target ...)")
    ranges = _read_rows(properties.get(":ranges"), "x_min y_min x_max y_max")
    yaws = _read_rows(properties.get(":yaw_rotation"), "min max")
    rgba = [0.0, 0.0, 1.0, 0.0]
    if ":rgba" in properties:
        rgba = _read_numbers(properties[":rgba"][-1], "red green blue alpha")
    target = _only_name(properties[":target"])
    line = properties.get(":ranges", entry).line
    if ranges:
        line = properties[":ranges"][1][0].line
    return f"{target}_{part}", Region(part, target, ranges, yaws[-1] if yaws else [0.0, 0.0], rgba, line)


def _read_rows(group: Group | None, columns: str) -> list[list[float]]:
    """Read a property such as `(:ranges ((0 0 1 1) (2 2 3 3)))`, or return no rows if there is none."""
    if group is None:
        return []
    if len(group) != 2 or not isinstance(group[1], Group) or not all(isinstance(row, Group) for row in group[1]):
        raise Mistake(group.line, f"write this as ({group.head} (({columns})))")
    return [_read_numbers(row, columns) for row in _entries(group, group[1])]


def _read_numbers(row: Any, columns: str) -> list[float]:
    """Read one number for each of the words in `columns`."""
    if not isinstance(row, Group) or len(row) != len(columns.split()):
        raise Mistake(row.line, f"{shown(row)} should be {len(columns.split())} numbers: ({columns})")
    return [_read_number(word) for word in row]


def _read_number(word: Any) -> float:
    """Read a number, or a multiple of pi such as `-pi/2`, which LIBERO's parser allows in an angle."""
    try:
        angle = _MULTIPLE_OF_PI.fullmatch(word)
        if angle:
            number = float(angle["sign"] + (angle["times"] or "1")) * math.pi / float(angle["over"] or 1)
        else:
            number = float(word)
        if abs(number) <= MAX_NUMBER:
            return number
    except (TypeError, ValueError, ZeroDivisionError):
        pass
    raise Mistake(word.line, f"{shown(word)} is not a number from -{MAX_NUMBER} to {MAX_NUMBER}")


def _read_goal(section: Group) -> list[Predicate]:
    """Return the predicates that must all hold."""
    entries = _entries(section, section[1:])
    if len(entries) > 1:
        raise Mistake(entries[1].line, "LIBERO would ignore this; join a goal's predicates as (And (...) (...))")
    conjuncts = [conjunct for entry in entries for conjunct in _conjuncts(entry)]
    if not conjuncts:
        raise Mistake(section.line, "the goal is empty; give it a predicate, such as (On bowl_1 plate_1)")
    return [_read_predicate(conjunct) for conjunct in _entries(section, conjuncts)]


def _conjuncts(entry: Group) -> Iterator[Group]:
    """Yield the predicates inside any depth of `And`."""
    if entry.head == "and":
        for inner in _entries(entry, entry[1:]):
            yield from _conjuncts(inner)
    elif entry:
        yield entry


def _read_predicate(entry: Group) -> Predicate:
    """Read a predicate and the names that it is about."""
    if not entry.head:
        raise Mistake(entry.line, f"{shown(entry)} should start with a predicate, such as On")
    # `checks` names a connective such as Not as unsupported, which says more than a complaint about its brackets.
    is_connective = all(isinstance(item, Group) for item in entry[1:])
    return Predicate(shown(entry.head), () if is_connective else tuple(map(_name, entry[1:])), entry.line)
