"""The step loop. A stock robosuite environment builds the model, lays out episodes and judges success; we step it."""

from abc import ABC, abstractmethod
from copy import deepcopy
from typing import Any, NamedTuple
from xml.etree import ElementTree

import mujoco
import numpy as np

from vlashift.core.box import Box
from vlashift.core.errors import UsageError
from vlashift.core.policy import HAND_MOTION, HOLD_STILL
from vlashift.core.scene import ARM_JOINTS, Build
from vlashift.core.task import Goal, Task
from vlashift.envs.mujoco import arms
from vlashift.envs.mujoco.data_state import DataState, load_data, save_data
from vlashift.envs.mujoco.edits import ModelEdits
from vlashift.envs.mujoco.queries import any_contact
from vlashift.envs.mujoco.stepping.controller import Controller, ControllerState
from vlashift.envs.mujoco.stepping.loop import Moment
from vlashift.envs.mujoco.stepping.pair_table import PairTable
from vlashift.envs.mujoco.stock import extend_stock_class, seed_global_rng

SETTLING_STEPS = 10
"""The number of control steps for which objects are left to come to rest."""

VISUAL_GROUP = 1
"""The geom group that robosuite draws."""
HIDDEN_GROUP = 5
"""A geom group that is never drawn."""
MARKER_SITE = "marker"
MARKER_BORDER_SITE = "marker_border"
"""Every model gets these two flat, invisible sites, with which a rectangle can be drawn on the table."""
PARKED_DAMPING = 1e9
"""This much joint damping holds a parked object still in the air."""

PANDA_JOINTS = 9
"""The Panda has seven joints in its arm and two in its fingers."""
MAX_STATE_VALUE = 1e4
"""No number of a start state lies further than this from 0."""


class Snapshot(NamedTuple):
    """Everything of a simulator that changes as it steps, apart from the model.

    Attributes:
        data: MuJoCo's state.
        controller: The control mode, and the goals, commands and last reading of the controller.
        observed: The moment that the next observation shows.
    """

    data: DataState
    controller: ControllerState
    observed: Moment


class Simulator(ABC):
    """Steps a benchmark's MuJoCo model with the same results as its stock environment, in less time.

    A subclass for each benchmark sets the three class attributes below, and implements the abstract methods.

    Args:
        task: The task to build.
        build: The arm, and the extra objects to add.

    Attributes:
        stock: The robosuite environment.
        robot: Its robot.
        model: The compiled scene.
        data: Its state.
        edits: The log of this episode's edits to the model.
        extras: robosuite's model of each extra object, by name.
        areas: The goal areas that have no site in the model, by name.
        joint_count: The number of the arm's joints, without the fingers.
        base_position: The world position of the robot's base.
        hand: The end effector.
        controller: The episode's controller, which `reset` builds.
    """

    observed_substep: int
    """The substep, counted from 1, after which stock samples its observations."""
    reach: Box
    """The workspace in x and y, in metres from the robot's base."""
    hand_start: np.ndarray
    """Where the Panda's hand starts, in metres from the robot's base. Other arms start there too."""

    def __init__(self, task: Task, build: Build) -> None:
        self.task = task
        self.build = build
        self.extras: dict[str, Any] = {}
        self.areas: dict[str, Box] = {}
        self._geom_masks: dict[Any, np.ndarray] = {}
        with seed_global_rng(0):
            self.stock = self._make_stock()
        self.robot = self.stock.robots[0]
        self.model: mujoco.MjModel = self.stock.sim.model._model
        self.data: mujoco.MjData = self.stock.sim.data._data
        self.model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_SENSOR
        # Otherwise every substep clears half a megabyte of flags that only a debugging view reads.
        self.model.vis.global_.bvactive = 0
        self.edits = ModelEdits()
        self._pair_table = PairTable(self.model, self.data)

        self.joint_count = len(self.robot.init_qpos)
        self.base_position = self.data.body(self.robot.robot_model.root_body).xpos.copy()
        is_panda = build.robot == "panda"
        self.hand = arms.Hand(self.robot, self.model, self.data, is_panda)
        if not is_panda:
            self.robot.init_qpos = self.hand.solve_start_pose(self.base_position + self.hand_start)
        self._observe_present()

    @property
    def observed_qpos(self) -> np.ndarray:
        """The whole `qpos` at the moment that the images show."""
        return self._observed.posed_qpos.copy()

    @property
    def observed_joints(self) -> np.ndarray:
        """The arm's joint angles at the moment that stock observes them."""
        return self._observed.qpos[: self.joint_count].copy()

    @property
    def substep_controls(self) -> np.ndarray:
        """`data.ctrl` at each substep of the last control step. The next step overwrites it."""
        return self.controller.substep_controls

    @abstractmethod
    def _make_stock(self) -> Any:
        """Build the robosuite environment, from a class that has been passed through `_extend_stock_class`."""

    @abstractmethod
    def _make_extra(self, kind: str, name: str) -> Any:
        """Build robosuite's model of a free object, of one of the task's `spare_kinds`."""

    @abstractmethod
    def root_body(self, name: str) -> str:
        """Return the model's name for the root body of one of the task's objects, or of an extra object."""

    @abstractmethod
    def holds(self, goal: Goal) -> bool:
        """Return whether the benchmark counts one goal as met."""

    @abstractmethod
    def goal_joint(self, goal: Goal) -> tuple[str, float]:
        """Return the name of an open, close or turn goal's joint, and the value at which the goal is first met."""

    def is_success(self) -> bool:
        """Return whether the benchmark's own test of success holds."""
        return bool(self.stock._check_success())

    def reset(self, seed: int, init_state: int | np.ndarray | None) -> None:
        """Undo the last episode's edits, lay out a new episode, and let it settle.

        Args:
            seed: Seeds the stock environment's random draws.
            init_state: The number of a stored start state, a vector as LIBERO stores them, or None to let the seed
                alone place the objects.

        Raises:
            UsageError: The vector is not a start state of this task. Nothing has then changed.
        """
        if isinstance(init_state, np.ndarray):
            init_state = self.check_start_state(init_state)
        self.edits.undo()
        # Stock lays out furniture, and hides its sites, by writing into the model.
        for array in (self.model.body_pos, self.model.body_quat, self.model.site_rgba):
            self.edits.remember(array)
        with seed_global_rng(seed):
            # Stock draws a number for each joint. Drawing seven for every arm gives them all the same furniture layout.
            np.random.randn(ARM_JOINTS["panda"] - self.joint_count)
            self._lay_out(None if isinstance(init_state, np.ndarray) else init_state)
        if isinstance(init_state, np.ndarray):
            self._load_start_state(init_state)
        self.controller = Controller(self.robot, self.model, self.data, self._pair_table, self.observed_substep)
        for slot, name in enumerate(self.extras, start=len(self.task.things)):
            self.park(name, slot)
        self.settle()

    def check_start_state(self, state: Any) -> np.ndarray:
        """Return a vector of time, qpos and qvel as floats, if it fits the task with the Panda and no extra objects."""
        own_joints = self.joint_count + len(self.robot.gripper_joints)
        # An extra object's free joint has 7 positions and 6 velocities.
        size = 1 + self.model.nq + self.model.nv + 2 * (PANDA_JOINTS - own_joints) - 13 * len(self.extras)
        expected = f"a start state of {self.task.id} is a vector of {size} numbers: the time, qpos and qvel"
        try:
            vector = np.array(state, dtype=float)
        except (TypeError, ValueError):
            raise UsageError(expected) from None
        if vector.shape != (size,):
            raise UsageError(f"init_state has shape {vector.shape}, but {expected}")
        unfit = np.flatnonzero(~(np.abs(vector) <= MAX_STATE_VALUE))
        if len(unfit):
            raise UsageError(
                f"init_state holds {vector[unfit[0]]} at index {unfit[0]}; "
                f"its numbers must be finite, from -{MAX_STATE_VALUE:g} to {MAX_STATE_VALUE:g}"
            )
        return vector

    def set_control(self, control: str) -> None:
        """Choose the control mode of the following steps. A reset goes back to `"hand"`, in which the scene settles."""
        self.controller.set_control(control)

    def settle(self) -> None:
        """Hold the arm still, with the gripper open, while the objects come to rest."""
        control = self.controller.control
        self.set_control(HAND_MOTION)
        self.controller.run(HOLD_STILL, self._observed, SETTLING_STEPS - 1)
        self.step(HOLD_STILL)
        self.set_control(control)

    def snapshot(self) -> Snapshot:
        """Return a copy of the dynamic state, as plain data that can be pickled."""
        return Snapshot(save_data(self.model, self.data), self.controller.save(), deepcopy(self._observed))

    def restore(self, snapshot: Snapshot) -> None:
        """Go to the moment of a snapshot, from which the same actions give the same bits.

        Args:
            snapshot: From this simulator, or from another of the same task and build. This one must have been reset,
                and its model must hold the values that the other's did.
        """
        load_data(self.model, self.data, snapshot.data)
        self.controller.load(snapshot.controller)
        for own, saved in zip(self._observed, snapshot.observed, strict=True):
            own[:] = saved

    def step(self, action: np.ndarray) -> None:
        """Run one control step, with an action of the present control mode.

        Raises:
            SimulationError: The physics diverged.
        """
        self._before_step()
        self.controller.run(action, self._observed)

    def set_state(self, state: np.ndarray) -> None:
        """Load a vector of time, qpos and qvel, and make it the observed moment. The controller is not updated."""
        model = self.model
        data = self.data
        size = 1 + model.nq + model.nv
        if len(state) != size:
            raise UsageError(f"a state of {self.task.id} has {size} numbers, not {len(state)}")
        data.time = state[0]
        data.qpos[:] = state[1 : 1 + model.nq]
        data.qvel[:] = state[1 + model.nq :]
        mujoco.mj_fwdPosition(model, data)
        self._observe_present()

    def observed_state(self) -> np.ndarray:
        """Return the observation's `state`: the hand's position (3) and axis-angle (3), and the fingers (2)."""
        position, quaternion = self.hand.pose(self._observed)
        fingers = self.hand.finger_positions(self._observed)
        return np.concatenate([position, arms.quaternion_to_axis_angle(quaternion), fingers])

    def park(self, name: str, slot: int) -> None:
        """Take a movable object out of sight and out of reach, and hold it still there.

        Args:
            name: The object's name, which also tags the edits, so that `edits.undo(name)` releases it.
            slot: A number that no other parked object has. Slots lie a metre apart.
        """
        body = self.model.body(self.root_body(name))
        geoms = self.model.body_rootid[self.model.geom_bodyid] == body.id
        dofs = slice(body.dofadr[0], body.dofadr[0] + 6)
        joint = self.data.joint(body.jntadr[0])
        joint.qpos[:3] = (20.0 + slot, 20.0, 1.0)
        joint.qvel[:] = 0
        self.edits.write(self.model.geom_group, geoms, HIDDEN_GROUP, tag=name)
        self.edits.write(self.model.dof_damping, dofs, PARKED_DAMPING, tag=name)

    def geom_mask(self, geoms: Any) -> np.ndarray:
        """Return a boolean mask over the model's geoms.

        Args:
            geoms: As robosuite's `check_contact` takes them: a name, a list of names, an object's or gripper's model,
                or None for all.
        """
        key = tuple(geoms) if isinstance(geoms, list) else geoms
        if key not in self._geom_masks:
            names = [geoms] if isinstance(geoms, str) else getattr(geoms, "contact_geoms", geoms)
            is_named = [names is None or self.model.geom(geom).name in names for geom in range(self.model.ngeom)]
            self._geom_masks[key] = np.array(is_named)
        return self._geom_masks[key]

    def in_contact(self, mask: np.ndarray, other_mask: np.ndarray) -> bool:
        """Return whether any geom of one set touches any geom of another.

        Args:
            mask: The first set, as a boolean mask over the model's geoms.
            other_mask: The second set.
        """
        return any_contact(self.data.contact.geom, mask, other_mask)

    def _lay_out(self, init_state: int | None) -> None:
        """Place the robot and the objects. A benchmark that has stored start states overrides this."""
        self.stock.reset()

    def _load_start_state(self, state: np.ndarray) -> None:
        """Copy a stored state into the simulation. An arm other than the Panda keeps its own joint values."""
        # A stored state has the Panda's joints first, and knows nothing of the extra objects, which come last.
        own_joints = self.joint_count + len(self.robot.gripper_joints)
        qpos, qvel = np.split(state[1:], [PANDA_JOINTS + self.model.nq - own_joints - 7 * len(self.extras)])
        self.data.time = state[0]
        for stored, live in ((qpos, self.data.qpos), (qvel, self.data.qvel)):
            object_values = stored[PANDA_JOINTS:]
            live[own_joints : own_joints + len(object_values)] = object_values
            if self.build.robot == "panda":
                live[:PANDA_JOINTS] = stored[:PANDA_JOINTS]

    def _before_step(self) -> None:  # noqa: B027
        """Do what the benchmark does between two control steps, which by default is nothing."""

    def _observe_present(self) -> None:
        """Make the present state the one that the next observation shows."""
        data = self.data
        arrays = (data.qpos, data.xquat, data.geom_xpos, data.site_xpos, data.qpos)
        self._observed = Moment._make(array.copy() for array in arrays)

    def _extend_stock_class(self, stock_class: type) -> type:
        """Subclass a stock environment, so that it loads our additions and does none of the work that we replace."""

        def in_contact(geoms: Any, other_geoms: Any) -> bool:
            """Return whether two sets of geoms touch."""
            return self.in_contact(self.geom_mask(geoms), self.geom_mask(other_geoms))

        return extend_stock_class(stock_class, self._extend_model_xml, in_contact)

    def _extend_model_xml(self, world: Any) -> None:
        """Add the extra objects and the marker's sites to robosuite's model, before it is compiled."""
        self.extras = {f"extra_{kind}": self._make_extra(kind, f"extra_{kind}") for kind in self.build.extras}
        world.merge_objects(list(self.extras.values()))
        for name in (MARKER_BORDER_SITE, MARKER_SITE):
            # A site must start off the origin, or the compiler fixes it to the world's frame and ignores later edits.
            ElementTree.SubElement(
                world.worldbody, "site", name=name, type="box", pos="0 0 0.1", size="0.1 0.1 0.0001", rgba="1 1 1 0"
            )
        arms.fix_mesh_inertia(world.asset)
