"""A script for each primitive skill."""

import numpy as np

from vlashift.agents.expert.clearance import BOWL_RIM, best_grasp, safe_height
from vlashift.agents.expert.motions import CLOSED, FLAT, OPEN, UP, Actions, Arm
from vlashift.core.scene import BACKDROP, HAND, Scene
from vlashift.core.task import Goal

RACK_TILT = 0.9
"""How far a bottle is tipped to lie along the rack, in radians."""


def solve(scene: Scene) -> Actions:
    """Try until the episode ends, each time from where things then stand."""
    arm = Arm(scene)
    while True:
        yield from attempt(arm)


def attempt(arm: Arm) -> Actions:
    """The next thing that the goal needs, up to letting go and drawing back."""
    scene, goal = arm.scene, arm.scene.goals[0]
    drawer = _drawer_to_fill(scene, goal)
    step = drawer if drawer and scene.travel_left(drawer) > 0.02 else goal
    yield from {"push": _push, "open": _open_drawer, "turn_on": _turn_knob}.get(step.skill, _carry)(arm, step)
    yield from arm.set_grip(OPEN, 6)
    yield from arm.go_to(arm.position - 0.08 * scene.rotation(HAND)[:, 2], within=0.02)
    arm.lean = np.zeros(3)


def _drawer_to_fill(scene: Scene, goal: Goal) -> Goal | None:
    is_drawer = goal.target and goal.relation == "in" and "cabinet" in scene.task.owner(goal.target)
    return Goal("open", goal.target) if is_drawer and goal.target else None


def _outwards(scene: Scene, part: str) -> np.ndarray:
    """The way that a cabinet's drawers come out, and that a rack faces."""
    return -scene.rotation(scene.task.owner(part))[:, 1]


def _carry(arm: Arm, goal: Goal) -> Actions:
    scene, name = arm.scene, goal.object
    end = _destination(scene, goal)
    grasp, arm.heading = best_grasp(scene, name, end)
    drawer = _drawer_to_fill(scene, goal)
    is_overhung = drawer and scene.box(name).gap(scene.box(scene.moving_part(drawer))) < 0.01
    if is_overhung:
        out = _outwards(scene, goal.target or "")
        grasp = np.append(scene.position(name)[:2], grasp[2]) + BOWL_RIM * out
        arm.heading, arm.lean = np.arctan2(out[1], out[0]) % np.pi, 0.5 * np.cross(UP, out)
        yield from arm.go_to(grasp + 0.05 * out + 0.08 * UP, within=0.012)
        yield from arm.go_to(grasp, within=0.005, speed=0.6)
    else:
        yield from _descend_on(arm, grasp)
    yield from arm.set_grip(CLOSED, 10)
    if goal.target is None:
        yield from arm.go_to(arm.position + 0.1 * UP, within=0.02)
        return

    def offset() -> np.ndarray:
        return (_destination(scene, goal) - scene.position(name)) * FLAT

    support = goal.target if goal.target in scene.things else scene.task.owners.get(goal.target, BACKDROP)
    if is_overhung:
        yield from arm.go_to(arm.position + 0.1 * out + 0.05 * UP, within=0.02)
    hang = arm.position[2] - scene.box(name).low[2]
    height = safe_height(scene, name, end) + hang
    if "rack" in support:
        arm.lean, height = -RACK_TILT * np.cross(UP, _outwards(scene, support)), end[2] + hang + 0.03
    yield from arm.rise_to(height)
    if not scene.grasping(name):
        return
    yield from arm.go(lambda: offset() + (height - arm.position[2]) * UP, within=0.01, speed=0.8)
    for _ in range(50):
        if scene.touching(name, support) or not scene.touching(name, HAND):
            return
        yield arm.toward(offset() - 0.015 * UP)


def _destination(scene: Scene, goal: Goal) -> np.ndarray:
    """The target's middle; on top of furniture, the nearest place that holds the object safely."""
    target = goal.target or goal.object
    if target != scene.task.places.get(scene.task.owner(target), {}).get("top of"):
        return scene.position(target)
    top, margin = scene.box(target), (scene.box(goal.object).half_size + 0.03) * FLAT
    near = np.array([scene.workspace.low[0], 0, 0])
    return near.clip(np.minimum(top.low + margin, top.centre), np.maximum(top.high - margin, top.centre))


def _push(arm: Arm, goal: Goal) -> Actions:
    """Press the closed fingers into the plate and drag it, from its middle again whenever they reach the rim."""
    scene, name = arm.scene, goal.object
    box, press = scene.box(name), 0.004

    def way() -> tuple[np.ndarray, float]:
        offset = (scene.position(goal.target or "") - scene.position(name)) * FLAT
        return offset / np.linalg.norm(offset), float(np.linalg.norm(offset))

    arm.grip, (ahead, _) = CLOSED, way()
    if scene.robot == "panda":
        # Leaning the way it goes keeps the wrist off whatever stands behind the plate.
        arm.lean, rim = 0.2 * np.cross(UP, ahead), 0.066
    else:
        # Thicker fingers would tip the plate by its rim, so they go edge first and turn back sooner.
        arm.heading, rim = (np.arctan2(ahead[1], ahead[0]) + np.pi / 2) % np.pi, 0.04
    yield from _descend_on(arm, np.append(box.centre[:2], box.high[2] + 0.01))
    while True:
        for _ in range(15):
            if not scene.touching(HAND, name):
                yield arm.toward(-0.02 * UP)
        for _ in range(150):
            (ahead, left), hand, plate = way(), arm.position, scene.position(name)
            if left < 0.015:
                return
            inward = (plate - hand) * FLAT
            if -inward @ ahead > rim:
                break
            yield arm.toward(min(left + 0.015, 0.03) * ahead + 0.5 * (inward - inward @ ahead * ahead) - press * UP)
            # Too firm a touch pins the plate, and too light a one skids. What is right differs from arm to arm.
            moved, dragged = (arm.position - hand) @ ahead, (scene.position(name) - plate) @ ahead
            press = np.clip(press + (-0.002 if moved < 0.002 else 0.002 * (dragged < 0.7 * moved)), -0.015, 0.025)
        yield from arm.go_to(np.append(arm.position[:2], box.high[2] + 0.02), within=0.015)
        yield from arm.go_to(np.append(scene.position(name)[:2], box.high[2] + 0.005), within=0.015)


def _open_drawer(arm: Arm, goal: Goal) -> Actions:
    """The hand leans far over, because each handle hides the one below it."""
    scene, out = arm.scene, _outwards(arm.scene, goal.object)
    drawer = scene.moving_part(goal)

    def handle() -> np.ndarray:
        return scene.box(drawer).centre + (scene.width(drawer, out) / 2 - 0.008) * out

    # Coming partly from the robot's side spares the arm a full stretch.
    side = 0.85 * out - (0.52, 0, 0)
    arm.heading, arm.lean = np.arctan2(side[1], side[0]) % np.pi, 1.3 * np.cross(UP, side)
    yield from arm.go_to(handle() + 0.07 * out + 0.06 * UP, within=0.02)
    yield from arm.go_to(handle() + 0.04 * out + 0.02 * UP, within=0.008)
    yield from arm.go(lambda: handle() - arm.position, within=0.005, speed=0.6)
    yield from arm.set_grip(CLOSED, 10)
    for _ in range(60):
        if scene.touching(HAND, drawer) and not scene.holds(goal):
            yield arm.toward(handle() - arm.position + 0.025 * out)


def _turn_knob(arm: Arm, goal: Goal) -> Actions:
    scene, knob = arm.scene, arm.scene.moving_part(goal)

    def across() -> float:
        return np.arctan2(*scene.rotation(knob)[1::-1, 0]) % np.pi

    arm.heading = across()
    yield from _descend_on(arm, np.append(scene.position(knob)[:2], scene.box(knob).high[2] - 0.015))
    yield from arm.set_grip(CLOSED, 8)
    for _ in range(40):
        arm.heading = across() + 0.3
        yield arm.toward((scene.position(knob) - arm.position) * FLAT)


def _descend_on(arm: Arm, point: np.ndarray) -> Actions:
    height = max(point[2] + 0.07, safe_height(arm.scene, HAND, point))
    yield from arm.rise_to(height)
    yield from arm.go_to(np.append(point[:2], height), within=0.012)
    yield from arm.go_to(point, within=0.005, speed=0.6)
