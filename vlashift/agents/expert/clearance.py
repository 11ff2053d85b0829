"""Chooses travel heights and grasps that keep the hand clear of other objects. Lengths are in metres."""

from typing import NamedTuple

import numpy as np

from vlashift.agents.expert.motions import DEFAULT_HEADING, HORIZONTAL, UP, heading_vector
from vlashift.core.box import Box
from vlashift.core.scene import HAND, Scene

BOWL_RIM_RADIUS = 0.048
BOWL_GRASP_DEPTH = 0.022
MAX_GRASP_DEPTH = 0.025
"""The fingers reach no further than this below an object's top."""
MAX_GRASP_WIDTH = 0.07
ROUND_ASPECT_RATIO = 1.2
"""An object is round if its greatest width is under this many times its least."""
AMPLE_CLEARANCE = 0.06
"""A grasp is no better for having more room than this."""
TURN_PENALTY = 0.005
"""Each radian that the hand turns from its default heading costs a grasp this much clearance."""


class Grasp(NamedTuple):
    """A grasp from above.

    Attributes:
        point: Where the hand closes, in the world frame.
        heading: The direction from one finger to the other, in radians from +x.
    """

    point: np.ndarray
    heading: float


def safe_height(scene: Scene, moved: str, destination: np.ndarray) -> float:
    """Return a world z that clears every object near the straight path to a destination.

    Args:
        scene: The scene.
        moved: The name of the object that is carried, or `HAND`.
        destination: The world position where the path ends.
    """
    path = np.linspace(scene.position(moved), destination, 8)
    radius = 0.04 if moved == HAND else scene.box(moved).half_size[:2].max() + 0.02
    highest = scene.workspace.low[2] + 0.02
    for obstacle in _obstacles(scene, moved):
        if any(obstacle.distance(np.append(point[:2], obstacle.centre[2])) < radius for point in path):
            highest = max(highest, obstacle.high[2])
    return highest + 0.04


def best_grasp(scene: Scene, name: str, destination: np.ndarray) -> Grasp:
    """Return the grasp that leaves the hand most room, both where it picks and where it places.

    A bowl is held by its rim, and any other object across its middle.

    Args:
        scene: The scene.
        name: The object to grasp.
        destination: The world position that it will be carried to.
    """
    box = scene.box(name)
    if "bowl" in scene.things[name].kind:
        radius = BOWL_RIM_RADIUS
        depth = BOWL_GRASP_DEPTH
    else:
        radius = 0.0
        depth = min(box.half_size[2], MAX_GRASP_DEPTH)
    centre = np.append(box.centre[:2], box.high[2] - depth)
    candidates = [
        Grasp(centre + side * radius * heading_vector(heading), heading)
        for heading in _grasp_headings(scene, name)
        for side in (1, -1)
    ]
    displacement = (destination - centre) * HORIZONTAL
    obstacles = _obstacles(scene, name)
    return max(candidates, key=lambda grasp: _score_grasp(grasp, displacement, obstacles))


def _obstacles(scene: Scene, moved: str) -> list[Box]:
    """Return the box of every object but the one that is moved."""
    return [scene.box(name) for name in scene.things if name != moved]


def _score_grasp(grasp: Grasp, displacement: np.ndarray, obstacles: list[Box]) -> float:
    """Return the hand's clearance at the pick and at the place, less a small penalty for turning."""
    across = heading_vector(grasp.heading)
    palm_at_pick = [grasp.point + 0.06 * UP + offset * across for offset in (-0.1, -0.05, 0, 0.05, 0.1)]
    palm_at_place = [point + displacement for point in palm_at_pick]
    open_fingers = [grasp.point + offset * across for offset in (-0.05, 0.05)]
    outline = palm_at_pick + palm_at_place + open_fingers
    distances = [obstacle.distance(point) for obstacle in obstacles for point in outline]
    clearance = min([AMPLE_CLEARANCE, *distances])
    return clearance - TURN_PENALTY * abs(grasp.heading - DEFAULT_HEADING)


def _grasp_headings(scene: Scene, name: str) -> np.ndarray:
    """Return a spread of headings for a round object, and otherwise those square to a side that the fingers span."""
    headings = np.radians(np.arange(0, 180, 3))
    widths = np.array([scene.width(name, heading_vector(heading)) for heading in headings])
    narrowest = widths.min()
    if widths.max() < ROUND_ASPECT_RATIO * narrowest:
        return DEFAULT_HEADING + np.radians([0, -30, 30, -60, 60])
    quarter_turn = len(headings) // 2
    sides = (widths.argmin() + np.array([0, quarter_turn])) % len(headings)
    widest_allowed = max(narrowest, min(MAX_GRASP_WIDTH, ROUND_ASPECT_RATIO * narrowest))
    return headings[sides[widths[sides] <= widest_allowed]]
