"""Settles a referent on a thing, part or place of the scene, or objects that it cannot."""

import re
from collections.abc import Collection
from dataclasses import replace

from vlashift.core.replies import Clarify, Refuse, Reply
from vlashift.language import naming
from vlashift.language.referents import Referent
from vlashift.language.scene_description import LEVELS, SceneDescription
from vlashift.language.similarity import phrase_similarity

RECEPTACLES = ("basket", "tray", "plate", "frying pan", "bowl", "ramekin", "mug")
"""Of two loose things, the earlier here holds the other."""
_PARTS = (*LEVELS, "left", "right", "front", "back")


class Objection(Exception):
    def __init__(self, reply: Reply) -> None:
        self.reply = reply


def missing(referent: Referent, survey: SceneDescription) -> Objection:
    if name := next(iter(referent.near_misses), None) or naming.substitute(referent.words, survey.things):
        noun = survey.noun(name)
        return Objection(Clarify(f"I don't see that {referent.words} here. Do you mean the {noun}?", noun))
    return Objection(Refuse(f"I can't do that: there is no {referent.words} here."))


def chosen(referent: Referent, survey: SceneDescription, may_be_several: bool = False) -> list[str]:
    if not referent.fits:
        raise missing(referent, survey)
    is_plural = referent.words.endswith("s") or re.search(r"\b(both|all|each|two)\b", referent.lead + referent.words)
    if len(referent.best) > 1 and not (may_be_several and is_plural):
        question = f"More than one thing here is a {referent.words}. Which do you mean?"
        raise Objection(Clarify(question, survey.noun(referent.best[0])))
    return referent.best


def objects_for(place: Referent | None, referent: Referent, survey: SceneDescription) -> list[str]:
    loose = referent.where(survey.is_movable)
    if place and place.score == naming.EXACT > loose.score and loose.best == place.best:
        # Nothing goes on itself, so in "put the dish on the plate" the dish is another thing that the word suits.
        others = loose.where(lambda name: name not in place.best and loose.fits[name] >= naming.SURE)
        loose = others if others.fits else loose
    close = loose.where(lambda name: loose.score - naming.TOSS_UP < loose.fits[name] < naming.EXACT)
    # A word as broad as "vessel" means whichever thing goes best with the place.
    if place and len(set(map(survey.noun, close.fits))) > 1:
        holder = (survey.noun(place.best[0]),)
        loose = replace(
            close, fits={it: close.fits[it] + phrase_similarity(survey.noun(it), holder) / 2 for it in close.fits}
        )
    return chosen(loose, survey, may_be_several=True)


def holder_of(objects: Collection[str], place: Referent, survey: SceneDescription) -> str:
    """Unless they are named outright, a bottle holds nothing, and nothing goes in a plate."""
    others = place.where(lambda name: name not in objects)
    if place.fits and not others.fits:
        noun = survey.noun(place.best[0])
        raise Objection(Clarify(f"The {noun} cannot hold itself. What should go there?", noun))
    hold = set(RECEPTACLES) - ({"plate"} if place.relation == "in" else set())
    able = others.where(
        lambda it: place.fits[it] == naming.EXACT or not survey.is_movable(it) or survey.noun(it) in hold
    )
    return chosen(able if able.fits else others, survey)[0]


def place_at(holder: str, place: Referent, survey: SceneDescription, opened: Collection[str]) -> tuple[str, str]:
    """The scene's name for the place, and how the object stands to it."""
    places, said = survey.places_of(holder), place.relation
    if said == "next to" or (said.endswith(" of") and said != "top of"):
        return places.get(said, holder), said
    is_within = said == "in" or "drawer" in place.words or not places.keys() & {"on", "top of"}
    if place.side in places or (is_within and said != "top of" and places.keys() & _PARTS):
        return part_of(holder, place, survey, opened), "in"
    for key in (said, "in" if said == "in" else "on", "top of", "in", "on"):
        if key in places:
            return places[key], "on" if key == "top of" else key
    return holder, said if said in ("in", "under") else "on"


def part_of(holder: str, referent: Referent, survey: SceneDescription, likely: Collection[str]) -> str:
    """The drawer or compartment that is named, or else the only likely one."""
    parts = {side: name for side, name in survey.places_of(holder).items() if side in _PARTS}
    if referent.side in parts or not parts:
        return parts.get(referent.side, holder)
    if len(found := [name for name in parts.values() if name in likely]) == 1:
        return found[0]
    noun = survey.noun(holder)
    raise Objection(Clarify(f"Which part of the {noun} do you mean: {', '.join(parts)}?", noun))
