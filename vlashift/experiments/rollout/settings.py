"""What a run is asked to do, and the episodes that follow from it."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar, NamedTuple

import gymnasium as gym
import numpy as np

from vlashift import registry
from vlashift.agents.presets import Preset, preset_for
from vlashift.core.errors import UnsupportedTask
from vlashift.core.policy import HAND_MOTION, PUBLISHED
from vlashift.core.task import FRESH, Task

FIRST_TRAINING_SEED = 2**31
"""Every evaluation episode's seed is below this."""


class Job(NamedTuple):
    task: str
    condition: str
    episode: int


@dataclass(frozen=True)
class Settings:
    """All that decides a run's results. How many workers run it, and where, is no part of it."""

    policy: str
    tasks: list[str]
    shifts: list[str]
    episodes: int
    seed: int = 0
    max_steps: int | None = None
    renderer: str = "fast"
    cameras: list[str] = field(default_factory=lambda: ["front", "wrist"])
    image_size: int | list[int] = 256
    preset: str | None = None
    privileged: bool = False
    files: dict[str, str] = field(default_factory=dict)
    """The SHA-256 of each paraphrase file and checkpoint, by path."""
    control: str = HAND_MOTION
    verify: str | None = None
    """The guard's grounder."""
    textures: str = PUBLISHED
    actions_per_query: int | None = None
    """How many of a chunk's actions are run. None runs them all."""
    python: str | None = None
    """The policy's own interpreter."""
    split: ClassVar[str] = "eval"

    def conventions(self) -> Preset:
        """Return what is done to each observation before the policy, and to each chunk after it."""
        return preset_for(self.preset, self.policy, self.actions_per_query)

    def make_env(self, task: str, assets: str | None, **changes: Any) -> Any:
        names = ("max_steps", "renderer", "cameras", "image_size", "control", "textures")
        options = {name: getattr(self, name) for name in names}
        if self.max_steps is None:
            options["max_steps"] = self.conventions().step_limits.get(task.split("/")[0])
        return registry.make(task, assets=assets, chunk=None, **(options | changes))

    def episode_seed(self, job: Job) -> int:
        """The same under every condition and policy, which is what pairs them."""
        entropy = [self.seed, zlib.crc32(job.task.encode()), job.episode]
        return int(np.random.SeedSequence(entropy).generate_state(1)[0] >> 1)

    def reset(self, env: gym.Env, job: Job) -> tuple[Any, dict[str, Any]]:
        states = env.get_wrapper_attr("task").start_states
        return env.reset(seed=self.episode_seed(job), options={"init_state": job.episode % states} if states else {})


class TrainingSettings(Settings):
    """Seeds, start states and wordings that no evaluation has."""

    split = "train"

    def episode_seed(self, job: Job) -> int:
        return FIRST_TRAINING_SEED + super().episode_seed(job)

    def reset(self, env: gym.Env, job: Job) -> tuple[Any, dict[str, Any]]:
        states = env.get_wrapper_attr("task").start_states
        return env.reset(seed=self.episode_seed(job), options={"init_state": FRESH} if states else {})


class EnvCache:
    """Keeps the latest task's environment: building one takes seconds, and holding it hundreds of megabytes."""

    def __init__(self, settings: Settings, assets: str | None, **changes: Any) -> None:
        self._make = partial(settings.make_env, assets=assets, **changes)
        self._env: Any = None

    def env(self, task: str) -> Any:
        if self._env is None or self._env.task.id != task:
            self.close()
            self._env = self._make(task=task)
        return self._env

    def close(self) -> None:
        if self._env is not None:
            self._env.close()
            self._env = None


class Plan(NamedTuple):
    jobs: list[Job]
    skipped: list[str]
    """Why each pair of task and condition that is left out does not apply."""


def plan_jobs(settings: Settings, assets: str | None, *checks: Callable[[Task], None] | None) -> Plan:
    """Builds no scene, so a mistake shows within seconds."""
    pairs, refusals = [], {}
    for task in settings.tasks:
        env = settings.make_env(task, assets)
        for check in filter(None, checks):
            check(env.task)
        for condition in settings.shifts:
            try:
                registry.apply_shifts(env, condition, settings.split)
                pairs.append((task, condition))
            except UnsupportedTask as refusal:
                refusals[task, condition] = refusal
        env.close()
    applied = {condition for _, condition in pairs}
    for (_, condition), reason in refusals.items():
        if condition not in applied:
            raise reason
    jobs = [Job(task, condition, episode) for task, condition in pairs for episode in range(settings.episodes)]
    return Plan(jobs, [str(reason) for reason in refusals.values()])
