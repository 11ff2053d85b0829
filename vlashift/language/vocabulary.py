"""The names of objects, and a matcher that finds those names in a text.

Both the reader and the generators of wordings use these lists, so no word that is held out for evaluation belongs
here. Colours, shapes and synonyms are model-labelled, from the rendered scenes.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from vlashift.core.task import SceneObject
from vlashift.language.grammar import indefinite_article, plural


@dataclass(frozen=True)
class Kind:
    """The words for one kind of object.

    Attributes:
        nouns: Its names, with the usual one first.
        colours: The colours that describe it. Most packaging has too many to list.
        shape: A description that does without its name, such as "flat round object".
    """

    nouns: tuple[str, ...]
    colours: tuple[str, ...] = ()
    shape: str = ""


KINDS = {
    "akita_black_bowl": Kind(("bowl",), ("black", "gray"), "round hollow object"),
    "white_bowl": Kind(("bowl",), ("white",), "round hollow object"),
    "glazed_rim_porcelain_ramekin": Kind(("ramekin",), ("gray",), "round hollow object"),
    "plate": Kind(("plate",), ("white", "red-rimmed"), "flat round object"),
    "red_coffee_mug": Kind(("mug",), ("red",), "cup-shaped object"),
    "porcelain_mug": Kind(("mug",), ("white",), "cup-shaped object"),
    "white_yellow_mug": Kind(("mug",), ("yellow and white",), "cup-shaped object"),
    "chefmate_8_frypan": Kind(("frying pan", "pan"), ("black",), "round object with a long handle"),
    "moka_pot": Kind(("moka pot", "pot"), ("silver",), "object with a spout"),
    "wine_bottle": Kind(("wine bottle", "bottle"), ("dark green",), "bottle-shaped object"),
    "black_book": Kind(("book",), ("black",), "thin rectangular object"),
    "yellow_book": Kind(("book",), ("yellow",), "thin rectangular object"),
    "basket": Kind(("basket",), (), "open woven container"),
    "wooden_tray": Kind(("tray",), ("wooden",), "shallow rectangular container"),
    "alphabet_soup": Kind(("alphabet soup", "soup", "can"), ("blue",), "cylinder"),
    "tomato_sauce": Kind(("tomato sauce", "can"), ("red and green",), "cylinder"),
    "bbq_sauce": Kind(("bbq sauce", "bottle"), ("brown",), "bottle-shaped object"),
    "ketchup": Kind(("ketchup", "bottle"), (), "bottle-shaped object"),
    "salad_dressing": Kind(("salad dressing", "bottle"), (), "bottle-shaped object"),
    "new_salad_dressing": Kind(("salad dressing", "bottle"), (), "bottle-shaped object"),
    "milk": Kind(("milk", "carton"), (), "tall carton-shaped object"),
    "orange_juice": Kind(("orange juice", "carton"), (), "tall carton-shaped object"),
    "butter": Kind(("butter", "box"), (), "small cuboid"),
    "cream_cheese": Kind(("cream cheese", "cream cheese box", "box"), ("blue",), "small cuboid"),
    "chocolate_pudding": Kind(("chocolate pudding", "pudding", "box"), ("brown",), "small cuboid"),
    "cookies": Kind(("cookie box", "cookies", "box"), (), "small cuboid"),
    "macaroni_and_cheese": Kind(("macaroni", "box"), (), "small cuboid"),
    "popcorn": Kind(("popcorn", "box"), (), "small cuboid"),
    "wooden_cabinet": Kind(("cabinet", "drawer"), ("wooden", "dark brown"), "large box-shaped object"),
    "white_cabinet": Kind(("cabinet", "drawer"), ("white",), "large box-shaped object"),
    "wooden_two_layer_shelf": Kind(("shelf", "cabinet shelf", "cabinet"), ("wooden",), "large box-shaped object"),
    "microwave": Kind(("microwave",), (), "large box-shaped object"),
    "flat_stove": Kind(("stove",), ("gray",), "flat cuboid"),
    "wine_rack": Kind(("rack", "wine rack"), ("wooden",), "slanted slatted stand"),
    "desk_caddy": Kind(("caddy", "compartment"), ("brown",), "long divided container"),
    "red_cube": Kind(("cube",), ("red",), "small cuboid"),
    "green_cube": Kind(("cube",), ("green",), "small cuboid"),
    "can": Kind(("can",), ("red",), "cylinder"),
    "dark_bin": Kind(("bin",), ("dark",)),
    "door": Kind(("door",), ("wooden",), "hinged panel"),
    "bread": Kind(("bread",), (), "small cuboid"),
    "cereal": Kind(("cereal", "box")),
    "lemon": Kind(("lemon",), ("yellow",)),
    "bottle": Kind(("bottle",), (), "bottle-shaped object"),
}
"""The words for the benchmarks' own values of `SceneObject.kind`. `words_of` has words for any other too."""

FURNITURE = (
    "wooden_cabinet", "white_cabinet", "wooden_two_layer_shelf", "microwave", "flat_stove", "wine_rack", "desk_caddy",
    "dark_bin", "door",
)  # fmt: skip
"""The kinds that cannot be moved."""

PART_NOUNS = ("drawer", "compartment")
"""The nouns for a part of an object. A side before one, as in "the top drawer", picks the part and not the object."""

PLAIN_COLOURS = ("red", "green", "blue", "yellow", "purple", "pink")
"""The hues that have a one-word name."""

RARE_COLOURS = ("purple", "pink")
"""The hues that an object is taken not to show, where its colours are too many to list or are not known."""

COLOURS = {colour for kind in KINDS.values() for colour in kind.colours} | set(PLAIN_COLOURS)
"""Every colour that may stand before a noun."""

TRAINING_SYNONYMS = {
    "bowl": ("basin",),
    "plate": ("platter",),
    "ramekin": ("small baking dish",),
    "mug": ("cup",),
    "frying pan": ("frypan",),
    "moka pot": ("coffee pot",),
    "wine bottle": ("bottle of wine",),
    "book": ("volume",),
    "basket": ("hamper",),
    "tray": ("serving tray",),
    "alphabet soup": ("can of soup",),
    "tomato sauce": ("can of tomato sauce",),
    "bbq sauce": ("barbecue sauce",),
    "ketchup": ("ketchup bottle",),
    "salad dressing": ("dressing",),
    "milk": ("milk carton",),
    "orange juice": ("juice",),
    "butter": ("butter box",),
    "cream cheese": ("soft cheese",),
    "chocolate pudding": ("pudding box",),
    "cookie box": ("box of cookies",),
    "cabinet": ("cupboard",),
    "microwave": ("microwave oven",),
    "stove": ("cooktop", "burner"),
    "rack": ("bottle rack",),
    "caddy": ("desk caddy",),
    "compartment": ("section",),
    "cube": ("block",),
    "can": ("tin",),
    "bin": ("crate",),
}
"""The synonyms that training may use for each noun."""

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
"""The nouns of training's false premises: objects to carry, objects to open or switch, and what no table could hold.

None of them is in the false-premise benchmark.
"""


_REGISTERED: dict[str, Kind] = {}
"""The words that `name_kind` has given to kinds outside `KINDS`."""
_SIDES = ("top", "bottom", "left", "right", "front", "back", "middle")


def name_kind(kind: str, names: Sequence[str]) -> None:
    """Give its names to a kind of object that `KINDS` lacks. They count only in scenes that hold such an object.

    Args:
        kind: A value of `SceneObject.kind`.
        names: What people call it, with the usual name first. A colour in a name, as in "red apple", becomes its
            colour. With no names, it takes its words from `kind`.
    """
    _REGISTERED[kind] = _words_from(tuple(names) or (kind,))


def words_of(kind: str) -> Kind:
    """Return the words for any kind of object: those of `KINDS`, or of `name_kind`, or else those in its own name.

    >>> words_of("yellow_rubber_duck")
    Kind(nouns=('rubber duck', 'duck'), colours=('yellow',), shape='')
    """
    return KINDS.get(kind) or _REGISTERED.get(kind) or _words_from((kind,))


@cache
def _words_from(names: tuple[str, ...]) -> Kind:
    """Split names into nouns and colours. A name's head is a noun too, and a known head lends its shape."""
    nouns = []
    heads = []
    colours = []
    for name in names:
        spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z]|\d+$)", " ", name).lower()
        words = re.sub(r"(?:[ _]\d+)+$", "", spaced).replace("_", " ").split() or ["object"]
        colours += [word for word in words[:-1] if word in COLOURS]
        while len(words) > 1 and (words[0] in COLOURS or words[0] in ("the", "a", "an", "and")):
            words.pop(0)
        nouns.append(" ".join(words))
        heads.append(re.split(" of | with ", nouns[-1])[0].split()[-1])
    # The "top" of a spinning top would be found in "on top of".
    nouns += [head for head in heads if head not in _SIDES]
    shape = next((known.shape for known in KINDS.values() if known.nouns[0] == heads[0]), "")
    return Kind(tuple(dict.fromkeys(nouns)), tuple(dict.fromkeys(colours)), shape)


def usual_noun(kind: str) -> str:
    """Return the usual name of a kind of object, such as "bowl" for "akita_black_bowl"."""
    return words_of(kind).nouns[0]


def kinds_of(objects: Mapping[str, SceneObject] | None) -> list[str]:
    """Return the kind of each of a scene's objects, or none where there is no scene."""
    return [scene_object.kind for scene_object in (objects or {}).values()]


def own_nouns(kinds: Iterable[str]) -> frozenset[str]:
    """Return the nouns of those kinds that `KINDS` lacks."""
    return frozenset(noun for kind in kinds if kind not in KINDS for noun in words_of(kind).nouns)


class Mention(NamedTuple):
    """A known noun in a text, with the colour before it if there is one.

    Attributes:
        start: The index of its first character, colour included.
        end: The index after its last character.
        colour: The colour in lower case, or "".
        noun: The noun as the vocabulary spells it, even where the text has a synonym or a plural.
        plural: Whether the text has the plural.
    """

    start: int
    end: int
    colour: str
    noun: str
    plural: bool

    def fits(self, kind: str) -> bool:
        """Return whether both the noun and the colour are true of a kind of object."""
        words = words_of(kind)
        may_have_colour = kind not in KINDS and not words.colours and self.colour not in RARE_COLOURS
        return self.noun in words.nouns and (may_have_colour or self.colour in ("", *words.colours))

    def replace_in(self, text: str, words: str) -> str:
        """Return the text with other words in place of this mention, and with an "a" or "an" that suits them.

        Args:
            text: The text in which the mention was found.
            words: The replacement, in the singular. It becomes a plural if the mention is one.
        """
        words = " ".join(words.split())
        before = re.sub(r"\b([Aa])n? $", rf"\1{indefinite_article(words)[1:]} ", text[: self.start])
        return before + (plural(words) if self.plural else words) + text[self.end :]


class NounMatcher:
    """Finds the nouns of `KINDS`, given synonyms of them, and the nouns of a scene's other kinds in a text.

    Args:
        *synonym_tables: Maps from a noun to its synonyms.
    """

    def __init__(self, *synonym_tables: Mapping[str, Sequence[str]]) -> None:
        self._noun_of = {noun: noun for kind in KINDS.values() for noun in kind.nouns}
        for table in synonym_tables:
            self._noun_of |= {synonym: noun for noun, synonyms in table.items() for synonym in synonyms}
        self._lexicon = cache(self._build_lexicon)

    def find_mentions(self, text: str, kinds: Iterable[str] = ()) -> list[Mention]:
        """Return the mentions in a text, from left to right.

        Args:
            text: Any text.
            kinds: The kinds of object that it may speak of. Only those that `KINDS` lacks need to be given.
        """
        pattern, forms = self._lexicon(own_nouns(kinds))
        return [
            Mention(match.start(), match.end(), (match["colour"] or "").lower(), *forms[match["noun"].lower()])
            for match in pattern.finditer(text)
            # Ignoring case also matches a few foreign letters, such as the dotless i.
            if match["noun"].lower() in forms
        ]

    def _build_lexicon(self, extra_nouns: frozenset[str]) -> tuple[re.Pattern[str], dict[str, tuple[str, bool]]]:
        """Return a pattern for every form of every noun, and for each form its noun and whether it is a plural."""
        noun_of = self._noun_of | {noun: noun for noun in sorted(extra_nouns)}
        forms = {plural(form): (noun, True) for form, noun in noun_of.items()}
        forms |= {form: (noun, False) for form, noun in noun_of.items()}
        pattern = re.compile(
            rf"\b(?:(?P<colour>{_longest_first(COLOURS)}) )?(?P<noun>{_longest_first(forms)})\b"
            # "Box-shaped" names no box, and "can you" no can.
            r"(?!-|(?<=can) (?:you|i|we)\b)",
            re.IGNORECASE,
        )
        return pattern, forms


def _longest_first(phrases: Iterable[str]) -> str:
    """Build a regular expression for any of the phrases, which prefers "cabinet shelf" to "cabinet"."""
    return "|".join(map(re.escape, sorted(phrases, key=lambda phrase: (-len(phrase), phrase))))


TRAINING_MATCHER = NounMatcher(TRAINING_SYNONYMS)
"""The matcher for the reader and for perception, which knows no synonym that is held out for evaluation."""


def find_mentions(text: str, kinds: Iterable[str] = ()) -> list[Mention]:
    """Return the known nouns and training synonyms in a text, from left to right.

    >>> [(mention.colour, mention.noun) for mention in find_mentions("put the black basin on the plate")]
    [('black', 'bowl'), ('', 'plate')]

    Args:
        text: Any text.
        kinds: The kinds of object that it may speak of. Only those that `KINDS` lacks need to be given.
    """
    return TRAINING_MATCHER.find_mentions(text, kinds)
