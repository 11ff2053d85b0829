"""Decides what to do next, from the goals and the present state alone."""

import numpy as np

from vlashift.core.scene import Scene
from vlashift.core.task import Goal

MOVING_SKILLS = ("put", "push", "lift")
AJAR_DRAWER = 0.025
AJAR_DOOR = 0.2
"""A drawer or door that is within this many metres or radians of open is open enough to reach into."""


def next_goal(scene: Scene, held: str | None) -> Goal | None:
    """Return the goal to work on, which may be one that only clears the way, or None if nothing is left to do.

    A goal to put an object that has no target asks for it to be set aside.

    Args:
        scene: The scene.
        held: The object in the hand. A goal for it is unfinished until it has been let go.
    """
    goals = [goal for goal in scene.goals if _is_possible(scene, goal)]
    unmet = [goal for goal in goals if goal.object == held or not scene.holds(goal)]
    steps = [_first_step(scene, goal, held) for goal in unmet if not _must_wait(scene, goal, unmet)]
    if held:
        return next((step for step in steps if step.object == held), Goal("put", held))
    # An open drawer is in the way of most things, and a knob is easiest to reach before anything stands beside it.
    return min(steps, key=lambda step: step.skill == "open" and step in unmet and len(steps) > 1, default=None)


def door_of(scene: Scene, goal: Goal) -> str | None:
    """Return the drawer or door behind which a goal puts its object, if there is one."""
    return scene.geometry.door(goal.target) if goal.target and goal.relation == "in" else None


def _is_possible(scene: Scene, goal: Goal) -> bool:
    """Say whether everything that a goal names is still in the scene."""
    owners = {scene.task.owner(name) for name in (goal.object, goal.target) if name}
    return all(name in scene.things or name not in scene.task.things for name in owners)


def _must_wait(scene: Scene, goal: Goal, unmet: list[Goal]) -> bool:
    """Say whether a goal would be undone by another that is unmet."""
    moves = [other for other in unmet if other.skill in MOVING_SKILLS and other != goal]
    if goal.skill == "close":
        doors = {door for move in moves for door in (door_of(scene, move), _door_around(scene, move.object)) if door}
        return any(goal.object in (door, scene.task.owner(door)) for door in doors)
    # A stack is built from the bottom, and a container is moved before it is filled.
    return any(move.object == scene.task.owner(goal.target or "") for move in moves)


def _first_step(scene: Scene, goal: Goal, held: str | None) -> Goal:
    """Return what must be done before a goal can be worked on, or else the goal itself."""
    if goal.skill not in MOVING_SKILLS:
        return goal
    doors = [door_of(scene, goal), None if goal.object == held else _door_around(scene, goal.object)]
    for door in filter(None, doors):
        if overhanging := _open_drawer_above(scene, door):
            return Goal("close", overhanging)
        joint = scene.geometry.joint(Goal("open", door))
        if joint.travel > (AJAR_DOOR if joint.is_hinge else AJAR_DRAWER):
            return Goal("open", door)
    supports = [] if goal.object == held else [goal.object]
    if goal.target in scene.things and scene.things[goal.target].movable:
        supports.append(goal.target)
    for support in supports:
        burden = _resting_on(scene, support, goal.object)
        is_wanted = any((other.object, other.target) == (burden, goal.target) for other in scene.goals)
        if burden and burden != held and not is_wanted:
            return Goal("put", burden)
    return goal


def _door_around(scene: Scene, name: str) -> str | None:
    """Return the drawer or door of the region in which an object lies, if there is one."""
    centre = scene.box(name).centre
    for region, owner in scene.task.owners.items():
        if owner not in scene.things or not scene.touching(name, owner):
            continue
        door = scene.geometry.door(region)
        if door and not scene.box(region).distance(centre):
            return door
    return None


def _open_drawer_above(scene: Scene, door: str) -> str | None:
    """Return a drawer of the same cabinet that stands out over another, if there is one."""
    for region, owner in scene.task.owners.items():
        is_above = owner == scene.task.owners.get(door) and scene.position(region)[2] > scene.position(door)[2] + 0.01
        is_drawer_above = is_above and scene.geometry.door(region) == region
        if is_drawer_above and scene.geometry.joint(Goal("close", region)).travel > AJAR_DRAWER:
            return region
    return None


def _resting_on(scene: Scene, support: str, ignored: str) -> str | None:
    """Return the top of the pile that rests on the middle of an object, if there is one."""
    for name, thing in scene.things.items():
        if thing.movable and name not in (support, ignored) and scene.touching(name, support):
            box = scene.box(name)
            below = scene.box(support)
            is_centred = np.all(np.abs(box.centre - below.centre)[:2] < 0.7 * below.half_size[:2])
            if is_centred and box.low[2] > below.low[2] + 0.003:
                return _resting_on(scene, name, ignored) or name
    return None
