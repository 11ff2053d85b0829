"""The tuned step loop. A robosuite environment builds the model, lays out episodes and judges success; we step it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from xml.etree import ElementTree

import mujoco
import numpy as np

from vlashift.core.box import Box
from vlashift.core.errors import SimulationError, UsageError
from vlashift.core.policy import STAY
from vlashift.core.scene import Build
from vlashift.core.task import Goal, Task
from vlashift.envs.mujoco import arms
from vlashift.envs.mujoco.controller import Controller
from vlashift.envs.mujoco.edits import ModelEdits
from vlashift.envs.mujoco.joint_servo import JointServo
from vlashift.envs.mujoco.model_cache import load_compiled_model
from vlashift.envs.upstream import import_robosuite

SUBSTEPS = 25
SETTLING_STEPS = 10
MARKER_SITES = ("marker_border", "marker")


class Simulator(ABC):
    observed_substep: int
    """The substep, counted from 1, after which stock samples its observations."""
    reach: Box
    """The workspace in x and y, from the robot's base."""
    hand_start: np.ndarray
    """Where the Panda's hand starts, from the robot's base. Other arms start there too."""

    def __init__(self, task: Task, build: Build) -> None:
        self.task, self.build = task, build
        self.extras: dict[str, Any] = {}
        self.areas: dict[str, Box] = {}
        with global_seed(0):
            self.stock = self._make_stock()
        self.robot = self.stock.robots[0]
        self.model: mujoco.MjModel = self.stock.sim.model._model
        self.data: mujoco.MjData = self.stock.sim.data._data
        self.model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_SENSOR
        # Otherwise every substep clears half a megabyte of flags that only a debugging view reads.
        self.model.vis.global_.bvactive = 0
        self.edits = ModelEdits()
        self.joint_count = len(self.robot.init_qpos)
        self.base = self.data.body(self.robot.robot_model.root_body).xpos.copy()
        self.hand = arms.Hand(self.robot, self.model, self.data, is_panda=build.robot == "panda")
        if build.robot != "panda":
            self.robot.init_qpos = self.hand.joints_for(self.base + self.hand_start)
        self._sample_pose()
        self._sample_joints()

    @abstractmethod
    def _make_stock(self) -> Any:
        """Build the robosuite environment, from a class passed through `_extended`."""

    @abstractmethod
    def _make_extra(self, kind: str, name: str) -> Any: ...

    @abstractmethod
    def root_body(self, name: str) -> str: ...

    @abstractmethod
    def holds(self, goal: Goal) -> bool: ...

    @abstractmethod
    def goal_joint(self, goal: Goal) -> tuple[str, float]:
        """The joint that an open, close or turn goal is about, and the value at which the goal is first met."""

    def is_success(self) -> bool:
        return bool(self.stock._check_success())

    def reset(self, seed: int, init_state: int | None) -> None:
        self.edits.undo()
        # Stock lays out furniture, and hides its sites, by writing into the model.
        for array in (self.model.body_pos, self.model.body_quat, self.model.site_rgba):
            self.edits.remember(array)
        with global_seed(seed):
            # Stock draws a number for each joint. Drawing seven for every arm keeps the furniture paired.
            np.random.randn(7 - self.joint_count)
            self._lay_out(init_state)
        self.controller = Controller(self.robot, self.model, self.data)
        for index, name in enumerate(self.extras):
            self.park(name, len(self.task.things) + index)
        self.settle()

    def _lay_out(self, init_state: int | None) -> None:
        self.stock.reset()

    def settle(self) -> None:
        for _ in range(SETTLING_STEPS):
            self.step(STAY)

    def step(self, action: np.ndarray, servo: JointServo | None = None) -> None:
        model, data, controller = self.model, self.data, servo or self.controller
        started = data.time
        for substep in range(1, SUBSTEPS + 1):
            mujoco.mj_step1(model, data)
            controller.sense()
            if substep == 1:
                controller.aim(action)
            controller.drive()
            # Stock's images and hand pose come from before this substep's integration, its joint values from after.
            if substep == self.observed_substep:
                self._sample_pose()
            mujoco.mj_step2(model, data)
            if substep == self.observed_substep:
                self._sample_joints()
        if not math.isclose(data.time - started, SUBSTEPS * model.opt.timestep, rel_tol=1e-5):
            raise SimulationError("the physics diverged, and MuJoCo reset its state")

    def show(self, state: np.ndarray) -> None:
        model, data = self.model, self.data
        if len(state) != 1 + model.nq + model.nv:
            raise UsageError(f"a state of {self.task.id} has {1 + model.nq + model.nv} numbers, not {len(state)}")
        (data.time,), data.qpos[:], data.qvel[:] = np.split(state, [1, 1 + model.nq])
        mujoco.mj_fwdPosition(model, data)
        self._sample_pose()
        self._sample_joints()

    def park(self, name: str, slot: int) -> None:
        """Take an object out of sight and out of reach, and hold it still there."""
        body = self.model.body(self.root_body(name))
        geoms = self.model.body_rootid[self.model.geom_bodyid] == body.id
        joint = self.data.joint(body.jntadr[0])
        joint.qpos[:3], joint.qvel[:] = (20.0 + slot, 20.0, 1.0), 0
        self.edits.write(self.model.geom_group, geoms, 5, tag=name)
        self.edits.write(self.model.dof_damping, slice(body.dofadr[0], body.dofadr[0] + 6), 1e9, tag=name)

    def _sample_pose(self) -> None:
        self.seen_qpos = self.data.qpos.copy()
        self._seen_hand = self.hand.pose()

    def _sample_joints(self) -> None:
        self.seen_joints = self.data.qpos[: self.joint_count].copy()
        self._seen_fingers = self.hand.fingers()

    def seen_state(self) -> np.ndarray:
        position, quaternion = self._seen_hand
        return np.concatenate([position, arms.axis_angle(quaternion), self._seen_fingers])

    def _extended(self, stock_class: type) -> type:
        """A stock class that also loads our additions, and does none of the work that we replace."""
        simulator = self

        class Extended(stock_class):
            def _load_model(self) -> None:
                super()._load_model()
                simulator._add_to(self.model)

            def _initialize_sim(self, xml_string: None = None) -> None:
                self.sim = import_robosuite().utils.binding_utils.MjSim(load_compiled_model(self.model.get_xml()))
                self.sim.forward()
                self.initialize_time(self.control_freq)

            def _get_observations(self, force_update: bool = False) -> dict[str, Any]:
                return {}

            def check_contact(self, geoms_1: Any, geoms_2: Any = None) -> bool:
                return simulator.in_contact(simulator.geom_mask(geoms_1), simulator.geom_mask(geoms_2))

        # LIBERO compares its class's name with the task file's, and robosuite files every class under its name.
        del import_robosuite().environments.base.REGISTERED_ENVS["Extended"]
        Extended.__name__ = stock_class.__name__
        self._masks: dict[Any, np.ndarray] = {}
        return Extended

    def _add_to(self, world: Any) -> None:
        self.extras = {f"extra_{kind}": self._make_extra(kind, f"extra_{kind}") for kind in self.build.extras}
        world.merge_objects(list(self.extras.values()))
        for name in MARKER_SITES:
            # Off the origin, or the compiler fixes the site to the world's frame and ignores later edits.
            ElementTree.SubElement(
                world.worldbody, "site", name=name, type="box", pos="0 0 0.1", size="0.1 0.1 0.0001", rgba="1 1 1 0"
            )
        arms.fix_mesh_inertia(world.asset)

    def geom_mask(self, geoms: Any) -> np.ndarray:
        """Which geoms a robosuite argument means: a name, a list of names, a model, or None for all."""
        key = tuple(geoms) if isinstance(geoms, list) else geoms
        if key not in self._masks:
            names = [geoms] if isinstance(geoms, str) else getattr(geoms, "contact_geoms", geoms)
            self._masks[key] = np.array(
                [names is None or self.model.geom(geom).name in names for geom in range(self.model.ngeom)]
            )
        return self._masks[key]

    def in_contact(self, mask: np.ndarray, other_mask: np.ndarray) -> bool:
        pairs = self.data.contact.geom
        return bool((mask[pairs] & other_mask[pairs[:, ::-1]]).any())


def stock_arguments(robot: str) -> dict[str, Any]:
    return {
        "robots": [robot],
        "controller_configs": import_robosuite().load_controller_config(default_controller="OSC_POSE"),
        "use_camera_obs": False,
        "has_offscreen_renderer": False,
        "hard_reset": False,
    }


@contextmanager
def global_seed(seed: int) -> Iterator[None]:
    """robosuite draws from NumPy's global generator, which belongs to the user."""
    state = np.random.get_state()
    np.random.seed(seed % 2**32)
    try:
        yield
    finally:
        np.random.set_state(state)
