"""The shift that rearranges the objects, and the planner that finds places for them."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import gymnasium as gym
import numpy as np

from vlashift.core.box import Box
from vlashift.core.condition import ShiftTraits
from vlashift.core.scene import HAND, Scene
from vlashift.language.clauses import parse_clauses
from vlashift.language.references import Arrangement, objects_named_by, resolve_reference
from vlashift.wrappers.placement import CLEARANCE, TableLayout, names_in_goals
from vlashift.wrappers.shift import SceneShift, round_for_record

MAX_DISTANCE = 0.6
"""The furthest that an object moves along x or y at severity 1, in metres."""
MIN_DISTANCE_SHARE = 0.4
"""An object that must move goes at least this share of the greatest distance."""
STRICT_ATTEMPTS = 80
RELAXED_ATTEMPTS = 20
PLACES_PER_GROUP = 60
"""The number of random places that one attempt draws for each group."""
MIN_PUSH_DISTANCE = 0.21
"""An object that is to be pushed starts more than this many metres from its target."""
HAND_CLEARANCE = 0.12
"""No object is moved to within this many metres of the hand, unless it was nearer before."""
MAX_BEHIND_WORKSPACE = 0.2
"""The robot stands further than this many metres behind the workspace."""


class SpreadObjects(SceneShift):
    """Move the objects by up to 60 cm and turn them by up to 90 degrees, while the instruction keeps its meaning.

    A stack moves as one, and a goal such as "left of the plate" moves with its landmark. Furniture that the task needs
    slides too, and other furniture stays. For each name that moved, the info holds its new x and y in metres, and its
    turn in radians.

    Args:
        env: An environment that has a `Scene`.
        severity: The share of the greatest distance and turn that is allowed, from 0 to 1.

    Example:
        >>> import gymnasium as gym
        >>> from vlashift.wrappers import SpreadObjects
        >>> env = SpreadObjects(gym.make("vlashift/Robosuite-v0", cameras=[]), severity=0.5)
        >>> obs, info = env.reset(seed=0)
        >>> x, y, yaw = info["shifts"]["layout"]["cube"]
        >>> round(x, 2), round(y, 2)
        (-0.06, -0.09)
    """

    name = "layout"
    traits = ShiftTraits(order=20, changes_physics=True, is_stored_in_state=True, spreads_objects=True)

    def __init__(self, env: gym.Env, severity: float = 0.5) -> None:
        super().__init__(env, severity=severity)

    def edit(self, scene: Scene) -> None:
        """Plan a new layout, move the objects there and let them settle."""
        if not self.severity:
            return
        attempts = _LayoutPlanner(scene, self.rng, self.severity).attempts()
        plan = next(plan for plan in attempts if plan is not None)
        for name, (offset, yaw) in plan.items():
            scene.move(name, offset, yaw)
            self.drawn[name] = round_for_record([*scene.position(name)[:2], yaw])
        scene.settle()


class _Move(NamedTuple):
    """An offset in metres in the world frame, and a turn about the vertical in radians."""

    offset: np.ndarray
    yaw: float


_Plan = dict[str, _Move]
"""The move of each object or area that does not stay where it is."""


class _LayoutPlanner:
    """Plans on boxes alone: it clears the table and puts the groups back one by one, those of the task first."""

    def __init__(self, scene: Scene, rng: np.random.Generator, severity: float) -> None:
        self._scene = scene
        self._rng = rng
        self._severity = severity
        self._start = Arrangement.of(scene)
        self._table = TableLayout(scene)
        self._noun_phrases = [
            phrase for clause in parse_clauses(scene.instruction) for phrase in (clause.object, clause.target)
        ]
        self._groups = _find_groups(scene)
        self._start_boxes = dict(self._table.boxes)
        self._turned_boxes = dict(self._table.boxes)
        self._yaws: dict[str, float] = {}
        self._draw_yaws()

    def _draw_yaws(self) -> None:
        """Draw a turn for each object that stands alone, and measure its box when it is so turned."""
        scene = self._scene
        # LIBERO's test for "in" holds only for a container that is square to the table.
        targets = {scene.task.owner(goal.target or "") for goal in scene.goals}
        for name, *companions in self._groups:
            if not companions and scene.things[name].movable and name not in targets:
                yaw = self._severity * self._rng.uniform(-np.pi / 2, np.pi / 2)
                self._yaws[name] = yaw
                scene.move(name, np.zeros(3), yaw)
                self._turned_boxes[name] = scene.box(name)
                scene.move(name, np.zeros(3), -yaw)

    def attempts(self) -> Iterator[_Plan | None]:
        """Yield one plan after another, or None for a dead end.

        At first the task's objects must move. Then they may stay, and the allowed distance shrinks. In the last
        attempt it is 0, so that everything stays, which always works.
        """
        max_distance = MAX_DISTANCE * self._severity
        for _ in range(STRICT_ATTEMPTS):
            yield self._plan(max_distance, task_objects_must_move=True)
        for distance in np.linspace(max_distance, 0, RELAXED_ATTEMPTS):
            yield self._plan(distance, task_objects_must_move=False)

    def _plan(self, max_distance: float, task_objects_must_move: bool) -> _Plan | None:
        """Try once to find a new place for each group, those that the task needs first. Return None at a dead end."""
        table = self._table
        grouped = set(chain(*self._groups))
        table.boxes = {name: box for name, box in self._start_boxes.items() if name not in grouped}
        shuffled = [self._groups[index] for index in self._rng.permutation(len(self._groups))]
        plan: _Plan = {}
        for group in sorted(shuffled, key=self._is_needed, reverse=True):
            must_move = task_objects_must_move and self._scene.things[group[0]].movable and self._is_needed(group)
            min_distance = MIN_DISTANCE_SHARE * max_distance if must_move else 0
            for offset in self._sample_offsets(group, min_distance, max_distance):
                boxes = {name: self._turned_boxes[name].moved(offset) for name in group}
                trial = plan | {name: _Move(offset, self._yaws.get(name, 0.0)) for name in group}
                if table.has_room(boxes) and self._keeps_the_task(group, trial):
                    plan = trial
                    break
            else:
                boxes = {name: self._start_boxes[name] for name in group}
                if must_move or not self._can_stay(boxes, plan):
                    return None
            table.boxes |= boxes
        return plan

    def _is_needed(self, group: list[str]) -> bool:
        """Say whether a group holds an object that the task needs."""
        return not self._table.needed.isdisjoint(group)

    def _can_stay(self, group_boxes: dict[str, Box], plan: _Plan) -> bool:
        """Say whether a group can keep its old place, among the objects that have moved."""
        if not plan:
            return True
        table = self._table
        if any(box.gap(table.boxes[moved]) < CLEARANCE for box in group_boxes.values() for moved in plan):
            return False
        return table.leaves_pushes_clear(group_boxes) and self._keeps_the_task(list(group_boxes), plan)

    def _sample_offsets(self, group: list[str], min_distance: float, max_distance: float) -> list[np.ndarray]:
        """Draw offsets that keep a group within reach and in view."""
        point = self._point_to_reach(group)
        count = PLACES_PER_GROUP if max_distance else 0
        places = self._table.sample_places(self._rng, Box(point, point), max_distance, count)
        offsets = [place.low - point for place in places]
        return [offset for offset in offsets if np.linalg.norm(offset) >= min_distance]

    def _point_to_reach(self, group: list[str]) -> np.ndarray:
        """Return where the hand must go in a group: a goal's target, a drawer or knob, or else its first object."""
        scene = self._scene
        for goal in scene.goals:
            if scene.task.owner(goal.target or "") in group:
                return scene.position(goal.target or "")
            if scene.task.owner(goal.object) in group and goal.skill not in ("put", "push", "lift"):
                return scene.box(scene.moving_part(goal)).centre
        return scene.position(group[0])

    def _keeps_the_task(self, group: list[str], plan: _Plan) -> bool:
        """Say whether, with this group back on the table, the task can still be done and still means the same."""
        placed = [*self._table.boxes, *group]
        before = {name: self._start.boxes.get(name, self._start_boxes[name]) for name in placed}
        after = dict(before)
        for name, (offset, yaw) in plan.items():
            box = self._turned_boxes[name] if yaw else before[name]
            after[name] = box.moved(offset)
        return (
            self._is_clear_of_robot(before[group[0]], after[group[0]])
            and self._are_pushes_long_enough(after)
            and self._keeps_references(before, after)
        )

    def _is_clear_of_robot(self, old_box: Box, new_box: Box) -> bool:
        """Say whether a new place keeps clear of the hand and the robot's base, or is no worse than the old one."""
        hand = self._scene.position(HAND)
        min_distance = min(old_box.distance(hand), HAND_CLEARANCE)
        min_x = min(old_box.low[0], self._table.workspace.low[0] - MAX_BEHIND_WORKSPACE)
        return new_box.distance(hand) >= min_distance and new_box.low[0] >= min_x

    def _are_pushes_long_enough(self, boxes: dict[str, Box]) -> bool:
        """Say whether each object to be pushed would still start far enough from its target."""
        return all(
            np.linalg.norm(boxes[goal.object].centre - boxes[goal.target].centre) > MIN_PUSH_DISTANCE
            for goal in self._scene.goals
            if goal.skill == "push" and goal.object in boxes and goal.target in boxes
        )

    def _keeps_references(self, before: dict[str, Box], after: dict[str, Box]) -> bool:
        """Say whether each phrase, such as "the bowl next to the plate", picks out the same objects as before."""
        objects = {name: scene_object for name, scene_object in self._scene.things.items() if name in before}
        return all(
            resolve_reference(phrase, Arrangement(objects, after))
            == resolve_reference(phrase, Arrangement(objects, before))
            for phrase in self._noun_phrases
        )


def _are_stacked(scene: Scene, name: str, other: str) -> bool:
    """Say whether two objects touch, with one above the other."""
    if not scene.touching(name, other):
        return False
    box = scene.box(name)
    other_box = scene.box(other)
    return box.covers(other_box.centre) or other_box.covers(box.centre)


def _find_stacks(scene: Scene) -> list[list[str]]:
    """Sort the objects into stacks, each with any furniture first. An object that stands alone is a stack of one."""
    stacks: list[list[str]] = []
    for name in scene.things:
        joined = [stack for stack in stacks if any(_are_stacked(scene, name, other) for other in stack)]
        stacks = [stack for stack in stacks if stack not in joined]
        stacks.append(sorted([name, *chain(*joined)], key=lambda member: scene.things[member].movable))
    return stacks


def _find_groups(scene: Scene) -> list[list[str]]:
    """Return the groups that may move, each as one: a stack, and the goal's area if the stack is its landmark."""
    needed = names_in_goals(scene)
    areas = sorted(needed - scene.task.things.keys())
    clauses = parse_clauses(scene.instruction)
    landmark_phrases = [clause.target for clause in clauses if clause.relation.startswith("to the")]
    landmarks = {name for phrase in landmark_phrases for name in objects_named_by(phrase, scene.things)}
    anchored = set(scene.task.anchored)
    # Where it is unclear which landmark an area belongs to, neither moves.
    if len(landmarks) != 1 or len(areas) != 1:
        anchored |= landmarks

    groups = []
    for stack in _find_stacks(scene):
        is_unneeded_furniture = not scene.things[stack[0]].movable and (needed | landmarks).isdisjoint(stack)
        if anchored.isdisjoint(stack) and not is_unneeded_furniture:
            groups.append(stack + areas if landmarks.intersection(stack) else stack)
    return groups
