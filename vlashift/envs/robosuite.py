"""Four of robosuite's own tasks. Their assets come in its wheel, so they need no download."""

from dataclasses import replace
from typing import Any

import numpy as np

from vlashift.core.box import Box
from vlashift.core.scene import Build
from vlashift.core.task import Goal, SceneObject, Task
from vlashift.envs.mujoco.arms import ROBOSUITE_NAMES
from vlashift.envs.mujoco.simulator import Simulator, stock_arguments
from vlashift.envs.upstream import import_robosuite

DOOR_OPEN = 0.3
CAN_COMPARTMENT = "can_compartment"

_TASKS = [
    Task("robosuite/Lift", "lift the cube", (Goal("lift", "cube"),), {"cube": SceneObject("red_cube")}, 200),
    Task(
        "robosuite/Stack",
        "stack the red cube on the green cube",
        (Goal("put", "cubeA", "cubeB"),),
        {"cubeA": SceneObject("red_cube"), "cubeB": SceneObject("green_cube")},
        300,
    ),
    Task(
        "robosuite/PickPlaceCan",
        "pick up the can and place it in the dark bin",
        (Goal("put", "Can", CAN_COMPARTMENT, "in"),),
        {"Can": SceneObject("can"), "bin2": SceneObject("dark_bin", movable=False)},
        400,
        owners={CAN_COMPARTMENT: "bin2"},
        places={"bin2": {"in": CAN_COMPARTMENT}},
        anchored=("bin2",),
    ),
    Task("robosuite/Door", "open the door", (Goal("open", "Door"),), {"Door": SceneObject("door", movable=False)}, 400),
]
TASKS = {
    task.id: replace(
        task,
        other_instructions=tuple(other.instruction for other in _TASKS if other is not task),
        spare_kinds=("milk", "bread", "cereal", "lemon"),
    )
    for task in _TASKS
}

_REACH = {
    "Lift": ((0.40, -0.2), (0.70, 0.2)),
    "Stack": ((0.40, -0.2), (0.70, 0.2)),
    "PickPlaceCan": ((0.48, -0.32), (0.72, 0.02)),
    "Door": ((0.30, -0.46), (0.70, -0.24)),
}


def stock_env(task_id: str, **arguments: Any) -> Any:
    """robosuite's own environment, untouched but for keeping its model across resets, as ours does."""
    return import_robosuite().make(task_id.split("/")[1], **(stock_arguments("Panda") | arguments))


def env_args(task_id: str, robot: str) -> dict[str, Any]:
    """Describe how to build the task's stock environment, as robomimic's demonstration files do."""
    return {"env_name": task_id.split("/")[1], "env_kwargs": stock_arguments(ROBOSUITE_NAMES[robot])}


class RobosuiteSimulator(Simulator):
    observed_substep = 25
    hand_start = np.array([0.45, 0.0, 0.10])

    def __init__(self, task: Task, build: Build) -> None:
        self._name = task.id.split("/")[1]
        low, high = _REACH[self._name]
        self.reach = Box(np.array([*low, 0.0]), np.array([*high, 0.0]))
        super().__init__(task, build)
        if self._name == "PickPlaceCan":
            floor = self.stock.target_bin_placements[self.stock.object_id]
            half_size = np.array([*self.stock.bin_size[:2] / 4, 0.05])
            self.areas[CAN_COMPARTMENT] = Box.around(floor + np.array([0, 0, 0.05]), half_size)

    def _make_stock(self) -> Any:
        stock_class = import_robosuite().environments.base.REGISTERED_ENVS[self._name]
        return self._extended(stock_class)(**stock_arguments(ROBOSUITE_NAMES[self.build.robot]))

    def _make_extra(self, kind: str, name: str) -> Any:
        objects = import_robosuite().models.objects
        path = import_robosuite().utils.mjcf_utils.xml_path_completion(f"objects/{kind}.xml")
        return objects.MujocoXMLObject(path, name, joints=[{"type": "free", "damping": "0.0005"}])

    def root_body(self, name: str) -> str:
        return name if name == "bin2" else f"{name}_main"

    def holds(self, goal: Goal) -> bool:
        return self.is_success()

    def goal_joint(self, goal: Goal) -> tuple[str, float]:
        return self.stock.door.joints[0], DOOR_OPEN
