"""Follows an episode's progress through the steps of its instruction."""

from vlashift.core.replies import Reply
from vlashift.core.scene import HAND, Scene
from vlashift.core.task import Goal
from vlashift.language.reader import read_instruction
from vlashift.language.scene_description import SceneDescription

_RELEASE_DISTANCE = 0.03
"""The hand has let go of an object once it is this many metres from it."""
_JOINT_TOLERANCE = 0.02
"""A joint with less travel left than this, in metres or radians, has met its goal."""


class StepTracker:
    """Tells which step of a scene's instruction is under way. It is privileged: it reads the simulator's state.

    Args:
        scene: The scene at the start of its episode. If its instruction cannot be read, its goals are the steps.
    """

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._remaining = _read_goals(scene) or list(scene.goals)

    @property
    def goal(self) -> Goal:
        """The goal of the current step."""
        return self._remaining[0]

    @property
    def handled(self) -> str:
        """The name of the object, drawer or knob that the hand works on in the current step."""
        if self.goal.skill in ("put", "push", "lift"):
            return self.goal.object
        return self._scene.moving_part(self.goal)

    @property
    def roles(self) -> tuple[str, str]:
        """The names of what is handled and of its target. In a step with no target, the two are the same."""
        return self.handled, self.goal.target or self.handled

    def advance(self, count: int) -> int:
        """Move on if the current step is done, and return the index of the step under way in a plan.

        The index is counted from the plan's end, because a plan from pixels also opens a drawer that is open already.

        Args:
            count: The number of steps in the plan.
        """
        handled = self.handled
        if len(self._remaining) > 1 and self._is_done(handled):
            self._remaining = self._remaining[1:]
        return max(count - len(self._remaining), 0)

    def _is_done(self, handled: str) -> bool:
        """Return whether the hand has let go of what it handles, and the current goal is met."""
        scene = self._scene
        is_released = scene.box(handled).distance(scene.position(HAND)) > _RELEASE_DISTANCE
        if not is_released:
            return False
        if handled == self.goal.object:
            return scene.holds(self.goal)
        return scene.travel_left(self.goal) < _JOINT_TOLERANCE


def _read_goals(scene: Scene) -> list[Goal]:
    """Return a goal for each step of the scene's instruction, or none if it cannot be read."""
    steps = read_instruction(scene.instruction, SceneDescription.of(scene))
    if isinstance(steps, Reply):
        return []
    return [Goal(step.skill, step.object, step.target, "in" if step.relation == "in" else "on") for step in steps]
