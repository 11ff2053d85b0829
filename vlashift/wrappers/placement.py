"""Finds where on the table there is room for an object. Lengths are in metres."""

from collections.abc import Collection, Iterator
from itertools import product

import numpy as np

from vlashift.core.box import Box
from vlashift.core.scene import Scene
from vlashift.core.task import Goal

MIN_GAP = 0.005
"""The gap between two objects that only just fit."""
CLEARANCE = 0.015
"""The usual gap between any two objects."""
FINGER_ROOM = 0.035
"""The gap between an object that the task needs and a low neighbour."""
HAND_ROOM = 0.07
"""The gap between an object that the task needs and a tall neighbour."""
TALL_HEIGHT = 0.09
"""Above this height a neighbour is in the way of the hand, and not only of its fingers."""
SMALL_HALF_HEIGHT = 0.015
"""A push may shove aside an object of up to twice this height."""
SHADOW_PER_HEIGHT = 1.4
"""How far an object hides the table behind it from the front camera, which looks down at 35 degrees or more."""
PUSH_OVERLAP = 0.01
"""A pushed box may overlap another by this much, because a round object's box overstates it."""


def names_in_goals(scene: Scene) -> set[str]:
    """Return the objects and areas that the scene's goals name, with each part replaced by its owner."""
    return {scene.task.owner(name) for goal in scene.goals for name in (goal.object, goal.target) if name}


class TableLayout:
    """The boxes of a scene, for trying places without touching the simulator.

    The tests of room take `moved`: the proposed box of each object or area, by name.

    Args:
        scene: The scene, whose present boxes are copied.

    Attributes:
        workspace: The scene's workspace.
        needed: The objects and areas that the goals name.
        boxes: What stands on the table, by name. The caller updates it as it places objects. The box of furniture
            that the task needs covers all that its drawers and doors sweep.
    """

    def __init__(self, scene: Scene) -> None:
        self.workspace = scene.workspace
        self.needed = names_in_goals(scene)
        self._pushes = [goal for goal in scene.goals if goal.skill == "push"]
        self._in_view = scene.in_view
        self._areas = self.needed - scene.task.things.keys()
        self._furniture = {name for name, scene_object in scene.things.items() if not scene_object.movable}
        self.boxes = {
            name: scene.reach_of(name) if name in self.needed & self._furniture else scene.box(name)
            for name in (*scene.things, *sorted(self._areas))
        }
        # The hand leads a drawer out, and so needs as much room again beyond it.
        opened = {scene.task.owner(goal.target or goal.object) for goal in scene.goals if _may_need_a_drawer(goal)}
        cabinets = {name for name in opened & self._furniture if "cabinet" in scene.things[name].kind}
        self._pull_offsets = {name: 2.5 * (self.boxes[name].centre - scene.box(name).centre) for name in cabinets}

    def sample_places(
        self, rng: np.random.Generator, box: Box, max_distance: float = np.inf, count: int = 200
    ) -> Iterator[Box]:
        """Yield a box at random places that are in reach and in view. They need not be free.

        Args:
            rng: The generator to draw from.
            box: The box to move. It keeps its height.
            max_distance: How far it may move along x and along y. With a limit, a box that starts outside the
                workspace may stay outside, but goes no further out.
            count: The number of places to draw, of which those out of view are dropped.
        """
        centre = box.centre[:2]
        low = self.workspace.low[:2]
        high = self.workspace.high[:2]
        if max_distance < np.inf:
            low = low.clip(centre - max_distance, centre)
            high = high.clip(centre, centre + max_distance)
        points = np.column_stack([rng.uniform(low, high, (count, 2)), np.full(count, box.centre[2])])
        for point in points[self._in_view(points)]:
            yield box.moved(point - box.centre)

    def is_free(self, moved: dict[str, Box]) -> bool:
        """Say whether the moved boxes fit, if only just, and block no push."""
        others = [box for name, box in self.boxes.items() if name not in moved]
        are_apart = all(box.gap(other) > MIN_GAP for box, other in product(moved.values(), others))
        return are_apart and self.leaves_pushes_clear(moved)

    def has_room(self, moved: dict[str, Box]) -> bool:
        """Say whether the moved boxes leave room for the hand, hide nothing that the task needs, and block no push."""
        for (name, box), (other, other_box) in product(moved.items(), self.boxes.items()):
            if other not in moved and not self._are_apart(name, box, other, other_box):
                return False
        return self.leaves_pushes_clear(moved)

    def leaves_pushes_clear(self, moved: dict[str, Box]) -> bool:
        """Say whether each object that is to be pushed still has a straight path to its target."""
        boxes = self.boxes | moved
        for goal in self._pushes:
            target = goal.target or ""
            if goal.object not in boxes or target not in boxes:
                continue
            ends = (goal.object, target)
            # A path that stays where it was can be blocked anew only by what moved.
            candidates = boxes if moved.keys() & ends else moved
            # Something small may be shoved aside, as stock's cream cheese is, but nothing is put in the way.
            blockers = [
                box
                for name, box in candidates.items()
                if name not in ends
                and (name in moved or name in self._furniture or box.half_size[2] > SMALL_HALF_HEIGHT)
            ]
            if not _path_is_clear(boxes[goal.object], boxes[target].centre, blockers):
                return False
        return True

    def _are_apart(self, name: str, box: Box, other: str, other_box: Box) -> bool:
        """Say whether each of two neighbours leaves the other the room and the view that it needs."""
        required_gap = CLEARANCE
        for subject, subject_box, neighbour_box in ((name, box, other_box), (other, other_box, box)):
            is_neighbour_tall = neighbour_box.high[2] > self.workspace.low[2] + TALL_HEIGHT
            if is_neighbour_tall and subject in self._pull_offsets:
                pulled_out = subject_box.moved(self._pull_offsets[subject])
                if pulled_out.gap(neighbour_box) < HAND_ROOM:
                    return False
            if subject in self.needed and subject not in self._furniture:
                if _hides(neighbour_box, subject_box.centre):
                    return False
                if is_neighbour_tall:
                    required_gap = max(required_gap, HAND_ROOM)
                elif self._areas.isdisjoint((name, other)):
                    required_gap = max(required_gap, FINGER_ROOM)
        return box.gap(other_box) >= required_gap


def _may_need_a_drawer(goal: Goal) -> bool:
    """Say whether a goal may involve a drawer that is pulled out."""
    return goal.skill in ("open", "close") or goal.relation == "in"


def _hides(box: Box, point: np.ndarray) -> bool:
    """Say whether a box hides a point from the front camera."""
    shadow_length = SHADOW_PER_HEIGHT * (box.high[2] - point[2])
    return bool(box.low[1] < point[1] < box.high[1] and 0 < box.low[0] - point[0] < shadow_length)


def _path_is_clear(start: Box, end: np.ndarray, blockers: Collection[Box]) -> bool:
    """Say whether a box can slide in a straight line until its centre is at `end`."""
    waypoints = (start.moved(share * (end - start.centre)) for share in np.linspace(0.3, 1, 6))
    return all(waypoint.gap(blocker) > -PUSH_OVERLAP for waypoint in waypoints for blocker in blockers)
