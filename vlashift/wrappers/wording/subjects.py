"""Finds what an instruction is about, even in free text, and words a task plainly from its goals."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from vlashift.core.task import Goal, SceneObject, Task
from vlashift.language.clauses import Clause
from vlashift.language.scene_description import DRAWER_LEVELS
from vlashift.language.step_tracker import order_goals
from vlashift.language.vocabulary import PART_NOUNS, Mention, usual_noun, words_of
from vlashift.wrappers.wording.synonyms import find_mentions, objects_named_by, parse_clauses

_ARTICLE_BEFORE = re.compile(
    r"\b(?:the|an?|this|that|my|your|our|both) (?:(?!(?:the|an?|on|in|to|of|and|is)\b)[\w'-]+ ){0,3}$", re.IGNORECASE
)
"""Matches the start of a noun phrase, such as "the small shiny", given the text before its noun."""
_OF_WHOLE = re.compile(r" (?:of|in) the (?:\w+ )?", re.IGNORECASE)
"""Matches the words between a part and its whole, as in "the top drawer of the cabinet"."""


class Subject(NamedTuple):
    """The object that a false premise is about.

    Attributes:
        text: The wording that is made false.
        clause: Its verb, and the object's noun phrase as it stands in the text.
        noun: The object's noun.
        names: The scene's objects that have this noun, and the colour if the text gives one.
    """

    text: str
    clause: Clause
    noun: str
    names: list[str]


def find_subject(text: str, task: Task, objects: Mapping[str, SceneObject]) -> Subject | None:
    """Find the object of an instruction's first clause, or else the first that it names of those that a goal handles.

    A text that names none of them gives way to the task's `plain_instruction`.

    Args:
        text: The instruction, in any words.
        task: The task that it asks for.
        objects: The scene's objects, by name.
    """
    for wording in (text, plain_instruction(task)):
        clauses = parse_clauses(wording)
        if clauses and (names := objects_named_by(clauses[0].object, objects)):
            return Subject(wording, clauses[0], find_mentions(clauses[0].object, objects)[0].noun, names)
        for mention in find_mentions(wording, objects):
            names = _names_of(mention, objects)
            if goal := next((goal for goal in task.goals if task.owner(goal.object) in names), None):
                return Subject(wording, Clause(_verb_of(goal), _phrase_of(mention, wording)), mention.noun, names)
    return None


def find_again(subject: Subject, text: str, objects: Mapping[str, SceneObject]) -> Subject | None:
    """Find a subject in another wording of its instruction, or return None if that has no known name for it.

    Args:
        subject: The subject of the original.
        text: The other wording.
        objects: The scene's objects, by name, if there is a scene.
    """
    for mention in find_mentions(text, objects):
        names = _names_of(mention, objects)
        if set(names) & set(subject.names) or (not names and mention.noun == subject.noun):
            return subject._replace(text=text, clause=Clause(subject.clause.verb, _phrase_of(mention, text)))
    return None


def _names_of(mention: Mention, objects: Mapping[str, SceneObject]) -> list[str]:
    """Return the objects that fit a mention, or else those that have its noun, as people differ over colours."""
    fitting = [name for name, scene_object in objects.items() if mention.fits(scene_object.kind)]
    return fitting or [name for name, other in objects.items() if mention.noun in words_of(other.kind).nouns]


def _phrase_of(mention: Mention, text: str) -> str:
    """Return the noun phrase around a mention, with its article and adjectives, and for a part with its whole."""
    article = _ARTICLE_BEFORE.search(text[: mention.start])
    end = mention.end
    later = [other for other in find_mentions(text) if other.start > end]
    if mention.noun in PART_NOUNS and later and _OF_WHOLE.fullmatch(text[end : later[0].start]):
        end = later[0].end
    return text[article.start() if article else mention.start : end]


def plain_instruction(task: Task) -> str:
    """Word a task's goals as plain imperatives, or return "" if one of their objects has no name of its own."""
    clauses = []
    for goal in order_goals(task, task.goals):
        words = [_verb_of(goal), _describe(goal.object, task)]
        if goal.target:
            words.append(_describe_destination(goal.target, goal.relation, task))
        if not all(words):
            return ""
        clauses.append(" ".join(words))
    return " and ".join(clauses)


def _verb_of(goal: Goal) -> str:
    """Return the verb of the clause that asks for a goal."""
    return goal.skill.replace("_", " ")


def _find_place(name: str, task: Task) -> tuple[str, str]:
    """Return the object that a name belongs to, and its key among that object's places or else ""."""
    for owner, places in task.places.items():
        for key, place in places.items():
            if place == name:
                return owner, key
    return task.owner(name), ""


def _describe(name: str, task: Task) -> str:
    """Return a noun phrase that fits only this object, drawer or compartment, or "" if there is none."""
    owner, key = _find_place(name, task)
    if owner not in task.things:
        return ""
    kind = task.things[owner].kind
    nouns = [usual_noun(kind), *(f"{colour} {usual_noun(kind)}" for colour in words_of(kind).colours)]
    noun = next((noun for noun in nouns if objects_named_by(noun, task.things) == [owner]), None)
    if noun is None:
        return ""
    if key in (*DRAWER_LEVELS, "left", "right", "front", "back"):
        return f"the {key} {'drawer' if key in DRAWER_LEVELS else 'compartment'} of the {noun}"
    return f"the {noun}"


def _describe_destination(target: str, relation: str, task: Task) -> str:
    """Return the words for where an object goes, such as "on top of the cabinet", or "" if there are none."""
    _, key = _find_place(target, task)
    if key == "top of":
        relation = "on top of"
    elif key.endswith(" of"):
        relation = f"to the {key}"
    elif key in ("on", "in", "under"):
        relation = key
    phrase = _describe(target, task)
    return phrase and f"{relation} {phrase}"
