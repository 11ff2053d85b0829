"""Draws the objects that a sentence speaks of: their words, and the labels that the network must give them."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cache
from random import Random

from vlashift.experiments.training.reader.grammar import draw, expand, rules
from vlashift.language.grammar import plural
from vlashift.language.model.labels import ATTRIBUTES
from vlashift.language.references import TABLE_CENTRE
from vlashift.language.requests import ABSURD, AWAY_FROM, EVERYDAY, PART, TABLE, WHITE_AREA
from vlashift.language.scene_description import DRAWER_LEVELS
from vlashift.language.vocabulary import FURNITURE, KINDS, usual_noun

NOUNS = tuple(dict.fromkeys(map(usual_noun, KINDS)))
MEANINGS = (*NOUNS, WHITE_AREA, TABLE, EVERYDAY, ABSURD)
"""All that a phrase can mean."""
MOVABLE = tuple(noun for noun in NOUNS if noun not in map(usual_noun, FURNITURE))

_SIDES = ("left", "right", "front", "back")
_PART_SIDES = {"cabinet": DRAWER_LEVELS, "caddy": _SIDES}
_COLOUR_WORDS = {word for colour in ATTRIBUTES["colour"] for word in colour.split()} - {"and"}
_COLOUR_RATES = {"bowl": 0.5, "mug": 0.75, "book": 0.2}
"""How often each object's colour is told, where that is more than one time in ten."""
_POSITIONS = {
    "on": 30, "next to": 30, "between": 14, "in": 12, AWAY_FROM: 4, "left of": 2, "right of": 2, "front of": 3,
    "back of": 2,
}  # fmt: skip
_LANDMARKS = {
    "on": ("stove", "cabinet", "cookie box", "ramekin", "plate", "tray", "shelf"),
    "in": ("cabinet", "cabinet", "cabinet", "basket", "microwave", "ramekin"),
}
_USUAL_LANDMARKS = ("plate", "ramekin", "cookie box")


@dataclass(eq=False)
class Thing:
    """An object in a sentence.

    Attributes:
        meanings: The chance of each of `MEANINGS`, given its words.
        words: Its noun phrase, without an article.
        short: The words by which it is mentioned again.
        after: Words after the phrase that tell its colour or its side.
        one: A phrase that tells it from a like object, such as "white one".
        colour: Its colour's label, or None if its words hold a colour that may be no attribute, as "red wine" does.
        side: Its side's label.
        number: Its number's label.
        position: How it stands to its landmarks.
        landmarks: What it stands on, in or near.
    """

    meanings: dict[str, float]
    words: str
    short: str
    after: str = ""
    one: str = ""
    colour: str | None = ""
    side: str = ""
    number: str = "one"
    position: str = ""
    landmarks: list["Thing"] = field(default_factory=list)


def weighted(weights: dict[str, int], rng: Random) -> str:
    """Draw a key in proportion to its weight.

    Args:
        weights: The weight of each key.
        rng: Makes the draw.
    """
    return rng.choices(list(weights), list(weights.values()))[0]


def draw_meaning(usual: tuple[str, ...], rng: Random) -> str:
    """Draw what a phrase means: mostly one of the usual nouns, and at times what no scene holds.

    Args:
        usual: The nouns that suit the phrase's role.
        rng: Makes the draw.
    """
    return rng.choices([rng.choice(usual), rng.choice(NOUNS), EVERYDAY, ABSURD], [66, 8, 22, 4])[0]


def draw_thing(meaning: str, rng: Random, number: str = "one") -> Thing:
    """Draw words for an object, at times with a colour.

    Args:
        meaning: One of `MEANINGS`.
        rng: Makes the draws.
        number: "one", or "both" or "all" for a plural.
    """
    meanings, noun, rest = _draw_words(meaning, rng)
    if number != "one" and noun:
        noun = plural(noun)
    words = f"{noun} {rest}".strip()
    short = meaning if meaning in NOUNS and number == "one" and rng.random() < 0.5 else noun or rest
    thing = Thing(meanings, words, short, number=number if noun else "one")
    if _COLOUR_WORDS.intersection(words.replace("-", " ").split()):
        thing.colour = None
    elif noun and meaning not in (WHITE_AREA, TABLE) and rng.random() < _COLOUR_RATES.get(meaning, 0.1):
        add_colour(thing, _draw_colour(meaning, rng), rng)
    return thing


def name_thing(words: str, meaning: str) -> Thing:
    """Make an object whose words are given.

    Args:
        words: Its noun phrase.
        meaning: One of `MEANINGS`.
    """
    return Thing({meaning: 1.0}, words, words)


def _draw_words(meaning: str, rng: Random) -> tuple[dict[str, float], str, str]:
    """Return a phrase's meanings, its words up to its head noun, and those after that."""
    key = meaning.replace(" ", "_")
    exact = {meaning: 1.0}
    loose_rules = _loose_rules(key)
    style = weighted({"usual": 20, "name": 36, "loose": 12, "described": 28, "alone": 4}, rng)
    if style == "loose" and loose_rules:
        rule = rng.choice(loose_rules)
        counts = Counter(rule.replace("_", " ").split("+"))
        words = draw(rule, rng)
        shares = {noun: count / counts.total() for noun, count in counts.items()}
        return (shares, "", words) if words.startswith("where") else (shares, words, "")
    if style == "usual" and meaning in NOUNS:
        return exact, rules()[f"{key}.name"][0], ""
    if style == "alone" and f"{key}.alone" in rules():
        return exact, "", draw(f"{key}.alone", rng)

    is_described = style == "described" and f"{key}.use" in rules()
    noun = draw(f"{key}.head" if is_described and rng.random() < 0.85 else f"{key}.name", rng)
    for chance in (0.4 if is_described else 0.22, 0.05):
        if f"{key}.look" in rules() and rng.random() < chance:
            noun = f"{draw(f'{key}.look', rng)} {noun}"
    return exact, noun, draw(f"{key}.use", rng) if is_described else ""


@cache
def _loose_rules(key: str) -> list[str]:
    """Return the rules whose names list an object, each as often as it does."""
    return [rule for rule in rules() if "+" in rule for listed in rule.split("+") if listed == key]


def _draw_colour(meaning: str, rng: Random) -> str:
    """Draw a colour, which is mostly one that such an object has."""
    colours = ATTRIBUTES["colour"][1:]
    true = [kind.colours[0] for kind in KINDS.values() if kind.nouns[0] == meaning and kind.colours]
    true += ["black", "dark", "dark"] * true.count("black")
    true = [colour for colour in true if colour in colours]
    return rng.choice(true if true and rng.random() < 0.8 else colours)


def add_colour(thing: Thing, colour: str, rng: Random) -> None:
    """Give an object a colour, before or after its noun.

    Args:
        thing: The object.
        colour: The colour's label.
        rng: Chooses the words.
    """
    adjective = draw(f"colour.{colour.replace(' ', '_')}", rng)
    thing.colour = colour
    thing.one = f"{adjective} one"
    if rng.random() < 0.1:
        thing.after = draw("colour.after", rng).replace("{colour}", adjective)
    else:
        thing.words = f"{adjective} {thing.words}"


def add_side(thing: Thing, side: str, rng: Random) -> None:
    """Tell an object from its like by a side, before or after its noun.

    Args:
        thing: The object.
        side: The side's label.
        rng: Chooses the words.
    """
    thing.side = side
    if side != TABLE_CENTRE:
        thing.one = f"{draw(f'side.{side}', rng)} one"
    if side == TABLE_CENTRE or rng.random() < 0.5:
        thing.after += " " + draw(f"side_after.{side.replace(' ', '_')}", rng)
    else:
        thing.words = f"{draw(f'side.{side}', rng)} {thing.words}"


def add_position(thing: Thing, rng: Random) -> None:
    """Tell an object from its like by what it stands on, in or near.

    Args:
        thing: The object.
        rng: Makes the draws.
    """
    thing.position = weighted(_POSITIONS, rng)
    usual = _LANDMARKS.get(thing.position, _USUAL_LANDMARKS if rng.random() < 0.6 else NOUNS)
    for _ in range(2 if thing.position == "between" else 1):
        meaning = draw_meaning(usual, rng)
        is_drawer = thing.position == "in" and meaning == "cabinet"
        thing.landmarks.append(draw_part(meaning, rng) if is_drawer else draw_thing(meaning, rng))


def draw_movable(meaning: str, rng: Random) -> Thing:
    """Draw an object to be moved, which may be a plural, or have a side or a position.

    Args:
        meaning: One of `MEANINGS`.
        rng: Makes the draws.
    """
    plural_weight = 40 if meaning == "moka pot" else 2
    thing = draw_thing(meaning, rng, weighted({"one": 95, "both": plural_weight * 2, "all": plural_weight}, rng))
    factor = 4 if meaning == "bowl" else 1
    detail = weighted({"": 80, "side": 6, "centre": 2 * factor, "position": 12 * factor}, rng)
    if thing.number != "one":
        return thing
    if detail == "position":
        add_position(thing, rng)
    elif detail:
        add_side(thing, rng.choice([*_SIDES, "middle"]) if detail == "side" else TABLE_CENTRE, rng)
    return thing


def draw_part(meaning: str, rng: Random, side: str | None = None) -> Thing:
    """Draw a drawer of a cabinet, or a compartment of a caddy.

    Args:
        meaning: "cabinet" or "caddy", or `EVERYDAY` or `ABSURD` for a drawer of something else.
        rng: Makes the draws.
        side: Which part. By default it is drawn, and at times not told.
    """
    has_drawers = meaning != "caddy"
    side = side or (PART if rng.random() < 0.08 else rng.choice(_PART_SIDES.get(meaning, DRAWER_LEVELS)))
    is_plain_drawer = has_drawers and rng.random() < 0.65
    noun = draw("drawer", rng) if is_plain_drawer else expand("($drawer_or_slot|$drawer_or_slot|$tier)", rng)
    if not has_drawers:
        noun = draw("drawer_or_slot", rng)
    part = one = noun
    if side != PART:
        after = draw(
            "side_after.drawer_middle" if side == "middle" and rng.random() < 0.4 else f"side_after.{side}", rng
        )
        part = f"{noun} {after}" if rng.random() < 0.18 else f"{draw(f'side.{side}', rng)} {noun}"
        one = f"one {after}" if rng.random() < 0.2 else f"{draw(f'side.{side}', rng)} one"
    if meaning in _PART_SIDES and rng.random() < 0.35:
        meanings = {meaning: 1.0} if is_plain_drawer else {"cabinet": 0.5, "caddy": 0.5}
        return Thing(meanings, part, noun, one=one, side=side)
    whole = draw_thing(meaning, rng)
    words = expand("({part} (of|of|of|of|in|on|from|within) the {whole}|{part} of the {whole}|{whole}['s] {part})", rng)
    return Thing({meaning: 1.0}, words.format(part=part, whole=whole.words), noun, one=one, side=side, colour=None)


def draw_jointed(rng: Random, is_switched: bool) -> Thing:
    """Draw something that is to be opened or switched, which mostly can be.

    Args:
        rng: Makes the draws.
        is_switched: Whether it is switched on or off, and not opened or closed.
    """
    if is_switched:
        choice = weighted({"stove": 66, "flame": 8, "switched": 14, "microwave": 4, "any": 8}, rng)
    else:
        choice = weighted(
            {"drawer": 60, "microwave": 16, "cabinet": 3, "door": 2, "opened": 7, "odd": 6, "any": 6}, rng
        )
    if choice == "drawer":
        return draw_part("cabinet", rng)
    if choice == "odd":
        return draw_odd_part(rng)
    if choice in ("flame", "switched", "opened"):
        return name_thing(draw(choice, rng), "stove" if choice == "flame" else EVERYDAY)
    thing = draw_thing(rng.choice([ABSURD, EVERYDAY, rng.choice(NOUNS)]) if choice == "any" else choice, rng)
    if choice == "microwave" and not is_switched and rng.random() < 0.3:
        thing.words = expand("({0} door|{0}'s door|door of the {0})", rng).format(thing.words)
    return thing


def draw_odd_part(rng: Random) -> Thing:
    """Draw a drawer of what is no cabinet, or something else in the place of a cabinet's drawer."""
    meaning = rng.choice([EVERYDAY, ABSURD])
    noun = draw(rng.choice(["opened", "fixed", "carried"]) if meaning == EVERYDAY else "absurd.name", rng)
    side = rng.choice(DRAWER_LEVELS)
    words = expand(f"{side} (drawer of the {noun}|{noun} of the [wooden] cabinet|{noun})", rng)
    return replace(name_thing(words, meaning), side=side, short=noun)
