"""Settles a phrase on one object, part or place of the scene, or raises the reason why it cannot."""

from collections.abc import Callable, Collection

from vlashift.core.replies import Clarify, Refuse, Reply
from vlashift.core.task import Skill
from vlashift.language.grammar import is_plural
from vlashift.language.linking import filter_by_colour, link_phrase, names_table
from vlashift.language.positions import filter_by_landmarks, filter_by_side
from vlashift.language.requests import PART, Phrase
from vlashift.language.scene_description import DRAWER_LEVELS, SceneDescription
from vlashift.language.shapes import filter_by_shape

RECEPTACLES = ("basket", "tray", "plate", "frying pan", "bowl", "ramekin", "mug")
"""The movable objects that can hold another."""

_LEAD = 1.9
"""An object is chosen over another only if a phrase is this many times as likely to name it."""
_PART_SIDES = (*DRAWER_LEVELS, "left", "right", "front", "back")
"""The keys among an object's places that stand for a drawer or a compartment."""


class Objection(Exception):
    """Stops the reading of an instruction that cannot be carried out.

    Args:
        reply: What to say in place of acting.
    """

    def __init__(self, reply: Reply) -> None:
        self.reply = reply


class Absence(Exception):
    """Stops the reading of an instruction that has a phrase for what the scene lacks.

    Args:
        phrase: That phrase.
        near_misses: The objects that have its noun, but not its colour or its position.
    """

    def __init__(self, phrase: Phrase, near_misses: Collection[str] = ()) -> None:
        self.phrase = phrase
        self.near_misses = list(near_misses)


def can_hold(name: str, description: SceneDescription) -> bool:
    """Say whether things are usually put in or on an object, or the mark.

    Args:
        name: The object's name.
        description: The scene.
    """
    return not description.is_movable(name) or description.noun(name) in RECEPTACLES


def find_candidates(phrase: Phrase, description: SceneDescription, suits: Callable[[str], object]) -> list[str]:
    """Return the objects that a phrase fits best, by its words, its colour, its shape, its side and its position.

    Args:
        phrase: The phrase.
        description: The scene.
        suits: Says whether an object suits the phrase's role. One that does not is returned only if none does.

    Raises:
        Absence: If it fits no object.
    """
    scores = link_phrase(phrase, description)
    if not scores:
        raise Absence(phrase)
    # A noun that is not an object's usual one, such as the "box" that butter is, may mean another that suits better.
    if not any(suits(name) or description.noun(name) in phrase.words for name in scores):
        by_meaning = link_phrase(phrase, description, by_meaning=True)
        scores = by_meaning if any(map(suits, by_meaning)) else scores
    scores = {name: score for name, score in scores.items() if suits(name)} or scores

    leaders = [name for name, score in scores.items() if score * _LEAD > max(scores.values())]
    for names in (leaders, list(scores)):
        alike = filter_by_shape(phrase.words, filter_by_colour(phrase, names, description), description)
        if found := _filter_by_position(phrase, alike, description):
            return found
    raise Absence(phrase, leaders)


def _filter_by_position(phrase: Phrase, names: list[str], description: SceneDescription) -> list[str]:
    """Return the objects that stand where a phrase says."""
    landmarks = [
        find_candidates(landmark, description, lambda name: name not in names)
        for landmark in phrase.landmarks
        if names and (link_phrase(landmark, description) or not names_table(landmark))
    ]
    # "The drawer in the cabinet" says whose part it is, and not where that stands.
    if landmarks and not any(_parts_of(name, description) and name in landmarks[0] for name in names):
        names = filter_by_landmarks(phrase.position, names, landmarks, description)
    if any(phrase.side in _parts_of(name, description) for name in names):
        return [name for name in names if phrase.side in _parts_of(name, description)]
    return filter_by_side(phrase.side, names, description)


def _expect_one(names: list[str], phrase: Phrase, description: SceneDescription) -> str:
    """Return the only name, or ask which object is meant."""
    if len(names) > 1:
        question = f"More than one thing here could be the {phrase.words}. Which do you mean?"
        raise Objection(Clarify(question, description.noun(names[0])))
    return names[0]


def choose_moved(phrase: Phrase, description: SceneDescription, taken: Collection[str]) -> list[str]:
    """Return the objects that a phrase asks to have moved. There is one, unless the phrase is a plural.

    Args:
        phrase: The phrase.
        description: The scene.
        taken: The objects that the step's target must be, which a vague phrase such as "the dish" then is not.

    Raises:
        Absence: If it fits no object.
        Objection: If it fits a fixed one, or more or fewer than it asks for.
    """
    names = find_candidates(phrase, description, lambda name: description.is_movable(name) and name not in taken)
    if not all(map(description.is_movable, names)):
        raise Objection(Refuse(f"I can't move the {description.noun(names[0])}."))
    if phrase.number == "both" and len(names) == 1:
        noun = description.noun(names[0])
        raise Objection(Clarify(f"There is only one {noun} here. Do you mean that one?", noun))
    if (phrase.number == "both" and len(names) == 2) or (phrase.number == "all" and is_plural(phrase.words)):
        return names
    return [_expect_one(names, phrase, description)]


def choose_holder(phrase: Phrase, relation: str, description: SceneDescription, moved: Collection[str]) -> str:
    """Return the object, or the mark, that a target means.

    Args:
        phrase: The target's phrase.
        relation: How the moved objects end up there.
        description: The scene.
        moved: Those objects.

    Raises:
        Absence: If it fits no object.
        Objection: If it fits only the table or the moved objects, or is ambiguous.
    """
    if not link_phrase(phrase, description) and names_table(phrase):
        question = f"Where on the {phrase.words} should it go? Name something to put it next to."
        raise Objection(Clarify(question, description.noun(next(iter(moved)))))

    def suits(name: str) -> bool:
        is_flat = relation == "in" and description.noun(name) == "plate"
        return name not in moved and (is_beside(relation) or (can_hold(name, description) and not is_flat))

    names = [name for name in find_candidates(phrase, description, suits) if name not in moved]
    if not names:
        noun = description.noun(next(iter(moved)))
        itself = "themselves" if is_plural(noun) else "itself"
        raise Objection(Clarify(f"The {noun} cannot hold {itself}. What should go where?", noun))
    return _expect_one(names, phrase, description)


def choose_jointed(phrase: Phrase, skill: Skill, description: SceneDescription) -> str:
    """Return the object that a phrase asks to have opened, closed or switched.

    Args:
        phrase: The phrase.
        skill: What is asked.
        description: The scene.

    Raises:
        Absence: If it fits no object.
        Objection: If it fits one that has no such joint, or is ambiguous.
    """
    names = find_candidates(phrase, description, lambda name: skill in (description.joint_skills(name) or ()))
    if skill not in (description.joint_skills(names[0]) or ()):
        raise Objection(Refuse(f"I can't {skill.replace('_', ' ')} the {description.noun(names[0])}."))
    return _expect_one(names, phrase, description)


def is_beside(relation: str) -> bool:
    """Say whether a relation leaves an object on the table beside its target."""
    return relation == "next to" or (relation.endswith(" of") and relation != "top of")


def choose_place(
    holder: str, phrase: Phrase, relation: str, description: SceneDescription, opened: Collection[str]
) -> tuple[str, str]:
    """Return the scene's name for the place that a target means, and the moved object's relation to it.

    Args:
        holder: The name of the object that the place belongs to.
        phrase: The target's phrase.
        relation: The request's relation.
        description: The scene.
        opened: The names of the open drawers, one of which is meant where the phrase names none.

    Raises:
        Objection: If it is unclear which drawer or compartment is meant, or the holder has none.
    """
    places = description.places_of(holder)
    if is_beside(relation):
        return places.get(relation, holder), relation
    parts = _parts_of(holder, description)
    names_drawer = "drawer" in phrase.words
    is_on_top = relation == "top of" or (relation == "on" and phrase.side == "top" and not names_drawer)
    has_surface = "on" in places or "top of" in places
    names_part = phrase.side in parts or phrase.side == PART
    if parts and relation != "under" and not is_on_top and (names_part or relation == "in" or not has_surface):
        return choose_part(holder, phrase, description, opened), "in"
    if names_drawer and not parts:
        raise Objection(Refuse(f"The {description.noun(holder)} has no drawer."))

    # Only a shelf has a place under it, which is its lower level.
    if "under" in places and phrase.side == "bottom":
        relation = "under"
    keys = ("in", "on") if relation in ("in", "to") else ("on", "top of", "in")
    for key in (relation,) if relation == "under" else (relation, *keys, "top of"):
        if key in places:
            return places[key], "on" if key == "top of" else key
    is_hollow = description.noun(holder) in RECEPTACLES and description.noun(holder) != "plate"
    if relation == "under" or (relation == "in" and description.noun(holder) != "plate" and holder != description.mark):
        return holder, relation
    return holder, "in" if relation == "to" and is_hollow else "on"


def choose_part(owner: str, phrase: Phrase, description: SceneDescription, likely: Collection[str]) -> str:
    """Return the name of the drawer or compartment that a phrase names, or else of the only likely one.

    Args:
        owner: The name of the whole object, which is returned if it has no parts.
        phrase: The phrase.
        description: The scene.
        likely: The names of the parts that may be meant where the phrase names none.

    Raises:
        Objection: If the phrase names no part, and not exactly one is likely.
    """
    parts = _parts_of(owner, description)
    noun = description.noun(owner)
    if not parts and "drawer" in phrase.words and noun != "cabinet":
        raise Objection(Refuse(f"The {noun} has no drawer."))
    if not parts:
        return owner
    if phrase.side in parts:
        return parts[phrase.side]
    likely_parts = [name for name in parts.values() if name in likely]
    if len(likely_parts) == 1 and phrase.side in ("", PART):
        return likely_parts[0]
    raise Objection(Clarify(f"Which part of the {noun} do you mean: {', '.join(parts)}?", noun))


def _parts_of(name: str, description: SceneDescription) -> dict[str, str]:
    """Return the names of an object's drawers or compartments, by their sides."""
    return {side: part for side, part in description.places_of(name).items() if side in _PART_SIDES}
