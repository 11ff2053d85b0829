"""What a run is asked to do, and the episodes that follow from it."""

import zlib
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple

import gymnasium as gym
import numpy as np

from vlashift import registry
from vlashift.agents.presets import Preset, resolve_preset
from vlashift.core.condition import Condition
from vlashift.core.errors import UnsupportedTask, UsageError
from vlashift.core.policy import HAND_MOTION, PUBLISHED_TEXTURES
from vlashift.core.task import FRESH_START_STATE, Task
from vlashift.envs import catalog

FIRST_TRAINING_SEED = 2**31
"""Every evaluation episode's seed is below this."""


class Job(NamedTuple):
    """Names one episode of a run, by its task's id, its condition's name and its number from 0."""

    task: str
    condition: str
    episode: int

    def describe(self) -> str:
        """Name the episode in words, for a message."""
        return f"episode {self.episode} of {self.task} under {self.condition}"


def condition_key(name: str) -> str:
    """Return what all spellings of a condition share. One that needs a missing plug-in has only its own."""
    try:
        return registry.parse_condition(name).canonical
    except UsageError:
        return name


def first_spellings(names: Iterable[str]) -> dict[str, str]:
    """Return the spelling in which each condition is first named, by its `condition_key`."""
    spellings: dict[str, str] = {}
    for name in names:
        spellings.setdefault(condition_key(name), name)
    return spellings


@dataclass(frozen=True)
class Settings:
    """All that decides a run's results, as `run.json` stores it. How many workers run it, and where, is no part.

    Attributes:
        policy: The policy's name.
        tasks: The tasks' ids.
        shifts: The conditions' names.
        episodes: The number of episodes for each task and condition.
        seed: The seed from which each episode's own follows.
        max_steps: The step limit, or None for each task's own.
        renderer: "mujoco" or "fast".
        cameras: The cameras that are rendered.
        image_size: The side of each frame in pixels, or its height and width.
        preset: The name of the published conventions that apply, if any do.
        privileged: Whether the policy reads the simulator's state.
        files: The SHA-256 of each paraphrase file and checkpoint, by path.
        control: The action mode.
        verify: The guard's grounder, or None for no guard.
        textures: "published" or "stock".
        actions_per_query: How many of a chunk's actions are run. None runs them all.
        python: The policy's own interpreter, if it has one.
    """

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
    control: str = HAND_MOTION
    verify: str | None = None
    textures: str = PUBLISHED_TEXTURES
    actions_per_query: int | None = None
    python: str | None = None

    split: ClassVar[str] = "eval"
    """Which wordings the language shifts draw from."""

    @cached_property
    def conditions(self) -> dict[str, Condition]:
        """The conditions by name. They are read on first use, so that a run still opens without its plug-ins."""
        return {name: registry.parse_condition(name) for name in first_spellings(self.shifts).values()}

    def conventions(self) -> Preset:
        """Return what is done to each observation before the policy, and to each chunk after it."""
        return resolve_preset(self.preset, self.policy, self.actions_per_query)

    def pack_user_files(self) -> catalog.UserFiles:
        """Read the user's own task files and objects that the run needs, with their digests."""
        return catalog.pack(self.tasks, self.conditions.values())

    def make_env(self, task: str, assets: str | None, **changes: Any) -> Any:
        """Build a task's environment with no shift, which takes chunks of any length.

        Args:
            task: The task's id.
            assets: A folder that holds LIBERO's assets.
            **changes: Arguments of the environment that replace the run's own.
        """
        options: dict[str, Any] = {
            "max_steps": self.max_steps,
            "renderer": self.renderer,
            "cameras": self.cameras,
            "image_size": self.image_size,
            "control": self.control,
            "textures": self.textures,
        }
        if self.max_steps is None:
            options["max_steps"] = self.conventions().step_limits.get(catalog.family_of(task))
        return registry.make(task, assets=assets, chunk=None, **(options | changes))

    def episode_seed(self, job: Job) -> int:
        """Return an episode's seed. It is the same under every condition and policy, which is what pairs them."""
        entropy = [self.seed, zlib.crc32(catalog.seed_name(job.task).encode()), job.episode]
        return int(np.random.SeedSequence(entropy).generate_state(1)[0] >> 1)

    def reset(self, env: gym.Env, job: Job) -> tuple[Any, dict[str, Any]]:
        """Start an episode from its seed and its start state, and return the observation and the info.

        Args:
            env: The task's environment, wrapped in the condition's shifts.
            job: The episode.
        """
        stored_states = env.get_wrapper_attr("task").start_states
        options = {"init_state": self._start_state(job, stored_states)} if stored_states else {}
        return env.reset(seed=self.episode_seed(job), options=options)

    def _start_state(self, job: Job, stored_states: int) -> int | str:
        """Return which of a task's stored start states an episode begins from. They are taken in turn."""
        return job.episode % stored_states


class TrainingSettings(Settings):
    """Settings whose seeds, start states and wordings no evaluation has."""

    split = "train"

    def episode_seed(self, job: Job) -> int:
        """Return a seed above those of every evaluation."""
        return FIRST_TRAINING_SEED + super().episode_seed(job)

    def _start_state(self, job: Job, stored_states: int) -> int | str:
        """Ask for a start state that is drawn anew, in place of a stored one."""
        return FRESH_START_STATE


class EnvCache:
    """Keeps the latest task's environment. Building one takes seconds, and holding it hundreds of megabytes.

    Args:
        settings: The run's settings.
        assets: A folder that holds LIBERO's assets.
        **changes: Arguments of the environment that replace the run's own.
    """

    def __init__(self, settings: Settings, assets: str | None, **changes: Any) -> None:
        self._make_env = partial(settings.make_env, assets=assets, **changes)
        self._env: Any = None

    def env(self, task: str) -> Any:
        """Return the environment for a task's id, with no shift."""
        if self._env is None or self._env.task.id != task:
            self.close()
            self._env = self._make_env(task=task)
        return self._env

    def close(self) -> None:
        """Close the environment that is held."""
        if self._env is not None:
            self._env.close()
            self._env = None


class Plan(NamedTuple):
    """The episodes of a run, and the reason for each pair of task and condition that is left out."""

    jobs: list[Job]
    skipped: list[str]


def plan_jobs(settings: Settings, assets: str | None, check_task: Callable[[Task], None]) -> Plan:
    """List a run's episodes. This builds no scene, so a mistake shows within seconds.

    Args:
        settings: The run's settings.
        assets: A folder that holds LIBERO's assets.
        check_task: Raises an error for a task that the policy cannot work on.

    Raises:
        UnsupportedTask: If a condition applies to none of the tasks.
    """
    pairs = []
    refusals = {}
    for task in settings.tasks:
        with closing(settings.make_env(task, assets)) as env:
            check_task(env.task)
            for name, condition in settings.conditions.items():
                try:
                    registry.apply_shifts(env, condition, settings.split)
                    pairs.append((task, name))
                except UnsupportedTask as refusal:
                    refusals[task, name] = refusal
    applied = {name for _, name in pairs}
    for (_, name), reason in refusals.items():
        if name not in applied:
            raise reason
    jobs = [Job(task, name, episode) for task, name in pairs for episode in range(settings.episodes)]
    return Plan(jobs, [str(reason) for reason in refusals.values()])
