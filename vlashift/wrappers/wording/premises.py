"""Generates false premises: instructions that ask for an object which is not there.

A false premise is about an instruction's subject, which here means the object of its first clause.
"""

import re
from collections.abc import Mapping, Sequence

from vlashift.core.task import SceneObject
from vlashift.language.clauses import Clause, subject
from vlashift.language.references import Arrangement
from vlashift.language.vocabulary import (
    PART_NOUNS,
    PLAIN_COLOURS,
    RARE_COLOURS,
    TRAINING_NOUNS,
    TRAINING_SYNONYMS,
    kinds_of,
    own_nouns,
    words_of,
)
from vlashift.wrappers.wording.synonyms import EVALUATION_SYNONYMS, find_mentions, objects_named_by, resolve_reference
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


def absent_nouns(
    variant: str,
    instruction: str,
    objects: Mapping[str, SceneObject],
    split: str = "eval",
    clause: Clause | None = None,
    training_nouns: Mapping[str, Sequence[str]] = TRAINING_NOUNS,
) -> list[str]:
    """Return nouns for absent objects, which may take the place of an instruction's subject.

    Args:
        variant: "in-domain" for plausible objects from other scenes, or "out-of-domain" for absurd ones.
        instruction: The true instruction, whose verb decides what is plausible.
        objects: The scene's objects, by name.
        split: "train" or "eval", which share no noun.
        clause: The subject's clause. The default is the instruction's first.
        training_nouns: The nouns of the split "train", under the keys of `TRAINING_NOUNS`.
    """
    nouns: Sequence[str]
    if variant == "out-of-domain":
        nouns = _ABSURD_NOUNS if split == "eval" else training_nouns["absurd"]
        return [noun for noun in nouns if not _may_name_own_object(noun, objects)]
    clause = clause or subject(instruction)
    verb = clause.verb if clause else ""
    if split == "eval":
        nouns = _FIXED_NOUNS_BY_VERB.get(verb, _CARRIED_NOUNS)
    else:
        nouns = training_nouns["fixed" if verb in _FIXED_NOUNS_BY_VERB else "carried"]
    unnamed = [noun for noun in nouns if noun not in instruction.lower()]
    return [noun for noun in unnamed if not objects_named_by(noun, objects) and not _may_name_own_object(noun, objects)]


def _may_name_own_object(noun: str, objects: Mapping[str, SceneObject]) -> bool:
    """Say whether a noun or a synonym of it ends as a user's own object does: "mug" may well mean a paper cup."""
    names = (noun, *TRAINING_SYNONYMS.get(noun, ()), *EVALUATION_SYNONYMS.get(noun, ()))
    return not own_nouns(kinds_of(objects)).isdisjoint(name.split()[-1] for name in names)


def replace_subject(
    instruction: str, nouns: list[str], objects: Mapping[str, SceneObject] | None = None, clause: Clause | None = None
) -> list[str]:
    """Return the instruction once for each noun, with that noun in the place of its subject's.

    Args:
        instruction: The true instruction.
        nouns: The replacements, without articles.
        objects: The scene's objects, by name.
        clause: The subject's clause. The default is the first, which only a plain imperative has.
    """
    clause = clause or subject(instruction)
    if not clause:
        return []
    mentions = find_mentions(clause.object, objects)
    if mentions and mentions[0].noun not in PART_NOUNS:
        phrases = [mentions[0].replace_in(clause.object, noun) for noun in nouns]
    else:
        phrases = [f"the {noun}" for noun in nouns]
    return [_replace_object(instruction, clause, phrase) for phrase in phrases]


def false_attribute(instruction: str, objects: Mapping[str, SceneObject], clause: Clause | None = None) -> list[str]:
    """Return instructions whose subject has a colour that no object of its name has, even in part.

    Args:
        instruction: The true instruction.
        objects: The scene's objects, by name.
        clause: The subject's clause. The default is the first, which only a plain imperative has.
    """
    clause = clause or subject(instruction)
    if not clause:
        return []
    mentions = find_mentions(clause.object, objects)
    if not mentions:
        return []
    # In "the top drawer of the cabinet", the colour goes to the cabinet.
    head = mentions[-1] if mentions[0].noun in PART_NOUNS else mentions[0]
    kinds = [words_of(objects[name].kind) for name in objects_named_by(head.noun, objects)]
    if not kinds:
        return []

    # Packaging has many colours, so only hues that none of it shows are safely false.
    are_colours_known = all(kind.colours and len(kind.nouns) == 1 for kind in kinds)
    candidates = PLAIN_COLOURS if are_colours_known else RARE_COLOURS
    true_colours = " ".join([head.colour, *(colour for kind in kinds for colour in kind.colours)])
    false_colours = [colour for colour in candidates if colour not in true_colours]
    phrases = [head.replace_in(clause.object, f"{colour} {head.noun}") for colour in false_colours]
    return [_replace_object(instruction, clause, phrase) for phrase in phrases]


def location_phrases(instruction: str, objects: Mapping[str, SceneObject], clause: Clause | None = None) -> list[str]:
    """Return phrases, true or false, that put the subject on or in another object: "the bowl that is on the stove".

    Args:
        instruction: The true instruction. It gives no phrases unless its subject is one known object that is moved.
        objects: The scene's objects, by name.
        clause: The subject's clause. The default is the first, which only a plain imperative has.
    """
    clause = clause or subject(instruction)
    if not clause or clause.verb in _FIXED_NOUNS_BY_VERB or clause.object.lower().startswith("both "):
        return []
    mentions = find_mentions(clause.object, objects)
    if not mentions or mentions[0].plural:
        return []
    head = mentions[0]
    # A colour that the vocabulary does not share would make every place seem false.
    colour = head.colour if objects_named_by(clause.object, objects) else ""
    return [
        " ".join(f"the {colour} {head.noun} that is {relation} the {noun}".split())
        for relation, nouns in (("on", _SURFACES), ("in", _CONTAINERS))
        for noun in nouns
        if objects_named_by(noun, objects) and noun != head.noun
    ]


def false_relation(instruction: str, arrangement: Arrangement, clause: Clause | None = None) -> list[str]:
    """Return instructions whose subject is said to be on or in an object where none of its name is.

    Args:
        instruction: The true instruction.
        arrangement: The scene's objects and where they stand.
        clause: The subject's clause. The default is the first, which only a plain imperative has.
    """
    clause = clause or subject(instruction)
    if not clause:
        return []
    return [
        _replace_object(instruction, clause, phrase)
        for phrase in location_phrases(instruction, arrangement.things, clause)
        # A bowl in the cabinet's drawer might fairly be called "on the cabinet", so both must be false.
        if not resolve_reference(phrase, arrangement)
        and not resolve_reference(phrase.replace("is on", "is in"), arrangement)
    ]


def _replace_object(instruction: str, clause: Clause, phrase: str) -> str:
    """Return the instruction with a phrase in place of one clause's object, and with its capital if it had one."""
    pattern = r"\s+".join(map(re.escape, clause.object.split()))

    def with_same_capital(match: re.Match[str]) -> str:
        return phrase[0].upper() + phrase[1:] if match[0][0].isupper() else phrase

    return re.sub(rf"(?<!\w){pattern}(?!\w)", with_same_capital, instruction, count=1, flags=re.IGNORECASE)
