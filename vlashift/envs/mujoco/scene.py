"""A `Scene` over a MuJoCo simulator."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from itertools import product

import mujoco
import numpy as np
from PIL import Image, ImageDraw

from vlashift.core.box import Box
from vlashift.core.errors import check_choice
from vlashift.core.scene import BACKDROP, HAND, MARK
from vlashift.core.task import Goal, SceneObject
from vlashift.envs.mujoco.cameras import Cameras
from vlashift.envs.mujoco.look import MujocoLook
from vlashift.envs.mujoco.simulator import Simulator

VISUAL_GROUP = np.array([0, 1, 0, 0, 0, 0], np.uint8)
WORLD_AXES = np.eye(3)


class MujocoScene:
    def __init__(self, simulator: Simulator, cameras: Cameras) -> None:
        self.simulator, self.cameras, self.task = simulator, cameras, simulator.task
        self._model, self._data, self.robot = simulator.model, simulator.data, simulator.build.robot
        self._all_things = dict(self.task.things) | {
            name: SceneObject(kind) for name, kind in zip(simulator.extras, simulator.build.extras, strict=True)
        }
        self._roots = {name: self._model.body(simulator.root_body(name)).id for name in self._all_things}
        self._sites = {self._model.site(site).name: site for site in range(self._model.nsite)}
        self._solid = (self._model.geom_contype | self._model.geom_conaffinity) > 0
        self._geoms = cache(self._find_geoms)
        self.look = MujocoLook(simulator, cameras, self._geoms)
        self._begin()

    def _begin(self) -> None:
        self.instruction, self.goals, self.things = self.task.instruction, self.task.goals, dict(self.task.things)
        self._areas, self.is_marked = dict(self.simulator.areas), False
        self._test: Callable[[], bool] | None = None
        self._removed_from: dict[str, np.ndarray] = {}

    def reset(self, seed: int, init_state: int | None) -> None:
        self._begin()
        self.simulator.reset(seed, init_state)
        self.look.after_undo()

    def _body(self, name: str) -> int:
        if name in self._roots:
            return self._roots[name]
        if (body := mujoco.mj_name2id(self._model, mujoco.mjtObj.mjOBJ_BODY, name)) < 0:
            check_choice("object", name, self.things)
        return body

    def _find_geoms(self, name: str) -> np.ndarray:
        robot = self.simulator.robot
        if name == BACKDROP:
            return ~np.any([self._geoms(other) for other in (*self._roots, robot.robot_model.root_body)], axis=0)
        below = np.arange(self._model.nbody) == self._body(robot.gripper.root_body if name == HAND else name)
        for body, parent in enumerate(self._model.body_parentid):
            below[body] |= below[parent]
        return below[self._model.geom_bodyid]

    @property
    def workspace(self) -> Box:
        area = self.simulator.reach.moved(self.simulator.base)
        # Furniture may be sunk into the table.
        loose = [name for name, thing in self.things.items() if thing.movable]
        floor = min(self.box(name).low[2] for name in loose or self.task.things)
        return Box(np.append(area.low[:2], floor), np.append(area.high[:2], floor + 0.3))

    def position(self, name: str) -> np.ndarray:
        if name == HAND:
            return self._data.site_xpos[self.simulator.hand.site].copy()
        if name in self._areas:
            return self._areas[name].centre
        if name in self._sites:
            return self._data.site_xpos[self._sites[name]].copy()
        return self._data.xpos[self._body(name)].copy()

    def rotation(self, name: str) -> np.ndarray:
        flat = self._data.site_xmat[self.simulator.hand.site] if name == HAND else self._data.xmat[self._body(name)]
        return flat.reshape(3, 3).copy()

    def box(self, name: str) -> Box:
        if name in self._areas:
            return self._areas[name]
        if name in self._sites:
            site = self._sites[name]
            half_size = np.abs(self._data.site_xmat[site].reshape(3, 3)) @ self._model.site_size[site]
            return Box.around(self._data.site_xpos[site], half_size)
        return self._box(name, self._data)

    def _box(self, name: str, data: mujoco.MjData, axes: np.ndarray = WORLD_AXES) -> Box:
        geoms = np.flatnonzero(self._geoms(name) & self._solid)
        turns, local = axes @ data.geom_xmat[geoms].reshape(-1, 3, 3), self._model.geom_aabb[geoms, :, None]
        centres = data.geom_xpos[geoms] @ axes.T + (turns @ local[:, :3])[..., 0]
        half_sizes = (np.abs(turns) @ local[:, 3:])[..., 0]
        return Box((centres - half_sizes).min(axis=0), (centres + half_sizes).max(axis=0))

    def width(self, name: str, direction: np.ndarray) -> float:
        return 2 * self._box(name, self._data, direction[None]).half_size[0]

    def reach_of(self, name: str) -> Box:
        model, trial, reach = self._model, self.cameras.view, self.box(name)
        joints = np.flatnonzero(
            (model.body_rootid[model.jnt_bodyid] == self._body(name)) & model.jnt_limited.astype(bool)
        )
        for share in np.linspace(0, 1, 5) if len(joints) else ():
            trial.qpos[:] = self._data.qpos
            trial.qpos[model.jnt_qposadr[joints]] = model.jnt_range[joints] @ [1 - share, share]
            mujoco.mj_kinematics(model, trial)
            reach = reach.joined(self._box(name, trial))
        return reach

    def speed(self, name: str) -> float:
        if not self._all_things[name].movable:
            return 0.0
        first = self._model.body_dofadr[self._body(name)]
        return float(np.linalg.norm(self._data.qvel[first : first + 3]))

    def joints(self) -> np.ndarray:
        return self._data.qpos[: self.simulator.joint_count].copy()

    def fingertips(self) -> np.ndarray:
        return self.simulator.hand.fingertips()

    def touching(self, name: str, other: str) -> bool:
        return self.simulator.in_contact(self._geoms(name), self._geoms(other))

    def grasping(self, name: str) -> bool:
        simulator, parts = self.simulator, self.simulator.robot.gripper.important_geoms
        fingers = (simulator.geom_mask(parts[side]) for side in ("left_finger", "right_finger"))
        return all(simulator.in_contact(finger, self._geoms(name)) for finger in fingers)

    def moving_part(self, goal: Goal) -> str:
        return self._model.body(self._model.joint(self.simulator.goal_joint(goal)[0]).bodyid[0]).name

    def travel_left(self, goal: Goal) -> float:
        joint, threshold = self.simulator.goal_joint(goal)
        return 0.0 if self.holds(goal) else abs(self._data.joint(joint).qpos[0] - threshold)

    def holds(self, goal: Goal) -> bool:
        return self._test() if self._test and goal in self.goals else self.simulator.holds(goal)

    def is_success(self) -> bool:
        # A removed object waits in the air, which robosuite would count as lifted.
        if any(goal.object in self._removed_from for goal in self.goals):
            return False
        return self._test() if self._test else self.simulator.is_success()

    def masks(self, camera: str = "front", names: Iterable[str] | None = None) -> dict[str, np.ndarray]:
        geoms = self.cameras.labels(camera)[0].astype(np.intp)

        def mask(name: str) -> np.ndarray:
            if name != MARK:
                return np.append(self._geoms(name), False).take(geoms)
            drawn, corners = Image.new("1", geoms.shape[::-1]), self.project(self.box(MARK).footprint, camera)
            ImageDraw.Draw(drawn).polygon(corners.ravel().tolist(), fill=1)
            return np.asarray(drawn) & mask(BACKDROP)

        return {name: mask(name) for name in ((*self.things, HAND) if names is None else names)}

    def depth(self, camera: str = "front") -> np.ndarray:
        return self.cameras.labels(camera)[1]

    def project(self, point: np.ndarray, camera: str = "front") -> np.ndarray:
        return self.cameras.project(point, camera)

    def in_view(self, points: np.ndarray) -> np.ndarray:
        return (np.abs(self.cameras.on_screen(points, "front")) < 0.85).all(axis=-1)

    def state(self) -> np.ndarray:
        return np.concatenate([[self._data.time], self._data.qpos, self._data.qvel])

    def fixtures(self) -> dict[str, list[float]]:
        model, furniture = self._model, [name for name, thing in self.task.things.items() if not thing.movable]
        areas = {goal.target for goal in self.task.goals} & self._sites.keys() - self.task.owners.keys()
        poses = {name: [*model.body_pos[self._body(name)], *model.body_quat[self._body(name)]] for name in furniture}
        return poses | {name: model.site(name).pos.tolist() for name in sorted(filter(None, areas))}

    def show(self, state: np.ndarray, fixtures: Mapping[str, list[float]]) -> None:
        for name, pose in fixtures.items():
            if name in self.things:
                # A reset restores every body's pose.
                self._model.body_pos[self._body(name)], self._model.body_quat[self._body(name)] = pose[:3], pose[3:]
            elif name in self._sites:
                self.simulator.edits.write(self._model.site_pos, self._sites[name], pose)
        self.simulator.show(state)

    def _free_joint(self, name: str) -> np.ndarray:
        return self._data.joint(self._model.body_jntadr[self._body(name)]).qpos

    def move(self, name: str, offset: np.ndarray, yaw: float = 0.0) -> None:
        model = self._model
        if name in self._all_things and self._all_things[name].movable:
            pose = self._free_joint(name)
            pose[:3] += offset
            mujoco.mju_mulQuat(pose[3:], np.array([np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)]), pose[3:].copy())
        else:
            # The table, which areas are part of, is square to the world.
            positions, index = (
                (model.body_pos, self._body(name)) if name in self._roots else (model.site_pos, self._sites[name])
            )
            self.simulator.edits.write(positions, index, positions[index] + offset)
        mujoco.mj_kinematics(model, self._data)

    def remove(self, name: str) -> None:
        if self.things.pop(name).movable:
            self._removed_from[name] = self._free_joint(name).copy()
            self.simulator.park(name, list(self._roots).index(name))
        else:
            body, edits = self._body(name), self.simulator.edits
            edits.write(self._model.body_pos, body, (20.0, -20.0, 1.0), tag=name)
            edits.write(self._model.geom_group, self._geoms(name), 5, tag=name)
        mujoco.mj_kinematics(self._model, self._data)

    def restore(self, name: str) -> None:
        self.simulator.edits.undo(name)
        self.things[name] = self._all_things[name]
        if name in self._removed_from:
            self._free_joint(name)[:] = self._removed_from.pop(name)
        mujoco.mj_kinematics(self._model, self._data)

    def set_joints(self, angles: np.ndarray) -> bool:
        model, count = self._model, len(angles)
        self._data.qpos[:count] = angles
        mujoco.mj_fwdPosition(model, self._data)
        self.simulator.controller.hold_present_pose()
        low, high = model.jnt_range[:count].T
        past_limit = model.jnt_limited[:count] & ((angles < low) | (angles > high))
        robot = self._geoms(self.simulator.robot.robot_model.root_body)
        moving = robot & (model.body_weldid[model.geom_bodyid] > 0)
        return not past_limit.any() and not self.simulator.in_contact(moving, ~robot)

    def settle(self) -> None:
        self.simulator.settle()

    def mark(self, area: Box) -> None:
        self._areas[MARK], self.is_marked = area, True
        # The table that is drawn is not quite at the height of the one that collides.
        above, down, hit = area.low[2] + 0.02, np.array([0.0, 0.0, -1.0]), np.zeros(1, np.int32)
        drops = [
            mujoco.mj_ray(self._model, self._data, np.array([x, y, above]), down, VISUAL_GROUP, 1, -1, hit)
            for x, y in product(*zip(area.low[:2], area.high[:2], strict=True))
        ]
        self.look.draw_rectangle(area, above - float(np.median(drops)))

    def set_goal(self, goal: Goal, instruction: str, test: Callable[[], bool]) -> None:
        self.goals, self.instruction, self._test = (goal,), instruction, test
