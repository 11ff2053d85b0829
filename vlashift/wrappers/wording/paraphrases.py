"""Generates other ways to give an instruction.

No verb, synonym or sentence template is shared between the training split and the evaluation split.
"""

import re
from collections.abc import Iterator, Mapping
from itertools import product

from vlashift.core.task import SceneObject
from vlashift.language.clauses import Clause
from vlashift.language.references import MAX_NEIGHBOUR_GAP, Arrangement
from vlashift.language.vocabulary import PART_NOUNS, TRAINING_SYNONYMS, Mention, usual_noun, words_of
from vlashift.wrappers.wording.synonyms import EVALUATION_SYNONYMS, find_mentions, objects_named_by, parse_clauses

SPLITS = ("train", "eval")
"""The names of the two sets of wordings."""

PAPER_WORDINGS = {
    "push the plate to the front of the stove": {
        "s1": "push the plate to the front of the flat cuboid",
        "s2": "push the plate on the right to the front of the stove",
        "s3": "push the flat-shaped object on the right to the front of the stove",
    },
    "put the bowl on the plate": {
        "s1": "put the bowl next to the wine bottle on the plate",
        "s2": "put the gray bowl on the plate",
        "s3": "put the bowl on the flat-shaped object on the right",
    },
}
"""AbsVLA's Table VII, word for word. Its "right" is that of the mirrored image which its policies see."""

_SYNONYMS = {"train": TRAINING_SYNONYMS, "eval": EVALUATION_SYNONYMS}
_VERBS: dict[str, dict[str, tuple[str, ...]]] = {
    "put": {"train": ("set", "set down"), "eval": ("position", "deposit")},
    "push": {"train": ("slide", "shove"), "eval": ("nudge", "scoot")},
    "lift": {"train": ("raise", "lift up"), "eval": ("hoist", "elevate")},
    "open": {"train": ("pull open",), "eval": ("open up",)},
    "close": {"train": ("shut",), "eval": ("close up",)},
    "turn on": {"train": ("switch on",), "eval": ("power on", "start up")},
    "turn off": {"train": ("switch off",), "eval": ("power off", "shut off")},
}
_PAST_PARTICIPLES = {
    "put": "placed",
    "push": "pushed",
    "lift": "lifted",
    "open": "opened",
    "close": "closed",
    "turn on": "turned on",
    "turn off": "turned off",
}
_CLAUSE_TEMPLATES = {
    "train": ("{object} should be {done} {where}", "find {object}, and {verb_it} {where}"),
    "eval": (
        "as for {object}, {verb_it} {where}",
        "what must be {done} {where} {is} {object}",
        "make sure that {object} {gets} {done} {where}",
    ),
}
"""Other structures for one clause, whose fields `_fill_template` fills."""
_COMMAND_TEMPLATES = {
    "train": ("please {}", "your job is to {}"),
    "eval": ("the next thing to do is this: {}", "go ahead and {}"),
}
"""Commands around a whole instruction."""
_WISH_TEMPLATES = {
    "train": ("I want {}", "can I have {}?"),
    "eval": ("I need {}", "it would help me to have {}", "I was hoping to see {}"),
}
"""Wishes around a result, such as "the bowl placed on the plate"."""
_REQUEST_TEMPLATES = {
    "train": ("I want you to {}",),
    "eval": ("I need you to {}", "I wonder if you could {}"),
}
"""Requests around a whole instruction, for one that cannot be parsed."""
_NO_IMPERATIVE = re.compile(
    r"(?:the|an?|this|that|my|our|your|both|i|we|you|it|there|let's|please|could|can|would|will)\b", re.IGNORECASE
)
"""Matches the start of a statement, a question or a request that is polite already."""

_MAX_CLAUSES = 4
"""An instruction with more clauses keeps its verbs, because their combinations multiply."""


def lexical(instruction: str, split: str, objects: Mapping[str, SceneObject] | None = None) -> list[str]:
    """Return paraphrases with other verbs, another noun, or both: "deposit the bowl on the hob".

    Args:
        instruction: The original wording.
        split: "train" or "eval".
        objects: The scene's objects, whose own names are kept whole and never used for another object.
    """
    with_other_verbs = _with_other_verbs(instruction, split)
    with_other_nouns = [
        mention.replace_in(sentence, f"{mention.colour} {synonym}")
        for sentence in [instruction, *with_other_verbs]
        for mention in find_mentions(sentence, objects)
        for synonym in _SYNONYMS[split].get(mention.noun, ())
        if not mention.plural and find_mentions(synonym, objects)[0].noun == mention.noun
    ]
    return with_other_verbs + with_other_nouns


def structural(instruction: str, split: str) -> list[str]:
    """Return paraphrases with the same words in another structure: "as for the bowl, put it on the plate".

    Args:
        instruction: The original wording.
        split: "train" or "eval".
    """
    sentences = []
    if clauses := parse_clauses(instruction):
        for template in _CLAUSE_TEMPLATES[split]:
            sentences.append("; then ".join(_fill_template(template, clause) for clause in clauses))
    return sentences + _wrap(instruction, _COMMAND_TEMPLATES[split])


def indirect(instruction: str, split: str) -> list[str]:
    """Return paraphrases that wish for the result in place of a command: "I need the bowl placed on the plate".

    Args:
        instruction: The original wording.
        split: "train" or "eval".
    """
    if clauses := parse_clauses(instruction):
        result = ", and then ".join(_fill_template("{object} {done} {where}", clause) for clause in clauses)
        return [template.format(result) for template in _WISH_TEMPLATES[split]]
    return _wrap(instruction, _REQUEST_TEMPLATES[split])


def _wrap(instruction: str, templates: tuple[str, ...]) -> list[str]:
    """Put a whole instruction into templates. One that is no imperative can only follow a colon."""
    if _NO_IMPERATIVE.match(instruction):
        return [template.format(instruction) for template in templates if template.endswith(": {}")]
    return [template.format(instruction[:1].lower() + instruction[1:]) for template in templates]


def by_colour(instruction: str, split: str, objects: Mapping[str, SceneObject]) -> list[str]:
    """Return paraphrases that add or change a colour, where it is true of exactly the objects that were meant.

    Args:
        instruction: The original wording.
        split: "train" or "eval".
        objects: The scene's objects, by name.
    """
    sentences = []
    for sentence, mention, names in _mentions_of_objects(instruction, split, objects):
        for colour in words_of(objects[names[0]].kind).colours:
            words = f"{colour} {mention.noun}"
            if colour != mention.colour and objects_named_by(words, objects) == names:
                sentences.append(mention.replace_in(sentence, words))
    return sentences


def by_shape(instruction: str, split: str, objects: Mapping[str, SceneObject]) -> list[str]:
    """Return paraphrases that put a shape in place of a name, where no other object has that shape.

    Args:
        instruction: The original wording.
        split: "train" or "eval".
        objects: The scene's objects, by name.
    """
    shapes = [words_of(scene_object.kind).shape for scene_object in objects.values()]
    sentences = []
    for sentence, mention, names in _mentions_of_objects(instruction, split, objects):
        shape = words_of(objects[names[0]].kind).shape
        if shape and shapes.count(shape) == 1 and mention.noun != "cabinet shelf":
            sentences.append(mention.replace_in(sentence, shape))
    return sentences


def by_neighbour(instruction: str, split: str, arrangement: Arrangement) -> list[str]:
    """Return paraphrases that say what an object stands next to, where each of the two is the only one of its name.

    Args:
        instruction: The original wording.
        split: "train" or "eval".
        arrangement: The scene's objects and where they stand.
    """
    objects = arrangement.things
    sentences = []
    for sentence, mention, names in _mentions_of_objects(instruction, split, objects):
        neighbour = _nearest_neighbour(names[0], arrangement)
        if len(names) > 1 or neighbour is None:
            continue
        neighbour_noun = usual_noun(objects[neighbour].kind)
        if len(objects_named_by(neighbour_noun, objects)) == 1:
            words = f"{mention.colour} {mention.noun} that is next to the {neighbour_noun}"
            sentences.append(mention.replace_in(sentence, words))
    return sentences


def _nearest_neighbour(name: str, arrangement: Arrangement) -> str | None:
    """Return the name of the nearest object that stands next to this one without overlapping it, or None."""
    boxes = arrangement.boxes
    gaps = {other: boxes[name].gap(boxes[other]) for other in arrangement.things}
    neighbours = [other for other, gap in gaps.items() if 0 < gap <= MAX_NEIGHBOUR_GAP]
    return min(neighbours, key=gaps.__getitem__, default=None)


def _mentions_of_objects(
    instruction: str, split: str, objects: Mapping[str, SceneObject]
) -> Iterator[tuple[str, Mention, list[str]]]:
    """Yield a sentence, a mention in it, and the names that it fits, for each mention of an object that is present."""
    # Training's sentences have other verbs, which keeps the splits apart.
    sentences = _with_other_verbs(instruction, split) if split == "train" else [instruction]
    for sentence in sentences:
        for mention in find_mentions(sentence, objects):
            names = [name for name, scene_object in objects.items() if mention.fits(scene_object.kind)]
            if names and mention.noun not in PART_NOUNS:
                yield sentence, mention, names


def _with_other_verbs(instruction: str, split: str) -> list[str]:
    """Return an instruction with each combination of the split's verbs in place of its own."""
    clauses = parse_clauses(instruction)
    if not 0 < len(clauses) <= _MAX_CLAUSES:
        return []
    wordings_by_clause = [
        [f"{verb} {_fill_template('{object} {where}', clause)}" for verb in _VERBS[clause.verb][split]]
        for clause in clauses
    ]
    return [" and ".join(wordings) for wordings in product(*wordings_by_clause)]


def _fill_template(template: str, clause: Clause) -> str:
    """Fill a template with a clause's words, and make its verbs and pronouns agree with the object's number."""
    is_plural = clause.object.startswith("both ")
    verb, _, particle = clause.verb.partition(" ")
    fields = {
        "object": clause.object,
        "where": clause.destination,
        "done": _PAST_PARTICIPLES[clause.verb],
        "verb_it": f"{verb} {'them' if is_plural else 'it'} {particle}",
        "is": "are" if is_plural else "is",
        "gets": "get" if is_plural else "gets",
    }
    return " ".join(template.format(**fields).split())
