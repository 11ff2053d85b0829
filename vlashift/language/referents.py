"""Matches each noun phrase of a sentence to the objects of a scene that it may refer to."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from vlashift.language.naming import EXACT_SCORE, SURE_SCORE, filter_by_colour, score_objects
from vlashift.language.phrases import PRONOUNS, Phrase, split_phrases
from vlashift.language.references import SIDE_DIRECTIONS, TABLE_CENTRE, filter_by_position
from vlashift.language.scene_description import SceneDescription
from vlashift.language.vocabulary import PART_NOUNS, kinds_of, own_nouns

PUT_VERB = re.compile(r"\b(put|place|set|lay|move|stack|drop|push|slide|store|bring|carry)\w{0,4}\b")
"""Matches a verb that takes an object to a destination, with any short ending: "put" or "stacked"."""
FETCH_VERB = re.compile(r"\b(pick|take|get|grab|grasp|fetch|lift|raise|retrieve|find|locate)\b")
"""Matches a verb that gets hold of an object and needs no destination, as in "grab the bowl"."""

TRAILING_ARTICLES = r"(?: (?:the|an?|this|that|my|your|our|its|their|both))*$"
"""Matches the articles between a preposition and its noun phrase, such as the "the" of "on the"."""
RELATION_PATTERNS = {
    # These prepositions belong to their verbs, as in "turn on the stove" and "go to the bowl".
    "": r"(?:turn|switch|power|flip|click)\w* (?:on|off)|(?:go|access|get|walk|head|over) (?:in)?to",
    "next to": r"(?:next|close|closest|nearest|adjacent) to|beside|near|nearest|by|alongside",
    "between": r"between",
    "from": r"from|off|off of|out of",
    "front of": r"ahead of|before",
    "back of": r"behind",
    "top of": r"atop|above",
    "under": r"under|underneath|beneath|below",
    "on": r"on|onto|upon|over|on to",
    "in": r"in|into|inside|within|inside of",
    "to": r"to|towards?|at|against",
}
"""The ways to say each relation, such as "beside" for "next to". The first entry that matches wins."""

_NON_OBJECT_NOUN = re.compile(
    r"(space|room|place|spot|position|location|destination|home|area|plan|goal|task|job|step|way|time|moment|order"
    r"|contents?|access|item|thing|things|stuff|table|floor|counter|robot|arm|hand|gripper|favou?r|chance|following)$"
)
"""Matches a noun that names none of a scene's objects, as in "your job is to" and "do me a favour"."""
_MARK_NAME = re.compile(r"(white|marked|rectangular|square) .*(area|region|zone|spot|patch|mark)$|rectangle$|square$")
"""Matches a name for the rectangle that is drawn on the table, such as "white rectangular area"."""
_ENDS_IN_PUT_VERB = re.compile(rf"{PUT_VERB.pattern} the$")
"""Matches the words before an object that is to be carried, such as "then put the"."""
_BARE_PREPOSITION = re.compile(r"((?:\w+ ){0,3}?(?:inside|in|within|there)) (?:[,.]|(?:and|to|so|for)\b)")
"""Matches a destination that has no noun, as in "put the bowl inside, and close it"."""


@dataclass
class Referent:
    """A noun phrase or a pronoun, with the objects that it may refer to.

    Attributes:
        words: The phrase in lower case, without its article and its side.
        text_before: The words since the previous phrase, such as "and put it on the".
        relation: Where it places another object, such as "on" in "on the plate". A subject or an object has "".
        scores: How well it names each object that it may refer to, on the scale that `naming` defines.
        side: Which drawer or compartment it means, such as "top", or "".
        text_after: The words up to the next phrase.
        near_misses: The names of the objects that have its noun, but not its colour or its position.
    """

    words: str
    text_before: str
    relation: str = ""
    scores: dict[str, float] = field(default_factory=dict)
    side: str = ""
    text_after: str = ""
    near_misses: tuple[str, ...] = ()

    @property
    def is_pronoun(self) -> bool:
        """Whether it is "it" or "them"."""
        return self.words in PRONOUNS

    @property
    def best_score(self) -> float:
        """The highest score, or 0 if it fits no object."""
        return max(self.scores.values(), default=0.0)

    @property
    def best_names(self) -> list[str]:
        """The names of the objects that have the highest score."""
        return [name for name, score in self.scores.items() if score == self.best_score]

    def filtered(self, keep: Callable[[str], object]) -> "Referent":
        """Return a copy with only the objects for whose names `keep` is true."""
        return replace(self, scores={name: score for name, score in self.scores.items() if keep(name)})

    def narrow_to(self, names: list[str]) -> None:
        """Keep only the named objects. If that leaves none, remember the best ones as near misses."""
        if not names and not self.near_misses:
            self.near_misses = tuple(self.best_names)
        self.scores = {name: self.scores[name] for name in names}


def match_phrases(sentence: str, description: SceneDescription) -> list[Referent]:
    """Return a referent for each phrase of a sentence that may name an object, in order.

    A phrase that only says where another object stands, such as "next to the plate", still has a referent of its own.

    Args:
        sentence: Any English text.
        description: The scene.
    """
    names = own_nouns(kinds_of(description.things))
    phrases, ending = split_phrases(sentence, names)
    referents: list[Referent] = []
    skipped_text = ""
    for phrase in phrases:
        text_before = f"{skipped_text} {phrase.text_before}".strip()
        skipped_text = ""
        position = _bare_position(phrase)
        if referents and position and position not in ("top", "bottom"):
            _apply_position(referents[-1], position, description)
        elif position == "top":
            # "Put the bowl on top" means on top of it.
            referents.append(Referent("it", text_before, "top of"))
        elif phrase.words.endswith(tuple(names)) or _may_name_object(phrase.words, description):
            referents.append(_match_phrase(replace(phrase, text_before=text_before), description))
        else:
            skipped_text = f"{text_before} {phrase.words}"

    following_texts = [referent.text_before for referent in referents[1:]]
    following_texts.append(f"{skipped_text} {ending}".strip())
    for referent, text_after in zip(referents, following_texts, strict=False):
        referent.text_after = text_after
    return _add_implied_pronouns(referents)


def _bare_position(phrase: Phrase) -> str:
    """Return the position that a phrase gives if it names no object, as "the left" does, and else ""."""
    part_side = phrase.part.side if phrase.part else ""
    if phrase.words == "table" and "middle" in (phrase.side, part_side):
        return TABLE_CENTRE
    return "" if phrase.words else phrase.side


def _apply_position(referent: Referent, position: str, description: SceneDescription) -> None:
    """Narrow a referent by the position that follows it, as in "the bowl on the left", unless none stands there."""
    if referent.words.endswith(PART_NOUNS):
        referent.side = position
    referent.narrow_to(filter_by_position(referent.best_names, position, [], description) or referent.best_names)


def _may_name_object(words: str, description: SceneDescription) -> bool:
    """Return whether a phrase may name an object or the mark. A "flat round thing" may, and a "thing" may not."""
    if not words:
        return False
    if description.mark and _MARK_NAME.search(words):
        return True
    describes_shape = " " in words and words.endswith(("thing", "item"))
    return describes_shape or not _NON_OBJECT_NOUN.fullmatch(words.split()[-1])


def _find_relation(text_before: str) -> str:
    """Return the relation that the words before a phrase end in, or ""."""
    for relation, pattern in RELATION_PATTERNS.items():
        if re.search(rf"\b(?:{pattern}){TRAILING_ARTICLES}", text_before):
            return relation
    return ""


def _match_phrase(phrase: Phrase, description: SceneDescription) -> Referent:
    """Build a phrase's referent from its noun, its colour and its side."""
    referent = Referent(phrase.words, phrase.text_before, _find_relation(phrase.text_before))
    if referent.is_pronoun:
        # The side is the relation in "to the left of it".
        if phrase.part and phrase.part.side and not phrase.part.words:
            referent.relation = f"{phrase.part.side} of"
    elif description.mark and _MARK_NAME.search(phrase.words):
        referent.scores = {description.mark: EXACT_SCORE}
    else:
        referent.scores = score_objects(phrase.words, description.things)
        _apply_colour(referent, description)
        _apply_side(referent, phrase, description)
    return referent


def _apply_colour(referent: Referent, description: SceneDescription) -> None:
    """Drop the best objects that lack the phrase's colour. If they all do, the phrase fits no object."""
    best_names = referent.best_names
    if of_that_colour := filter_by_colour(referent.words, best_names, description.things):
        referent.narrow_to([name for name in referent.scores if name in of_that_colour or name not in best_names])
    else:
        referent.narrow_to([])


def _apply_side(referent: Referent, phrase: Phrase, description: SceneDescription) -> None:
    """Read a phrase's side as a relation, as the choice of a part, or as the choice of one among like objects."""
    part = phrase.part
    side = phrase.side or (part.side if part else "")
    owner_scores = {
        name: max(referent.scores.get(name, 0), SURE_SCORE)
        for name in description.things
        if side in description.places_of(name)
    }
    is_bare_side = part is not None and not part.words and not phrase.side
    is_in_part = referent.text_before.endswith("in the") and not owner_scores.keys().isdisjoint(referent.best_names)

    if side == "top" and (referent.relation == "on" or is_bare_side):
        # It is a surface in "on top of the cabinet".
        referent.relation = "top of"
    elif is_bare_side and not is_in_part:
        # It is a relation in "to the front of the stove", though not in "in the front of the caddy".
        if side in SIDE_DIRECTIONS:
            referent.relation = f"{side} of"
    elif owner_scores and not referent.near_misses and (part or _may_be_part(referent, description)):
        # It picks a part in "the top drawer", but "the lid of the top walrus" is a part of nothing here.
        is_absurd = not referent.scores and part and part.words.split()[-1:] != ["drawer"] and phrase.side
        referent.scores = {} if is_absurd else owner_scores
        referent.side = side
    elif side and side not in ("top", "bottom") and referent.scores:
        # It picks among like objects in "the left bowl".
        referent.narrow_to(filter_by_position(referent.best_names, side, [], description))


def _may_be_part(referent: Referent, description: SceneDescription) -> bool:
    """Return whether a phrase with a side may name a part, as "the middle tier" does and "the middle bowl" does not."""
    if referent.words.endswith(PART_NOUNS):
        return True
    names_movable = any(description.is_movable(name) for name in referent.best_names)
    is_surely_movable = names_movable and referent.best_score > SURE_SCORE
    return not (is_surely_movable or _ENDS_IN_PUT_VERB.search(referent.text_before))


def _add_implied_pronouns(referents: list[Referent]) -> list[Referent]:
    """Add the "it" that goes without saying in "put the bowl inside"."""
    completed = []
    for referent in referents:
        completed.append(referent)
        text_after = f"{referent.text_after} ." if referent is referents[-1] else referent.text_after
        if match := _BARE_PREPOSITION.match(text_after):
            completed.append(Referent("it", match[1], "in" if "in" in match[1] else "on"))
    return completed
