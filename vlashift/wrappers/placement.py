"""Where on the table there is room for something."""

from collections.abc import Collection, Iterator
from itertools import product

import numpy as np

from vlashift.core.box import Box
from vlashift.core.scene import Scene
from vlashift.core.task import Goal

CLEARANCE = 0.015
FINGER_ROOM = 0.035
HAND_ROOM = 0.07
TALL = 0.09
"""Above this height a neighbour is in the way of the hand, and not only of its fingers."""


class TableLayout:
    """The footprints of a scene, for trying places without touching the simulator."""

    def __init__(self, scene: Scene) -> None:
        self.workspace, self._pushes = scene.workspace, [goal for goal in scene.goals if goal.skill == "push"]
        self._in_view = scene.in_view
        self.named = {scene.task.owner(name) for goal in scene.goals for name in (goal.object, goal.target) if name}
        self._areas = self.named - scene.task.things.keys()
        self._fixed = {name for name, thing in scene.things.items() if not thing.movable}
        self.boxes = {
            name: scene.reach_of(name) if name in self.named & self._fixed else scene.box(name)
            for name in (*scene.things, *sorted(self._areas))
        }
        # The hand leads a drawer out, and so needs as much room again beyond it.
        opened = {scene.task.owner(goal.target or goal.object) for goal in scene.goals if _needs_a_drawer(goal)}
        cabinets = {name for name in opened & self._fixed if "cabinet" in scene.things[name].kind}
        self._lanes = {name: 2.5 * (self.boxes[name].centre - scene.box(name).centre) for name in cabinets}

    def spots(self, rng: np.random.Generator, box: Box, within: float = np.inf, tries: int = 200) -> Iterator[Box]:
        """The box at random places in view and in reach. With `within`: that near, and no further out than it is."""
        centre, low, high = box.centre[:2], self.workspace.low[:2], self.workspace.high[:2]
        if within < np.inf:
            low, high = low.clip(centre - within, centre), high.clip(centre, centre + within)
        points = np.column_stack([rng.uniform(low, high, (tries, 2)), np.full(tries, box.centre[2])])
        for point in points[self._in_view(points)]:
            yield box.moved(point - box.centre)

    def is_free(self, moved: dict[str, Box]) -> bool:
        """Whether these can stand there, if only just, with no push blocked."""
        pairs = product(moved.values(), (box for name, box in self.boxes.items() if name not in moved))
        return all(box.gap(other) > 0.005 for box, other in pairs) and self.leaves_the_way_clear(moved)

    def has_room(self, moved: dict[str, Box]) -> bool:
        """Whether these can stand there, with what the task needs in sight, room for the hand, and no push blocked."""
        return all(
            other in moved or self._are_apart(name, box, other, other_box)
            for (name, box), (other, other_box) in product(moved.items(), self.boxes.items())
        ) and self.leaves_the_way_clear(moved)

    def leaves_the_way_clear(self, moved: dict[str, Box]) -> bool:
        boxes = self.boxes | moved
        for ends in ((goal.object, goal.target or "") for goal in self._pushes):
            # Something small may be shoved aside, as stock's cream cheese is, but nothing is put in the way.
            blockers = [
                box
                for name, box in (boxes if moved.keys() & ends else moved).items()
                if name not in ends and (name in moved or name in self._fixed or box.half_size[2] > 0.015)
            ]
            if boxes.keys() >= set(ends) and not _path_is_clear(boxes[ends[0]], boxes[ends[1]].centre, blockers):
                return False
        return True

    def _are_apart(self, name: str, box: Box, other: str, other_box: Box) -> bool:
        room = CLEARANCE
        for needed, its_box, neighbour in ((name, box, other_box), (other, other_box, box)):
            is_tall = neighbour.high[2] > self.workspace.low[2] + TALL
            if is_tall and needed in self._lanes and its_box.moved(self._lanes[needed]).gap(neighbour) < HAND_ROOM:
                return False
            if needed in self.named and needed not in self._fixed:
                if _hides(neighbour, its_box.centre):
                    return False
                room = max(room, HAND_ROOM if is_tall else CLEARANCE if {name, other} & self._areas else FINGER_ROOM)
        return box.gap(other_box) >= room


def _needs_a_drawer(goal: Goal) -> bool:
    return goal.skill in ("open", "close") or goal.relation == "in"


def _hides(box: Box, point: np.ndarray) -> bool:
    """From the front camera, which looks down at 35 degrees or more."""
    shadow = 1.4 * (box.high[2] - point[2])
    return bool(box.low[1] < point[1] < box.high[1] and 0 < box.low[0] - point[0] < shadow)


def _path_is_clear(start: Box, end: np.ndarray, blockers: Collection[Box]) -> bool:
    swept = (start.moved(share * (end - start.centre)) for share in np.linspace(0.3, 1, 6))
    # A round object's box overstates it, hence the slack.
    return all(place.gap(blocker) > -0.01 for place in swept for blocker in blockers)
