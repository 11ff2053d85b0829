"""Reads a sentence as the steps that it asks for in a scene, or as the reply that it calls for."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from vlashift.core.replies import Refuse, Reply
from vlashift.core.spaces import MAX_INSTRUCTION_LENGTH
from vlashift.language.choices import Absence, Objection
from vlashift.language.model import labels
from vlashift.language.offers import reply_to_absence, reply_to_near_miss
from vlashift.language.planning import plan_requests
from vlashift.language.requests import Phrase, Request
from vlashift.language.scene_description import SceneDescription
from vlashift.language.skills import Step
from vlashift.language.templates import match_templates
from vlashift.language.vocabulary import kinds_of, own_nouns

_REFUSALS = {
    labels.NOTHING: Refuse("That asks me for no step, so I will do nothing."),
    labels.UNABLE: Refuse("I can't do that as it is put. I can put, push, lift, open, close and switch what you name."),
    labels.FOREIGN: Refuse("I did not understand that. Please say it in English."),
    labels.UNSURE: Refuse("I did not understand that well enough to act. Please say it more plainly."),
    labels.TOO_LONG: Refuse(
        f"That is too long. I read {MAX_INSTRUCTION_LENGTH} characters or {labels.MAX_TOKENS} tokens at most."
    ),
}
_PLAIN_MARKS = str.maketrans(
    {"\u2019": "'", "\u2018": "'", "\u2013": " - ", "\u2014": " - ", "(": ", ", ")": ", "}
    | dict.fromkeys('_*"`\u201c\u201d', " ")
)


@dataclass(frozen=True)
class Reading:
    """All that was found in reading an instruction against a scene.

    Attributes:
        answer: The steps in order, or the reply.
        absent: The phrase that names no object of the scene, if that is the reason for the reply.
        mistaken: The phrase whose object is there with another colour or position, if that is the reason.
    """

    answer: list[Step] | Reply
    absent: Phrase | None = None
    mistaken: Phrase | None = None


def read_instruction(sentence: str, description: SceneDescription) -> list[Step] | Reply:
    """Read an instruction against a scene.

    Args:
        sentence: Any text.
        description: The scene.

    Returns:
        The steps in order, or a `Clarify` or `Refuse` if the instruction cannot be carried out as it stands.
    """
    return read_in_full(sentence, description).answer


def read_in_full(sentence: str, description: SceneDescription, usual_instructions: Sequence[str] = ()) -> Reading:
    """Read an instruction against a scene, and tell whether a false premise is the reason for any reply.

    Args:
        sentence: Any text.
        description: The scene.
        usual_instructions: What is usually asked in this scene, which guides the offer in place of an absent object.
    """
    requests = read_requests(sentence, own_nouns(kinds_of(description.things)))
    if isinstance(requests, Reply):
        return Reading(requests)
    try:
        return Reading(plan_requests(requests, description))
    except Objection as objection:
        return Reading(objection.reply)
    except Absence as absence:
        if absence.near_misses:
            reply = reply_to_near_miss(absence.phrase, absence.near_misses, description)
            return Reading(reply, mistaken=absence.phrase)
        usual_plans = _plan_each(usual_instructions, description)
        return Reading(reply_to_absence(absence.phrase, requests, description, usual_plans), absent=absence.phrase)


def read_requests(sentence: str, nouns: frozenset[str] = frozenset()) -> tuple[Request, ...] | Refuse:
    """Read what a sentence asks for in its own words, with no scene.

    >>> (request,) = read_requests("Put the bowl on the plate.")
    >>> request.skill, request.object.words, request.relation, request.target.words
    ('put', 'bowl', 'on', 'plate')

    Args:
        sentence: Any text.
        nouns: Nouns beyond the vocabulary's that a template may hold. Any other noun is read too, by the model.

    Returns:
        One or more requests in order, or a refusal if nothing is asked or the sentence is not understood.
    """
    if len(sentence) > MAX_INSTRUCTION_LENGTH:
        return _REFUSALS[labels.TOO_LONG]
    text = _normalise(sentence)
    if not any(map(str.isalpha, text)):
        return _REFUSALS[labels.NOTHING]
    if requests := match_templates(text, nouns):
        return requests
    # The model would pass over words in another script, and they may take the request back.
    if any(letter.isalpha() and "LATIN" not in unicodedata.name(letter, "") for letter in text):
        return _REFUSALS[labels.FOREIGN]

    from vlashift.language.model.inference import parse

    parsed = parse(text)
    if isinstance(parsed, str):
        return _REFUSALS[parsed]
    # The model confuses the objects of many steps, so parts that stand by themselves are read apart.
    if len(parsed) > 2:
        parts = [parse(part) for part in re.split(r"[,.;] (?:and )?then ", text)]
        if not any(isinstance(part, str) for part in parts):
            return tuple(request for part in parts for request in part if isinstance(request, Request))
    return parsed


def _normalise(sentence: str) -> str:
    """Return a sentence in lower case and singly spaced, with plain punctuation and nothing unprintable."""
    text = unicodedata.normalize("NFKC", sentence).lower().translate(_PLAIN_MARKS)
    text = "".join(character if character.isprintable() else " " for character in text)
    return re.sub(r" (?=[,.])", "", " ".join(text.split()))


def _plan_each(instructions: Sequence[str], description: SceneDescription) -> Iterator[list[Step]]:
    """Yield the steps of each instruction that can be carried out in a scene."""
    for instruction in instructions:
        requests = read_requests(instruction, own_nouns(kinds_of(description.things)))
        with suppress(Absence, Objection):
            if not isinstance(requests, Reply):
                yield plan_requests(requests, description)
