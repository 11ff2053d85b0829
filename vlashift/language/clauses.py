"""Splits a plain imperative into what is to be done, to what, and where."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from vlashift.language.grammar import plural
from vlashift.language.vocabulary import TRAINING_MATCHER, NounMatcher

_RELATION = r"on top of|to the (?:front|left|right) of|inside|under|into|onto|on|in|to"
"""Matches a preposition that leads to a destination, such as "on top of"."""

_DESTINATION = rf"(?P<relation>{_RELATION})(?: (?P<target>.+))?"
"""Matches where an object goes: "on the plate", or a bare "inside"."""

_END_OF_OBJECT = r"(?<!that is)(?<!next) (?!(?:on the (?:left|right)|in the middle) (?:on|in|to|under) )"
"""Matches the space after an object, but not one within "the bowl on the left" or "the bowl that is on the stove"."""

_PICK_AND_PLACE = re.compile(rf"pick up (?P<object>.+) and (?P<verb>place|put) it {_DESTINATION}")
"""Matches a move that is told with two verbs: "pick up the bowl and place it on the plate"."""

_MOVE = re.compile(rf"(?P<verb>put|place|stack|push) (?P<object>.+?){_END_OF_OBJECT}{_DESTINATION}")
"""Matches a move that is told with one verb: "put the bowl on the plate"."""

_ACTION_IN_PLACE = re.compile(r"(?P<verb>open|close|turn on|turn off|lift|pick up) (?P<object>.+)")
"""Matches a clause that has no destination: "turn on the stove"."""

_CLAUSE_BOUNDARY = re.compile(r" and (?=(?:put|place|stack|push|open|close|turn|lift) )(?!(?:put|place) it )")
"""Matches the "and" in "open the drawer and put the bowl inside", but not that in "pick up the bowl and put it ..."."""

_USUAL_VERBS = {"place": "put", "stack": "put", "pick up": "lift"}


@dataclass(frozen=True)
class Clause:
    """One command of an instruction, in the instruction's own words.

    Attributes:
        verb: One of put, push, lift, open, close, turn on and turn off.
        object: The noun phrase that the verb acts on, such as "the black bowl".
        relation: The preposition before the target, or "".
        target: The noun phrase for where the object goes, or "".
    """

    verb: str
    object: str
    relation: str = ""
    target: str = ""

    @property
    def destination(self) -> str:
        """The relation and the target together, such as "on the plate"."""
        return f"{self.relation} {self.target}".strip()


def parse_clauses(instruction: str, matcher: NounMatcher = TRAINING_MATCHER) -> list[Clause]:
    """Return the clauses of a plain imperative, with pronouns spelled out. Any other sentence gives none.

    >>> parse_clauses("turn on the stove and put the moka pot on it")[1]
    Clause(verb='put', object='the moka pot', relation='on', target='the stove')

    Args:
        instruction: The sentence, in any case and spacing.
        matcher: Finds the noun that "them" stands for.
    """
    normalised = " ".join(instruction.lower().split()).rstrip(".")
    clauses: list[Clause] = []
    for text in _CLAUSE_BOUNDARY.split(normalised):
        match = _PICK_AND_PLACE.fullmatch(text) or _MOVE.fullmatch(text) or _ACTION_IN_PLACE.fullmatch(text)
        if not match:
            return []
        fields = match.groupdict(default="")
        fields["verb"] = _USUAL_VERBS.get(fields["verb"], fields["verb"])
        clause = Clause(**fields)
        if clauses:
            clause = _spell_out_pronouns(clause, clauses[-1], matcher)
        clauses.append(clause)
    return clauses


def subject(instruction: str) -> Clause | None:
    """Return the first clause, whose object is what a false premise is about, or None if there are no clauses."""
    clauses = parse_clauses(instruction)
    return clauses[0] if clauses else None


def subject_noun(clause: Clause, matcher: NounMatcher = TRAINING_MATCHER, kinds: Iterable[str] = ()) -> str:
    """Return the known noun of a clause's object, or else that object's last word.

    Args:
        clause: The clause, usually an instruction's first.
        matcher: Decides which nouns and synonyms are known.
        kinds: The kinds of object in the scene.
    """
    mentions = matcher.find_mentions(clause.object, kinds)
    return mentions[0].noun if mentions else clause.object.split()[-1]


def _spell_out_pronouns(clause: Clause, previous: Clause, matcher: NounMatcher) -> Clause:
    """Replace "it", "them" or an unspoken target with the noun phrase that the previous clause gives for it."""
    if clause.object == "it":
        return replace(clause, object=previous.target or previous.object)
    if clause.object == "them" and (mentions := matcher.find_mentions(previous.object)):
        return replace(clause, object=f"both {plural(mentions[0].noun)}")
    if clause.relation and clause.target in ("it", ""):
        # An object goes on top of a cabinet, not on top of its drawer.
        whole = previous.object.split(" of ")[-1]
        return replace(clause, target=whole if clause.relation == "on top of" else previous.object)
    return clause
