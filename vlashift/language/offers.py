"""Words the reply to a phrase that fits nothing in the scene, and finds what to offer in its place."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from vlashift.core.replies import Clarify, Refuse, Reply
from vlashift.language.choices import RECEPTACLES, Absence, can_hold, find_candidates
from vlashift.language.grammar import there_is_no
from vlashift.language.linking import filter_by_colour, likeliest_meaning, meanings_of
from vlashift.language.requests import ABSURD, WHITE_AREA, Phrase, Request
from vlashift.language.scene_description import SceneDescription
from vlashift.language.skills import Step
from vlashift.language.vocabulary import KINDS, words_of


def reply_to_near_miss(phrase: Phrase, names: Sequence[str], description: SceneDescription) -> Clarify:
    """Say that an object lacks the colour or the position that a phrase gives it, and offer it as it is.

    Args:
        phrase: The phrase.
        names: The objects that have its noun.
        description: The scene.
    """
    noun = description.noun(names[0])
    claim = phrase.place if filter_by_colour(phrase, list(names), description) else phrase.colour
    if len(names) > 1:
        return Clarify(f"Several things here could be the {noun}, but none is {claim}. Which do you mean?", noun)
    return Clarify(f"The {noun} here is not {claim}. Do you mean it all the same?", noun)


def reply_to_absence(
    phrase: Phrase, requests: Sequence[Request], description: SceneDescription, usual_plans: Iterable[list[Step]]
) -> Reply:
    """Offer the most plausible object in the place of an absent one, or refuse if that is absurd or there is none.

    Args:
        phrase: The phrase for the absent object.
        requests: The sentence's requests, one of which has the phrase.
        description: The scene.
        usual_plans: The steps of the instructions that are usually given in the scene.
    """
    is_absurd = likeliest_meaning(phrase) in (ABSURD, WHITE_AREA)
    offer = None if is_absurd else _find_offer(phrase, requests, description, list(usual_plans))
    if not offer:
        return Refuse(f"I can't do that: {there_is_no(phrase.words)}.")
    # A description such as "where we cook" takes no article.
    article = "" if re.match(r"wh(?:at|ere) |something ", phrase.words) else "any "
    return Clarify(f"I don't see {article}{phrase.words} here. Do you mean the {offer}?", offer)


def _find_offer(
    phrase: Phrase, requests: Sequence[Request], description: SceneDescription, usual_plans: list[list[Step]]
) -> str | None:
    """Return the noun of the object that best takes an absent one's role, or None if none can."""
    request = next((request for request in requests if phrase in request.phrases), None)
    others = _objects_fitting([other for each in requests for other in each.phrases if other != phrase], description)
    is_target = request is not None and request.object != phrase

    def suits(name: str) -> bool:
        if request is None:
            return True
        if is_target:
            return can_hold(name, description)
        if request.target or request.skill == "lift":
            return description.is_movable(name)
        return request.skill in (description.joint_skills(name) or ())

    def usualness(name: str) -> tuple[float, int]:
        """Return how well a usual instruction with the object in this role agrees: in its objects, then its manner."""
        agreements = [(0.0, 0)]
        for steps in usual_plans:
            involved = {description.owner(part) for step in steps for part in (step.object, step.target) if part}
            for step in steps:
                role = step.target if is_target else step.object
                if request and _is_alike(step, request) and role and description.owner(role) == name:
                    manner = (step.skill == request.skill) + (step.relation == request.relation)
                    agreements.append((len(involved & {name, *others}) / len(involved | others), manner))
        return max(agreements)

    def noun_of(name: str) -> str:
        is_opened = request is not None and request.skill in ("open", "close") and description.has_drawers(name)
        return "drawer" if is_opened else description.noun(name)

    def rank(name: str) -> tuple[bool, tuple[float, int], float]:
        stands_there = bool(phrase.position) and name in _objects_fitting(
            [replace(phrase, words=description.noun(name), colour="")], description
        )
        return stands_there, usualness(name), _likeness(phrase, name, description)

    # What was just said to be absent is never offered.
    names = [name for name in description.things if suits(name) and name not in others]
    names = [name for name in names if not re.search(rf"\b{re.escape(noun_of(name))}", phrase.words)]
    return noun_of(max(names, key=rank)) if names else None


def _is_alike(step: Step, request: Request) -> bool:
    """Say whether a step has a request's skill, where to put and to push count as one."""
    return step.skill == request.skill or bool(step.target and request.target)


def _objects_fitting(phrases: Iterable[Phrase], description: SceneDescription) -> set[str]:
    """Return the objects that any of the phrases fits."""
    names = set()
    for phrase in phrases:
        with suppress(Absence):
            names.update(find_candidates(phrase, description, suits=bool))
    return names


def _likeness(phrase: Phrase, name: str, description: SceneDescription) -> float:
    """Score how like an object is to what a phrase means: the same in meaning, in packaging, or in holding things."""
    meaning = likeliest_meaning(phrase)
    nouns = {noun for kind in KINDS.values() if kind.nouns[0] == meaning for noun in kind.nouns}
    shares_noun = not nouns.isdisjoint(words_of(description.things[name].kind).nouns)
    has_same_use = (meaning in RECEPTACLES) == (description.noun(name) in RECEPTACLES)
    return meanings_of(phrase).get(description.noun(name), 0) + shares_noun + bool(nouns and has_same_use)
