"""Stands in for RLBench, whose simulator cannot be installed from a registry. It follows RLBench's source."""

import sys
from types import SimpleNamespace

import numpy as np

DESCRIPTIONS = {
    "meat_off_grill": ["take the chicken off the grill", "take the steak off the grill"],
    "open_drawer": [f"open {level} drawer" for level in ("bottom", "middle", "top")],
    "push_buttons": ["push the maroon button", "push the maroon button, then push the green button"],
    "put_money_in_safe": ["put the money away in the safe on the top shelf"],
    "reach_and_drag": ["use the stick to drag the cube onto the red target"],
    "slide_block_to_target": ["slide the block to target"],
    "sweep_to_dustpan": ["sweep dirt to dustpan"],
    "turn_tap": ["turn left tap", "turn right tap"],
    "close_jar": ["close the red jar"],
}


COLOURS = ["maroon", "green", "blue", "navy", "yellow", "cyan", "magenta", "silver", "gray", "orange"]


class Task:
    name = ""

    @staticmethod
    def spare_colour():
        """`push_buttons` draws its spare buttons' colours by their place in a set."""
        spare = list(set(COLOURS) - set(COLOURS[:1]))
        return spare[np.random.choice(len(spare))]


class ObservationConfig:
    def __init__(self):
        self.front_camera = SimpleNamespace()
        self.wrist_camera = SimpleNamespace()

    def set_all(self, value):
        self.front_camera.rgb = value
        self.wrist_camera.rgb = value
        self.joint_positions = value
        self.gripper_pose = value
        self.gripper_joint_positions = value


class Environment:
    """Also stands in for the task, which is done once the first joint has passed 1 with the gripper closed."""

    def __init__(self, action_mode, dataset_root="", obs_config=None, headless=False):
        self._config = obs_config
        self._task = None

    def launch(self):
        pass

    def get_task(self, task_class):
        self.launch()
        self._task = task_class
        self._descriptions = DESCRIPTIONS[task_class.name]
        return self

    def shutdown(self):
        if self._task is None:
            raise RuntimeError("CoppeliaSim has not been launched. Call launch first.")

    def variation_count(self):
        return np.int64(len(self._descriptions))

    def set_variation(self, number):
        self._description = self._descriptions[number]

    def reset(self):
        self._joints = np.random.uniform(-0.1, 0.1, 7)
        self._shade = np.random.randint(256)
        if self._task.name == "push_buttons":
            self._shade = COLOURS.index(self._task.spare_colour())
        return [self._description, "another wording"], self._observation()

    def step(self, action):
        assert action.shape == (8,) and 0 <= action[-1] <= 1
        self._joints = self._joints + 0.05 * action[:7]
        success = self._joints[0] > 1 and not action[-1] > 0.5
        return self._observation(), float(success), success

    def _observation(self):
        config = self._config
        obs = SimpleNamespace()
        for name, camera in (("front_rgb", config.front_camera), ("wrist_rgb", config.wrist_camera)):
            setattr(obs, name, np.full((*camera.image_size, 3), self._shade, np.uint8) if camera.rgb else None)
        # The hand points down, tilts with the second joint, and may be given by either of its quaternions.
        half_angle = (np.pi + self._joints[1]) / 2
        quaternion = np.array([0, np.sin(half_angle), 0, np.cos(half_angle)]) * (-1) ** int(1000 * self._joints[1])
        values = {
            "joint_positions": self._joints,
            "gripper_joint_positions": np.full(2, 0.04),
            "gripper_pose": np.array([0.3, 0, 1.4, *quaternion]),
        }
        for name, value in values.items():
            setattr(obs, name, value if getattr(config, name) else None)
        return obs


def install(monkeypatch):
    modules = {
        "": {},
        ".action_modes": {},
        ".action_modes.action_mode": {"MoveArmThenGripper": lambda arm_action_mode, gripper_action_mode: None},
        ".action_modes.arm_action_modes": {"JointVelocity": object},
        ".action_modes.gripper_action_modes": {"Discrete": object},
        ".environment": {"Environment": Environment},
        ".observation_config": {"ObservationConfig": ObservationConfig},
        ".utils": {"name_to_task_class": lambda name: type("Named", (Task,), {"name": name})},
    }
    for name, members in modules.items():
        monkeypatch.setitem(sys.modules, f"rlbench{name}", SimpleNamespace(**members))
