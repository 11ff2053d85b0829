"""The base classes of shifts, which give each one its own random numbers and a record of what it drew."""

import zlib
from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import partial
from numbers import Real
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from vlashift.core.condition import ShiftTraits
from vlashift.core.errors import UnsupportedTask, UsageError, check_choice
from vlashift.core.scene import Build, RandomEdit, Scene
from vlashift.core.state import Restorable
from vlashift.core.task import Task

Info = dict[str, Any]
"""Gymnasium's info dict, or the options of a reset."""
Step = tuple[Any, Any, bool, bool, Info]
"""What `step` returns: the observation, the reward, `terminated`, `truncated` and the info."""

REDRAW_KEY = 2**32 - 1
"""This sets the streams of a repeated draw apart from those that a subclass selects."""


class Shift(gym.Wrapper, gym.utils.RecordConstructorArgs, Restorable):
    """The base class of every shift: a wrapper with its own random numbers, which reports what it drew.

    A subclass sets `name`, passes its arguments up by keyword, and overrides the hooks that it needs. A reset calls
    `reset_options`, resets the inner environment and calls `begin`. Then every observation goes through
    `observation`. Most shifts are simpler to write on `PixelShift`, `LanguageShift` or `SceneShift`.

    A condition such as `noise:fog@0.3` passes its variant and severity to the constructor's parameters `variant` and
    `severity`, so a shift takes them only if it has those parameters, with defaults.

    Args:
        env: The environment to wrap.
        **arguments: The subclass's own arguments. They must be plain JSON, because the environment's spec records
            them. `variant` and `severity` are checked, and stored as attributes.

    Attributes:
        name: The shift's name in a condition and in `info["shifts"]`. It also seeds the shift's random numbers.
        variants: The values that `variant` may take. It is empty for a shift that has none.
        traits: What the rest of vlashift needs to know about the shift, such as its place among the wrappers and
            whether it changes the physics. It is optional, and a subclass does not inherit it.
        variant_traits: The traits that replace `traits` for certain variants, by variant. It is not inherited either.
        variant: The chosen variant, if the subclass passed one.
        severity: The strength, from 0 for the baseline to 1, if the subclass passed one.
        rng: This episode's generator. Draw from it alone, so that conditions stay paired.
        drawn: What the shift drew in this episode, as plain JSON. A reset empties it, and the info reports it.

    Example:
        >>> import gymnasium as gym
        >>> from vlashift.wrappers import Shift, ShiftTraits
        >>> class SensorBias(Shift):
        ...     name = "sensor-bias"
        ...     variants = ("up", "down")
        ...     traits = ShiftTraits(order=145)
        ...
        ...     def __init__(self, env, variant="up", severity=0.5):
        ...         super().__init__(env, variant=variant, severity=severity)
        ...
        ...     def begin(self, obs, info):
        ...         sign = 1 if self.variant == "up" else -1
        ...         self.drawn["bias"] = sign * self.severity * self.pick([0.1, 0.2])
        ...
        ...     def observation(self, obs):
        ...         return obs + self.drawn["bias"]
        >>> obs, info = SensorBias(gym.make("CartPole-v1"), "down").reset(seed=0)
        >>> info["shifts"]
        {'sensor-bias': {'bias': -0.1}}
    """

    name: ClassVar[str]
    variants: ClassVar[Sequence[str]] = ()
    traits: ClassVar[ShiftTraits]
    variant_traits: ClassVar[Mapping[str, ShiftTraits]]
    variant: str
    severity: float
    rng: np.random.Generator

    def __init__(self, env: gym.Env, **arguments: Any) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, **arguments)
        gym.Wrapper.__init__(self, env)
        if "variant" in arguments:
            self.variant = check_choice(f"{self.name} variant", str(arguments["variant"]), self.variants)
        if "severity" in arguments:
            severity = arguments["severity"]
            if not isinstance(severity, Real) or not 0 <= float(severity) <= 1:
                raise UsageError(f"the severity of {self.name} must be a number from 0 to 1, not {severity!r}")
            self.severity = float(severity)
        self.drawn: Info = {}
        self._seed = np.random.SeedSequence().entropy
        self._resets_since_seed = 0
        self._redraws = 0

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """Start an episode, with a new `rng` and an empty `drawn`.

        Args:
            seed: The episode's seed. Without one, the draws follow from the last seed and the resets since then.
            options: The options for the inner environment's reset.

        Returns:
            The shifted observation, and the info with this shift's draws.
        """
        if seed is None:
            self._resets_since_seed += 1
        else:
            self._seed = seed
            self._resets_since_seed = 0
        self._redraws = 0
        self.rng = self.generator()
        self.drawn = {}
        obs, info = self.env.reset(seed=seed, options=self.reset_options(options))
        self.begin(obs, info)
        return self.observation(obs), self.info(info)

    def step(self, action: Any) -> Step:
        """Step the inner environment, and shift what it returns.

        Args:
            action: The action, which is passed on as it is.

        Returns:
            The shifted observation, the reward, `terminated`, `truncated`, and the info with this shift's draws.
        """
        obs, reward, terminated, truncated, info = self.env.step(action)
        return self.observation(obs), reward, terminated, truncated, self.info(info)

    def generator(self, *key: int) -> np.random.Generator:
        """Make a generator that depends only on the episode, the shift's name and a key.

        Drawing from the environment's own generator would change its later draws, and so unpair the conditions.

        Args:
            *key: Non-negative integers that select an independent stream. With none, it is the stream of `rng`.

        Returns:
            A new generator, at the start of its stream.
        """
        spawn_key = (zlib.crc32(self.name.encode()), self._resets_since_seed, *key)
        if self._redraws:
            spawn_key += (REDRAW_KEY, self._redraws)
        return np.random.default_rng(np.random.SeedSequence(self._seed, spawn_key=spawn_key))

    def reset_options(self, options: Info | None) -> Info | None:
        """Choose the options for the inner environment's reset. This hook runs before that reset.

        Args:
            options: The options that this wrapper's reset was given.

        Returns:
            The options to pass on, which by default are the same.
        """
        return options

    def begin(self, obs: Any, info: Info) -> None:
        """Draw this episode's values from `rng`, and note them in `drawn`. This hook runs after the inner reset.

        Args:
            obs: The inner environment's first observation.
            info: Its first info.
        """

    def observation(self, obs: Any) -> Any:
        """Shift one observation. This hook runs after every reset and step.

        Args:
            obs: The inner environment's observation, which must not be changed in place.

        Returns:
            The observation that the policy sees, which by default is the same.
        """
        return obs

    def info(self, info: Info) -> Info:
        """Report what the shift drew. This hook runs after `observation`.

        Args:
            info: The inner environment's info.

        Returns:
            A copy that holds `drawn` as `info["shifts"][name]`.
        """
        shifts = info.get("shifts", {}) | {self.name: deepcopy(self.drawn)}
        return info | {"shifts": shifts}

    @property
    def known_task(self) -> Task | None:
        """The task, if the environment has a `Scene`, and otherwise None."""
        task = getattr(self.unwrapped, "task", None)
        # Asking the instance would build its scene.
        has_scene = hasattr(type(self.unwrapped), "scene")
        return task if isinstance(task, Task) and has_scene else None

    def require_task(self) -> Task:
        """Insist that the environment has a `Scene`.

        Returns:
            Its task.

        Raises:
            UsageError: If it has no scene.
        """
        if self.known_task is None:
            raise UsageError(f"{self.name} needs a Scene, and {type(self.unwrapped).__name__} has none")
        return self.known_task

    def unsupported(self, reason: str) -> UnsupportedTask:
        """Make the error which says that this shift does not apply to the task.

        Args:
            reason: The end of the message, such as "it has no object to carry".

        Returns:
            A `UsageError` for the caller to raise, which names the shift and the task.
        """
        task_name = self.known_task.id if self.known_task else type(self.unwrapped).__name__
        variant = f":{self.variant}" if self.variants else ""
        return UnsupportedTask(f"{self.name}{variant} does not apply to {task_name}: {reason}")

    def pick(self, choices: Sequence[Any]) -> Any:
        """Draw one item uniformly, with `rng`.

        Args:
            choices: One or more items.

        Returns:
            The item itself, which `rng.choice` would turn into a NumPy value.
        """
        return choices[int(self.rng.integers(len(choices)))]


class SceneShift(Shift):
    """The base class of shifts that edit the scene, once it has settled and before the first frame is drawn.

    A subclass overrides `edit`, and `build` if it needs another arm or more objects. Inner shifts edit first. If an
    edit hides an object that the task needs from the front camera, the scene is laid out again, and that edit gets
    other random numbers.

    Args:
        env: An environment that has a `Scene`.
        **arguments: The subclass's own arguments, as for `Shift`.

    Example:
        >>> import gymnasium as gym
        >>> import numpy as np
        >>> from vlashift.wrappers import SceneShift, ShiftTraits
        >>> class Nudge(SceneShift):
        ...     name = "nudge"
        ...     traits = ShiftTraits(order=25, changes_physics=True)
        ...
        ...     def __init__(self, env, severity=0.5):
        ...         super().__init__(env, severity=severity)
        ...
        ...     def edit(self, scene):
        ...         self.drawn["y"] = self.severity * self.pick([-0.1, 0.1])
        ...         scene.move(scene.goals[0].object, np.array([0, self.drawn["y"], 0]))
        ...         scene.settle()
        >>> obs, info = Nudge(gym.make("vlashift/Robosuite-v0", cameras=[])).reset(seed=0)
        >>> info["shifts"]
        {'nudge': {'y': -0.05}}
    """

    def __init__(self, env: gym.Env, **arguments: Any) -> None:
        super().__init__(env, **arguments)
        self.require_task()

    def reset_options(self, options: Info | None) -> Info:
        """Ask the environment to apply `build` and `edit` during its reset.

        Args:
            options: The options that this wrapper's reset was given, with the requests of any outer shifts.

        Returns:
            A copy with this shift's "build", and with its edit ahead of the other "edits".
        """
        options = options or {}
        build = self.build(options.get("build", Build()))
        edit = RandomEdit(partial(self._draw_edit, self.rng.bit_generator.state, dict(self.drawn)))
        return options | {"build": build, "edits": (edit, *options.get("edits", ()))}

    def _draw_edit(self, rng_state: Any, drawn: Info, scene: Scene, redraws: int) -> str | None:
        """Run `edit` from where `build` left `rng` and `drawn`, or with new numbers after a rejected draw."""
        self._redraws = redraws
        self.drawn = dict(drawn)
        if redraws:
            self.rng = self.generator()
        else:
            self.rng.bit_generator.state = rng_state
        return self.edit(scene)

    def build(self, build: Build) -> Build:
        """Choose the simulator's model. This hook runs at each reset, before `edit`.

        Args:
            build: What the outer shifts have asked for.

        Returns:
            The build with this shift's changes, of which by default there are none.
        """
        return build

    def edit(self, scene: Scene) -> str | None:
        """Change the scene, drawing from `rng` and noting the draws in `drawn`. This hook runs at each reset.

        Args:
            scene: The settled scene, with the edits of inner shifts. The next reset undoes every edit.

        Returns:
            None, or the reason why the change proved impossible, which makes the episode invalid.
        """
        return None


def round_for_record(values: Any) -> Any:
    """Return a number or an array as plain floats with four decimals, to be stored in `drawn`."""
    return np.round(np.asarray(values, float), 4).tolist()
