"""Turns a scene's goals into steps, and follows an episode's progress through them. All of it is privileged."""

from collections.abc import Iterable

from vlashift.core.scene import HAND, Scene
from vlashift.core.task import Goal, Task
from vlashift.language.scene_description import DRAWER_LEVELS, joint_skills
from vlashift.language.skills import Step

_RELEASE_DISTANCE = 0.03
"""The hand has let go of an object once it is this many metres from it."""
_JOINT_TOLERANCE = 0.02
"""A joint with less travel left than this, in metres or radians, has met its goal."""
_CARRYING_SKILLS = ("put", "push", "lift")


def order_goals(task: Task, goals: Iterable[Goal]) -> list[Goal]:
    """Return goals in their own order, but that a drawer or door is closed only after it has been filled."""
    goals = list(goals)
    return sorted(goals, key=lambda goal: _closes_a_target(task, goal, goals))


def _closes_a_target(task: Task, goal: Goal, goals: Iterable[Goal]) -> bool:
    """Say whether a goal closes what another puts an object in."""
    return goal.skill == "close" and any(_part_to_open(task, other) == goal.object for other in goals)


def _part_to_open(task: Task, goal: Goal) -> str | None:
    """Return the name of the drawer, or of the object with a door, that a goal puts something in."""
    owner = task.owner(goal.target or "")
    if goal.relation != "in" or owner not in task.things or joint_skills(task.things[owner].kind) != ("open", "close"):
        return None
    places = task.places.get(owner, {})
    drawers = [places[level] for level in DRAWER_LEVELS if level in places]
    if drawers:
        return goal.target if goal.target in drawers else None
    return owner


def plan_steps(scene: Scene, always_open: bool = False) -> list[Step]:
    """Return the steps that meet a scene's goals from its present state, or none if an object of theirs is gone.

    Args:
        scene: The scene.
        always_open: Whether even an open drawer or door is opened before it is filled, as in a plan from pixels.
    """
    task = scene.task
    needed = {task.owner(name) for goal in scene.goals for name in (goal.object, goal.target) if name}
    if needed & (task.things.keys() - scene.things.keys()):
        return []
    unmet = [goal for goal in scene.goals if not scene.holds(goal)] or list(scene.goals)
    steps = []
    for goal in order_goals(task, scene.goals):
        if goal not in unmet and not _closes_a_target(task, goal, unmet):
            continue
        part = _part_to_open(task, goal)
        if part and (always_open or not scene.holds(Goal("open", part))):
            steps.append(Step("open", part))
        steps.append(Step(goal.skill, goal.object, goal.target, goal.relation if goal.target else None))
    return list(dict.fromkeys(steps))


def handled_in(scene: Scene, step: Step) -> str:
    """Return the name of the object, drawer, door or knob that the hand works on in a step."""
    return step.object if step.skill in _CARRYING_SKILLS else scene.moving_part(Goal(step.skill, step.object))


def is_step_done(scene: Scene, step: Step) -> bool:
    """Say whether a step's goal is met, and the hand has let go of what it handled."""
    if scene.box(handled_in(scene, step)).distance(scene.position(HAND)) <= _RELEASE_DISTANCE:
        return False
    goal = Goal(step.skill, step.object, step.target, "in" if step.relation == "in" else "on")
    if step.skill not in _CARRYING_SKILLS:
        return scene.travel_left(goal) < _JOINT_TOLERANCE
    if goal in scene.goals:
        return scene.holds(goal)
    # The simulator has no test for just any pair of objects.
    return step.target is not None and scene.box(step.target).covers(scene.box(step.object).centre)


class StepTracker:
    """Tells which step towards a scene's goals is under way.

    Args:
        scene: The scene at the start of its episode.
    """

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._remaining = plan_steps(scene)

    @property
    def roles(self) -> tuple[str, str]:
        """The names of what is handled and of its target. In a step with no target, the two are the same."""
        handled = handled_in(self._scene, self._remaining[0])
        return handled, self._remaining[0].target or handled

    def advance(self, count: int) -> int:
        """Move on if the current step is done, and return the index of the step under way in a plan.

        The index is counted from the plan's end, because a plan from pixels also opens a drawer that is open already.

        Args:
            count: The number of steps in the plan.
        """
        if len(self._remaining) > 1 and is_step_done(self._scene, self._remaining[0]):
            self._remaining = self._remaining[1:]
        return max(count - len(self._remaining), 0)
