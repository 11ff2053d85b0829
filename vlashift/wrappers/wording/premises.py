"""Generates false premises: instructions that ask for an object which is not there.

A false premise is about an instruction's subject, which here means the object of its first clause.
"""

from collections.abc import Mapping

from vlashift.core.task import SceneObject
from vlashift.language.clauses import Clause, subject
from vlashift.language.references import Arrangement
from vlashift.language.vocabulary import PART_NOUNS, PLAIN_COLOURS, TRAINING_NOUNS, words_of
from vlashift.wrappers.wording.synonyms import find_mentions, objects_named_by, resolve_reference
from vlashift.wrappers.wording.synonyms import subject_noun as subject_noun

_CARRIED_NOUNS = (
    "bowl", "plate", "mug", "frying pan", "moka pot", "wine bottle", "book", "alphabet soup", "tomato sauce",
    "bbq sauce", "ketchup", "salad dressing", "milk", "orange juice", "butter", "cream cheese", "chocolate pudding",
    "cookie box",
)  # fmt: skip
"""Evaluation's in-domain nouns for a verb that moves its object."""
_OPENED_NOUNS = ("microwave", "cabinet", "fridge", "window")
_SWITCHED_NOUNS = ("stove", "microwave", "faucet")
_FIXED_NOUNS_BY_VERB = {
    "open": _OPENED_NOUNS,
    "close": _OPENED_NOUNS,
    "turn on": _SWITCHED_NOUNS,
    "turn off": _SWITCHED_NOUNS,
}
"""Evaluation's in-domain nouns for each verb that leaves its object in place."""
_ABSURD_NOUNS = (
    "elephant", "giraffe", "submarine", "volcano", "lighthouse", "dinosaur", "glacier", "locomotive", "whale",
    "rainbow", "skyscraper", "comet", "crocodile", "helicopter", "waterfall", "penguin", "tractor", "pyramid",
    "kangaroo", "tornado",
)  # fmt: skip
"""Evaluation's out-of-domain nouns."""

_SURFACES = ("plate", "stove", "cabinet", "cookie box", "ramekin", "book", "microwave", "rack", "butter", "cube")
_CONTAINERS = ("basket", "tray", "caddy", "bowl", "mug", "frying pan", "bin")
_COLOURS_NOT_ON_PACKAGING = ("purple", "pink")


def absent_nouns(variant: str, instruction: str, objects: Mapping[str, SceneObject], split: str = "eval") -> list[str]:
    """Return nouns for absent objects, which may take the place of an instruction's subject.

    Args:
        variant: "in-domain" for plausible objects from other scenes, or "out-of-domain" for absurd ones.
        instruction: The true instruction, whose verb decides what is plausible.
        objects: The scene's objects, by name.
        split: "train" or "eval", which share no noun.
    """
    if variant == "out-of-domain":
        return list(_ABSURD_NOUNS if split == "eval" else TRAINING_NOUNS["absurd"])
    clause = subject(instruction)
    verb = clause.verb if clause else ""
    if split == "eval":
        nouns = _FIXED_NOUNS_BY_VERB.get(verb, _CARRIED_NOUNS)
    else:
        nouns = TRAINING_NOUNS["fixed" if verb in _FIXED_NOUNS_BY_VERB else "carried"]
    return [noun for noun in nouns if noun not in instruction and not objects_named_by(noun, objects)]


def replace_subject(instruction: str, nouns: list[str]) -> list[str]:
    """Return the instruction once for each noun, with that noun in the place of its subject's.

    Args:
        instruction: A plain imperative. Any other sentence gives no result.
        nouns: The replacements, without articles.
    """
    clause = subject(instruction)
    if not clause:
        return []
    mentions = find_mentions(clause.object)
    if mentions and mentions[0].noun not in PART_NOUNS:
        phrases = [mentions[0].replace_in(clause.object, noun) for noun in nouns]
    else:
        phrases = [f"the {noun}" for noun in nouns]
    return [_replace_object(instruction, clause, phrase) for phrase in phrases]


def false_attribute(instruction: str, objects: Mapping[str, SceneObject]) -> list[str]:
    """Return instructions whose subject has a colour that no object of its name has, even in part.

    Args:
        instruction: The true instruction.
        objects: The scene's objects, by name.
    """
    clause = subject(instruction)
    if not clause:
        return []
    mentions = find_mentions(clause.object)
    if not mentions:
        return []
    # In "the top drawer of the cabinet", the colour goes to the cabinet.
    head = mentions[-1] if mentions[0].noun in PART_NOUNS else mentions[0]
    kinds = [words_of(objects[name].kind) for name in objects_named_by(head.noun, objects)]
    if not kinds:
        return []

    # Packaging has many colours, so only hues that none of it shows are safely false.
    are_colours_known = all(kind.colours and len(kind.nouns) == 1 for kind in kinds)
    candidates = PLAIN_COLOURS if are_colours_known else _COLOURS_NOT_ON_PACKAGING
    true_colours = " ".join(colour for kind in kinds for colour in kind.colours)
    false_colours = [colour for colour in candidates if colour not in true_colours]
    phrases = [head.replace_in(clause.object, f"{colour} {head.noun}") for colour in false_colours]
    return [_replace_object(instruction, clause, phrase) for phrase in phrases]


def location_phrases(instruction: str, objects: Mapping[str, SceneObject]) -> list[str]:
    """Return phrases, true or false, that put the subject on or in another object: "the bowl that is on the stove".

    Args:
        instruction: The true instruction. It gives no phrases unless its subject is one known object that is moved.
        objects: The scene's objects, by name.
    """
    clause = subject(instruction)
    if not clause or clause.verb in _FIXED_NOUNS_BY_VERB or clause.object.startswith("both "):
        return []
    mentions = find_mentions(clause.object)
    if not mentions:
        return []
    head = mentions[0]
    return [
        " ".join(f"the {head.colour} {head.noun} that is {relation} the {noun}".split())
        for relation, nouns in (("on", _SURFACES), ("in", _CONTAINERS))
        for noun in nouns
        if objects_named_by(noun, objects) and noun != head.noun
    ]


def false_relation(instruction: str, arrangement: Arrangement) -> list[str]:
    """Return instructions whose subject is said to be on or in an object where none of its name is.

    Args:
        instruction: The true instruction.
        arrangement: The scene's objects and where they stand.
    """
    clause = subject(instruction)
    if not clause:
        return []
    return [
        _replace_object(instruction, clause, phrase)
        for phrase in location_phrases(instruction, arrangement.things)
        # A bowl in the cabinet's drawer might fairly be called "on the cabinet", so both must be false.
        if not resolve_reference(phrase, arrangement)
        and not resolve_reference(phrase.replace("is on", "is in"), arrangement)
    ]


def _replace_object(instruction: str, clause: Clause, phrase: str) -> str:
    """Return the instruction in lower case, with a phrase in place of one clause's object."""
    return " ".join(instruction.lower().split()).replace(clause.object, phrase, 1)
