"""The nine RLBench tasks of the IVA paper. Written from RLBench's source, and not run against CoppeliaSim."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from scipy.spatial.transform import Rotation

from vlashift.core.actions import check_actions, make_action_space
from vlashift.core.errors import UsageError, VlashiftError, check_choice, check_integer
from vlashift.core.policy import IMAGE_KEYS, JOINT_VELOCITY, PUBLISHED, TEXTURES, Observation
from vlashift.core.replies import Reply, read_answer
from vlashift.core.spaces import Instruction
from vlashift.core.task import Task
from vlashift.envs.env import MAX_IMAGE_SIZE, MAX_STEPS, step_info
from vlashift.envs.mujoco.simulator import global_seed

# A short name for the task, and its objects. The first that an instruction names is what it is about.
_TASKS = {
    "meat_off_grill": ("meat off grill", "chicken", "steak", "grill"),
    "open_drawer": ("open drawer", "drawer"),
    "push_buttons": ("push buttons", "button"),
    "put_money_in_safe": ("put money in safe", "money", "safe"),
    "reach_and_drag": ("reach and drag", "cube", "stick", "block"),
    "slide_block_to_target": ("slide block to target", "block", "cube"),
    "sweep_to_dustpan": ("sweep to dustpan", "dirt", "dustpan", "broom"),
    "turn_tap": ("turn tap", "tap"),
    "close_jar": ("close jar", "jar", "lid"),
}
TASKS = {f"rlbench/{name}": Task(f"rlbench/{name}", title, (), {}, 300) for name, (title, *_) in _TASKS.items()}


class RLBenchEnv(gym.Env[Observation, Any]):
    """The seed picks the variation, and with it the instruction. RLBench has its own renderer and no milestones."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 20}  # noqa: RUF012

    def __init__(
        self,
        task: Task,
        cameras: Sequence[str] = ("front",),
        image_size: int = 256,
        chunk: int | None = 1,
        max_steps: int | None = None,
        control: str | None = None,
        renderer: str = "auto",
        render_mode: str | None = None,
        textures: str = PUBLISHED,
    ) -> None:
        # CoppeliaSim has one look, which is both the published one and stock's.
        self.textures = check_choice("textures", textures, TEXTURES)
        self.task, self.render_mode, self._name = task, render_mode, task.id.partition("/")[2]
        self.control = check_choice("RLBench control", control or JOINT_VELOCITY, [JOINT_VELOCITY])
        self.max_steps = task.max_steps if max_steps is None else check_integer("max_steps", max_steps, 1, MAX_STEPS)
        self.objects = _TASKS[self._name][1:]
        self.absent_objects = sorted({it for _, *its in _TASKS.values() for it in its} - {*self.objects})
        self._cameras = [check_choice("RLBench camera", it, IMAGE_KEYS) for it in cameras]
        self._side, self._chunk = check_integer("image_size", image_size, 8, MAX_IMAGE_SIZE), chunk
        self._world: Any = None
        self._obs: Observation | None = None

        self.action_space = make_action_space(self.control, chunk)
        self.observation_space = spaces.Dict(
            {IMAGE_KEYS[it]: spaces.Box(0, 255, (self._side, self._side, 3), np.uint8) for it in self._cameras}
            | {"state": spaces.Box(-10, 10, (8,)), "joints": spaces.Box(-100, 100, (7,)), "instruction": Instruction()}
        )

    def _launch(self) -> None:
        try:
            from rlbench.action_modes.action_mode import MoveArmThenGripper
            from rlbench.action_modes.arm_action_modes import JointVelocity
            from rlbench.action_modes.gripper_action_modes import Discrete
            from rlbench.environment import Environment
            from rlbench.observation_config import ObservationConfig
            from rlbench.utils import name_to_task_class
        except ImportError as error:
            raise VlashiftError(
                f"RLBench did not import ({error}); install it and CoppeliaSim as github.com/stepjam/RLBench says"
            ) from None
        config = ObservationConfig()
        config.set_all(False)
        config.joint_positions = config.gripper_pose = config.gripper_joint_positions = True
        for camera in (getattr(config, f"{name}_camera") for name in self._cameras):
            camera.rgb, camera.image_size = True, (self._side, self._side)
        self._world = Environment(MoveArmThenGripper(JointVelocity(), Discrete()), obs_config=config, headless=True)
        self._stock = self._world.get_task(name_to_task_class(self._name))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        if options:
            raise UsageError(f"RLBench takes no reset option, such as {next(iter(options))}; use the seed")
        if self._world is None:
            self._launch()
        self._stock.set_variation(int(self.np_random.integers(self._stock.variation_count())))
        with global_seed(int(self.np_random.integers(2**31))):
            (self._instruction, *_), seen = self._stock.reset()
        self._steps, self._success = 0, False
        return self._observe(seen), self._info()

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        if self._obs is None:
            raise gym.error.ResetNeeded("call reset() before step()")
        if isinstance(answer := read_answer(action), Reply):
            return dict(self._obs), 0.0, True, False, self._info() | {"refused": True}
        for *speeds, grip in check_actions(answer, self._chunk, self.control):
            # RLBench's gripper opens at 1 and closes at 0.
            seen, reward, is_over = self._stock.step(np.array([*speeds, grip <= 0], float))
            self._steps, self._success = self._steps + 1, reward == 1
            if is_over or self._steps == self.max_steps:
                break
        truncated = self._steps >= self.max_steps and not is_over
        return self._observe(seen), float(self._success), bool(is_over), truncated, self._info()

    def _observe(self, seen: Any) -> Observation:
        position, turn = seen.gripper_pose[:3], Rotation.from_quat(seen.gripper_pose[3:]).as_rotvec()
        self._obs = {IMAGE_KEYS[it]: getattr(seen, f"{it}_rgb") for it in self._cameras} | {
            "state": np.concatenate([position, turn, seen.gripper_joint_positions * (1, -1)], dtype=np.float32),
            "joints": seen.joint_positions.astype(np.float32),
            "instruction": self._instruction,
        }
        return dict(self._obs)

    def _info(self) -> dict[str, Any]:
        return step_info(self._success, float(self._success), "success" if self._success else "start", self._steps)

    def render(self) -> Any:
        return self._obs.get("image") if self.render_mode and self._obs else None

    def close(self) -> None:
        if self._world is not None:
            self._world.shutdown()
            self._world = self._obs = None
