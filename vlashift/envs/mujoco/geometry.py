"""The `Geometry` of a MuJoCo simulator."""

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise, product

import mujoco
import numpy as np
from scipy.spatial import ConvexHull

from vlashift.core.geometry import AXES, CENTRE, HALF_SIZE, Arm, Gripper, Joint, Shapes
from vlashift.core.scene import HAND
from vlashift.core.task import Goal
from vlashift.envs.mujoco.simulator import Simulator

MESH_SLICES = 3
"""A mesh is covered by this many boxes, one above the other."""
GROUND_HALF_SIZE = np.array([5.0, 5.0, 0.5])
"""A plane is the top of a box of this size."""
ELBOW = 2
"""The links before this joint, counted from 0, stay clear of the workspace."""
MAX_PAD_INSET = 0.013
"""A long pad meets an object no further than this from the fingertip."""
CORNERS = np.array(list(product((-1, 1), repeat=3)))


class MujocoGeometry:
    """Reads a simulator's collision shapes and joints by the names of its objects. `Geometry` documents the methods.

    Args:
        simulator: The simulator to read.
        geom_mask: Returns the mask over the model's geoms that a name stands for.
    """

    def __init__(self, simulator: Simulator, geom_mask: Callable[[str], np.ndarray]) -> None:
        self._simulator = simulator
        self._model = simulator.model
        self._data = simulator.data
        self._geom_mask = geom_mask

    @cached_property
    def gripper(self) -> Gripper:
        """The gripper's shape, measured in a state of its own so that it is the same in every episode."""
        model = self._model
        robot = self._simulator.robot
        data = mujoco.MjData(model)
        for name, angle in zip(robot.gripper.joints, robot.gripper.init_qpos, strict=True):
            joint = model.joint(name)
            # Fingers that turn start open, but those that slide may start half closed.
            data.joint(name).qpos = max(joint.range, key=abs) if joint.type == mujoco.mjtJoint.mjJNT_SLIDE else angle
        mujoco.mj_kinematics(model, data)
        site = data.site(robot.eef_site_id)

        def in_hand_frame(mask: np.ndarray) -> Shapes:
            shapes = self._pose_shapes(mask, data)
            shapes[:, CENTRE] -= site.xpos
            shapes[:, :HALF_SIZE] = shapes[:, :HALF_SIZE] @ site.xmat.reshape(3, 3)
            return shapes

        hand = self._geom_mask(HAND)
        is_finger = model.body_weldid[model.geom_bodyid] != model.body_weldid[model.site_bodyid[site.id]]
        palm = in_hand_frame(hand & ~is_finger)
        fingers = in_hand_frame(hand & is_finger)
        names = robot.gripper.important_geoms
        pads = in_hand_frame(self._simulator.geom_mask(names["left_fingerpad"] + names["right_fingerpad"]))
        max_gap = 2 * np.abs(_corners(pads)[:, 0]).min()
        tip_depth = _corners(fingers)[:, 2].max()
        return Gripper(
            shapes=np.concatenate([palm, fingers]),
            sides=np.concatenate([np.zeros(len(palm)), np.sign(fingers[:, CENTRE, 0])]),
            max_gap=max_gap,
            pad_thickness=2 * np.abs(pads[:, CENTRE, 0]).mean() - max_gap,
            pad_depth=max(pads[:, CENTRE, 2].mean(), tip_depth - MAX_PAD_INSET),
            tip_depth=tip_depth,
        )

    def arm(self) -> Arm:
        """Return the arm's joints and links. Its joints are the model's first."""
        model = self._model
        data = self._data
        count = self._simulator.joint_count
        site = data.site(self._simulator.robot.eef_site_id)
        frames = np.zeros((count + 1, 4, 3))
        frames[:count, 0] = data.xanchor[:count]
        frames[:count, 1] = data.xaxis[:count]
        frames[count] = [site.xpos, *site.xmat.reshape(3, 3).T]
        bodies = model.jnt_bodyid[:count]
        links = np.isin(model.body_weldid[model.geom_bodyid], bodies[ELBOW:]) & ~self._geom_mask(HAND)
        geoms, _ = self._local_shapes
        return Arm(
            frames=frames,
            angles=data.qpos[:count].copy(),
            limits=np.where(model.jnt_limited[:count, None], model.jnt_range[:count], [-np.inf, np.inf]),
            posture=np.array(self._simulator.robot.init_qpos),
            shapes=self._pose_shapes(links, data),
            first_shapes=np.searchsorted(model.geom_bodyid[geoms[links[geoms]]], bodies),
        )

    def shapes(self, name: str, without: str | None = None) -> Shapes:
        """Return the boxes that cover an object's collision geoms."""
        mask = self._geom_mask(name)
        return self._pose_shapes(mask & ~self._geom_mask(without) if without else mask, self._data)

    def centre_of_mass(self, name: str) -> np.ndarray:
        """Return the mean of the centres of mass of an object's bodies, weighted by their masses."""
        bodies = self._bodies(name)
        return np.average(self._data.xipos[bodies], axis=0, weights=self._model.body_mass[bodies])

    def region(self, name: str) -> Shapes | None:
        """Return the box of the site that has this name, if there is one."""
        site = mujoco.mj_name2id(self._model, mujoco.mjtObj.mjOBJ_SITE, name)
        if site < 0:
            return None
        axes = self._data.site_xmat[site].reshape(3, 3).T
        return np.array([[self._data.site_xpos[site], *axes, self._model.site_size[site]]])

    def door(self, name: str) -> str | None:
        """Return the region itself if it slides as a drawer, or its owner if that has a hinged part as large as it."""
        model = self._model
        owner = self._simulator.task.owner(name)
        if owner == name or self.region(name) is None:
            return None
        site = model.site(name)
        for joint in self._limited_joints(owner):
            body = model.jnt_bodyid[joint]
            if model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_SLIDE:
                if body == model.body_weldid[site.bodyid[0]]:
                    return name
            elif self.shapes(model.body(body).name)[:, HALF_SIZE].max() > 0.8 * site.size.max():
                return owner
        return None

    def joint(self, goal: Goal) -> Joint:
        """Return a goal's joint. Each rests near 0 when it is shut or off, and opens towards its further limit."""
        model = self._model
        name, threshold = self._simulator.goal_joint(goal)
        joint = model.joint(name).id
        is_opening = goal.skill in ("open", "turn_on")
        if not is_opening and goal.object in self._simulator.task.things:
            # A whole cabinet is closed only when all of its drawers are.
            joint = max(self._limited_joints(goal.object), key=lambda other: abs(self._joint_value(other)))
        direction = np.sign(max(model.jnt_range[joint], key=abs)) * (1 if is_opening else -1)
        latches = np.flatnonzero(model.body_parentid[model.jnt_bodyid] == model.jnt_bodyid[joint])
        latch = None
        if is_opening and len(latches):
            end = max(model.jnt_range[latches[0]][::-1], key=abs)
            latch = self._read_joint(latches[0], np.sign(end), end)
        return self._read_joint(joint, direction, threshold)._replace(latch=latch)

    def _read_joint(self, joint: int, direction: float, end: float) -> Joint:
        """Describe a joint whose value must rise (`direction` is 1) or fall (-1) to `end`."""
        model = self._model
        return Joint(
            part=model.body(model.jnt_bodyid[joint]).name,
            is_hinge=bool(model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_HINGE),
            axis=direction * self._data.xaxis[joint],
            anchor=self._data.xanchor[joint].copy(),
            travel=direction * (end - self._joint_value(joint)),
        )

    def _joint_value(self, joint: int) -> float:
        """Return a hinge's angle or a slide's position."""
        return self._data.qpos[self._model.jnt_qposadr[joint]]

    def _bodies(self, name: str) -> np.ndarray:
        """Return the ids of an object's bodies that have geoms."""
        return np.unique(self._model.geom_bodyid[self._geom_mask(name)])

    def _limited_joints(self, name: str) -> np.ndarray:
        """Return the ids of the joints of an object's drawers, doors and knobs."""
        return np.flatnonzero(np.isin(self._model.jnt_bodyid, self._bodies(name)) & (self._model.jnt_limited > 0))

    @cached_property
    def _local_shapes(self) -> tuple[np.ndarray, Shapes]:
        """The geom of each box in the model, and the boxes in the frames of their geoms."""
        geoms = np.flatnonzero(self._model.geom_contype | self._model.geom_conaffinity)
        covers = [_cover_geom(self._model, geom) for geom in geoms.tolist()]
        return np.repeat(geoms, [len(cover) for cover in covers]), np.concatenate(covers)

    def _pose_shapes(self, mask: np.ndarray, data: mujoco.MjData) -> Shapes:
        """Return the boxes of some geoms in the world frame, as `data` poses them."""
        geoms, local = self._local_shapes
        is_chosen = mask[geoms]
        geoms = geoms[is_chosen]
        shapes = local[is_chosen]
        shapes[:, :HALF_SIZE] = shapes[:, :HALF_SIZE] @ data.geom_xmat[geoms].reshape(-1, 3, 3).transpose(0, 2, 1)
        shapes[:, CENTRE] += data.geom_xpos[geoms]
        return shapes


def _corners(shapes: Shapes) -> np.ndarray:
    """Return every corner of some boxes, one in each row."""
    return (shapes[:, None, CENTRE] + CORNERS * shapes[:, None, HALF_SIZE] @ shapes[:, AXES]).reshape(-1, 3)


def _cover_geom(model: mujoco.MjModel, geom: int) -> Shapes:
    """Return boxes that follow a geom's surface, in its own frame."""
    kind = model.geom_type[geom]
    centre, half_size = model.geom_aabb[geom].reshape(2, 3)
    if kind == mujoco.mjtGeom.mjGEOM_PLANE:
        return np.array([[GROUND_HALF_SIZE * (0, 0, -1), *np.eye(3), GROUND_HALF_SIZE]])
    if kind == mujoco.mjtGeom.mjGEOM_MESH:
        return _cover_mesh(model, geom)
    if kind in (mujoco.mjtGeom.mjGEOM_CYLINDER, mujoco.mjtGeom.mjGEOM_CAPSULE, mujoco.mjtGeom.mjGEOM_SPHERE):
        # Four planks through the axis make an octagonal prism.
        plank = half_size * (1, np.tan(np.pi / 8), 1)
        turns = [(np.cos(angle), np.sin(angle)) for angle in np.arange(4) * np.pi / 4]
        return np.array([[centre, (cos, sin, 0), (-sin, cos, 0), (0, 0, 1), plank] for cos, sin in turns])
    return np.array([[centre, *np.eye(3), half_size]])


def _cover_mesh(model: mujoco.MjModel, geom: int) -> Shapes:
    """Cut a mesh's convex hull into slices, and return the box around each."""
    mesh = model.geom_dataid[geom]
    vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]].astype(float)
    body_axes = np.zeros(9)
    mujoco.mju_quat2Mat(body_axes, model.geom_quat[geom])
    axes = body_axes.reshape(3, 3)
    # MuJoCo turns a mesh onto its principal axes, which are arbitrary if it is symmetric. So the body's are preferred.
    if np.ptp(vertices, axis=0).prod() < 0.7 * np.ptp(vertices @ axes.T, axis=0).prod():
        axes = np.eye(3)
    triangles = (vertices @ axes.T)[ConvexHull(vertices, qhull_options="QJ").simplices]
    starts = triangles.reshape(-1, 3)
    edges = np.roll(triangles, 1, axis=1).reshape(-1, 3) - starts
    bounds = []
    for bottom, top in pairwise(np.linspace(starts[:, 2].min(), starts[:, 2].max(), MESH_SLICES + 1)):
        points = [starts[(starts[:, 2] >= bottom) & (starts[:, 2] <= top)]]
        for height in (bottom, top):
            crosses = (starts[:, 2] - height) * (starts[:, 2] + edges[:, 2] - height) < 0
            points.append(starts[crosses] + edges[crosses] * (height - starts[crosses, 2:]) / edges[crosses, 2:])
        bounds.append((np.concatenate(points).min(axis=0), np.concatenate(points).max(axis=0)))
    lows, highs = np.array(bounds).transpose(1, 0, 2)
    # Without a core through all the slices, a thin board that passed between two would seem barely to touch them.
    core = (np.append(lows.max(axis=0)[:2], lows[0, 2]), np.append(highs.min(axis=0)[:2], highs[-1, 2]))
    return np.array(
        [[(low + high) / 2 @ axes, *axes, (high - low) / 2] for low, high in [*bounds, core] if all(low <= high)]
    )
