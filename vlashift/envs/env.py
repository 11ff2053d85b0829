"""The Gymnasium environment."""

import gc
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import gymnasium as gym
import mujoco
import numpy as np
from gymnasium import spaces

from vlashift.core.actions import check_actions, make_action_space
from vlashift.core.errors import UsageError, check_choice, check_integer
from vlashift.core.policy import ACTION_SIZES, HAND_MOTION, IMAGE_KEYS, PUBLISHED, TEXTURES, Observation, image_key
from vlashift.core.replies import Reply, read_answer
from vlashift.core.scene import ARM_JOINTS, Build, Scene
from vlashift.core.spaces import Instruction
from vlashift.core.task import FRESH, Task
from vlashift.envs.mujoco.cameras import Cameras
from vlashift.envs.mujoco.joint_servo import JointServo
from vlashift.envs.mujoco.rendering import RENDERERS, resolve_renderer
from vlashift.envs.mujoco.scene import MujocoScene
from vlashift.envs.mujoco.simulator import Simulator
from vlashift.rewards.milestones import Milestones

MAX_IMAGE_SIZE = 2048
MAX_STEPS = 100_000
AT_REST = 0.05
"""Metres a second."""


class ManipulationEnv(gym.Env[Observation, Any]):
    """One task. The model is built at first use, and again only if a shift asks for another arm or more objects."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 20}  # noqa: RUF012

    def __init__(
        self,
        task: Task,
        make_simulator: Callable[[Task, Build], Simulator],
        cameras: Sequence[str] = ("front", "wrist"),
        image_size: int | Sequence[int] = 256,
        renderer: str = "auto",
        chunk: int | None = 1,
        reward: str = "milestone",
        max_steps: int | None = None,
        render_mode: str | None = None,
        control: str = HAND_MOTION,
        textures: str = PUBLISHED,
    ) -> None:
        self.task, self.instruction, self._make_simulator = task, task.instruction, make_simulator
        sides = image_size if isinstance(image_size, list | tuple) and len(image_size) == 2 else [image_size] * 2
        self._height, self._width = (check_integer("image_size", side, 8, MAX_IMAGE_SIZE) for side in sides)
        self._renderer = check_choice("renderer", renderer, RENDERERS)
        self.textures = check_choice("textures", textures, TEXTURES)
        self._sparse = check_choice("reward", reward, ("milestone", "sparse")) == "sparse"
        self.control = check_choice("control", control, ACTION_SIZES)
        self._chunk = None if chunk is None else check_integer("chunk", chunk, 1, MAX_STEPS)
        self.max_steps = task.max_steps if max_steps is None else check_integer("max_steps", max_steps, 1, MAX_STEPS)
        self.render_mode = render_mode and check_choice("render_mode", render_mode, self.metadata["render_modes"])
        self._scene: MujocoScene | None = None
        self._milestones: Milestones | None = None

        names = [cameras] if isinstance(cameras, str) else cameras
        self.image_keys = {name: image_key(name) for name in names}
        for name in self.image_keys.keys() - IMAGE_KEYS.keys():
            self._built().cameras.camera_id(name)
        self.action_space = make_action_space(self.control, self._chunk)
        self.observation_space = spaces.Dict(
            {key: spaces.Box(0, 255, (self._height, self._width, 3), np.uint8) for key in self.image_keys.values()}
            | {
                "state": spaces.Box(-10, 10, (8,)),
                "joints": spaces.Box(-100, 100, (ARM_JOINTS["panda"],)),
                "instruction": Instruction(),
            }
        )

    @cached_property
    def renderer(self) -> str:
        """The renderer in use: never `auto`."""
        return resolve_renderer(self._renderer)

    @property
    def scene(self) -> Scene:
        return self._built()

    @property
    def model(self) -> mujoco.MjModel:
        return self._built().simulator.model

    @property
    def data(self) -> mujoco.MjData:
        return self._built().simulator.data

    def _built(self, build: Build | None = None) -> MujocoScene:
        if self._scene is None or build not in (None, self._scene.simulator.build):
            self.close()
            simulator = self._make_simulator(self.task, build or Build())
            if self.textures == PUBLISHED:
                # From 3.3.3 on, MuJoCo darkens a PNG that declares sRGB. The one that drew LIBERO's data did not.
                simulator.model.tex_colorspace[:] = mujoco.mjtColorSpace.mjCOLORSPACE_LINEAR
            self._scene = MujocoScene(simulator, Cameras(simulator, lambda: self.renderer, self._height, self._width))
        return self._scene

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Users set `init_state` in `options`. Shift wrappers add `build`, and `edits` to run on the settled scene."""
        super().reset(seed=seed)
        options = options or {}
        for key in options.keys() - {"build", "edits"}:
            check_choice("reset option", key, ["init_state"])
        if seed is None:
            seed = int(self.np_random.integers(2**31))
        self._init_state = self._start_state(options.get("init_state"), seed)

        scene = self._built(options.get("build", Build()))
        self._milestones = None
        scene.reset(seed, self._init_state)
        problems = [edit(scene) for edit in options.get("edits", ())]
        self._invalid = next(filter(None, problems), "") or _broken_premise(scene)
        servo = partial(JointServo, scene.simulator.controller, self.model, self.data)
        self._servo = None if self.control == HAND_MOTION else servo()
        self._milestones, self._steps, self._success = Milestones(scene), 0, False
        return self.observe(), self._info(self._milestones)

    def _start_state(self, chosen: Any, seed: int) -> int | None:
        count = self.task.start_states
        if isinstance(chosen, str) and chosen == FRESH:
            return None
        if chosen is None:
            return seed % count if count else None
        if not count:
            raise UsageError(f"{self.task.id} has no stored start states, so init_state does not apply; use the seed")
        return check_integer("init_state", chosen, 0, count - 1)

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        if (milestones := self._milestones) is None:
            raise gym.error.ResetNeeded("call reset() before step()")
        answer = read_answer(action)
        if isinstance(answer, Reply):
            return self.observe(), 0.0, True, False, self._info(milestones) | {"refused": True}

        scene, before = self._built(), milestones.best
        for single in check_actions(answer, self._chunk, self.control):
            scene.simulator.step(single, self._servo)
            self._steps += 1
            self._success = scene.is_success()
            milestones.update(self._success)
            if self._success or self._steps == self.max_steps:
                break
        reward = float(self._success and before < 1) if self._sparse else milestones.best - before
        truncated = self._steps >= self.max_steps and not self._success
        return self.observe(), reward, self._success, truncated, self._info(milestones)

    def observe(self) -> Observation:
        scene = self._built()
        return {key: scene.cameras.image(camera) for camera, key in self.image_keys.items()} | {
            "state": scene.simulator.seen_state().astype(np.float32),
            "joints": scene.simulator.seen_joints.astype(np.float32),
            "instruction": scene.instruction,
        }

    def _info(self, milestones: Milestones) -> dict[str, Any]:
        info = step_info(self._success, milestones.best, milestones.stage, self._steps)
        return info | {"invalid": self._invalid, "init_state": -1 if self._init_state is None else self._init_state}

    def render(self) -> Any:
        return self._built().cameras.image("front") if self.render_mode else None

    def close(self) -> None:
        if self._scene is not None:
            self._scene.cameras.close()
            self._scene = self._milestones = None
            # robosuite's objects refer to each other, and a model takes hundreds of megabytes.
            gc.collect()


def _broken_premise(scene: Scene) -> str:
    for name in scene.things:
        if scene.speed(name) > AT_REST:
            return f"{name} is not at rest"
    return "the goal is met before the first action" if scene.is_success() else ""


def step_info(is_success: bool, milestone: float, stage: str, steps: int) -> dict[str, Any]:
    """Of a valid episode under no shift."""
    progress = {"is_success": is_success, "milestone": milestone, "stage": stage, "steps": steps}
    return progress | {"shifts": {}, "premise": "true", "refused": False, "invalid": "", "init_state": -1}
