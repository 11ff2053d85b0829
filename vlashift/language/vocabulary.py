"""What things are called. Colours, shapes and synonyms are model-labelled, from the rendered scenes."""

import re
from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class Kind:
    nouns: tuple[str, ...]
    """The usual name first."""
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

FURNITURE = (
    "wooden_cabinet", "white_cabinet", "wooden_two_layer_shelf", "microwave", "flat_stove", "wine_rack", "desk_caddy",
    "dark_bin", "door",
)  # fmt: skip
PARTS = ("drawer", "compartment")
"""Nouns for a part of a thing. A side before one picks the part, not the thing."""

SYNONYMS = {  # noun: (for training, for evaluation)
    "bowl": (("basin",), ("deep dish", "serving bowl")),
    "plate": (("platter",), ("flat dish", "dinner plate")),
    "ramekin": (("small baking dish",), ("custard dish",)),
    "mug": (("cup",), ("coffee cup",)),
    "frying pan": (("frypan",), ("skillet",)),
    "moka pot": (("coffee pot",), ("espresso maker",)),
    "wine bottle": (("bottle of wine",), ("wine",)),
    "book": (("volume",), ("hardback",)),
    "basket": (("hamper",), ("wicker container",)),
    "tray": (("serving tray",), ("shallow crate",)),
    "alphabet soup": (("can of soup",), ("tinned soup",)),
    "tomato sauce": (("can of tomato sauce",), ("tinned tomato sauce",)),
    "bbq sauce": (("barbecue sauce",), ("grilling sauce",)),
    "ketchup": (("ketchup bottle",), ("catsup",)),
    "salad dressing": (("dressing",), ("bottle of dressing",)),
    "milk": (("milk carton",), ("carton of milk",)),
    "orange juice": (("juice",), ("carton of juice",)),
    "butter": (("butter box",), ("pack of butter",)),
    "cream cheese": (("soft cheese",), ("cheese spread",)),
    "chocolate pudding": (("pudding box",), ("chocolate dessert",)),
    "cookie box": (("box of cookies",), ("biscuit box",)),
    "cabinet": (("cupboard",), ("storage unit",)),
    "microwave": (("microwave oven",), ("countertop oven",)),
    "stove": (("cooktop", "burner"), ("hob", "cooker")),
    "rack": (("bottle rack",), ("bottle holder",)),
    "caddy": (("desk caddy",), ("desk organizer",)),
    "compartment": (("section",), ("slot",)),
    "cube": (("block",), ("brick",)),
    "can": (("tin",), ("canister",)),
    "bin": (("crate",), ("tub",)),
}

PLAIN_COLOURS = ("red", "green", "blue", "yellow", "purple", "pink")
COLOURS = {colour for kind in KINDS.values() for colour in kind.colours} | set(PLAIN_COLOURS)

_NOUN_OF = {noun: noun for kind in KINDS.values() for noun in kind.nouns} | {
    synonym: noun for noun, splits in SYNONYMS.items() for synonyms in splits for synonym in synonyms
}


def _any_of(words: set[str] | dict[str, str]) -> str:
    return "|".join(sorted(words, key=lambda word: (-len(word), word)))


_MENTION = re.compile(
    # "can you" is no can, and "box-shaped" no box.
    rf"\b(?:(?P<colour>{_any_of(COLOURS)}) )?(?P<noun>{_any_of(_NOUN_OF)})(?P<plural>s?)\b(?!-| (?:you|i|we)\b)",
    re.IGNORECASE,
)


class Mention(NamedTuple):
    """A known noun in a text, with the colour before it if there is one."""

    start: int
    end: int
    colour: str
    noun: str
    plural: str

    def fits(self, kind: str) -> bool:
        return self.noun in KINDS[kind].nouns and self.colour in ("", *KINDS[kind].colours)

    def replaced(self, text: str, words: str) -> str:
        return text[: self.start] + " ".join(words.split()) + self.plural + text[self.end :]


def find_mentions(text: str) -> list[Mention]:
    return [
        Mention(*found.span(), (found["colour"] or "").lower(), _NOUN_OF[found["noun"].lower()], found["plural"])
        for found in _MENTION.finditer(text)
    ]
