"""What LIBERO's scenes and objects offer to a task file, so that a file can be checked with no assets and no build.

LIBERO's version and its assets are pinned, and a test compares these tables with them.
"""

from typing import NamedTuple


class Arena(NamedTuple):
    """One of LIBERO's scenes, which a task file names as its problem.

    Attributes:
        surface: The name of its table or floor.
        surface_kind: The kind that a file declares it as.
        height: The height of that surface, in metres.
        extent: The (x_min, y_min, x_max, y_max) of the surface, in the coordinates of a region's ranges.
    """

    surface: str
    surface_kind: str
    height: float
    extent: tuple[float, float, float, float]


ARENAS = {
    "libero_tabletop_manipulation": Arena("main_table", "table", 0.9, (-0.5, -0.6, 0.5, 0.6)),
    "libero_kitchen_tabletop_manipulation": Arena("kitchen_table", "kitchen_table", 0.9, (-0.5, -0.6, 0.5, 0.6)),
    "libero_living_room_tabletop_manipulation": Arena(
        "living_room_table", "living_room_table", 0.437, (-0.83, -0.82, 0.34, 0.9)
    ),
    "libero_study_tabletop_manipulation": Arena("study_table", "study_table", 0.885, (-0.49, -1.39, 0.89, 1.39)),
    "libero_coffee_table_manipulation": Arena("coffee_table", "coffee_table", 0.424, (-0.35, -0.74, 0.35, 0.86)),
    "libero_floor_manipulation": Arena("floor", "floor", 0.0, (-1000, -1000, 1000, 1000)),
}
"""Each scene by its problem's name."""


class KindFacts(NamedTuple):
    """What a task file may do with one kind of object.

    Attributes:
        regions: The boxes that its model names, on or in which another object can be.
        drawers: Those of its regions that open and close by themselves.
        predicates: The predicates that its joints answer to.
        joints: The number of its hinges and sliding joints.
        can_be_fixture: Whether it may be listed under `:fixtures`.
        can_be_object: Whether it may be listed under `:objects`.
    """

    regions: tuple[str, ...] = ()
    drawers: tuple[str, ...] = ()
    predicates: tuple[str, ...] = ()
    joints: int = 0
    can_be_fixture: bool = True
    can_be_object: bool = True


_LEVELS = ("top_region", "middle_region", "bottom_region")
_OPENS = ("open", "close")
_ALWAYS_MOVABLE = (
    "akita_black_bowl", "alphabet_soup", "bbq_sauce", "butter", "chefmate_8_frypan", "chocolate_pudding", "cookies",
    "cream_cheese", "glazed_rim_porcelain_ramekin", "ketchup", "macaroni_and_cheese", "milk", "new_salad_dressing",
    "orange_juice", "plate", "popcorn", "salad_dressing", "tomato_sauce", "white_bowl",
)  # fmt: skip
_PLAIN = (
    "black_book", "moka_pot", "porcelain_mug", "rack", "red_coffee_mug", "white_yellow_mug", "wine_bottle",
    "yellow_book",
)  # fmt: skip

STOCK_KINDS = {
    **dict.fromkeys(_ALWAYS_MOVABLE, KindFacts(can_be_fixture=False)),
    **dict.fromkeys(_PLAIN, KindFacts()),
    **dict.fromkeys(("faucet", "slide_cabinet", "window"), KindFacts(joints=1)),
    **dict.fromkeys(("white_cabinet", "wooden_cabinet"), KindFacts(("top_side", *_LEVELS), _LEVELS, _OPENS, 3)),
    "basin_faucet": KindFacts(joints=1, can_be_object=False),
    "basket": KindFacts(("contain_region",), can_be_fixture=False),
    "bowl_drainer": KindFacts(("left_region", "right_region")),
    "desk_caddy": KindFacts(tuple(f"{side}_contain_region" for side in ("left", "right", "front", "back"))),
    "dining_set_group": KindFacts(("center_region",)),
    "flat_stove": KindFacts(("cook_region",), (), ("turnon", "turnoff"), 1),
    "microwave": KindFacts(("top_side", "heating_region"), (), _OPENS, 1),
    "short_cabinet": KindFacts(_LEVELS, _LEVELS, _OPENS, 3),
    "short_fridge": KindFacts(("upper_region", "middle_region", "lower_region"), (), _OPENS, 1),
    "white_storage_box": KindFacts(("top_side", "bottom_side", "left_side", "right_side")),
    "wine_rack": KindFacts(("top_region",)),
    "wooden_shelf": KindFacts(("top_side", *_LEVELS)),
    "wooden_tray": KindFacts(("contain_region",)),
    "wooden_two_layer_shelf": KindFacts(("top_side", "top_region", "bottom_region")),
}
"""Each kind of object for which LIBERO ships a model."""

SPARE_KINDS = (
    "ketchup", "milk", "orange_juice", "alphabet_soup", "tomato_sauce", "bbq_sauce", "butter", "chocolate_pudding",
    "cookies", "cream_cheese", "salad_dressing", "macaroni_and_cheese", "popcorn",
)  # fmt: skip
"""The kinds of object that a shift may add to a scene."""
