"""Stages an episode: lays out the scene, applies the shifts' edits, and draws again any that hides the task."""

from collections.abc import Callable, Sequence

from vlashift.core.scene import MARK, Edit, RandomEdit
from vlashift.envs.mujoco.scene import MujocoScene

MAX_RESTING_SPEED = 0.05
"""An object that moves faster than this after a reset, in metres a second, is not at rest."""
MAX_REDRAWS = 20


def stage_episode(scene: MujocoScene, lay_out: Callable[[], None], edits: Sequence[Edit]) -> str:
    """Lay out and edit a scene, so that the front camera sees all that the goals name.

    Only the edit that hid an object is drawn again, so the other shifts stay paired with their own conditions.

    Args:
        scene: The scene.
        lay_out: Undoes all edits and puts the scene in its unshifted start state, the same at every call.
        edits: The edits, innermost first.

    Returns:
        The reason why the episode is invalid, or an empty string.
    """
    lay_out()
    problems = [edit(scene) for edit in edits]
    if edits and not any(problems) and _hidden_names(scene):
        problems = _redraw_until_in_sight(scene, lay_out, edits)
    return next(filter(None, problems), "") or _find_fault(scene)


def _redraw_until_in_sight(scene: MujocoScene, lay_out: Callable[[], None], edits: Sequence[Edit]) -> list[str | None]:
    """Stage the episode again and again, watching which edit hides what. Return the problems that remain."""
    redraws = [0] * len(edits)
    while True:
        lay_out()
        # A task may hide an object by design, such as in a closed drawer. Another arm has no such excuse.
        hidden_by_task = _hidden_names(scene, through_robot=True)
        problems = []
        culprits: dict[str, int] = {}
        for index, edit in enumerate(edits):
            problems.append(edit(scene, redraws[index]) if isinstance(edit, RandomEdit) else edit(scene))
            hidden = [name for name in _hidden_names(scene) if name not in hidden_by_task]
            culprits = {name: culprits.get(name, index) for name in hidden}
        if not culprits:
            return problems
        if sum(redraws) == MAX_REDRAWS:
            return [*problems, f"{min(culprits)} is out of sight"]
        redraws[min(culprits.values())] += 1


def _hidden_names(scene: MujocoScene, through_robot: bool = False) -> list[str]:
    """Return the objects that the goals name, and that are in the scene but out of the front camera's sight."""
    needed = {scene.task.owner(name) for goal in scene.goals for name in (goal.object, goal.target) if name}
    return [name for name in (*scene.things, MARK) if name in needed and not scene.is_in_sight(name, through_robot)]


def _find_fault(scene: MujocoScene) -> str:
    """Return the reason why a scene is unfit to start from, or an empty string."""
    for name in scene.things:
        if scene.speed(name) > MAX_RESTING_SPEED:
            return f"{name} is not at rest"
    if scene.is_success():
        return "the goal is met before the first action"
    return ""
