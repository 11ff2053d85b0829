"""The `Scene` of a MuJoCo simulator."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache, cached_property
from itertools import product
from typing import Any

import mujoco
import numpy as np
from PIL import Image, ImageDraw

from vlashift.core.box import Box
from vlashift.core.errors import check_choice
from vlashift.core.scene import BACKDROP, HAND, MARK
from vlashift.core.task import Goal, SceneObject
from vlashift.envs.mujoco import sight
from vlashift.envs.mujoco.arrays import LiveArrays
from vlashift.envs.mujoco.cameras import Cameras
from vlashift.envs.mujoco.geometry import MujocoGeometry
from vlashift.envs.mujoco.look import MujocoLook
from vlashift.envs.mujoco.queries import bounding_box, bounding_geoms
from vlashift.envs.mujoco.segmentation import ROBOT, Segmenter
from vlashift.envs.mujoco.simulator import HIDDEN_GROUP, VISUAL_GROUP, Simulator

WORLD_AXES = np.eye(3)
WORKSPACE_HEIGHT = 0.3
"""The workspace reaches this many metres above the table."""
IN_VIEW_LIMIT = 0.85
"""A point is well inside the image if it lies within this share of the way from the centre to the edge."""
REMOVED_FURNITURE_POSITION = (20.0, -20.0, 1.0)

_EPISODE_ATTRIBUTES = (
    "instruction",
    "goals",
    "things",
    "is_marked",
    "_areas",
    "_success_test",
    "_poses_before_removal",
)


class MujocoScene:
    """Reads and edits a simulator by the names of its objects. `Scene` documents the methods in full.

    A name may stand for an object, `HAND`, an area, or any site or body of the model.

    Args:
        simulator: The simulator to read and edit.
        cameras: Its cameras.
        env: The environment that holds the scene. A copy of the scene is the scene of a copy of it.
    """

    def __init__(self, simulator: Simulator, cameras: Cameras, env: object) -> None:
        self._env = env
        self.simulator = simulator
        self.cameras = cameras
        self.task = simulator.task
        self.build = simulator.build
        self.robot = simulator.build.robot
        self._model = simulator.model
        self._data = simulator.data

        self._all_objects = dict(self.task.things)
        for name, kind in zip(simulator.extras, simulator.build.extras, strict=True):
            self._all_objects[name] = SceneObject(kind)
        self._root_body_ids = {name: self._model.body(simulator.root_body(name)).id for name in self._all_objects}
        self._site_ids = {self._model.site(site).name: site for site in range(self._model.nsite)}
        self._bounding_geoms = bounding_geoms(self._model)
        self._geom_mask = cache(self._compute_geom_mask)
        self._colliders = cache(lambda name: np.flatnonzero(self._geom_mask(name) & self._bounding_geoms))
        geom_names = simulator.robot.gripper.important_geoms
        self._finger_masks = [simulator.geom_mask(geom_names[finger]) for finger in ("left_finger", "right_finger")]
        self._site_boxes = np.hstack([np.zeros_like(self._model.site_size), self._model.site_size])
        self.look = MujocoLook(simulator, cameras, self._geom_mask)
        self.geometry = MujocoGeometry(simulator, self._geom_mask)
        self._restore_task_defaults()

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self._env, "scene")

    def _restore_task_defaults(self) -> None:
        """Forget what shifts changed of the instruction, the goals and the list of objects."""
        self.instruction = self.task.instruction
        self.goals = self.task.goals
        self.things = dict(self.task.things)
        self.is_marked = False
        self._areas = dict(self.simulator.areas)
        self._success_test: Callable[[], bool] | None = None
        self._poses_before_removal: dict[str, np.ndarray] = {}

    def reset(self, seed: int, init_state: int | np.ndarray | None) -> None:
        """Undo every edit, and start an episode.

        Args:
            seed: Seeds the layout.
            init_state: The number of a stored start state, a state vector, or None to let the seed place the objects.
        """
        self._restore_task_defaults()
        self.simulator.reset(seed, init_state)
        self.look.after_undo()

    # Geometry and motion.

    @property
    def workspace(self) -> Box:
        """The simulator's reach in the world frame, standing on the level of the lowest object."""
        area = self.simulator.reach.moved(self.simulator.base_position)
        # Furniture may be sunk into the table, so it counts only where there is nothing else.
        names = [name for name, scene_object in self.things.items() if scene_object.movable]
        if not names:
            names = list(self.task.things)
        floor = min(self.box(name).low[2] for name in names)
        return Box(np.append(area.low[:2], floor), np.append(area.high[:2], floor + WORKSPACE_HEIGHT))

    def position(self, name: str) -> np.ndarray:
        """Return the world position of the grip site, an area's centre, a site, or a body's origin."""
        if name == HAND:
            return self._data.site_xpos[self.simulator.hand.site].copy()
        if name in self._areas:
            return self._areas[name].centre
        if name in self._site_ids:
            return self._data.site_xpos[self._site_ids[name]].copy()
        return self._data.xpos[self._body_id(name)].copy()

    def rotation(self, name: str) -> np.ndarray:
        """Return the rotation matrix of the grip site or of a body."""
        if name == HAND:
            return self._data.site_xmat[self.simulator.hand.site].reshape(3, 3).copy()
        return self._data.xmat[self._body_id(name)].reshape(3, 3).copy()

    def box(self, name: str) -> Box:
        """Return the bounding box of an area, a site, or an object's collision geoms."""
        if name in self._areas:
            return self._areas[name]
        data = self._data
        if name in self._site_ids:
            return bounding_box(np.array([self._site_ids[name]]), self._site_boxes, data.site_xpos, data.site_xmat)
        return bounding_box(self._colliders(name), self._model.geom_aabb, data.geom_xpos, data.geom_xmat)

    def width(self, name: str, direction: np.ndarray) -> float:
        """Return the extent of an object's collision geoms along a unit vector."""
        return 2 * self._bounding_box(name, self._data, axes=direction[None]).half_size[0]

    def reach_of(self, name: str) -> Box:
        """Return the box that holds an object at five settings of its joints, from one limit to the other."""
        model = self._model
        swept = self.box(name)
        is_own_joint = model.body_rootid[model.jnt_bodyid] == self._body_id(name)
        joints = np.flatnonzero(is_own_joint & model.jnt_limited.astype(bool))
        if not len(joints):
            return swept
        # The cameras pose their data anew for each frame, so it is free to use here.
        trial = self.cameras.render_data
        for fraction in np.linspace(0, 1, 5):
            trial.qpos[:] = self._data.qpos
            trial.qpos[model.jnt_qposadr[joints]] = model.jnt_range[joints] @ [1 - fraction, fraction]
            mujoco.mj_kinematics(model, trial)
            swept = swept.joined(self._bounding_box(name, trial))
        return swept

    def speed(self, name: str) -> float:
        """Return an object's linear speed, which is 0 for furniture."""
        if not self._all_objects[name].movable:
            return 0.0
        first_dof = self._model.body_dofadr[self._body_id(name)]
        return float(np.linalg.norm(self._data.qvel[first_dof : first_dof + 3]))

    def joints(self) -> np.ndarray:
        """Return the arm's joint angles."""
        return self._data.qpos[: self.simulator.joint_count].copy()

    def fingertips(self) -> np.ndarray:
        """Return the world positions of the two finger pads."""
        return self.simulator.hand.fingertips()

    # Contacts and goals.

    def touching(self, name: str, other: str) -> bool:
        """Return whether any geom of one is in contact with any geom of the other."""
        return self.simulator.in_contact(self._geom_mask(name), self._geom_mask(other))

    def grasping(self, name: str) -> bool:
        """Return whether both fingers touch an object."""
        return all(self.simulator.in_contact(finger, self._geom_mask(name)) for finger in self._finger_masks)

    def moving_part(self, goal: Goal) -> str:
        """Return the name of the body that a goal's joint moves."""
        joint, _ = self.simulator.goal_joint(goal)
        return self._model.body(self._model.joint(joint).bodyid[0]).name

    def travel_left(self, goal: Goal) -> float:
        """Return how far a goal's joint is from its threshold, in metres or radians."""
        joint, threshold = self.simulator.goal_joint(goal)
        if self.holds(goal):
            return 0.0
        return abs(self._data.joint(joint).qpos[0] - threshold)

    def holds(self, goal: Goal) -> bool:
        """Return whether a goal is met, by the test given to `set_goal` or else by the benchmark's own."""
        if self._success_test and goal in self.goals:
            return self._success_test()
        return self.simulator.holds(goal)

    def is_success(self) -> bool:
        """Return whether the task is done, which it never is while a goal's object is removed."""
        # A removed object waits in the air, which robosuite would count as lifted.
        removed = self._poses_before_removal
        if removed and any(goal.object in removed for goal in self.goals):
            return False
        if self._success_test:
            return self._success_test()
        return self.simulator.is_success()

    # What the cameras see.

    def masks(self, camera: str = "front", names: Iterable[str] | None = None) -> dict[str, np.ndarray]:
        """Return a boolean segmentation mask for each name, or for each object and the hand."""
        geom_ids, _ = self.cameras.labels(camera)
        geom_ids = geom_ids.astype(np.intp)
        if names is None:
            names = (*self.things, HAND)
        return {name: self._pixel_mask(name, geom_ids, camera) for name in names}

    def depth(self, camera: str = "front") -> np.ndarray:
        """Return each pixel's depth in metres along the optical axis."""
        _, depth = self.cameras.labels(camera)
        return depth

    def camera_matrices(self, camera: str = "front") -> tuple[np.ndarray, np.ndarray]:
        """Return a camera's intrinsics and its camera-to-world transform."""
        return self.cameras.matrices(camera)

    def project(self, point: np.ndarray, camera: str = "front") -> np.ndarray:
        """Return the (column, row) of a world point in the upright image."""
        return self.cameras.project(point, camera)

    def in_view(self, points: np.ndarray) -> np.ndarray:
        """Return which world points lie well inside a square image from the front camera."""
        return (np.abs(self.cameras.project_normalised(points, "front")) < IN_VIEW_LIMIT).all(axis=-1)

    def is_in_sight(self, name: str, through_robot: bool = False) -> bool:
        """Return whether enough of an object, or of `MARK`, shows in the front camera.

        Args:
            name: The object.
            through_robot: Whether the robot counts as clear.
        """
        geoms = self._geom_mask(BACKDROP if name == MARK else name)
        if through_robot:
            geoms = geoms | self._geom_mask(self.simulator.robot.robot_model.root_body)
        return sight.is_in_sight(self._model, self._data, self.cameras, self.box(name), geoms, is_flat=name == MARK)

    @cached_property
    def segmenter(self) -> Segmenter:
        """The ids of the objects in a segmentation."""
        masks = {ROBOT: self._geom_mask(self.simulator.robot.robot_model.root_body)}
        return Segmenter(masks | {name: self._geom_mask(name) for name in (HAND, *self._all_objects)})

    # Saving and loading.

    @cached_property
    def arrays(self) -> LiveArrays:
        """The simulator's arrays, by their addresses."""
        return LiveArrays(self.simulator)

    def live_parts(self) -> list[Any]:
        """List the objects that a saved state may refer to, and must never copy."""
        simulator = self.simulator
        return [self, self.look, self.geometry, self.cameras, simulator, simulator.stock, self._model, self._data]

    def snapshot(self) -> dict[str, Any]:
        """Return all that an episode changes. It refers to live objects, so it must be pickled at once."""
        return {
            "attributes": {name: getattr(self, name) for name in _EPISODE_ATTRIBUTES},
            "edits": self.simulator.edits.snapshot(),
            "covers": self.look.covers,
            "simulator": self.simulator.snapshot(),
        }

    def load_snapshot(self, snapshot: dict[str, Any]) -> None:
        """Go back to what `snapshot` returned."""
        vars(self).update(snapshot["attributes"])
        self.simulator.edits.restore(snapshot["edits"])
        self.look.set_covers(snapshot["covers"])
        self.simulator.restore(snapshot["simulator"])

    def state(self) -> np.ndarray:
        """Return the time, qpos and qvel as one vector."""
        return np.concatenate([[self._data.time], self._data.qpos, self._data.qvel])

    def fixtures(self) -> dict[str, list[float]]:
        """Return each piece of furniture's position and quaternion, and each goal area's position on the table."""
        model = self._model
        poses = {}
        for name, scene_object in self.task.things.items():
            if not scene_object.movable:
                body = self._body_id(name)
                poses[name] = [*model.body_pos[body], *model.body_quat[body]]
        targets = {goal.target for goal in self.task.goals if goal.target}
        for name in sorted(targets):
            # A site that an object owns moves with that object.
            if name in self._site_ids and name not in self.task.owners:
                poses[name] = model.site(name).pos.tolist()
        return poses

    def show(self, state: np.ndarray, fixtures: Mapping[str, list[float]]) -> None:
        """Load what `state` and `fixtures` returned, to be looked at."""
        for name, pose in fixtures.items():
            if name in self.things:
                # These need no undo log, because a reset restores every body's pose.
                body = self._body_id(name)
                self._model.body_pos[body] = pose[:3]
                self._model.body_quat[body] = pose[3:]
            elif name in self._site_ids:
                self.simulator.edits.write(self._model.site_pos, self._site_ids[name], pose)
        self.simulator.set_state(state)

    # Edits, which a reset undoes.

    def move(self, name: str, offset: np.ndarray, yaw: float = 0.0) -> None:
        """Move an object by its free joint, or furniture or an area by an edit to the model, which ignores `yaw`."""
        model = self._model
        if name in self._all_objects and self._all_objects[name].movable:
            pose = self._free_joint_qpos(name)
            pose[:3] += offset
            yaw_quaternion = np.array([np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)])
            mujoco.mju_mulQuat(pose[3:], yaw_quaternion, pose[3:].copy())
        elif name in self._root_body_ids:
            body = self._root_body_ids[name]
            self.simulator.edits.write(model.body_pos, body, model.body_pos[body] + offset)
        else:
            # An area is a site of the table, which is square to the world, so the offset needs no rotation.
            site = self._site_ids[name]
            self.simulator.edits.write(model.site_pos, site, model.site_pos[site] + offset)
        mujoco.mj_kinematics(model, self._data)

    def remove(self, name: str) -> None:
        """Hide an object or a piece of furniture, and move it far out of reach."""
        removed = self.things.pop(name)
        if removed.movable:
            self._poses_before_removal[name] = self._free_joint_qpos(name).copy()
            self.simulator.park(name, slot=list(self._root_body_ids).index(name))
        else:
            edits = self.simulator.edits
            edits.write(self._model.body_pos, self._body_id(name), REMOVED_FURNITURE_POSITION, tag=name)
            edits.write(self._model.geom_group, self._geom_mask(name), HIDDEN_GROUP, tag=name)
        mujoco.mj_kinematics(self._model, self._data)

    def restore(self, name: str) -> None:
        """Bring back a removed or extra object, where it last was."""
        self.simulator.edits.undo(name)
        self.things[name] = self._all_objects[name]
        if name in self._poses_before_removal:
            self._free_joint_qpos(name)[:] = self._poses_before_removal.pop(name)
        mujoco.mj_kinematics(self._model, self._data)

    def set_joints(self, angles: np.ndarray) -> bool:
        """Pose the arm and make the controller hold it. Return whether it is within its limits and touches nothing."""
        model = self._model
        count = len(angles)
        self._data.qpos[:count] = angles
        mujoco.mj_fwdPosition(model, self._data)
        self.simulator.controller.hold_present_pose()

        low, high = model.jnt_range[:count].T
        is_past_limit = model.jnt_limited[:count] & ((angles < low) | (angles > high))
        robot_geoms = self._geom_mask(self.simulator.robot.robot_model.root_body)
        # The robot's base is welded to the world, and may touch it.
        moving_geoms = robot_geoms & (model.body_weldid[model.geom_bodyid] > 0)
        return not is_past_limit.any() and not self.simulator.in_contact(moving_geoms, ~robot_geoms)

    def settle(self) -> None:
        """Hold the arm still while the objects come to rest."""
        self.simulator.settle()

    def mark(self, area: Box) -> None:
        """Draw a white rectangle on the table, and name its area `MARK`."""
        self._areas[MARK] = area
        self.is_marked = True
        self.look.draw_rectangle(area, self._visual_surface_height(area))

    def set_goal(self, goal: Goal, instruction: str, test: Callable[[], bool]) -> None:
        """Replace the task's goals, instruction and test of success for this episode."""
        self.goals = (goal,)
        self.instruction = instruction
        self._success_test = test

    def _body_id(self, name: str) -> int:
        """Return the id of an object's root body, or of the body that has this name in the model."""
        if name in self._root_body_ids:
            return self._root_body_ids[name]
        body = mujoco.mj_name2id(self._model, mujoco.mjtObj.mjOBJ_BODY, name)
        if body < 0:
            # This raises an error that lists the objects.
            check_choice("object", name, self.things)
        return body

    def _free_joint_qpos(self, name: str) -> np.ndarray:
        """Return a writable view of a movable object's position and quaternion."""
        return self._data.joint(self._model.body_jntadr[self._body_id(name)]).qpos

    def _compute_geom_mask(self, name: str) -> np.ndarray:
        """Return which of the model's geoms belong to an object, a body and its descendants, `HAND` or `BACKDROP`."""
        robot = self.simulator.robot
        if name == BACKDROP:
            foreground = (*self._root_body_ids, robot.robot_model.root_body)
            return ~np.any([self._geom_mask(other) for other in foreground], axis=0)
        root = self._body_id(robot.gripper.root_body if name == HAND else name)
        in_subtree = np.arange(self._model.nbody) == root
        # A parent's id is lower than its children's, so one pass reaches every descendant.
        for body, parent in enumerate(self._model.body_parentid):
            in_subtree[body] |= in_subtree[parent]
        return in_subtree[self._model.geom_bodyid]

    def _bounding_box(self, name: str, data: mujoco.MjData, axes: np.ndarray = WORLD_AXES) -> Box:
        """Bound an object's collision geoms, as `data` poses them, along each row of `axes`."""
        geoms = self._colliders(name)
        rotations = axes @ data.geom_xmat[geoms].reshape(-1, 3, 3)
        # MuJoCo gives each geom's box in the geom's own frame, as a centre and then half sizes.
        local_boxes = self._model.geom_aabb[geoms, :, None]
        centres = data.geom_xpos[geoms] @ axes.T + (rotations @ local_boxes[:, :3])[..., 0]
        half_sizes = (np.abs(rotations) @ local_boxes[:, 3:])[..., 0]
        return Box((centres - half_sizes).min(axis=0), (centres + half_sizes).max(axis=0))

    def _pixel_mask(self, name: str, geom_ids: np.ndarray, camera: str) -> np.ndarray:
        """Return which pixels show `name`, given the id of the geom at each pixel."""
        if name != MARK:
            # An empty pixel has the id -1, which picks the appended False.
            return np.append(self._geom_mask(name), False).take(geom_ids)
        # The rectangle is not a geom, so its mask is the part of its outline where the backdrop shows.
        corners = self.project(self.box(MARK).footprint, camera)
        rectangle = Image.new("1", geom_ids.shape[::-1])
        ImageDraw.Draw(rectangle).polygon(corners.ravel().tolist(), fill=1)
        return np.asarray(rectangle) & self._pixel_mask(BACKDROP, geom_ids, camera)

    def _visual_surface_height(self, area: Box) -> float:
        """Return the height of the table as it is drawn, which is not quite that of the table that collides."""
        ray_height = area.low[2] + 0.02
        down = np.array([0.0, 0.0, -1.0])
        groups = (np.arange(mujoco.mjNGROUP) == VISUAL_GROUP).astype(np.uint8)
        hit_geom = np.zeros(1, np.int32)
        distances = []
        for x, y in product((area.low[0], area.high[0]), (area.low[1], area.high[1])):
            origin = np.array([x, y, ray_height])
            distance = mujoco.mj_ray(
                self._model, self._data, origin, down, groups, flg_static=1, bodyexclude=-1, geomid=hit_geom
            )
            distances.append(distance)
        return ray_height - float(np.median(distances))
