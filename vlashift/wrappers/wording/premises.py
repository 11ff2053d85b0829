"""Instructions that ask for something which is not there."""

from collections.abc import Mapping

from vlashift.core.task import SceneObject
from vlashift.language.clauses import Clause, parse_clauses
from vlashift.language.references import Arrangement, named_by, resolve
from vlashift.language.vocabulary import KINDS, PARTS, PLAIN_COLOURS, find_mentions

_CARRIED = (
    "bowl", "plate", "mug", "frying pan", "moka pot", "wine bottle", "book", "alphabet soup", "tomato sauce",
    "bbq sauce", "ketchup", "salad dressing", "milk", "orange juice", "butter", "cream cheese", "chocolate pudding",
    "cookie box",
)  # fmt: skip
_OPENED = ("microwave", "cabinet", "fridge", "window")
_SWITCHED = ("stove", "microwave", "faucet")
_PLAUSIBLE = {"open": _OPENED, "close": _OPENED, "turn on": _SWITCHED, "turn off": _SWITCHED}
_ABSURD = (
    "elephant", "giraffe", "submarine", "volcano", "lighthouse", "dinosaur", "glacier", "locomotive", "whale",
    "rainbow", "skyscraper", "comet", "crocodile", "helicopter", "waterfall", "penguin", "tractor", "pyramid",
    "kangaroo", "tornado",
)  # fmt: skip
TRAINING_NOUNS = {
    "carried": (
        "apple", "banana", "sponge", "spoon", "fork", "knife", "lemon", "carrot", "stapler", "candle", "teapot",
        "kettle", "napkin", "towel", "egg", "onion", "potato", "cucumber", "remote control", "phone", "pencil",
        "hammer", "screwdriver", "wallet", "soap", "toothbrush", "spatula", "whisk", "ladle", "sandwich", "muffin",
        "pepper grinder", "salt shaker", "olive oil", "rolling pin", "tea bag", "corn flakes", "yogurt", "honey",
        "mustard", "vinegar", "apple cider", "ice cream", "rice cake", "soda can", "paper cup", "bread", "notepad",
    ),
    "fixed": (
        "oven", "dishwasher", "toaster", "blender", "freezer", "wardrobe", "lamp", "radio", "laptop", "toolbox",
        "washing machine", "rice cooker", "coffee maker", "printer", "heater", "suitcase",
    ),
    "absurd": (
        "zebra", "walrus", "airship", "canyon", "cathedral", "dragon", "iceberg", "bulldozer", "shark", "hurricane",
        "stadium", "asteroid", "gorilla", "battleship", "geyser", "ostrich", "windmill", "rhinoceros", "avalanche",
        "castle", "polar bear", "oil tanker", "galaxy", "camel", "desert", "spaceship", "tiger", "bridge", "moon",
        "thunderstorm", "hippo", "ferry", "mountain", "unicorn", "airport", "octopus", "jungle", "steamroller",
    ),
}  # fmt: skip
"""None of these is in the benchmark."""
_SURFACES = ("plate", "stove", "cabinet", "cookie box", "ramekin", "book", "microwave", "rack", "butter", "cube")
_CONTAINERS = ("basket", "tray", "caddy", "bowl", "mug", "frying pan", "bin")


def subject(instruction: str) -> Clause | None:
    """The first clause, whose object is the one that a false premise is about."""
    return next(iter(parse_clauses(instruction)), None)


def subject_noun(clause: Clause) -> str:
    """Its known noun; failing that, its last word."""
    return named[0].noun if (named := find_mentions(clause.object)) else clause.object.split()[-1]


def absent_nouns(kind: str, instruction: str, things: Mapping[str, SceneObject], split: str = "eval") -> list[str]:
    """Plausible objects from other scenes for `in-domain`, and absurd ones for `out-of-domain`."""
    verb = clause.verb if (clause := subject(instruction)) else ""
    if kind == "out-of-domain":
        return list(_ABSURD if split == "eval" else TRAINING_NOUNS["absurd"])
    for_training = TRAINING_NOUNS["fixed" if verb in _PLAUSIBLE else "carried"]
    nouns = _PLAUSIBLE.get(verb, _CARRIED) if split == "eval" else for_training
    return [noun for noun in nouns if noun not in instruction and not named_by(noun, things)]


def false_attribute(instruction: str, things: Mapping[str, SceneObject]) -> list[str]:
    """The subject gets a colour that nothing of its name has, even in part."""
    clause = subject(instruction)
    if not clause or not (named := find_mentions(clause.object)):
        return []
    head = named[-1] if named[0].noun in PARTS else named[0]
    kinds = [KINDS[things[name].kind] for name in named_by(head.noun, things)]
    # Packaging has many colours, so only hues that none of it shows are safely false.
    safe = PLAIN_COLOURS if all(kind.colours and len(kind.nouns) == 1 for kind in kinds) else ("purple", "pink")
    taken = " ".join(colour for kind in kinds for colour in kind.colours)
    phrases = [head.replaced(clause.object, f"{colour} {head.noun}") for colour in safe if colour not in taken]
    return [_with_subject(instruction, clause, phrase) for phrase in phrases if kinds]


def places(instruction: str, things: Mapping[str, SceneObject]) -> list[str]:
    """Phrases that put the subject on, or in, something else that is present."""
    clause = subject(instruction)
    if not clause or clause.verb in _PLAUSIBLE or clause.object.startswith("both ") or not find_mentions(clause.object):
        return []
    head = find_mentions(clause.object)[0]
    return [
        " ".join(f"the {head.colour} {head.noun} that is {relation} the {noun}".split())
        for relation, nouns in (("on", _SURFACES), ("in", _CONTAINERS))
        for noun in nouns
        if named_by(noun, things) and noun != head.noun
    ]


def false_relation(instruction: str, arrangement: Arrangement) -> list[str]:
    clause = subject(instruction)
    return [
        _with_subject(instruction, clause, phrase)
        for phrase in places(instruction, arrangement.things)
        if clause and not resolve(phrase, arrangement) and not resolve(phrase.replace("is on", "is in"), arrangement)
    ]


def renamed(instruction: str, nouns: list[str]) -> list[str]:
    """With each noun in the subject's place."""
    clause = subject(instruction)
    if not clause:
        return []
    named = find_mentions(clause.object)
    if named and named[0].noun not in PARTS:
        return [_with_subject(instruction, clause, named[0].replaced(clause.object, noun)) for noun in nouns]
    return [_with_subject(instruction, clause, f"the {noun}") for noun in nouns]


def _with_subject(instruction: str, clause: Clause, phrase: str) -> str:
    return " ".join(instruction.lower().split()).replace(clause.object, phrase, 1)
