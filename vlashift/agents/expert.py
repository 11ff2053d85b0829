"""A scripted expert. It reads the simulator's state and is told of false premises, so its results are privileged."""

import gymnasium as gym
import numpy as np

from vlashift.agents.motions import CLOSED, OPEN, Actions, Arm
from vlashift.core.errors import UnsupportedTask
from vlashift.core.policy import Observation
from vlashift.core.replies import Reply
from vlashift.core.scene import BACKDROP, HAND, Scene
from vlashift.core.task import Goal, Task

TASKS = (
    "libero_goal/push_the_plate_to_the_front_of_the_stove",
    "libero_goal/put_the_bowl_on_the_plate",
    "robosuite/Lift",
    "robosuite/Stack",
    "robosuite/PickPlaceCan",
)
UP = np.array([0.0, 0.0, 1.0])


class Expert:
    cameras = ()

    def check_task(self, task: Task) -> None:
        if task.id not in TASKS:
            raise UnsupportedTask(f"the expert has no script for {task.id}; it knows {', '.join(TASKS)}")

    def bind(self, env: gym.Env) -> None:
        self.check_task(env.get_wrapper_attr("task"))
        self._env = env

    def reset(self, seed: int) -> None:
        self._script: Actions | None = None

    def act(self, obs: Observation) -> np.ndarray | Reply:
        if self._env.has_wrapper_attr("right_reply") and (reply := self._env.get_wrapper_attr("right_reply")):
            return reply
        self._script = self._script or _solve(self._env.get_wrapper_attr("scene"))
        return next(self._script)


def _solve(scene: Scene) -> Actions:
    """Try until the episode ends, each time from where things then stand."""
    arm, goal = Arm(scene), scene.goals[0]
    while True:
        yield from _push(arm, goal) if goal.skill == "push" else _carry(arm, goal)
        yield from arm.set_grip(OPEN, 6)
        yield from arm.go_to(arm.position + 0.08 * UP, within=0.02)


def _carry(arm: Arm, goal: Goal) -> Actions:
    scene, name = arm.scene, goal.object
    grasp, arm.heading = _best_grasp(scene, goal)
    yield from _descend_on(arm, grasp)
    yield from arm.set_grip(CLOSED, 10)
    if goal.target is None:
        yield from arm.go_to(arm.position + 0.1 * UP, within=0.02)
        return

    def offset() -> np.ndarray:
        return (scene.position(goal.target or "") - scene.position(name)) * (1, 1, 0)

    hang = arm.position[2] - scene.box(name).low[2]
    height = _safe_height(scene, name, scene.position(goal.target)) + hang
    yield from arm.rise_to(height)
    if not scene.grasping(name):
        return
    yield from arm.go(lambda: offset() + (height - arm.position[2]) * UP, within=0.01, speed=0.8)
    support = goal.target if goal.target in scene.things else scene.task.owners.get(goal.target, BACKDROP)
    for _ in range(50):
        if scene.touching(name, support) or not scene.touching(name, HAND):
            return
        yield arm.toward(offset() - 0.015 * UP)


def _push(arm: Arm, goal: Goal) -> Actions:
    """Press the closed fingers into the plate and drag it, from its middle again whenever they reach the rim."""
    scene, name = arm.scene, goal.object
    box, press = scene.box(name), 0.004

    def way() -> tuple[np.ndarray, float]:
        offset = (scene.position(goal.target or "") - scene.position(name)) * (1, 1, 0)
        return offset / np.linalg.norm(offset), float(np.linalg.norm(offset))

    # Leaning the way it goes keeps a bulky wrist off whatever stands behind the plate.
    arm.grip, arm.lean = CLOSED, 0.2 * np.cross(UP, way()[0])
    yield from _descend_on(arm, np.append(box.centre[:2], box.high[2] + 0.01))
    while True:
        for _ in range(15):
            if not scene.touching(HAND, name):
                yield arm.toward(-0.02 * UP)
        for _ in range(150):
            (ahead, left), hand, plate = way(), arm.position, scene.position(name)
            if left < 0.015:
                return
            inward = (plate - hand) * (1, 1, 0)
            if -inward @ ahead > 0.066:
                break
            yield arm.toward(min(left + 0.015, 0.03) * ahead + 0.5 * (inward - inward @ ahead * ahead) - press * UP)
            # Too firm a touch pins the plate, and too light a one skids. What is right differs from arm to arm.
            moved, dragged = (arm.position - hand) @ ahead, (scene.position(name) - plate) @ ahead
            press = np.clip(press + (-0.002 if moved < 0.002 else 0.002 * (dragged < 0.7 * moved)), -0.015, 0.025)
        yield from arm.go_to(np.append(arm.position[:2], box.high[2] + 0.02), within=0.015)
        yield from arm.go_to(np.append(scene.position(name)[:2], box.high[2] + 0.005), within=0.015)


def _descend_on(arm: Arm, point: np.ndarray) -> Actions:
    height = max(point[2] + 0.07, _safe_height(arm.scene, HAND, point))
    yield from arm.rise_to(height)
    yield from arm.go_to(np.append(point[:2], height), within=0.012)
    yield from arm.go_to(point, within=0.005, speed=0.6)


def _safe_height(scene: Scene, moved: str, destination: np.ndarray) -> float:
    """A height that clears everything near the straight way there."""
    way = np.linspace(scene.position(moved), destination, 8)
    radius = 0.04 if moved == HAND else scene.box(moved).half_size[:2].max() + 0.02
    tops = [
        box.high[2]
        for box in (scene.box(name) for name in scene.things if name != moved)
        if any(box.distance(np.append(point[:2], box.centre[2])) < radius for point in way)
    ]
    return max([*tops, scene.workspace.low[2] + 0.02]) + 0.04


def _best_grasp(scene: Scene, goal: Goal) -> tuple[np.ndarray, float]:
    """The point and heading that leave the hand most room, both where it picks and where it places."""
    name = goal.object
    box, kind = scene.box(name), scene.things[name].kind
    headings = np.pi / 2 + np.radians([0, -30, 30, -60, 60])
    if "cube" in kind:
        side = np.arctan2(scene.rotation(name)[1, 0], scene.rotation(name)[0, 0])
        headings = np.array([np.pi / 4 + (side - np.pi / 4) % (np.pi / 2)])
    rim, depth = (0.048, 0.022) if "bowl" in kind else (0.0, min(box.half_size[2], 0.025))
    centre = np.append(scene.position(name)[:2], box.high[2] - depth)
    carried = (scene.position(goal.target or name) - centre) * (1, 1, 0)
    others = [scene.box(other) for other in scene.things if other != name]

    def room(grasp: tuple[np.ndarray, float]) -> float:
        point, heading = grasp
        across = np.array([np.cos(heading), np.sin(heading), 0])
        outline = [point + 0.06 * UP + reach * across for reach in (-0.1, -0.05, 0, 0.05, 0.1)]
        outline += [point + carried for point in outline] + [point + reach * across for reach in (-0.05, 0.05)]
        nearest = min([0.06, *(other.distance(point) for other in others for point in outline)])
        return nearest - 0.005 * abs(heading - np.pi / 2)

    grasps = [(centre + sign * rim * np.array([np.cos(it), np.sin(it), 0]), it) for it in headings for sign in (1, -1)]
    return max(grasps, key=room)
