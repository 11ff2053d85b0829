"""AbsVLA's milestone score: 0.3, 0.5 and 0.7 for the milestones on the way to a goal, and 1.0 for success alone."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from vlashift.core.scene import HAND, Scene
from vlashift.core.task import Goal

MILESTONE_SCORES = (0.3, 0.5, 0.7)
"""The score for reaching each of a goal's three milestones."""
MAX_SCORE_WITHOUT_SUCCESS = 0.9

NEAR_DISTANCE = 0.04
"""The hand is near an object within this many metres of the object's bounding box."""
LIFT_HEIGHT = 0.01
"""A grasped object is picked up once it has risen by this many metres."""
APPROACH_DISTANCE = 0.02
"""An object has approached its target once it is this many metres closer, seen from above."""
EDGE_GAP = 0.01
"""An object is at its target's edge when their footprints are less than this many metres apart."""
TRAVEL_LEFT_FRACTION = 0.75
"""A drawer, door or knob has moved once less than this fraction of its travel is left."""

Ladder = dict[str, Callable[[], bool]]
"""A goal's milestones in order. Each name maps to a test of whether that milestone holds at present."""


def ladder(scene: Scene, goal: Goal) -> Ladder:
    """Build the three milestones on the way to a goal, earliest first.

    Args:
        scene: The scene that the tests read. Progress is measured from its state at this call.
        goal: One of the scene's goals.
    """
    if goal.skill in ("put", "push", "lift"):
        return _object_ladder(scene, goal)
    return _joint_ladder(scene, goal)


def _joint_ladder(scene: Scene, goal: Goal) -> Ladder:
    """Build the milestones for opening, closing or turning a drawer, door or knob."""
    part = scene.moving_part(goal)
    start_travel = scene.travel_left(goal)
    return {
        "move-to": _hand_near_test(scene, part),
        "touch": lambda: scene.touching(HAND, part),
        "move": lambda: scene.travel_left(goal) < TRAVEL_LEFT_FRACTION * start_travel,
    }


def _object_ladder(scene: Scene, goal: Goal) -> Ladder:
    """Build the milestones for lifting, pushing or putting an object."""
    name = goal.object
    target = goal.target or ""
    start_x, start_y, start_z = scene.position(name).tolist()
    is_hand_near = _hand_near_test(scene, name)

    def is_picked_up() -> bool:
        return scene.position(name)[2] > start_z + LIFT_HEIGHT and scene.grasping(name)

    def has_approached() -> bool:
        x, y, _ = scene.position(name).tolist()
        target_x, target_y, _ = scene.position(target).tolist()
        start_distance = math.hypot(target_x - start_x, target_y - start_y)
        return math.hypot(target_x - x, target_y - y) < start_distance - APPROACH_DISTANCE

    def is_at_edge() -> bool:
        # Neighbours can start with their edges together, so the object must also have come closer.
        return has_approached() and scene.box(name).gap(scene.box(target)) < EDGE_GAP

    if goal.skill == "lift":
        return {"move-to": is_hand_near, "grasp": lambda: scene.grasping(name), "pick-up": is_picked_up}
    if goal.skill == "push":
        return {"move-to": is_hand_near, "touch": lambda: scene.touching(HAND, name), "push": has_approached}
    return {"move-to": is_hand_near, "pick-up": is_picked_up, "edge": is_at_edge}


def _hand_near_test(scene: Scene, name: str) -> Callable[[], bool]:
    """Return a test of whether the hand is within `NEAR_DISTANCE` of an object's box."""
    # However the object turns, its box stays within this radius of its origin, along each axis.
    swept = scene.reach_of(name).moved(-scene.position(name))
    limit = math.hypot(*map(max, -swept.low, swept.high)) + NEAR_DISTANCE

    def is_hand_near() -> bool:
        hand = scene.position(HAND)
        hand_x, hand_y, hand_z = hand.tolist()
        x, y, z = scene.position(name).tolist()
        # Most steps end here, before the cost of the box.
        if abs(hand_x - x) > limit or abs(hand_y - y) > limit or abs(hand_z - z) > limit:
            return False
        return scene.box(name).distance(hand) < NEAR_DISTANCE

    return is_hand_near


@dataclass
class _Climb:
    """One goal's milestones, with the number of those that are reached and the name of the last."""

    goal: Goal
    milestones: list[tuple[str, Callable[[], bool]]]
    reached: int = 0
    stage: str = "start"


class Milestones:
    """Tracks the best milestone score of one episode.

    A goal's milestones count only in order. With several goals the score is their mean, where a goal that holds counts
    1. A goal earns nothing if it holds from the start, or if its object or target has been removed.

    Args:
        scene: The scene at the start of the episode.

    Attributes:
        best: The best score so far, from 0 to 1.
    """

    def __init__(self, scene: Scene) -> None:
        self.best = 0.0
        self._scene = scene
        open_goals = [goal for goal in scene.goals if not _needs_removed_object(scene, goal) and not scene.holds(goal)]
        self._climbs = [_Climb(goal, list(ladder(scene, goal).items())) for goal in dict.fromkeys(open_goals)]

    def update(self, success: bool) -> None:
        """Score the scene after a control step.

        Args:
            success: Whether the task is done, which alone scores 1.
        """
        if success:
            self.best = 1.0
        elif self._climbs:
            mean = sum(map(self._advance_and_score, self._climbs)) / len(self._climbs)
            if mean > self.best:
                self.best = max(self.best, round(min(mean, MAX_SCORE_WITHOUT_SUCCESS), 6))

    @property
    def stage(self) -> str:
        """The name of the last milestone reached on the first goal that is still open, or `start` or `success`."""
        if self.best == 1:
            return "success"
        for climb in self._climbs:
            if not self._is_finished_subgoal(climb.goal):
                return climb.stage
        return "start"

    def _advance_and_score(self, climb: _Climb) -> float:
        """Count each of a goal's next milestones that holds, and return the goal's score."""
        for name, holds in climb.milestones[climb.reached :]:
            if not holds():
                break
            climb.stage = name
            climb.reached += 1
        if self._is_finished_subgoal(climb.goal):
            return 1.0
        return MILESTONE_SCORES[climb.reached - 1] if climb.reached else 0.0

    def _is_finished_subgoal(self, goal: Goal) -> bool:
        """Return whether a goal is one of several, and holds."""
        return len(self._climbs) > 1 and self._scene.holds(goal)


def _needs_removed_object(scene: Scene, goal: Goal) -> bool:
    """Say whether a goal is about an object that a shift took out of the scene."""
    removed = scene.task.things.keys() - scene.things.keys()
    return any(scene.task.owner(name) in removed for name in (goal.object, goal.target) if name)
