"""The Gymnasium environment for LIBERO's and robosuite's tasks."""

import gc
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import gymnasium as gym
import mujoco
import numpy as np

from vlashift.core.actions import check_actions, make_action_space
from vlashift.core.errors import UsageError, check_choice, check_integer
from vlashift.core.policy import (
    ACTION_SIZES,
    HAND_MOTION,
    IMAGE_KEYS,
    PUBLISHED_TEXTURES,
    TEXTURES,
    Observation,
    image_key,
)
from vlashift.core.replies import Reply, read_answer
from vlashift.core.scene import Build, Scene
from vlashift.core.state import Restorable
from vlashift.core.task import FRESH_START_STATE, Task
from vlashift.envs.mujoco.cameras import Cameras
from vlashift.envs.mujoco.rendering import RENDERERS, resolve_renderer
from vlashift.envs.mujoco.scene import MujocoScene
from vlashift.envs.mujoco.simulator import Simulator
from vlashift.envs.sensors import Sensors
from vlashift.envs.staging import stage_episode
from vlashift.rewards.milestones import Milestones

MAX_STEPS = 100_000


@dataclass
class _Episode:
    """The progress of the present episode.

    Attributes:
        milestones: Its score so far.
        init_state: The number of its stored start state, or -1.
        invalid: Why its start is unfit, or an empty string.
        steps: The number of control steps so far.
        is_success: Whether the task is done.
    """

    milestones: Milestones
    init_state: int
    invalid: str
    steps: int = 0
    is_success: bool = False

    def info(self) -> dict[str, Any]:
        """Build the info dict of the present step, before any shift adds to it."""
        info = step_info(self.is_success, self.milestones.best, self.milestones.stage, self.steps)
        return info | {"invalid": self.invalid, "init_state": self.init_state}


class ManipulationEnv(gym.Env[Observation, Any], Restorable):
    """One LIBERO or robosuite task, in which a robot arm follows an instruction at 20 control steps a second.

    Build it with `gym.make("vlashift/Libero-v0")` or `gym.make("vlashift/Robosuite-v0")`. Those take the task by name,
    such as `task="libero_goal/8"`, supply `make_simulator`, and also take `shifts` and `assets`. The MuJoCo model is
    built at first use, and again only if a shift asks for another arm or more objects.

    An observation is a dict with these keys:

    - `image` and `wrist_image`: the upright RGB frames of the front and wrist cameras, as uint8 arrays of shape
      (height, width, 3).
    - `depth` and `wrist_depth`, if `modalities` asks for them: float32 metres along the optical axis.
    - `segmentation` and `wrist_segmentation`, likewise: each pixel's index in `segmentation_names`.
    - `state`: the hand's position in metres (3) and its axis-angle orientation (3) in the world frame, and the two
      fingers' positions, as OpenVLA and openpi build it.
    - `joints`: the arm's joint angles, in radians.
    - `instruction`: the task in words.

    An action is LIBERO's seven numbers from -1 to 1: a change in the hand's position (3), a change in its orientation
    (3), and the gripper, which opens at -1 and closes at 1.

    Args:
        task: The task to run.
        make_simulator: Builds the task's simulator, with the arm and extra objects that a `Build` names.
        cameras: The cameras to render: `"front"`, `"wrist"`, or any camera of the model, whose frame appears as
            `<name>_image`. With `[]`, nothing is rendered.
        image_size: The side of a square frame, or `(height, width)`, from 8 to 2048 pixels.
        renderer: `"mujoco"` gives the stock simulator's pixels through OpenGL, and `"fast"` is the CPU renderer.
            `"auto"` takes the first if it works, and otherwise the second with one warning.
        chunk: The number of actions that `step` takes at once. With `H` above 1, an action has shape (H, 7). With
            `None`, it may have any number of rows.
        reward: `"milestone"` pays the rise in the best milestone score so far, so that a return lies from 0 to 1.
            `"sparse"` pays 1 for success alone.
        max_steps: The number of control steps after which an episode is truncated. The default is the task's own.
        render_mode: `"rgb_array"` makes `render` return the front camera's frame.
        control: `"hand"` takes the actions described above. `"joint-velocity"` takes the Panda's seven joint
            velocities, of up to 2 radians a second, and the gripper. `"hand-absolute"` takes the hand's target
            position and axis-angle in the world frame, and `"joint-position"` seven target angles, each with the
            gripper.
        textures: `"published"` gives the colours of LIBERO's published demonstrations. `"stock"` gives those of stock
            LIBERO on the pinned MuJoCo, which darkens some textures.
        modalities: What each camera gives: any of `"rgb"`, `"depth"` and `"segmentation"`.

    Attributes:
        instruction: The task's own instruction, before any shift.
        image_keys: The observation's key for each camera.

    Example:
        >>> import gymnasium as gym
        >>> import vlashift
        >>> env = gym.make("vlashift/Robosuite-v0", task="robosuite/Lift", cameras=[])
        >>> obs, info = env.reset(seed=0)
        >>> obs["instruction"], obs["state"].shape
        ('lift the cube', (8,))
        >>> obs, reward, terminated, truncated, info = env.step(env.action_space.sample())
        >>> info["steps"], info["stage"], info["is_success"]
        (1, 'start', False)
        >>> env.close()
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 20}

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
        textures: str = PUBLISHED_TEXTURES,
        modalities: Sequence[str] = ("rgb",),
    ) -> None:
        self.task = task
        self.instruction = task.instruction
        self._make_simulator = make_simulator
        self._sensors = Sensors(cameras, modalities, image_size)
        self._requested_renderer = check_choice("renderer", renderer, RENDERERS)
        self.textures = check_choice("textures", textures, TEXTURES)
        self._is_sparse = check_choice("reward", reward, ("milestone", "sparse")) == "sparse"
        self.control = check_choice("control", control, ACTION_SIZES)
        self._chunk = None if chunk is None else check_integer("chunk", chunk, 1, MAX_STEPS)
        self.max_steps = task.max_steps if max_steps is None else check_integer("max_steps", max_steps, 1, MAX_STEPS)
        if render_mode:
            render_mode = check_choice("render_mode", render_mode, self.metadata["render_modes"])
        self.render_mode = render_mode
        self._scene: MujocoScene | None = None
        self._episode: _Episode | None = None

        self.image_keys = {name: image_key(name) for name in self._sensors.cameras}
        # Only the model knows its other cameras, so checking such a name builds the scene.
        for name in self.image_keys.keys() - IMAGE_KEYS.keys():
            self._ensure_scene().cameras.camera_id(name)
        self.action_space = make_action_space(self.control, self._chunk)
        self.observation_space = self._sensors.observation_space()

    def __getstate__(self) -> dict[str, Any]:
        state = self.get_state() if self._episode else None
        return vars(self) | {"_scene": None, "_episode": state}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes, _episode=None)
        if attributes["_episode"]:
            self.set_state(attributes["_episode"])

    @cached_property
    def renderer(self) -> str:
        """The renderer in use, which is `"mujoco"` or `"fast"` and never `"auto"`."""
        return resolve_renderer(self._requested_renderer)

    @property
    def scene(self) -> Scene:
        """The privileged view of the simulator, for rewards, shifts and experts."""
        return self._ensure_scene()

    @property
    def model(self) -> mujoco.MjModel:
        """MuJoCo's own model of the scene."""
        return self._ensure_scene().simulator.model

    @property
    def data(self) -> mujoco.MjData:
        """MuJoCo's own state of the scene."""
        return self._ensure_scene().simulator.data

    @property
    def segmentation_names(self) -> list[str]:
        """The name of each id in a segmentation: `backdrop`, `robot`, `hand`, `white_area`, and then the objects."""
        return list(self._ensure_scene().segmenter.names)

    def camera_matrices(self, camera: str = "front") -> tuple[np.ndarray, np.ndarray]:
        """Describe a camera as it stood for the latest observation, shifts included.

        The convention is OpenCV's, for the upright image: x is right, y is down, the view is along z, and the top left
        pixel's centre is (0, 0).

        Args:
            camera: `"front"`, `"wrist"` or any camera of the model.

        Returns:
            The intrinsics, of shape (3, 3), and the camera-to-world transform, of shape (4, 4).
        """
        return self._ensure_scene().camera_matrices(camera)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Start an episode, and let the objects settle. No episode depends on those before it.

        Args:
            seed: Lays out the scene. With `None`, a seed is drawn from the environment's own generator.
            options: `init_state` is the number of one of the task's stored start states, a flat state vector as LIBERO
                stores them, or `"fresh"` to lay the objects out anew. It defaults to the seed modulo the number of
                stored states. Shift wrappers add `build`, which chooses the arm and extra objects, and `edits`, a list
                of functions that each change the settled scene and may return a reason why the episode is invalid.

        Returns:
            The first observation, and an info dict as `step` describes it.
        """
        super().reset(seed=seed)
        options = options or {}
        for key in options.keys() - {"build", "edits"}:
            check_choice("reset option", key, ["init_state"])
        if seed is None:
            seed = int(self.np_random.integers(2**31))
        scene = self._ensure_scene(options.get("build", Build()))
        init_state = self._choose_init_state(options.get("init_state"), seed)

        # If the rest of this reset fails, `step` must ask for another.
        self._episode = None
        invalid = stage_episode(scene, partial(scene.reset, seed, init_state), options.get("edits", ()))
        scene.simulator.set_control(self.control)
        self._episode = _Episode(Milestones(scene), init_state if isinstance(init_state, int) else -1, invalid)
        return self.observe(), self._episode.info()

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """Run one action, or a chunk of actions.

        Success is checked after every control step, and a chunk stops there or at the step limit. Only the last frame
        is rendered.

        Args:
            action: An array that fits `action_space`. A reply, such as `Refuse()`, ends the episode with no reward.

        Returns:
            The observation, the reward, `terminated` (by success or a reply), `truncated` (by the step limit), and an
            info dict with these keys:

            - `is_success`: whether the benchmark's own test of success holds.
            - `milestone` and `stage`: the best milestone score so far, and its name.
            - `steps`: the number of control steps so far.
            - `shifts`: the values that each shift drew.
            - `premise`: `"true"` or `"false"`, for what the instruction assumes of the scene.
            - `refused`: whether a reply ended the episode.
            - `invalid`: why the episode's start is unfit, such as an object that is not at rest, or else `""`.
            - `init_state`: the number of the stored start state, or -1 if the start is not a stored one.

        Raises:
            UsageError: The action has the wrong shape, or holds NaN or infinity.
        """
        episode = self._require_episode("step")
        answer = read_answer(action)
        if isinstance(answer, Reply):
            return self.observe(), 0.0, True, False, episode.info() | {"refused": True}

        scene = self._ensure_scene()
        milestones = episode.milestones
        previous_best = milestones.best
        for single_action in check_actions(answer, self._chunk, self.control):
            scene.simulator.step(single_action)
            episode.steps += 1
            episode.is_success = scene.is_success()
            milestones.update(episode.is_success)
            if episode.is_success or episode.steps == self.max_steps:
                break
        is_first_success = episode.is_success and previous_best < 1
        reward = float(is_first_success) if self._is_sparse else milestones.best - previous_best
        truncated = episode.steps >= self.max_steps and not episode.is_success
        return self.observe(), reward, episode.is_success, truncated, episode.info()

    def observe(self) -> Observation:
        """Render the scene again, without stepping it.

        Returns:
            An observation, as `reset` and `step` give it.
        """
        scene = self._ensure_scene()
        return self._sensors.read(scene) | {
            "state": scene.simulator.observed_state().astype(np.float32),
            "joints": scene.simulator.observed_joints.astype(np.float32),
            "instruction": scene.instruction,
        }

    def render(self) -> Any:
        """Render the front camera's view.

        Returns:
            An RGB uint8 array of shape (height, width, 3), or `None` if there is no `render_mode`.
        """
        if not self.render_mode:
            return None
        return self._ensure_scene().cameras.image("front")

    def close(self) -> None:
        """Free the model and the renderer. A later `reset` builds them again."""
        if self._scene is not None:
            self._scene.cameras.close()
            self._scene = None
            self._episode = None
            # robosuite's objects refer to each other, and a model takes hundreds of megabytes.
            gc.collect()

    def _save_episode(self) -> tuple[Any, ...]:
        """Return this environment's part of a state. It refers to live objects, so it must be pickled at once."""
        return (
            self._require_episode("get_state"),
            self._np_random,
            self._np_random_seed,
            self._ensure_scene().snapshot(),
        )

    def _prepare_scene(self, build: Build) -> None:
        """Make sure of a scene with this arm and these extra objects, into which a state can be loaded."""
        scene = self._ensure_scene(build)
        if self._episode is None:
            scene.reset(0, None)

    def _load_episode(self, saved: tuple[Any, ...]) -> None:
        """Go back to what `_save_episode` returned."""
        self._episode, self._np_random, self._np_random_seed, snapshot = saved
        self._ensure_scene().load_snapshot(snapshot)

    def _require_episode(self, method: str) -> _Episode:
        """Return the present episode, or raise an error which says that a method needs one."""
        if self._episode is None:
            raise gym.error.ResetNeeded(f"call reset() before {method}()")
        return self._episode

    def _ensure_scene(self, build: Build | None = None) -> MujocoScene:
        """Return the scene, building it first if there is none or if `build` asks for a different one."""
        if self._scene is not None and (build is None or build == self._scene.simulator.build):
            return self._scene
        self.close()
        simulator = self._make_simulator(self.task, build or Build())
        if self.textures == PUBLISHED_TEXTURES:
            # From 3.3.3 on, MuJoCo darkens a PNG that declares sRGB. The version that drew LIBERO's data did not.
            simulator.model.tex_colorspace[:] = mujoco.mjtColorSpace.mjCOLORSPACE_LINEAR
        cameras = Cameras(simulator, lambda: self.renderer, self._sensors.height, self._sensors.width)
        self._scene = MujocoScene(simulator, cameras, self)
        return self._scene

    def _choose_init_state(self, requested: Any, seed: int) -> int | np.ndarray | None:
        """Return a stored start state's number, a state vector, or None if the seed alone lays out the scene."""
        count = self.task.start_states
        if isinstance(requested, list | tuple) or np.ndim(requested):
            return self._ensure_scene().simulator.check_start_state(requested)
        if isinstance(requested, str) and requested == FRESH_START_STATE:
            return None
        if requested is None:
            return seed % count if count else None
        if not count:
            raise UsageError(f"{self.task.id} has no stored start states, so init_state does not apply; use the seed")
        return check_integer("init_state", requested, 0, count - 1)


def step_info(is_success: bool, milestone: float, stage: str, steps: int) -> dict[str, Any]:
    """Build the info dict of a valid, unshifted step.

    Args:
        is_success: Whether the task is done.
        milestone: The best milestone score so far, from 0 to 1.
        stage: That milestone's name.
        steps: The number of control steps so far.
    """
    return {
        "is_success": is_success,
        "milestone": milestone,
        "stage": stage,
        "steps": steps,
        "shifts": {},
        "premise": "true",
        "refused": False,
        "invalid": "",
        "init_state": -1,
    }
