"""Settles a referent on one object, part or place of the scene, or raises the reply that says why it cannot."""

import re
from collections.abc import Collection
from dataclasses import replace

from vlashift.core.replies import Clarify, Refuse, Reply
from vlashift.language.grammar import is_plural, there_is_no
from vlashift.language.naming import EXACT_SCORE, SURE_SCORE, TIE_MARGIN, find_substitute
from vlashift.language.referents import Referent
from vlashift.language.scene_description import DRAWER_LEVELS, SceneDescription
from vlashift.language.similarity import phrase_similarity

RECEPTACLES = ("basket", "tray", "plate", "frying pan", "bowl", "ramekin", "mug")
"""The movable objects that can hold another. Of any two, the earlier in this list holds the later."""

_PART_SIDES = (*DRAWER_LEVELS, "left", "right", "front", "back")
"""The keys among an object's places that stand for a drawer or a compartment."""
_QUANTIFIER = re.compile(r"\b(both|all|each|two)\b")
"""Matches a word that asks for several objects, as in "put both the pots on the stove"."""


class Objection(Exception):
    """Stops the reading of an instruction that cannot be carried out.

    Args:
        reply: What to say in place of acting.
    """

    def __init__(self, reply: Reply) -> None:
        self.reply = reply


def missing_object(referent: Referent, description: SceneDescription) -> Objection:
    """Build the objection to a phrase that fits no object: an offer of a similar one, or else a refusal.

    Args:
        referent: The phrase that fits no object.
        description: The scene.
    """
    offer = referent.near_misses[0] if referent.near_misses else find_substitute(referent.words, description.things)
    if not offer:
        return Objection(Refuse(f"I can't do that: {there_is_no(referent.words)}."))
    noun = description.noun(offer)
    that = "those" if is_plural(referent.words) else "that"
    return Objection(Clarify(f"I don't see {that} {referent.words} here. Do you mean the {noun}?", noun))


def choose_best(referent: Referent, description: SceneDescription, allow_plural: bool = False) -> list[str]:
    """Return the names of the objects that a phrase fits best.

    Args:
        referent: The phrase.
        description: The scene.
        allow_plural: Whether a plural phrase may mean several objects. Otherwise there is exactly one name.

    Raises:
        Objection: If the phrase fits no object, or is ambiguous.
    """
    if not referent.scores:
        raise missing_object(referent, description)
    means_several = is_plural(referent.words) or _QUANTIFIER.search(referent.text_before + referent.words)
    if len(referent.best_names) > 1 and not (allow_plural and means_several):
        question = f"More than one thing here could be the {referent.words}. Which do you mean?"
        raise Objection(Clarify(question, description.noun(referent.best_names[0])))
    return referent.best_names


def choose_objects(referent: Referent, destination: Referent | None, description: SceneDescription) -> list[str]:
    """Return the names of the movable objects that a phrase asks to have moved.

    Args:
        referent: The phrase for what is moved.
        destination: The phrase for where it goes, which can settle a vague name, or None for a lift.
        description: The scene.

    Raises:
        Objection: If the phrase fits no movable object, or is ambiguous.
    """
    movable = referent.filtered(description.is_movable)
    if destination:
        movable = _exclude_destination(movable, destination)
        movable = _break_tie_by_destination(movable, destination, description)
    return choose_best(movable, description, allow_plural=True)


def _exclude_destination(referent: Referent, destination: Referent) -> Referent:
    """Rule out the destination, so that "the dish" in "put the dish on the plate" is another object that it suits."""
    is_vaguer = destination.best_score == EXACT_SCORE and referent.best_score < EXACT_SCORE
    if not is_vaguer or referent.best_names != destination.best_names:
        return referent
    others = referent.filtered(lambda name: name not in destination.best_names and referent.scores[name] >= SURE_SCORE)
    return others if others.scores else referent


def _break_tie_by_destination(referent: Referent, destination: Referent, description: SceneDescription) -> Referent:
    """Make a word as broad as "vessel" mean whichever object goes best with the destination."""
    tied = referent.filtered(lambda name: referent.best_score - TIE_MARGIN < referent.scores[name] < EXACT_SCORE)
    if len({description.noun(name) for name in tied.scores}) <= 1:
        return referent
    holder_noun = description.noun(destination.best_names[0])
    scores = {
        name: score + phrase_similarity(description.noun(name), (holder_noun,)) / 2
        for name, score in tied.scores.items()
    }
    return replace(tied, scores=scores)


def choose_holder(moved: Collection[str], destination: Referent, description: SceneDescription) -> str:
    """Return the name of the object, or of the mark, that a destination means.

    Unless they are named outright, a bottle holds nothing, and nothing goes in a plate.

    Args:
        moved: The names of the objects that go there.
        destination: The phrase for where they go.
        description: The scene.

    Raises:
        Objection: If the phrase fits nothing but the moved objects, or is ambiguous.
    """
    others = destination.filtered(lambda name: name not in moved)
    if destination.scores and not others.scores:
        noun = description.noun(destination.best_names[0])
        itself = "themselves" if is_plural(noun) else "itself"
        raise Objection(Clarify(f"The {noun} cannot hold {itself}. What should go there?", noun))

    receptacles = set(RECEPTACLES)
    if destination.relation == "in":
        receptacles.remove("plate")

    def can_hold(name: str) -> bool:
        is_named_outright = destination.scores[name] == EXACT_SCORE
        return is_named_outright or not description.is_movable(name) or description.noun(name) in receptacles

    holders = others.filtered(can_hold)
    return choose_best(holders if holders.scores else others, description)[0]


def choose_place(
    holder: str, destination: Referent, description: SceneDescription, opened: Collection[str]
) -> tuple[str, str]:
    """Return the scene's name for the place that a destination means, and the moved object's relation to it.

    Args:
        holder: The name of the object that the place belongs to.
        destination: The phrase for the place.
        description: The scene.
        opened: The names of the open drawers, one of which is meant where the phrase names none.

    Raises:
        Objection: If it is unclear which drawer or compartment is meant.
    """
    places = description.places_of(holder)
    relation = destination.relation
    is_beside = relation == "next to" or (relation.endswith(" of") and relation != "top of")
    if is_beside:
        return places.get(relation, holder), relation

    has_surface = "on" in places or "top of" in places
    has_parts = any(side in places for side in _PART_SIDES)
    is_inside = relation == "in" or "drawer" in destination.words or not has_surface
    if destination.side in places or (is_inside and has_parts and relation != "top of"):
        return choose_part(holder, destination, description, opened), "in"

    for key in (relation, "in" if relation == "in" else "on", "top of", "in", "on"):
        if key in places:
            return places[key], "on" if key == "top of" else key
    return holder, relation if relation in ("in", "under") else "on"


def choose_part(owner: str, referent: Referent, description: SceneDescription, likely: Collection[str]) -> str:
    """Return the name of the drawer or compartment that a phrase names, or else of the only likely one.

    Args:
        owner: The name of the whole object, which is returned if it has no parts.
        referent: The phrase.
        description: The scene.
        likely: The names of the parts that may be meant where the phrase names none.

    Raises:
        Objection: If the phrase names no part, and not exactly one is likely.
    """
    parts = {side: name for side, name in description.places_of(owner).items() if side in _PART_SIDES}
    if not parts:
        return owner
    if referent.side in parts:
        return parts[referent.side]
    likely_parts = [name for name in parts.values() if name in likely]
    if len(likely_parts) == 1:
        return likely_parts[0]
    noun = description.noun(owner)
    raise Objection(Clarify(f"Which part of the {noun} do you mean: {', '.join(parts)}?", noun))
