"""What each noun phrase of a sentence may point to in a scene, once phrases such as "next to the plate" are used up."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from vlashift.language import naming
from vlashift.language.phrases import PRONOUNS, Phrase, split
from vlashift.language.references import TABLE_CENTRE, standing
from vlashift.language.scene_description import SceneDescription
from vlashift.language.vocabulary import PARTS

PUT_VERB = re.compile(r"\b(put|place|set|lay|move|stack|drop|push|slide|store|bring|carry)\w{0,4}\b")
FETCH_VERB = re.compile(r"\b(pick|take|get|grab|grasp|fetch|lift|raise|retrieve|find|locate)\b")

_ARTICLE = r"(?: (?:the|an?|this|that|my|your|our|its|their|both))*$"
_RELATIONS = {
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
_DESCRIBES = r"(?:, )?(?:(?:that|which) (?:is|are|sits|stands|lies|rests) |(?:is )?(?:currently|now) )"
_STANDS = r"(?:(?:located|positioned|situated|sitting|standing|lying|resting|placed|found|currently|right) )*"
_NO_THING = re.compile(
    r"(space|room|place|spot|position|location|destination|home|area|plan|goal|task|job|step|way|time|moment|order"
    r"|contents?|access|item|thing|things|stuff|table|floor|counter|robot|arm|hand|gripper|favou?r|chance|following)$"
)
_MARK = re.compile(r"(white|marked|rectangular|square) .*(area|region|zone|spot|patch|mark)$|rectangle$|square$")


@dataclass
class Referent:
    words: str
    lead: str
    relation: str = ""
    """Where it puts something else: "on" in "on the plate". Empty for a subject or an object."""
    fits: dict[str, float] = field(default_factory=dict)
    side: str = ""
    """Which drawer or compartment."""
    tail: str = ""
    """The words up to the next phrase."""
    near_misses: tuple[str, ...] = ()
    """Things that have its name, but not its colour or its place."""

    @property
    def is_pronoun(self) -> bool:
        return self.words in PRONOUNS

    @property
    def score(self) -> float:
        return max(self.fits.values(), default=0.0)

    @property
    def best(self) -> list[str]:
        return [name for name, score in self.fits.items() if score == self.score]

    def where(self, is_possible: Callable[[str], object]) -> "Referent":
        return replace(self, fits={name: score for name, score in self.fits.items() if is_possible(name)})

    def narrow(self, names: list[str]) -> None:
        self.near_misses = self.near_misses or (() if names else tuple(self.best))
        self.fits = {name: self.fits[name] for name in names}


def referents(sentence: str, survey: SceneDescription) -> list[Referent]:
    phrases, ending = split(sentence)
    found: list[Referent] = []
    carried = ""
    for phrase in phrases:
        lead = f"{carried} {phrase.lead}".strip()
        sides = {phrase.side, phrase.part and phrase.part.side}
        place = TABLE_CENTRE if phrase.words == "table" and "middle" in sides else "" if phrase.words else phrase.side
        carried = ""
        if found and place and place not in ("top", "bottom"):
            last = found[-1]
            if last.words.endswith(PARTS):
                last.side = place
            last.narrow(standing(last.best, place, [], survey) or last.best)
        elif place == "top":
            found.append(Referent("it", lead, "top of"))
        elif not phrase.words or (_is_no_thing(phrase.words) and not (survey.mark and _MARK.search(phrase.words))):
            carried = f"{lead} {phrase.words}"
        else:
            found.append(_referent(replace(phrase, lead=lead), survey))
    for referent, tail in zip(found, [*(it.lead for it in found[1:]), f"{carried} {ending}".strip()], strict=False):
        referent.tail = tail
    plainly_described = _with_qualifiers_used(_with_places_spelled_out(found), survey, only_certain=True)
    return _with_qualifiers_used(plainly_described, survey, only_certain=False)


def _is_no_thing(words: str) -> bool:
    """A "flat round thing" is a description, and a "thing" is none."""
    is_description = " " in words and words.endswith(("thing", "item"))
    return bool(_NO_THING.fullmatch(words.split()[-1])) and not is_description


def _relation(lead: str) -> str:
    return next((name for name, form in _RELATIONS.items() if re.search(rf"\b(?:{form}){_ARTICLE}", lead)), "")


def _referent(phrase: Phrase, survey: SceneDescription) -> Referent:
    found, part = Referent(phrase.words, phrase.lead, _relation(phrase.lead)), phrase.part
    if found.is_pronoun:
        return replace(found, relation=f"{part.side} of") if part and part.side and not part.words else found
    if survey.mark and _MARK.search(phrase.words):
        return replace(found, fits={survey.mark: naming.EXACT})
    found.fits = naming.fits(phrase.words, survey.things)
    if coloured := naming.of_colour(phrase.words, found.best, survey.things):
        found.fits = {name: found.fits[name] for name in found.fits if name in coloured or name not in found.best}
    else:
        found.narrow([])

    side = phrase.side or (part.side if part else "")
    divided = {it: max(found.fits.get(it, 0), naming.SURE) for it in survey.things if side in survey.places_of(it)}
    is_bare_side = bool(part and not part.words and not phrase.side)
    if side == "top" and (found.relation == "on" or is_bare_side):
        found.relation = "top of"
    elif is_bare_side and not (found.lead.endswith("in the") and divided.keys() & found.best):
        found.relation = f"{side} of" if side in ("left", "right", "front", "back") else found.relation
    elif divided and not found.near_misses and (part or _may_be_a_part(phrase, found, survey)):
        is_absurd = not found.fits and part and part.words.split()[-1:] != ["drawer"] and phrase.side
        found.fits, found.side = {} if is_absurd else divided, side
    elif side and side not in ("top", "bottom") and found.fits:
        found.narrow(standing(found.best, side, [], survey))
    return found


def _may_be_a_part(phrase: Phrase, found: Referent, survey: SceneDescription) -> bool:
    """As in "the middle tier". A side before the name of a loose object picks among those."""
    is_loose = any(survey.things[name].movable and found.fits[name] > naming.SURE for name in found.best)
    is_carried = re.search(rf"{PUT_VERB.pattern} the$", phrase.lead)
    return phrase.words.endswith(PARTS) or not (is_loose or is_carried)


def _with_places_spelled_out(found: list[Referent]) -> list[Referent]:
    """In "put the bowl inside", a pronoun goes without saying."""
    spelled = []
    for referent in found:
        spelled.append(referent)
        tail = referent.tail + " ." * (referent is found[-1])
        if dangling := re.match(r"((?:\w+ ){0,3}?(?:inside|in|within|there)) (?:[,.]|(?:and|to|so|for)\b)", tail):
            spelled.append(Referent("it", dangling[1], "in" if "in" in dangling[1] else "on"))
    return spelled


def _with_qualifiers_used(found: list[Referent], survey: SceneDescription, only_certain: bool) -> list[Referent]:
    kept: list[Referent] = []
    while found:
        referent, *found = found
        if not kept or not _qualifies(referent, kept, found, survey, only_certain):
            kept.append(referent)
            continue
        landmarks = [referent]
        if referent.relation == "between" and found:
            landmarks.append(found.pop(0))
        # "The top drawer in the cabinet" tells no drawer from another.
        if not kept[-1].side and all(it.fits for it in landmarks):
            kept[-1].narrow(_standing(kept[-1], landmarks, survey))
        kept[-1].tail = landmarks[-1].tail
    return kept


def _standing(referent: Referent, landmarks: list[Referent], survey: SceneDescription) -> list[str]:
    said = landmarks[0].relation
    readings = {"from": ("on", "in", "next to"), "on": ("on", "in"), "in": ("in", "on"), "top of": ("on",)}
    # A loose name, such as "the dish", may fit several kinds, and its place then decides.
    for names in (referent.best, [name for name in referent.fits if referent.fits[name] < naming.EXACT]):
        for relation in readings.get(said, (said,)):
            if found := standing(names, relation, [it.best for it in landmarks], survey):
                return found
    return []


def _qualifies(
    referent: Referent, before: list[Referent], after: list[Referent], survey: SceneDescription, only_certain: bool
) -> bool:
    """Whether it says where the phrase before it is now, and not where that should go."""
    head, relation = before[-1], referent.relation
    plain = re.fullmatch(rf"({_DESCRIBES})?{_STANDS}(?:{'|'.join(_RELATIONS.values())}){_ARTICLE}", referent.lead)
    if (
        not plain
        or not relation
        or referent.is_pronoun
        or head.is_pronoun
        or survey.mark in (*head.fits, *referent.fits)
    ):
        return False
    if (is_certain := relation in ("from", "between") or bool(plain[1])) or only_certain:
        return is_certain
    if head.relation or head.side:
        return relation != "to"
    later = next((it for it in after if not it.is_pronoun or it.relation), None)
    goes_on = bool(later and later.relation)
    if goes_on and (after[0] is later) and not re.search(r"[,.]|\b(and|so|then)\b", after[0].lead):
        return True
    is_fetched = bool(FETCH_VERB.search(head.lead)) and not PUT_VERB.search(head.lead)
    if goes_on and is_fetched and relation != "to":
        return True
    has_other_place = goes_on or is_fetched or bool(before[0].relation)
    is_ordered = bool(PUT_VERB.search(head.lead)) and not before[0].relation
    return has_other_place and not is_ordered and bool(referent.fits and _standing(head, [referent], survey))
