"""Four of robosuite's own tasks. Their assets come in its wheel, so they need no download."""

from dataclasses import replace
from typing import Any

import numpy as np

from vlashift.core.box import Box
from vlashift.core.scene import Build
from vlashift.core.task import Goal, SceneObject, Task
from vlashift.envs.mujoco.arms import ROBOSUITE_NAMES
from vlashift.envs.mujoco.simulator import Simulator
from vlashift.envs.mujoco.stock import import_robosuite, stock_arguments
from vlashift.envs.object_models import find_extra, make_robosuite_object

DOOR_OPEN_ANGLE = 0.3
"""The hinge angle, in radians, beyond which robosuite counts the door as open."""
CAN_COMPARTMENT = "can_compartment"
"""Our name for the quarter of the target bin in which the can belongs."""

_TASKS = [
    Task(
        id="robosuite/Lift",
        instruction="lift the cube",
        goals=(Goal("lift", "cube"),),
        things={"cube": SceneObject("red_cube")},
        max_steps=200,
    ),
    Task(
        id="robosuite/Stack",
        instruction="stack the red cube on the green cube",
        goals=(Goal("put", "cubeA", "cubeB"),),
        things={"cubeA": SceneObject("red_cube"), "cubeB": SceneObject("green_cube")},
        max_steps=300,
    ),
    Task(
        id="robosuite/PickPlaceCan",
        instruction="pick up the can and place it in the dark bin",
        goals=(Goal("put", "Can", CAN_COMPARTMENT, "in"),),
        things={"Can": SceneObject("can"), "bin2": SceneObject("dark_bin", movable=False)},
        max_steps=400,
        owners={CAN_COMPARTMENT: "bin2"},
        places={"bin2": {"in": CAN_COMPARTMENT}},
        anchored=("bin2",),
    ),
    Task(
        id="robosuite/Door",
        instruction="open the door",
        goals=(Goal("open", "Door"),),
        things={"Door": SceneObject("door", movable=False)},
        max_steps=400,
    ),
]
TASKS = {
    task.id: replace(
        task,
        other_instructions=tuple(other.instruction for other in _TASKS if other is not task),
        spare_kinds=("milk", "bread", "cereal", "lemon"),
    )
    for task in _TASKS
}
"""Each task by its id."""

_REACH = {
    "Lift": ((0.40, -0.2), (0.70, 0.2)),
    "Stack": ((0.40, -0.2), (0.70, 0.2)),
    "PickPlaceCan": ((0.48, -0.32), (0.72, 0.02)),
    "Door": ((0.30, -0.46), (0.70, -0.24)),
}
"""The low and high (x, y) corners of each task's workspace, in metres from the robot's base."""


def make_stock_env(task_id: str, **arguments: Any) -> Any:
    """Build robosuite's own environment, untouched except that it keeps its model across resets, as ours does.

    Args:
        task_id: The task's id, such as `robosuite/Lift`.
        **arguments: Further arguments of `robosuite.make`.
    """
    return import_robosuite().make(_env_name(task_id), **(stock_arguments("Panda") | arguments))


def env_args(task_id: str, robot: str) -> dict[str, Any]:
    """Describe how to build the task's stock environment, as robomimic's demonstration files do.

    Args:
        task_id: The task's id, such as `robosuite/Lift`.
        robot: The arm's name in lower case, such as `panda`.
    """
    return {"env_name": _env_name(task_id), "env_kwargs": stock_arguments(ROBOSUITE_NAMES[robot])}


def _env_name(task_id: str) -> str:
    """Return robosuite's own name for a task, such as "Lift"."""
    return task_id.split("/")[1]


class RobosuiteSimulator(Simulator):
    """The simulator of a robosuite task.

    Args:
        task: One of `TASKS`.
        build: The arm, and the extra objects to add.
    """

    observed_substep = 25
    hand_start = np.array([0.45, 0.0, 0.10])

    def __init__(self, task: Task, build: Build) -> None:
        self._env_name = _env_name(task.id)
        low, high = _REACH[self._env_name]
        self.reach = Box(np.array([*low, 0.0]), np.array([*high, 0.0]))
        super().__init__(task, build)
        if self._env_name == "PickPlaceCan":
            self.areas[CAN_COMPARTMENT] = self._can_compartment()

    def root_body(self, name: str) -> str:
        """Return the name of an object's root body. The bin is part of the arena, and so has no suffix."""
        return name if name == "bin2" else f"{name}_main"

    def holds(self, goal: Goal) -> bool:
        """Return whether the task is done, since each task has a single goal."""
        return self.is_success()

    def goal_joint(self, goal: Goal) -> tuple[str, float]:
        """Return the door's hinge and the angle at which it is open. No other task has such a goal."""
        return self.stock.door.joints[0], DOOR_OPEN_ANGLE

    def _make_stock(self) -> Any:
        """Build robosuite's own environment for the task, with the arm and the extra objects of this build."""
        stock_class = import_robosuite().environments.base.REGISTERED_ENVS[self._env_name]
        env_class = self._extend_stock_class(stock_class)
        return env_class(**stock_arguments(ROBOSUITE_NAMES[self.build.robot]))

    def _make_extra(self, kind: str, name: str) -> Any:
        """Make one of robosuite's objects, or one of the user's, under a new name, free to move."""
        own_object = find_extra(self.build, kind)
        if own_object:
            return make_robosuite_object(own_object, name)
        robosuite = import_robosuite()
        path = robosuite.utils.mjcf_utils.xml_path_completion(f"objects/{kind}.xml")
        return robosuite.models.objects.MujocoXMLObject(path, name, joints=[{"type": "free", "damping": "0.0005"}])

    def _can_compartment(self) -> Box:
        """Return the part of PickPlaceCan's target bin that the can belongs in."""
        half_height = 0.05
        floor_centre = self.stock.target_bin_placements[self.stock.object_id]
        half_size = np.array([*self.stock.bin_size[:2] / 4, half_height])
        return Box.around(floor_centre + np.array([0, 0, half_height]), half_size)
