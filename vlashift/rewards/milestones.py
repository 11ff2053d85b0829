"""AbsVLA's milestone score: 0.3, 0.5 and 0.7 for the rungs on the way to a goal, and 1.0 for success alone."""

from collections.abc import Callable

import numpy as np

from vlashift.core.scene import HAND, Scene
from vlashift.core.task import Goal

RUNG_SCORES = (0.3, 0.5, 0.7)
MOST_WITHOUT_SUCCESS = 0.9

NEAR = 0.04
LIFTED = 0.01
PUSHED = 0.02
EDGE = 0.01
TRAVEL_LEFT = 0.75

Ladder = dict[str, Callable[[], bool]]


def ladder(scene: Scene, goal: Goal) -> Ladder:
    """The three rungs below a goal, lowest first, measured from the scene as it stands now."""
    name, target = goal.object, goal.target or ""

    def near(part: str) -> bool:
        return scene.box(part).distance(scene.position(HAND)) < NEAR

    if goal.skill not in ("put", "push", "lift"):
        part, travel = scene.moving_part(goal), scene.travel_left(goal)
        return {
            "move-to": lambda: near(part),
            "touch": lambda: scene.touching(HAND, part),
            "move": lambda: scene.travel_left(goal) < TRAVEL_LEFT * travel,
        }

    start = scene.position(name)

    def picked_up() -> bool:
        return scene.position(name)[2] > start[2] + LIFTED and scene.grasping(name)

    def way_left(position: np.ndarray) -> float:
        return float(np.linalg.norm((scene.position(target) - position)[:2]))

    if goal.skill == "lift":
        return {"move-to": lambda: near(name), "grasp": lambda: scene.grasping(name), "pick-up": picked_up}
    if goal.skill == "push":
        return {
            "move-to": lambda: near(name),
            "touch": lambda: scene.touching(HAND, name),
            "push": lambda: way_left(scene.position(name)) < way_left(start) - PUSHED,
        }
    return {
        "move-to": lambda: near(name),
        "pick-up": picked_up,
        # Neighbours can start with their edges together, so the object must also have come closer.
        "edge": lambda: (
            way_left(scene.position(name)) < way_left(start) - PUSHED and scene.box(name).gap(scene.box(target)) < EDGE
        ),
    }


class Milestones:
    """The best score so far in one episode.

    Rungs are climbed in order. With several goals the score is their mean, where a goal that holds counts 1; goals
    that hold from the start earn nothing.
    """

    def __init__(self, scene: Scene) -> None:
        self.best = 0.0
        self._scene = scene
        self._ladders = {
            goal: list(ladder(scene, goal).items())
            for goal in scene.goals
            if all(scene.task.owner(name) not in _absent(scene) for name in (goal.object, goal.target or ""))
            and not scene.holds(goal)
        }
        self._climbed = dict.fromkeys(self._ladders, 0)

    def update(self, success: bool) -> None:
        if success:
            self.best = 1.0
        elif self._ladders:
            mean = sum(map(self._score, self._ladders)) / len(self._ladders)
            self.best = max(self.best, round(min(mean, MOST_WITHOUT_SUCCESS), 6))

    @property
    def stage(self) -> str:
        """The highest rung reached on the first goal that is still open."""
        if self.best == 1:
            return "success"
        for goal, rungs in self._ladders.items():
            if len(self._ladders) == 1 or not self._scene.holds(goal):
                return rungs[self._climbed[goal] - 1][0] if self._climbed[goal] else "start"
        return "start"

    def _score(self, goal: Goal) -> float:
        rungs = self._ladders[goal]
        while self._climbed[goal] < len(rungs) and rungs[self._climbed[goal]][1]():
            self._climbed[goal] += 1
        if len(self._ladders) > 1 and self._scene.holds(goal):
            return 1.0
        return (0.0, *RUNG_SCORES)[self._climbed[goal]]


def _absent(scene: Scene) -> set[str]:
    return scene.task.things.keys() - scene.things.keys()
