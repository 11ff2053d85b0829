"""The shift that replaces the task's target by a rectangle on the table."""

from dataclasses import replace

import gymnasium as gym
import numpy as np

from vlashift.core.box import Box
from vlashift.core.condition import ShiftTraits
from vlashift.core.scene import BACKDROP, HAND, MARK, Scene
from vlashift.core.task import Goal, Task
from vlashift.language.clauses import Clause, parse_clauses
from vlashift.language.references import Arrangement, resolve_reference
from vlashift.wrappers.placement import TableLayout
from vlashift.wrappers.shift import SceneShift, round_for_record
from vlashift.wrappers.wording.subjects import plain_instruction

MOVING_SKILLS = ("put", "push", "lift")
STILL_SPEED = 0.02
"""An object counts as still below this many metres a second."""
MIN_DISTANCE_FROM_OLD_TARGET = 0.09
"""The rectangle lies further than this many metres from the old target, so heading there is no success."""
MIN_DISTANCE_FROM_OBJECT = 0.12
"""It also lies further than this many metres from the object, so a nudge is no success."""
MIN_UPRIGHT_COSINE = 0.7
"""An object has toppled once it leans by more than 45 degrees from how it started."""
MIN_HALF_SIDE = 0.04
MAX_HALF_SIDE = 0.06
MARGIN = 0.005
"""The rectangle is this many metres wider than the object on each side, within the limits on its half side."""


class SetRegionGoal(SceneShift):
    """Ask for the task's object on a white rectangle that is drawn somewhere new, as in AbsVLA's goal transfer.

    Success needs the object's centre inside the rectangle, with the object on the table, let go and still. One that
    was never grasped must also be upright, because a can that is knocked over may roll there by chance. The info holds
    the rectangle's "centre" and "size" along x and y, in metres.

    Args:
        env: An environment that has a `Scene`, and a task in which one object is put, pushed or lifted.

    Attributes:
        instruction: The new instruction.

    Example:
        >>> import gymnasium as gym
        >>> from vlashift.wrappers import SetRegionGoal
        >>> SetRegionGoal(gym.make("vlashift/Robosuite-v0")).instruction
        'put the cube on the white rectangular area'
    """

    name = "region-goal"
    traits = ShiftTraits(order=30, changes_physics=True, depends_on_layout=True, category="Goal")

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        clause = self._find_clause(self.require_task())
        self._object_phrase = clause.object
        if self._object_phrase.startswith("both "):
            raise self.unsupported("it names two objects at once")
        self._is_push = clause.verb == "push"
        if self._is_push:
            self.instruction = f"push {self._object_phrase} to the white rectangular area"
        else:
            self.instruction = f"put {self._object_phrase} on the white rectangular area"

    def _find_clause(self, task: Task) -> Clause:
        """Return the verb and the noun phrase of the first object that the task carries or pushes."""
        goals = [goal for goal in task.goals if goal.skill in MOVING_SKILLS]
        if not goals:
            raise self.unsupported("it has no object to carry or push")
        # A task file's instruction may be any text, so its goal names the object wherever one noun can.
        if task.digest and (plain := plain_instruction(replace(task, goals=(Goal("lift", goals[0].object),)))):
            return Clause(goals[0].skill, plain.removeprefix("lift "))
        for clause in parse_clauses(task.instruction):
            if clause.verb in MOVING_SKILLS:
                return clause
        raise self.unsupported(f"neither its instruction nor a noun tells {goals[0].object} from its like")

    def edit(self, scene: Scene) -> str | None:
        """Draw the rectangle and set the goal. The episode is invalid if there is no place for it."""
        meant = resolve_reference(self._object_phrase, Arrangement.of(scene))
        old_goal = next((goal for goal in scene.goals if goal.object in meant), None)
        if old_goal is None:
            return f"nothing in the scene is {self._object_phrase}"
        name = old_goal.object
        old_target = scene.position(old_goal.target or name)
        usual_area = _area_for(scene, name, MAX_HALF_SIDE)
        small_area = _area_for(scene, name, MIN_HALF_SIDE)

        # The search for a place reads the new goal and its area from the scene, so both are set first.
        scene.mark(usual_area)
        goal = Goal("push" if self._is_push else "put", name, MARK)
        scene.set_goal(goal, self.instruction, _PlacementTest(scene, name))
        area = self._find_place(TableLayout(scene), usual_area, small_area, old_target, scene.position(name))
        if area is None:
            return "there is no free place for the white area"
        scene.mark(area)
        self.drawn = {"centre": round_for_record(area.centre[:2]), "size": round_for_record(2 * area.half_size[:2])}
        return None

    def _find_place(
        self, table: TableLayout, usual_area: Box, small_area: Box, old_target: np.ndarray, start: np.ndarray
    ) -> Box | None:
        """Draw a free place for the white area, away from the old target and the object's start, or return None."""
        # On a crowded table the hand gets less room, and then the area shrinks.
        for area, fits in ((usual_area, table.has_room), (usual_area, table.is_free), (small_area, table.is_free)):
            for place in table.sample_places(self.rng, area, count=1000):
                is_far_from_target = np.linalg.norm((place.centre - old_target)[:2]) > MIN_DISTANCE_FROM_OLD_TARGET
                is_far_from_object = np.linalg.norm((place.centre - start)[:2]) > MIN_DISTANCE_FROM_OBJECT
                if is_far_from_target and is_far_from_object and fits({MARK: place}):
                    return place
        return None


def _area_for(scene: Scene, name: str, max_half_side: float) -> Box:
    """Return a flat box that suits an object's footprint, at a corner of the workspace."""
    half_sides = (scene.box(name).half_size[:2] + MARGIN).clip(MIN_HALF_SIDE, max_half_side)
    return Box.around(scene.workspace.low, np.append(half_sides, 0))


class _PlacementTest:
    """The test of success, which the environment runs after every control step."""

    def __init__(self, scene: Scene, name: str) -> None:
        self._scene = scene
        self._name = name
        self._up_in_own_frame = scene.rotation(name)[2]
        self._was_grasped = False

    def __call__(self) -> bool:
        """Say whether the object has been let go on the table, and rests with its centre in the white area."""
        scene = self._scene
        name = self._name
        self._was_grasped = self._was_grasped or scene.grasping(name)
        if not scene.box(MARK).covers(scene.box(name).centre):
            return False
        is_upright = scene.rotation(name)[2] @ self._up_in_own_frame > MIN_UPRIGHT_COSINE
        is_let_go = scene.touching(name, BACKDROP) and not scene.touching(name, HAND)
        return bool(is_upright or self._was_grasped) and is_let_go and scene.speed(name) < STILL_SPEED
