"""Slides a flat object over the table, by pressing the closed fingers on it and dragging."""

import numpy as np

from vlashift.agents.expert.hand import CLOSED, Hand, obstacles_in
from vlashift.agents.expert.planning.poses import (
    HORIZONTAL,
    UP,
    angle,
    make_pose,
    shifted,
    turn_matrix,
    unit,
)
from vlashift.agents.expert.planning.reach import strain
from vlashift.agents.expert.planning.search import crowding
from vlashift.agents.expert.skills.grasping import ENTRY_LENGTHS, PATIENCE
from vlashift.core.scene import HAND, Scene
from vlashift.core.task import Goal

ARRIVED = 0.012
LEANS = (0.0, 0.2, 0.4)
"""Leaning the way it goes keeps the wrist off whatever stands behind the object."""
POINTING_DOWN = np.diag([1.0, -1.0, -1.0])


def can_slide(scene: Scene, goal: Goal) -> bool:
    """Say whether an object is too flat to topple when it is dragged, and lies level with its target."""
    box = scene.box(goal.object)
    is_level = goal.target not in scene.things and abs(scene.box(goal.target or "").low[2] - box.low[2]) < 0.04
    return bool(is_level and box.half_size[2] < 0.7 * box.half_size[:2].min())


class Push:
    """Works on a goal to push an object.

    Args:
        scene: The scene.
        hand: The hand.
        goal: The goal.
    """

    def __init__(self, scene: Scene, hand: Hand, goal: Goal) -> None:
        self._scene = scene
        self._hand = hand
        self._goal = goal
        self._rotation: np.ndarray | None = None
        self._is_dragging = False
        self._press_depth = 0.004
        self._last_positions: np.ndarray | None = None

    def act(self) -> np.ndarray | None:
        """Return the next action, or None once the object is there and the hand should let it be."""
        scene = self._scene
        hand = self._hand
        name = self._goal.object
        box = scene.box(name)
        offset = (scene.position(self._goal.target or "") - box.centre) * HORIZONTAL
        remaining = float(np.linalg.norm(offset))
        if remaining < ARRIVED:
            return None
        direction = unit(offset)
        if self._rotation is None or hand.stalled_steps > 2 * PATIENCE:
            self._rotation = self._choose_rotation(direction)
            self._is_dragging = False
            hand.forget_path()

        tip = hand.pose[:3, 3] + hand.gripper.tip_depth * hand.pose[:3, 2]
        to_middle = (box.centre - tip) * HORIZONTAL
        # The fingers skid forward a little. They start again from the middle before they can tip the object.
        is_over = np.linalg.norm(to_middle) < (0.9 if self._is_dragging else 0.5) * box.half_size[:2].min()
        is_down = tip[2] < box.high[2] + 0.01 if self._is_dragging else scene.touching(HAND, name)
        was_dragging = self._is_dragging
        self._is_dragging = bool(is_over and is_down and hand.gap < 0.02)
        if not self._is_dragging:
            self._last_positions = None
            if was_dragging:
                hand.forget_path()
            goal = self._pressing_poses(self._rotation[None])[0]
            return hand.reach(shifted(goal, -0.004 * UP), np.outer(ENTRY_LENGTHS, UP), 0.0)

        self._adapt_pressure(np.array([tip, box.centre]), direction)
        sideways = to_middle - to_middle @ direction * direction
        step = min(remaining + 0.015, 0.03) * direction + 0.5 * sideways - self._press_depth * UP
        return hand.toward(make_pose(self._rotation, hand.pose[:3, 3] + step), CLOSED)

    def _pressing_poses(self, rotations: np.ndarray) -> np.ndarray:
        """Return the poses in which the closed fingers rest on the object's middle, for some orientations."""
        gripper = self._hand.gripper
        box = self._scene.box(self._goal.object)
        poses = make_pose(rotations, np.append(box.centre[:2], box.low[2]) - gripper.tip_depth * rotations[..., 2])
        rise, _ = self._hand.body(0.0).free_range(poses, self._scene.geometry.shapes(self._goal.object), 0.2 * UP, 0.0)
        return shifted(poses, rise[:, None] * UP)

    def _choose_rotation(self, direction: np.ndarray) -> np.ndarray:
        """Return the hand's orientation that needs least turning, and keeps the hand and the arm clear."""
        scene = self._scene
        headings = turn_matrix(np.arange(12)[:, None] * np.pi / 6 * UP) @ POINTING_DOWN
        leans = turn_matrix(np.outer(LEANS, np.cross(UP, direction)))
        starts = self._pressing_poses((leans[:, None] @ headings).reshape(-1, 3, 3))
        offset = (scene.position(self._goal.target or "") - scene.position(self._goal.object)) * HORIZONTAL
        routes = shifted(starts[:, None], np.outer((0, 0.5, 1), offset) + 0.02 * UP)
        obstacles = obstacles_in(scene, self._goal.object)
        clearances = self._hand.body(0.0).clearance(routes, obstacles, 0.02)
        costs = 8 * angle(self._hand.pose, starts) + strain(scene.geometry.arm(), routes, obstacles)
        return starts[(costs + crowding(clearances, 0.02) @ (10, 1, 1)).argmin(), :3, :3]

    def _adapt_pressure(self, positions: np.ndarray, direction: np.ndarray) -> None:
        """Press more lightly if the object is pinned, and more firmly if the fingers skid. Arms differ in this."""
        if self._last_positions is not None:
            hand_progress, object_progress = (positions - self._last_positions) @ direction
            if hand_progress < 0.002:
                self._press_depth -= 0.002
            elif object_progress < 0.7 * hand_progress:
                self._press_depth += 0.002
            self._press_depth = np.clip(self._press_depth, -0.015, 0.025)
        self._last_positions = positions
