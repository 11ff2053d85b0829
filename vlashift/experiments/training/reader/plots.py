"""Draws what a sentence is about: some steps, and the objects in them."""

import re
from dataclasses import dataclass, field
from functools import cache
from random import Random

from vlashift.envs import catalog
from vlashift.experiments.training.reader import things
from vlashift.experiments.training.reader.things import MOVABLE, NOUNS, Thing, draw_meaning, weighted
from vlashift.language.model.labels import ATTRIBUTES
from vlashift.language.requests import TABLE, WHITE_AREA
from vlashift.language.scene_description import DRAWER_LEVELS
from vlashift.language.vocabulary import usual_noun

SINGLE_STEPS = {
    "put": (310, "put o t"),
    "push": (30, "push o t"),
    "lift": (14, "lift o"),
    "open": (45, "open d"),
    "close": (22, "close d"),
    "turn_on": (36, "turn_on s"),
    "turn_off": (14, "turn_off s"),
}
PLOTS = SINGLE_STEPS | {
    "located": (60, "put w t"),
    "two": (34, "any; any"),
    "three": (8, "any; any; any"),
    "open_put": (32, "open d; put o d"),
    "put_close": (40, "put o d; close d"),
    "open_put_close": (10, "open d; put o d; close d"),
    "close_top": (4, "close d; put o d top"),
    "heat": (26, "turn_on s; put o s"),
    "put_heat": (8, "put o s; turn_on s"),
    "pair": (42, "put o t contact; put p t"),
    "trio": (3, "put o t; put p t; put q t"),
    "each": (32, "put o t; put p u"),
    "beside": (16, "put o t on; put p t beside"),
    "stack": (5, "put o p on; put p t"),
    "twice": (3, "put o t; put o u"),
    "drawers": (5, "close d; open d2"),
    "new_target": (22, "put o t; not put o u"),
    "new_object": (18, "put o t; not put p t"),
    "other_one": (6, "put o t; not put o2 t"),
    "other_drawer": (7, "open d; not open d2"),
    "other_drawer_in": (3, "put o d; not put o d2"),
    "new_step": (10, "any; not any"),
    "reverse_open": (1, "open d"),
    "reverse_close": (1, "close d"),
    "reverse_on": (1, "turn_on s"),
    "reverse_off": (1, "turn_off s"),
    "only_put": (4, "put o d; not close d"),
    "only_open": (5, "open d; not put o d"),
    "only_place": (4, "put o s; not turn_on s"),
    "only_heat": (5, "turn_on s; not put o s"),
}
"""Each plot's weight and steps. Its wordings are the rules in `material` that bear its name.

o, p and q are moved, and w is too and has a position. t and u are targets, d is opened, and s is switched. o2 and d2
are the like of o and d. "any" is a step with objects of its own, and "not" marks one that is mentioned and not asked.
A last word fixes the relation, or with "contact" keeps it to on and in.
"""

_HOLDERS = ("plate", "basket", "stove", "cabinet", "bowl", "tray", "rack", "caddy", "microwave", "shelf", WHITE_AREA)
_BESIDE = {"left of": 3, "right of": 5, "front of": 3, "back of": 1, "next to": 2}
_ON = {"on": 76, "top of": 8, "to": 8, "in": 2, "under": 1, "beside": 12}
_IN = {"in": 80, "to": 10, "on": 5, "beside": 5}
_RELATIONS = {
    **dict.fromkeys(("basket", "tray", "caddy", "microwave", "bin", "bowl", "mug", "ramekin", "frying pan"), _IN),
    "cabinet": {"top of": 48, "on": 14, "in": 32, "to": 3, "beside": 3},
    "shelf": {"on": 40, "top of": 25, "under": 25, "in": 5, "to": 5},
}
"""How often an object goes in, on or beside each kind of target. Most take `_ON`."""


@dataclass(eq=False)
class Act:
    """A step that a sentence mentions.

    Attributes:
        skill: What is done.
        object: What it is done to.
        target: Where that goes, or None.
        relation: How it ends up there, or "".
        is_asked: Whether the sentence asks for it.
    """

    skill: str
    object: Thing
    target: Thing | None = None
    relation: str = ""
    is_asked: bool = True


@dataclass
class Plot:
    """The steps of a sentence.

    Attributes:
        name: Its key in `PLOTS`.
        acts: The steps, in the order in which they are to be done.
        cast: The objects, by their letters.
    """

    name: str
    acts: list[Act] = field(default_factory=list)
    cast: dict[str, Thing] = field(default_factory=dict)


def draw_plot(rng: Random, among: dict[str, tuple[int, str]] = PLOTS) -> Plot:
    """Draw a plot, with its objects.

    Args:
        rng: Makes the draws.
        among: The plots to draw from.
    """
    plot = Plot(weighted({name: weight for name, (weight, _) in among.items()}, rng))
    script = among[plot.name][1]
    _cast_like_objects(plot, script, rng)
    moved, holder = rng.choice(_benchmark_moves())
    for line in script.split("; "):
        skill, *roles = line.removeprefix("not ").split()
        if skill == "any":
            (act,) = draw_plot(rng, SINGLE_STEPS).acts
        else:
            is_usual = not plot.acts and rng.random() < 0.4
            act = Act(skill, cast(plot, roles[0], rng, moved if is_usual else None))
            if roles[1:]:
                _add_target(act, plot, roles[1:], rng, holder if is_usual else None)
        act.is_asked = not line.startswith("not ")
        plot.acts.append(act)
    return plot


@cache
def _benchmark_moves() -> list[tuple[str, str]]:
    """Return the noun of each object that a benchmark's task moves, with that of its target."""
    moves = []
    for task in map(catalog.load_task, catalog.mujoco_task_ids()):
        nouns = {name: usual_noun(scene_object.kind) for name, scene_object in task.things.items()}
        pairs = [(goal.object, task.owner(goal.target)) for goal in task.goals if goal.target]
        moves += [(nouns[moved], nouns[holder]) for moved, holder in pairs if holder in nouns]
    return moves


def cast(plot: Plot, letter: str, rng: Random, meaning: str | None = None) -> Thing:
    """Return the object that a letter stands for, which is drawn when it is first needed.

    Args:
        plot: The plot that keeps the objects.
        letter: A letter of `PLOTS` for what is moved, opened or switched.
        rng: Makes the draws.
        meaning: What a moved object is. By default that is drawn too.
    """
    if letter in plot.cast:
        return plot.cast[letter]
    if letter in "ds":
        thing = things.draw_jointed(rng, is_switched=letter == "s")
    elif letter == "w":
        thing = things.draw_thing(rng.choice(["bowl", draw_meaning(MOVABLE, rng)]), rng)
        things.add_position(thing, rng)
    else:
        thing = things.draw_movable(
            meaning or draw_meaning((*MOVABLE, "bowl", "mug", "wine bottle", "plate"), rng), rng
        )
    return plot.cast.setdefault(letter, thing)


def _cast_like_objects(plot: Plot, script: str, rng: Random) -> None:
    """Draw two drawers, or two objects that differ in their colour or their side, if the steps have them."""
    if re.search(r"\bd2\b", script):
        for letter, level in zip(("d", "d2"), rng.sample(DRAWER_LEVELS, 2), strict=True):
            plot.cast[letter] = things.draw_part("cabinet", rng, level)
    if re.search(r"\bo2\b", script):
        noun = rng.choice(["mug", "bowl", "book", "moka pot", rng.choice(MOVABLE)])
        by_colour = rng.random() < 0.5
        values = ATTRIBUTES["colour"][1:] if by_colour else ("left", "right", "front", "back", "middle")
        for letter, value in zip(("o", "o2"), rng.sample(values, 2), strict=True):
            plot.cast[letter] = things.name_thing(noun, noun)
            (things.add_colour if by_colour else things.add_side)(plot.cast[letter], value, rng)


def _add_target(act: Act, plot: Plot, roles: list[str], rng: Random, meaning: str | None) -> None:
    """Give a step its target and its relation to that."""
    letter, *given = roles
    earlier = next((other for other in plot.acts if other.target is plot.cast.get(letter, ...)), None)
    if letter not in "tu":
        act.target = cast(plot, letter, rng)
        act.relation = "in" if letter.startswith("d") else "on"
    elif earlier:
        act.target = earlier.target
        act.relation = earlier.relation
    else:
        meaning = meaning or (TABLE if rng.random() < 0.015 else draw_meaning(_HOLDERS, rng))
        relations = {"front of": 55, "to": 15, "on": 5, "beside": 25} if act.skill == "push" else None
        if act.skill == "push" and rng.random() < 0.6:
            meaning = rng.choice(["stove", rng.choice(NOUNS)])
        act.relation = weighted(relations or _RELATIONS.get(meaning, _ON), rng)
        act.target = plot.cast[letter] = _draw_target(meaning, act.relation, rng)
    if given == ["contact"]:
        act.relation = "to" if act.relation in ("beside", "under") else act.relation
    elif given:
        act.relation = {"top": "top of"}.get(given[0], given[0])
    if act.relation == "beside":
        act.relation = weighted(_BESIDE, rng)


def _draw_target(meaning: str, relation: str, rng: Random) -> Thing:
    """Draw a target, which may be a drawer or a compartment, or be told from its like."""
    if meaning in ("cabinet", "caddy") and relation in ("in", "to") and rng.random() < 0.85:
        return things.draw_part(meaning, rng)
    target = things.draw_thing(meaning, rng)
    if meaning in MOVABLE and rng.random() < (0.2 if meaning == "plate" else 0.06):
        things.add_side(target, rng.choice(["left", "right", "left", "right", "front", "back", "middle"]), rng)
    elif rng.random() < 0.03:
        target.position = "next to"
        target.landmarks.append(things.draw_thing(rng.choice(NOUNS), rng))
    return target
