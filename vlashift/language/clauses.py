"""Splits an instruction into what is to be done, to what, and where."""

import re
from dataclasses import dataclass, replace

from vlashift.language.vocabulary import find_mentions

_RELATION = r"on top of|to the (?:front|left|right) of|inside|under|into|onto|on|in|to"
# These belong to the object before them: "the bowl on the left", "the bowl that is on the stove".
_NOT_A_QUALIFIER = r"(?<!that is)(?<!next) (?!(?:on the (?:left|right)|in the middle) (?:on|in|to|under) )"
_WHERE = rf"(?P<relation>{_RELATION})(?: (?P<target>.+))?"
_FORMS = [
    re.compile(rf"pick up (?P<object>.+) and (?P<verb>place|put) it {_WHERE}"),
    re.compile(rf"(?P<verb>put|place|stack|push) (?P<object>.+?){_NOT_A_QUALIFIER}{_WHERE}"),
    re.compile(r"(?P<verb>open|close|turn on|turn off|lift|pick up) (?P<object>.+)"),
]
_NEXT_CLAUSE = re.compile(r" and (?=(?:put|place|stack|push|open|close|turn|lift) )(?!(?:put|place) it )")
_USUAL_VERB = {"place": "put", "stack": "put", "pick up": "lift"}


@dataclass(frozen=True)
class Clause:
    verb: str
    """put, push, lift, open, close, turn on or turn off."""
    object: str
    relation: str = ""
    target: str = ""

    @property
    def where(self) -> str:
        return f"{self.relation} {self.target}".strip()


def parse_clauses(instruction: str) -> list[Clause]:
    """The clauses of a plain imperative, with pronouns spelled out. Any other sentence gives none.

    >>> parse_clauses("turn on the stove and put the moka pot on it")[1]
    Clause(verb='put', object='the moka pot', relation='on', target='the stove')
    """
    clauses: list[Clause] = []
    for text in _NEXT_CLAUSE.split(" ".join(instruction.lower().split()).rstrip(".")):
        found = next(filter(None, (form.fullmatch(text) for form in _FORMS)), None)
        if not found:
            return []
        fields = found.groupdict("")
        clause = Clause(**(fields | {"verb": _USUAL_VERB.get(fields["verb"], fields["verb"])}))
        clauses.append(_without_pronouns(clause, clauses[-1]) if clauses else clause)
    return clauses


def _without_pronouns(clause: Clause, before: Clause) -> Clause:
    if clause.object == "it":
        return replace(clause, object=before.target or before.object)
    if clause.object == "them" and (named := find_mentions(before.object)):
        return replace(clause, object=f"both {named[0].noun}s")
    if clause.relation and clause.target in ("it", ""):
        # Things go on top of a cabinet, not on top of its drawer.
        whole = before.object.split(" of ")[-1]
        return replace(clause, target=whole if clause.relation == "on top of" else before.object)
    return clause
