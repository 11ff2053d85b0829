"""Where the hand has room: heights to travel at, and ways to take hold."""

import numpy as np

from vlashift.agents.expert.motions import FLAT, UP, level
from vlashift.core.scene import HAND, Scene

BOWL_RIM = 0.048
WIDEST_GRASP = 0.07
ROUND = 1.2
"""A thing is round if its greatest width is under this many times its least."""


def safe_height(scene: Scene, moved: str, destination: np.ndarray) -> float:
    """A height that clears everything near the straight way there."""
    way = np.linspace(scene.position(moved), destination, 8)
    radius = 0.04 if moved == HAND else scene.box(moved).half_size[:2].max() + 0.02
    tops = [
        box.high[2]
        for box in (scene.box(name) for name in scene.things if name != moved)
        if any(box.distance(np.append(point[:2], box.centre[2])) < radius for point in way)
    ]
    return max([*tops, scene.workspace.low[2] + 0.02]) + 0.04


def best_grasp(scene: Scene, name: str, destination: np.ndarray) -> tuple[np.ndarray, float]:
    """The point and heading that leave the hand most room, both where it picks and where it places."""
    box = scene.box(name)
    rim, depth = (BOWL_RIM, 0.022) if "bowl" in scene.things[name].kind else (0.0, min(box.half_size[2], 0.025))
    centre = np.append(box.centre[:2], box.high[2] - depth)
    carried = (destination - centre) * FLAT
    others = [scene.box(other) for other in scene.things if other != name]

    def room(grasp: tuple[np.ndarray, float]) -> float:
        point, heading = grasp
        outline = [point + 0.06 * UP + reach * level(heading) for reach in (-0.1, -0.05, 0, 0.05, 0.1)]
        outline += [point + carried for point in outline] + [point + reach * level(heading) for reach in (-0.05, 0.05)]
        nearest = min([0.06, *(other.distance(point) for other in others for point in outline)])
        return nearest - 0.005 * abs(heading - np.pi / 2)

    return max(((centre + sign * rim * level(it), it) for it in _headings(scene, name) for sign in (1, -1)), key=room)


def _headings(scene: Scene, name: str) -> np.ndarray:
    """Any for something round; otherwise those square to a side that the fingers can span."""
    headings = np.radians(np.arange(0, 180, 3))
    widths = np.array([scene.width(name, level(heading)) for heading in headings])
    if widths.max() < ROUND * widths.min():
        return np.pi / 2 + np.radians([0, -30, 30, -60, 60])
    sides = (widths.argmin() + np.array([0, len(headings) // 2])) % len(headings)
    return headings[sides[widths[sides] <= max(widths.min(), min(WIDEST_GRASP, ROUND * widths.min()))]]
