"""Where on the table there is room for something."""

from collections.abc import Collection, Iterator

import numpy as np

from vlashift.core.box import Box
from vlashift.core.scene import Scene

CLEARANCE = 0.015
FINGER_ROOM = 0.035
HAND_ROOM = 0.07
TALL = 0.09
"""Above this height a neighbour is in the way of the hand, and not only of its fingers."""


class Table:
    """The footprints of a scene, for trying places without touching the simulator."""

    def __init__(self, scene: Scene) -> None:
        self.workspace, self.goals = scene.workspace, scene.goals
        named = {scene.task.owner(name) for goal in scene.goals for name in (goal.object, goal.target) if name}
        self.boxes = {name: scene.reach_of(name) if name in named else scene.box(name) for name in scene.things}
        self.areas = {name: scene.box(name) for name in named if name not in scene.task.things}
        self.needed = {name for name in named if name not in scene.things or scene.things[name].movable}
        self._fixed = {name for name, thing in scene.things.items() if not thing.movable}

    def spots(self, rng: np.random.Generator, box: Box, within: float = np.inf, tries: int = 200) -> Iterator[Box]:
        """The box at random places in the workspace, up to `within` from where it is along each axis."""
        centre = box.centre[:2]
        low, high = (
            np.maximum(self.workspace.low[:2], centre - within),
            np.minimum(self.workspace.high[:2], centre + within),
        )
        for point in rng.uniform(low, high, (tries, 2)) if (low < high).all() else ():
            yield box.moved(np.append(point - centre, 0))

    def is_free(self, box: Box) -> bool:
        return all(box.gap(other) > CLEARANCE for other in self.boxes.values())

    def has_room(self, name: str, box: Box, ignoring: Collection[str] = ()) -> bool:
        """Whether `name` can stand there, with room for the hand and no push blocked."""
        others = {other: it for other, it in (self.boxes | self.areas).items() if other not in (name, *ignoring)}
        if any(box.gap(it) < self._clearance(name, box, other, it) for other, it in others.items()):
            return False
        for goal in (goal for goal in self.goals if goal.skill == "push" and goal.object in self.boxes):
            boxes = others | {name: box}
            start, end = boxes.get(goal.object), boxes.get(goal.target or "")
            if start and end:
                # Something small may be shoved aside, as stock's cream cheese is, but nothing is put in the way.
                blockers = [box] if name not in (goal.object, goal.target) else self._unyielding(goal.object)
                if not path_is_clear(start, end.centre, blockers):
                    return False
        return True

    def _unyielding(self, pushed: str) -> list[Box]:
        boxes = self.boxes.items()
        return [box for name, box in boxes if name != pushed and (name in self._fixed or box.half_size[2] > 0.015)]

    def _clearance(self, name: str, box: Box, other: str, other_box: Box) -> float:
        room = CLEARANCE
        for needed, neighbour in ((name, other_box), (other, box)):
            if needed in self.needed:
                room = max(room, HAND_ROOM if neighbour.high[2] > self.workspace.low[2] + TALL else FINGER_ROOM)
        return CLEARANCE if {name, other} & self.areas.keys() and room == FINGER_ROOM else room


def path_is_clear(start: Box, end: np.ndarray, blockers: Collection[Box]) -> bool:
    swept = (start.moved(share * (end - start.centre)) for share in np.linspace(0.3, 1, 6))
    # A round object's box overstates it, hence the slack.
    return all(place.gap(blocker) > -0.01 for place in swept for blocker in blockers)
