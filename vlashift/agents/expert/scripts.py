"""The expert's script for each skill, as a generator of actions. Lengths are in metres, and angles in radians."""

import numpy as np

from vlashift.agents.expert.clearance import BOWL_RIM_RADIUS, best_grasp, safe_height
from vlashift.agents.expert.motions import CLOSED, HORIZONTAL, OPEN, UP, Actions, Arm
from vlashift.core.scene import BACKDROP, HAND, Scene
from vlashift.core.task import Goal

RACK_TILT = 0.9
"""How far a bottle is tipped to lie along the rack."""
DRAWER_TOLERANCE = 0.02
"""A drawer with no more than this much travel left is open enough to fill."""


def solve(scene: Scene) -> Actions:
    """Attempt the scene's goal again and again, each time from where the objects then stand. This never ends."""
    arm = Arm(scene)
    while True:
        yield from attempt_next_skill(arm)


def attempt_next_skill(arm: Arm) -> Actions:
    """Perform the next skill that the scene's first goal needs, then let go and draw the hand back."""
    scene = arm.scene
    goal = scene.goals[0]
    drawer_goal = _drawer_goal(scene, goal)
    if drawer_goal and scene.travel_left(drawer_goal) > DRAWER_TOLERANCE:
        goal = drawer_goal
    scripts = {"push": _push, "open": _open_drawer, "turn_on": _turn_knob}
    script = scripts.get(goal.skill, _pick_and_place)
    yield from script(arm, goal)

    yield from arm.set_grip(OPEN, steps=6)
    along_fingers = scene.rotation(HAND)[:, 2]
    yield from arm.move_to(arm.position - 0.08 * along_fingers, tolerance=0.02)
    arm.tilt = np.zeros(3)


def _drawer_goal(scene: Scene, goal: Goal) -> Goal | None:
    """Return the goal of opening the drawer that `goal` puts an object in, or None if it involves no drawer."""
    if goal.target and goal.relation == "in" and "cabinet" in scene.task.owner(goal.target):
        return Goal("open", goal.target)
    return None


def _outward_direction(scene: Scene, part: str) -> np.ndarray:
    """Return the direction in which a cabinet's drawers come out, or in which a rack faces."""
    return -scene.rotation(scene.task.owner(part))[:, 1]


def _heading_along(direction: np.ndarray) -> float:
    """Return the heading that lines the fingers up with a direction. The gripper is symmetric, so it is below pi."""
    return np.arctan2(direction[1], direction[0]) % np.pi


def _descend_on(arm: Arm, point: np.ndarray) -> Actions:
    """Rise clear of obstacles, travel to above a point, and come straight down to it."""
    height = max(point[2] + 0.07, safe_height(arm.scene, HAND, point))
    yield from arm.rise_to(height)
    yield from arm.move_to(np.append(point[:2], height), tolerance=0.012)
    yield from arm.move_to(point, tolerance=0.005, speed=0.6)


def _pick_and_place(arm: Arm, goal: Goal) -> Actions:
    """Grasp the goal's object, and set it down at the target. With no target, only lift it."""
    scene = arm.scene
    destination = _destination(scene, goal)
    grasp = best_grasp(scene, goal.object, destination)
    drawer_goal = _drawer_goal(scene, goal)
    if drawer_goal and scene.box(goal.object).gap(scene.box(scene.moving_part(drawer_goal))) < 0.01:
        outward = _outward_direction(scene, drawer_goal.object)
        yield from _pick_from_under_drawer(arm, goal.object, grasp.point[2], outward)
    else:
        arm.heading = grasp.heading
        yield from _descend_on(arm, grasp.point)
        yield from arm.set_grip(CLOSED, steps=10)

    if goal.target is None:
        yield from arm.move_to(arm.position + 0.1 * UP, tolerance=0.02)
    else:
        support = goal.target if goal.target in scene.things else scene.task.owners.get(goal.target, BACKDROP)
        yield from _place(arm, goal, destination, support)


def _pick_from_under_drawer(arm: Arm, name: str, grasp_height: float, outward: np.ndarray) -> Actions:
    """Reach at a slant for the outer rim of a bowl that an open drawer overhangs, and draw the bowl out."""
    point = np.append(arm.scene.position(name)[:2], grasp_height) + BOWL_RIM_RADIUS * outward
    arm.heading = _heading_along(outward)
    arm.tilt = 0.5 * np.cross(UP, outward)
    yield from arm.move_to(point + 0.05 * outward + 0.08 * UP, tolerance=0.012)
    yield from arm.move_to(point, tolerance=0.005, speed=0.6)
    yield from arm.set_grip(CLOSED, steps=10)
    yield from arm.move_to(arm.position + 0.1 * outward + 0.05 * UP, tolerance=0.02)


def _place(arm: Arm, goal: Goal, destination: np.ndarray, support: str) -> Actions:
    """Carry the grasped object over its destination, and lower it until it touches `support` or slips out."""
    scene = arm.scene
    name = goal.object

    def horizontal_error() -> np.ndarray:
        # The target may be nudged on the way, so its place is read afresh.
        return (_destination(scene, goal) - scene.position(name)) * HORIZONTAL

    depth_below_hand = arm.position[2] - scene.box(name).low[2]
    if "rack" in support:
        arm.tilt = -RACK_TILT * np.cross(UP, _outward_direction(scene, support))
        height = destination[2] + depth_below_hand + 0.03
    else:
        height = safe_height(scene, name, destination) + depth_below_hand
    yield from arm.rise_to(height)
    if not scene.grasping(name):
        return
    yield from arm.servo(lambda: horizontal_error() + (height - arm.position[2]) * UP, tolerance=0.01, speed=0.8)
    for _ in range(50):
        if scene.touching(name, support) or not scene.touching(name, HAND):
            return
        yield arm.action_toward(horizontal_error() - 0.015 * UP)


def _destination(scene: Scene, goal: Goal) -> np.ndarray:
    """Return the target's position or, on top of furniture, the safe place that is nearest to the robot."""
    target = goal.target or goal.object
    owner_places = scene.task.places.get(scene.task.owner(target), {})
    if target != owner_places.get("top of"):
        return scene.position(target)
    top = scene.box(target)
    margin = (scene.box(goal.object).half_size + 0.03) * HORIZONTAL
    safe_low = np.minimum(top.low + margin, top.centre)
    safe_high = np.maximum(top.high - margin, top.centre)
    near_robot = np.array([scene.workspace.low[0], 0, 0])
    return near_robot.clip(safe_low, safe_high)


def _push(arm: Arm, goal: Goal) -> Actions:
    """Press the closed fingers into the plate and drag it, from its middle again whenever they reach the rim."""
    scene = arm.scene
    name = goal.object
    box = scene.box(name)
    top = box.high[2]
    direction, _ = _direction_to_target(scene, goal)
    arm.grip = CLOSED
    if scene.robot == "panda":
        # Leaning the way it goes keeps the wrist off whatever stands behind the plate.
        arm.tilt = 0.2 * np.cross(UP, direction)
        rim_radius = 0.066
    else:
        # Thicker fingers would tip the plate by its rim, so they go edge first and turn back sooner.
        arm.heading = (np.arctan2(direction[1], direction[0]) + np.pi / 2) % np.pi
        rim_radius = 0.04
    yield from _descend_on(arm, np.append(box.centre[:2], top + 0.01))

    press_depth = 0.004
    while True:
        yield from _lower_until_touching(arm, name)
        for _ in range(150):
            direction, distance = _direction_to_target(scene, goal)
            if distance < 0.015:
                return
            hand_before = arm.position
            plate_before = scene.position(name)
            to_centre = (plate_before - hand_before) * HORIZONTAL
            if -to_centre @ direction > rim_radius:
                break
            forward = min(distance + 0.015, 0.03) * direction
            sideways = to_centre - to_centre @ direction * direction
            yield arm.action_toward(forward + 0.5 * sideways - press_depth * UP)
            hand_progress = (arm.position - hand_before) @ direction
            plate_progress = (scene.position(name) - plate_before) @ direction
            press_depth = _adapt_press_depth(press_depth, hand_progress, plate_progress)
        yield from arm.move_to(np.append(arm.position[:2], top + 0.02), tolerance=0.015)
        yield from arm.move_to(np.append(scene.position(name)[:2], top + 0.005), tolerance=0.015)


def _direction_to_target(scene: Scene, goal: Goal) -> tuple[np.ndarray, float]:
    """Return the horizontal unit vector from the goal's object to its target, and the distance."""
    offset = (scene.position(goal.target or "") - scene.position(goal.object)) * HORIZONTAL
    distance = np.linalg.norm(offset)
    return offset / distance, float(distance)


def _lower_until_touching(arm: Arm, name: str) -> Actions:
    """Lower the hand in small steps until it touches the named object, or give up."""
    for _ in range(15):
        if arm.scene.touching(HAND, name):
            return
        yield arm.action_toward(-0.02 * UP)


def _adapt_press_depth(depth: float, hand_progress: float, plate_progress: float) -> float:
    """Return how far below itself the hand should aim, given how far it and the plate advanced in the last step.

    Too firm a touch pins the plate, and too light a one skids. What is right differs from arm to arm.
    """
    is_pinned = hand_progress < 0.002
    is_skidding = plate_progress < 0.7 * hand_progress
    if is_pinned:
        depth -= 0.002
    elif is_skidding:
        depth += 0.002
    return np.clip(depth, -0.015, 0.025)


def _open_drawer(arm: Arm, goal: Goal) -> Actions:
    """Grasp a drawer's handle and pull. The hand leans far over, because each handle hides the one below it."""
    scene = arm.scene
    outward = _outward_direction(scene, goal.object)
    drawer = scene.moving_part(goal)

    def handle_position() -> np.ndarray:
        return scene.box(drawer).centre + (scene.width(drawer, outward) / 2 - 0.008) * outward

    # Coming partly from the robot's side spares the arm a full stretch.
    approach_side = 0.85 * outward - (0.52, 0, 0)
    arm.heading = _heading_along(approach_side)
    arm.tilt = 1.3 * np.cross(UP, approach_side)
    yield from arm.move_to(handle_position() + 0.07 * outward + 0.06 * UP, tolerance=0.02)
    yield from arm.move_to(handle_position() + 0.04 * outward + 0.02 * UP, tolerance=0.008)
    yield from arm.servo(lambda: handle_position() - arm.position, tolerance=0.005, speed=0.6)
    yield from arm.set_grip(CLOSED, steps=10)
    for _ in range(60):
        if not scene.touching(HAND, drawer) or scene.holds(goal):
            return
        yield arm.action_toward(handle_position() - arm.position + 0.025 * outward)


def _turn_knob(arm: Arm, goal: Goal) -> Actions:
    """Grasp the stove's knob from above, and keep turning the hand a little ahead of it."""
    scene = arm.scene
    knob = scene.moving_part(goal)

    def knob_heading() -> float:
        return _heading_along(scene.rotation(knob)[:, 0])

    arm.heading = knob_heading()
    yield from _descend_on(arm, np.append(scene.position(knob)[:2], scene.box(knob).high[2] - 0.015))
    yield from arm.set_grip(CLOSED, steps=8)
    for _ in range(40):
        arm.heading = knob_heading() + 0.3
        yield arm.action_toward((scene.position(knob) - arm.position) * HORIZONTAL)
