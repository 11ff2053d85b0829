"""The nine RLBench tasks of the IVA paper.

This adapter is written from RLBench's source, and has not been run against CoppeliaSim.
"""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import chdir, suppress
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from vlashift.core.actions import check_actions, make_action_space
from vlashift.core.errors import SimulationError, UsageError, VlashiftError, check_choice, check_integer, describe_error
from vlashift.core.policy import IMAGE_KEYS, JOINT_VELOCITY, PUBLISHED_TEXTURES, TEXTURES, Observation
from vlashift.core.replies import Reply, read_answer
from vlashift.core.task import Task
from vlashift.envs.env import MAX_STEPS, step_info
from vlashift.envs.mujoco.rendering import RENDERERS
from vlashift.envs.mujoco.simulator import seed_global_rng
from vlashift.envs.sensors import MAX_IMAGE_SIZE, MIN_IMAGE_SIZE, Sensors, check_modalities

_TASK_OBJECTS = {
    "meat_off_grill": ("chicken", "steak", "grill"),
    "open_drawer": ("drawer",),
    "push_buttons": ("button",),
    "put_money_in_safe": ("money", "safe"),
    "reach_and_drag": ("cube", "stick", "block"),
    "slide_block_to_target": ("block", "cube"),
    "sweep_to_dustpan": ("dirt", "dustpan", "broom"),
    "turn_tap": ("tap",),
    "close_jar": ("jar", "lid"),
}
"""The nouns for each task's objects. An instruction is about the first of them that it names."""

TASKS = {
    f"rlbench/{name}": Task(f"rlbench/{name}", instruction=name.replace("_", " "), goals=(), things={}, max_steps=300)
    for name in _TASK_OBJECTS
}
"""Each task by its id. Its `instruction` is only a title, since RLBench words each episode's own at the reset."""


class RLBenchEnv(gym.Env[Observation, Any]):
    """One RLBench task, with the observations of `ManipulationEnv` and joint-velocity actions.

    The seed picks the task's variation, and with it the instruction. There is no `Scene` and there are no milestones,
    so the reward is for success alone. CoppeliaSim starts at the first reset, and needs an X server.

    Args:
        task: One of `TASKS`.
        cameras: The cameras to render, out of `"front"` and `"wrist"`.
        image_size: The side of a square frame, from 8 to 2048 pixels.
        chunk: The number of actions that `step` takes at once, or `None` for any number.
        max_steps: The number of control steps after which an episode is truncated. The default is 300.
        control: Only `"joint-velocity"` is supported, and `None` stands for it.
        renderer: Has no effect, because RLBench has its own renderer.
        render_mode: `"rgb_array"` makes `render` return the front camera's latest frame.
        textures: `"published"` or `"stock"`. CoppeliaSim has one look, which counts as both.
        modalities: Only `["rgb"]` is supported.

    Attributes:
        objects: The nouns for this task's objects.
        absent_objects: The nouns for the other tasks' objects, which a false premise may name.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 20}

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
        textures: str = PUBLISHED_TEXTURES,
        modalities: Sequence[str] = ("rgb",),
    ) -> None:
        check_choice("renderer", renderer, RENDERERS)
        if check_modalities(modalities) != ["rgb"]:
            raise UsageError(f"RLBench gives only the modality rgb, not {modalities!r}; leave out modalities")
        self.textures = check_choice("textures", textures, TEXTURES)
        self.task = task
        if render_mode:
            render_mode = check_choice("render_mode", render_mode, self.metadata["render_modes"])
        self.render_mode = render_mode
        self._task_name = task.id.partition("/")[2]
        self.control = check_choice("RLBench control", control or JOINT_VELOCITY, [JOINT_VELOCITY])
        self.max_steps = task.max_steps if max_steps is None else check_integer("max_steps", max_steps, 1, MAX_STEPS)
        self.objects = _TASK_OBJECTS[self._task_name]
        all_objects = {noun for nouns in _TASK_OBJECTS.values() for noun in nouns}
        self.absent_objects = sorted(all_objects - set(self.objects))
        camera_names = [cameras] if isinstance(cameras, str) else cameras
        self._cameras = [check_choice("RLBench camera", camera, IMAGE_KEYS) for camera in camera_names]
        self._image_size = check_integer("image_size", image_size, MIN_IMAGE_SIZE, MAX_IMAGE_SIZE)
        self._chunk = None if chunk is None else check_integer("chunk", chunk, 1, MAX_STEPS)
        self._stock_env: Any = None
        self._obs: Observation | None = None

        self.action_space = make_action_space(self.control, self._chunk)
        self.observation_space = Sensors(self._cameras, modalities, image_size).observation_space()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Start an episode.

        Args:
            seed: Picks the variation and lays out the scene.
            options: Must be empty.

        Returns:
            The first observation and the info dict.
        """
        super().reset(seed=seed)
        if options:
            raise UsageError(f"RLBench takes no reset option, such as {next(iter(options))}; use the seed")
        if self._stock_env is None:
            self._launch()
        variation = int(self.np_random.integers(self._stock_task.variation_count()))
        self._stock_task.set_variation(variation)
        with seed_global_rng(int(self.np_random.integers(2**31))):
            instructions, stock_obs = self._stock_task.reset()
        self._instruction = instructions[0]
        self._steps = 0
        self._success = False
        # The first sign is that which makes the largest component positive.
        quaternion = stock_obs.gripper_pose[3:]
        self._quaternion = _on_same_side(quaternion, np.eye(4)[np.abs(quaternion).argmax()])
        return self._convert_observation(stock_obs), self._build_info()

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """Run one action or a chunk, or end the episode on a reply, as `ManipulationEnv.step` does."""
        if self._obs is None:
            raise gym.error.ResetNeeded("call reset() before step()")
        answer = read_answer(action)
        if isinstance(answer, Reply):
            return dict(self._obs), 0.0, True, False, self._build_info() | {"refused": True}

        for *joint_velocities, gripper in check_actions(answer, self._chunk, self.control):
            # RLBench's gripper opens at 1 and closes at 0.
            stock_gripper = 1.0 if gripper <= 0 else 0.0
            stock_obs, reward, terminated = self._stock_task.step(np.array([*joint_velocities, stock_gripper]))
            self._quaternion = _on_same_side(stock_obs.gripper_pose[3:], self._quaternion)
            self._steps += 1
            self._success = reward == 1
            if terminated or self._steps == self.max_steps:
                break
        truncated = self._steps >= self.max_steps and not terminated
        obs = self._convert_observation(stock_obs)
        return obs, float(self._success), bool(terminated), truncated, self._build_info()

    def render(self) -> Any:
        """Return the front camera's latest frame, or `None` if there is none or no `render_mode` is set."""
        if self.render_mode and self._obs:
            return self._obs.get("image")
        return None

    def close(self) -> None:
        """Shut CoppeliaSim down."""
        if self._stock_env is not None:
            self._stock_env.shutdown()
            self._stock_env = None
            self._obs = None

    def _launch(self) -> None:
        """Start CoppeliaSim without a window, and load the task."""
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
        config.joint_positions = True
        config.gripper_pose = True
        config.gripper_joint_positions = True
        for camera in self._cameras:
            camera_config = getattr(config, f"{camera}_camera")
            camera_config.rgb = True
            camera_config.image_size = (self._image_size, self._image_size)
        action_mode = MoveArmThenGripper(JointVelocity(), Discrete())
        stock_env = Environment(action_mode, obs_config=config, headless=True)
        try:
            # PyRep changes the working folder as it starts, and changes it back only if it succeeds.
            with chdir(Path.cwd()):
                if self._task_name == "push_buttons":
                    _sort_sets_of(name_to_task_class(self._task_name))
                self._stock_task = stock_env.get_task(name_to_task_class(self._task_name))
        except Exception as error:
            # Shutting down what never started raises an error of its own, which would hide this one.
            with suppress(Exception):
                stock_env.shutdown()
            raise SimulationError(
                f"RLBench did not start: {describe_error(error)}; it needs COPPELIASIM_ROOT, and an X server such as "
                "that of `xvfb-run`"
            ) from error
        self._stock_env = stock_env

    def _convert_observation(self, stock_obs: Any) -> Observation:
        """Turn RLBench's observation into ours, and keep it as the latest."""
        position = stock_obs.gripper_pose[:3]
        axis_angle = _axis_angle(self._quaternion)
        # In LIBERO's state, the second finger's position is negative.
        fingers = stock_obs.gripper_joint_positions * (1, -1)
        images = {IMAGE_KEYS[camera]: getattr(stock_obs, f"{camera}_rgb") for camera in self._cameras}
        self._obs = images | {
            "state": np.concatenate([position, axis_angle, fingers], dtype=np.float32),
            "joints": stock_obs.joint_positions.astype(np.float32),
            "instruction": self._instruction,
        }
        return dict(self._obs)

    def _build_info(self) -> dict[str, Any]:
        """Build the info dict of the present step. RLBench has no milestone but success."""
        stage = "success" if self._success else "start"
        return step_info(self._success, float(self._success), stage, self._steps)


def _on_same_side(quaternion: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return whichever of a rotation's two quaternions is nearer to a reference."""
    return quaternion if np.dot(quaternion, reference) >= 0 else -np.asarray(quaternion)


def _axis_angle(quaternion: np.ndarray) -> np.ndarray:
    """Return the rotation vector of an (x, y, z, w) quaternion, with an angle from 0 to 2 pi, as in LIBERO's state.

    A hand that points down is turned by pi, where a vector whose angle ends at pi would jump to its opposite.
    """
    sine = np.linalg.norm(quaternion[:3])
    return 2 * np.arctan2(sine, quaternion[3]) * quaternion[:3] / sine if sine else np.zeros(3)


class _SortedSet(set):
    """A set that gives its members in order, where a plain one's order follows Python's hash seed."""

    def __iter__(self) -> Iterator[Any]:
        return iter(sorted(super().__iter__()))

    def __sub__(self, other: Any) -> "_SortedSet":
        return _SortedSet(super().__sub__(other))


def _sort_sets_of(task_class: Any) -> None:
    """Give a task's module sorted sets. `push_buttons` draws its spare buttons' colours by their place in a set."""
    if module := inspect.getmodule(task_class):
        vars(module)["set"] = _SortedSet
