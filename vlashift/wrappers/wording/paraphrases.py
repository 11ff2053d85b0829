"""Other ways to give an instruction. No verb, synonym or frame is shared between training and evaluation."""

from collections.abc import Iterator, Mapping
from itertools import product

from vlashift.core.task import SceneObject
from vlashift.language.clauses import Clause, parse_clauses
from vlashift.language.references import NEXT_TO, Arrangement, named_by
from vlashift.language.vocabulary import KINDS, PARTS, SYNONYMS, Mention, find_mentions

SPLITS = ("train", "eval")

# Each pair below is (for training, for evaluation).
_VERBS = {
    "put": (("set", "set down"), ("position", "deposit")),
    "push": (("slide", "shove"), ("nudge", "scoot")),
    "lift": (("raise", "lift up"), ("hoist", "elevate")),
    "open": (("pull open",), ("open up",)),
    "close": (("shut",), ("close up",)),
    "turn on": (("switch on",), ("power on", "start up")),
    "turn off": (("switch off",), ("power off", "shut off")),
}
_DONE = {
    "put": "placed",
    "push": "pushed",
    "lift": "lifted",
    "open": "opened",
    "close": "closed",
    "turn on": "turned on",
    "turn off": "turned off",
}
_STRUCTURES = (
    ("{object} should be {done} {where}", "find {object}, and {verb_it} {where}"),
    (
        "as for {object}, {verb_it} {where}",
        "what must be {done} {where} {is} {object}",
        "make sure that {object} {gets} {done} {where}",
    ),
)
_COMMAND_FRAMES = (("please {}", "your job is to {}"), ("the next thing to do is this: {}", "go ahead and {}"))
_WISHES = (
    ("I want {}", "can I have {}?"),
    ("I need {}", "it would help me to have {}", "I was hoping to see {}"),
)
_REQUESTS = (("I want you to {}",), ("I need you to {}", "I wonder if you could {}"))


def lexical(instruction: str, split: str) -> list[str]:
    """Other verbs, other nouns, or both."""
    side = SPLITS.index(split)
    sentences = _with_other_verbs(instruction, side)
    renamed = [
        named.replaced(sentence, f"{named.colour} {synonym}")
        for sentence in [instruction, *sentences]
        for named in find_mentions(sentence)
        for synonym in SYNONYMS.get(named.noun, ((), ()))[side]
        if not named.plural
    ]
    return sentences + renamed


def structural(instruction: str, split: str) -> list[str]:
    """The same words in another shape of sentence."""
    side, clauses = SPLITS.index(split), parse_clauses(instruction)
    reshaped = ["; then ".join(_fill(form, clause) for clause in clauses) for form in _STRUCTURES[side] if clauses]
    return reshaped + [frame.format(instruction) for frame in _COMMAND_FRAMES[side]]


def indirect(instruction: str, split: str) -> list[str]:
    """A wish for the result, in place of a command."""
    side = SPLITS.index(split)
    if clauses := parse_clauses(instruction):
        result = ", and then ".join(_fill("{object} {done} {where}", clause) for clause in clauses)
        return [frame.format(result) for frame in _WISHES[side]]
    return [frame.format(instruction) for frame in _REQUESTS[side]]


def by_colour(instruction: str, split: str, things: Mapping[str, SceneObject]) -> list[str]:
    """Adds or changes a colour, where it is true of exactly the things that the noun meant before."""
    found = []
    for sentence, named, meant in _meanings(instruction, split, things):
        for colour in KINDS[things[meant[0]].kind].colours:
            words = f"{colour} {named.noun}"
            if colour != named.colour and named_by(words, things) == meant:
                found.append(named.replaced(sentence, words))
    return found


def by_shape(instruction: str, split: str, things: Mapping[str, SceneObject]) -> list[str]:
    """Puts a shape in place of a name, where nothing else in the scene has that shape."""
    shapes = [KINDS[thing.kind].shape for thing in things.values()]
    return [
        named.replaced(sentence, shape)
        for sentence, named, meant in _meanings(instruction, split, things)
        if (shape := KINDS[things[meant[0]].kind].shape) and shapes.count(shape) == 1 and named.noun != "cabinet shelf"
    ]


def by_neighbour(instruction: str, split: str, arrangement: Arrangement) -> list[str]:
    """Says what a thing stands next to, where both are the only one of their name."""
    things, boxes, found = arrangement.things, arrangement.boxes, []
    for sentence, named, (name, *others) in _meanings(instruction, split, things):
        apart = {other: gap for other in things if (gap := boxes[name].gap(boxes[other])) > 0}
        if others or not apart or min(apart.values()) > NEXT_TO:
            continue
        noun = KINDS[things[min(apart, key=apart.__getitem__)].kind].nouns[0]
        if len(named_by(noun, things)) == 1:
            found.append(named.replaced(sentence, f"{named.colour} {named.noun} that is next to the {noun}"))
    return found


def _meanings(
    instruction: str, split: str, things: Mapping[str, SceneObject]
) -> Iterator[tuple[str, Mention, list[str]]]:
    """Each mention of something present. Training's sentences have other verbs, which keeps the splits apart."""
    for sentence in _with_other_verbs(instruction, 0) if split == "train" else [instruction]:
        for named in find_mentions(sentence):
            meant = [name for name, thing in things.items() if named.fits(thing.kind)]
            if meant and named.noun not in PARTS:
                yield sentence, named, meant


def _with_other_verbs(instruction: str, side: int) -> list[str]:
    clauses = parse_clauses(instruction)
    return [
        " and ".join(f"{verb} {_fill('{object} {where}', clause)}" for verb, clause in zip(verbs, clauses, strict=True))
        for verbs in product(*(_VERBS[clause.verb][side] for clause in clauses[:4]))
        if 0 < len(clauses) <= 4
    ]


def _fill(form: str, clause: Clause) -> str:
    several = clause.object.startswith("both ")
    verb, _, particle = clause.verb.partition(" ")
    words = {
        "object": clause.object,
        "where": clause.where,
        "done": _DONE[clause.verb],
        "verb_it": f"{verb} {'them' if several else 'it'} {particle}",
        "is": "are" if several else "is",
        "gets": "get" if several else "gets",
    }
    return " ".join(form.format(**words).split())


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
