"""What every shift shares: its own random numbers, and a report of what it drew."""

import zlib
from collections.abc import Mapping, Sequence
from copy import deepcopy
from numbers import Real
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from vlashift.core.condition import ShiftTraits
from vlashift.core.errors import UnsupportedTask, UsageError, check_choice
from vlashift.core.scene import Build, Scene
from vlashift.core.task import Task

Info = dict[str, Any]
Step = tuple[Any, Any, bool, bool, Info]


class Shift(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Subclasses pass their JSON-only arguments up, draw from `rng`, and note what they drew in `drawn`."""

    name: ClassVar[str]
    variants: ClassVar[Sequence[str]] = ()
    traits: ClassVar[ShiftTraits]
    variant_traits: ClassVar[Mapping[str, ShiftTraits]]
    variant: str
    severity: float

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
        self._seed, self._resets_since_seed = np.random.SeedSequence().entropy, 0

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        if seed is None:
            self._resets_since_seed += 1
        else:
            self._seed, self._resets_since_seed = seed, 0
        self.rng, self.drawn = self.generator(), {}
        obs, info = self.env.reset(seed=seed, options=self.reset_options(options))
        self.begin(obs, info)
        return self.observation(obs), self.info(info)

    def step(self, action: Any) -> Step:
        obs, reward, terminated, truncated, info = self.env.step(action)
        return self.observation(obs), reward, terminated, truncated, self.info(info)

    def generator(self, *key: int) -> np.random.Generator:
        """Follows from the episode and the shift's name alone. The env's own generator would unpair conditions."""
        spawn_key = (zlib.crc32(self.name.encode()), self._resets_since_seed, *key)
        return np.random.default_rng(np.random.SeedSequence(self._seed, spawn_key=spawn_key))

    def reset_options(self, options: Info | None) -> Info | None:
        return options

    def begin(self, obs: Any, info: Info) -> None:
        """Draw this episode's values."""

    def observation(self, obs: Any) -> Any:
        return obs

    def info(self, info: Info) -> Info:
        return info | {"shifts": info.get("shifts", {}) | {self.name: deepcopy(self.drawn)}}

    @property
    def known_task(self) -> Task | None:
        """The task, if the environment has a Scene."""
        task = getattr(self.unwrapped, "task", None)
        return task if isinstance(task, Task) and hasattr(type(self.unwrapped), "scene") else None

    def require_task(self) -> Task:
        if self.known_task is None:
            raise UsageError(f"{self.name} needs a Scene, and {type(self.unwrapped).__name__} has none")
        return self.known_task

    def unsupported(self, reason: str) -> UnsupportedTask:
        where = self.known_task.id if self.known_task else type(self.unwrapped).__name__
        variant = f":{self.variant}" if self.variants else ""
        return UnsupportedTask(f"{self.name}{variant} does not apply to {where}: {reason}")

    def pick(self, choices: Sequence[Any]) -> Any:
        return choices[int(self.rng.integers(len(choices)))]


class SceneShift(Shift):
    """A shift that edits the scene once it has settled, before the first frame is drawn. Inner shifts edit first."""

    def __init__(self, env: gym.Env, **arguments: Any) -> None:
        super().__init__(env, **arguments)
        self.require_task()

    def reset_options(self, options: Info | None) -> Info:
        options = options or {}
        build = self.build(options.get("build", Build()))
        return options | {"build": build, "edits": (self.edit, *options.get("edits", ()))}

    def build(self, build: Build) -> Build:
        return build

    def edit(self, scene: Scene) -> str | None:
        """Change the scene. Return a reason if that proves impossible, which makes the episode invalid."""
        return None


def round_for_record(values: Any) -> Any:
    return np.round(np.asarray(values, float), 4).tolist()
