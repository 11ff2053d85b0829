"""AbsVLA's milestone score: 0.3, 0.5 and 0.7 for the milestones on the way to a goal, and 1.0 for success alone."""

from collections.abc import Callable

import numpy as np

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
        "move-to": lambda: _is_hand_near(scene, part),
        "touch": lambda: scene.touching(HAND, part),
        "move": lambda: scene.travel_left(goal) < TRAVEL_LEFT_FRACTION * start_travel,
    }


def _object_ladder(scene: Scene, goal: Goal) -> Ladder:
    """Build the milestones for lifting, pushing or putting an object."""
    name = goal.object
    target = goal.target or ""
    start = scene.position(name)

    def distance_to_target(position: np.ndarray) -> float:
        return float(np.linalg.norm((scene.position(target) - position)[:2]))

    def is_hand_near() -> bool:
        return _is_hand_near(scene, name)

    def is_picked_up() -> bool:
        return scene.position(name)[2] > start[2] + LIFT_HEIGHT and scene.grasping(name)

    def has_approached() -> bool:
        return distance_to_target(scene.position(name)) < distance_to_target(start) - APPROACH_DISTANCE

    def is_at_edge() -> bool:
        # Neighbours can start with their edges together, so the object must also have come closer.
        return has_approached() and scene.box(name).gap(scene.box(target)) < EDGE_GAP

    if goal.skill == "lift":
        return {"move-to": is_hand_near, "grasp": lambda: scene.grasping(name), "pick-up": is_picked_up}
    if goal.skill == "push":
        return {"move-to": is_hand_near, "touch": lambda: scene.touching(HAND, name), "push": has_approached}
    return {"move-to": is_hand_near, "pick-up": is_picked_up, "edge": is_at_edge}


def _is_hand_near(scene: Scene, name: str) -> bool:
    """Say whether the hand is within `NEAR_DISTANCE` of an object's box."""
    return scene.box(name).distance(scene.position(HAND)) < NEAR_DISTANCE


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
        self._ladders = {goal: list(ladder(scene, goal).items()) for goal in open_goals}
        self._reached_counts = dict.fromkeys(self._ladders, 0)

    def update(self, success: bool) -> None:
        """Score the scene after a control step.

        Args:
            success: Whether the task is done, which alone scores 1.
        """
        if success:
            self.best = 1.0
        elif self._ladders:
            mean = sum(map(self._advance_and_score, self._ladders)) / len(self._ladders)
            self.best = max(self.best, round(min(mean, MAX_SCORE_WITHOUT_SUCCESS), 6))

    @property
    def stage(self) -> str:
        """The name of the last milestone reached on the first goal that is still open, or `start` or `success`."""
        if self.best == 1:
            return "success"
        for goal, milestones in self._ladders.items():
            if self._is_finished_subgoal(goal):
                continue
            reached = self._reached_counts[goal]
            if not reached:
                return "start"
            name, _ = milestones[reached - 1]
            return name
        return "start"

    def _advance_and_score(self, goal: Goal) -> float:
        """Count each of a goal's next milestones that holds, and return the goal's score."""
        reached = self._reached_counts[goal]
        for _, holds in self._ladders[goal][reached:]:
            if not holds():
                break
            reached += 1
        self._reached_counts[goal] = reached
        if self._is_finished_subgoal(goal):
            return 1.0
        return MILESTONE_SCORES[reached - 1] if reached else 0.0

    def _is_finished_subgoal(self, goal: Goal) -> bool:
        """Return whether a goal is one of several, and holds."""
        return len(self._ladders) > 1 and self._scene.holds(goal)


def _needs_removed_object(scene: Scene, goal: Goal) -> bool:
    """Say whether a goal is about an object that a shift took out of the scene."""
    removed = scene.task.things.keys() - scene.things.keys()
    return any(scene.task.owner(name) in removed for name in (goal.object, goal.target) if name)
