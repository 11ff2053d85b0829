"""Turns a command's options, a suite and a policy's defaults into a run's settings."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from vlashift import registry
from vlashift.agents.loaded import LoadedPolicy
from vlashift.agents.loading import check_control
from vlashift.agents.names import checkpoints_of, file_digest, policy_name
from vlashift.agents.presets import choose_preset, resolve_preset
from vlashift.core.condition import Condition
from vlashift.core.errors import UsageError, check_choice, check_integer
from vlashift.core.policy import ACTION_SIZES, HAND_MOTION, JOINT_VELOCITY, PUBLISHED_TEXTURES, TEXTURES
from vlashift.envs import catalog
from vlashift.envs.env import MAX_STEPS
from vlashift.envs.mujoco.rendering import RENDERERS, resolve_renderer
from vlashift.experiments.rollout.lists import as_list
from vlashift.experiments.rollout.settings import Settings, first_spellings
from vlashift.experiments.suites import MAX_EPISODES, Suite, is_suite, load_suite

MAX_JOBS = 5_000_000


class Selection(NamedTuple):
    """Which episodes to play.

    Attributes:
        tasks: The tasks' ids.
        conditions: The conditions, each once.
        episodes: The number of episodes for each task and condition.
        suites: The version of each suite that was named.
    """

    tasks: list[str]
    conditions: list[Condition]
    episodes: int
    suites: dict[str, int]


def select_episodes(
    tasks: str | Path | Iterable[str | Path] | None,
    shifts: str | Iterable[str] | None,
    episodes: int | None,
    suite: str | Path | None = None,
) -> Selection:
    """Resolve the names of tasks and conditions. What is not given comes from the suite.

    Args:
        tasks: Tasks, families of tasks, suites, task files or folders of them.
        shifts: The text of each condition.
        episodes: The number of episodes for each task and condition.
        suite: A suite's name or file.
    """
    suites = [load_suite(suite)] if suite else []
    task_names: list[str | Path] = []
    for name in dict.fromkeys(as_list(tasks)):
        if is_suite(name):
            suites.append(load_suite(name))
            task_names += suites[-1].tasks
        else:
            task_names.append(name)
    fallbacks = suites or [Suite("", ())]

    task_ids = catalog.resolve_task_ids(task_names or fallbacks[0].tasks)
    if not task_ids:
        raise UsageError("no task is named; give --tasks, which also takes a suite, and see `vlashift list`")
    texts = as_list(shifts) or [text for fallback in fallbacks for text in fallback.shifts]
    episodes = check_integer("episodes", fallbacks[0].episodes if episodes is None else episodes, 1, MAX_EPISODES)
    if len(task_ids) * len(texts) * episodes > MAX_JOBS:
        raise UsageError(f"a run may have {MAX_JOBS:,} episodes at most, over all its tasks and conditions")
    # Of equal conditions, a dict keeps the first.
    conditions = list(dict.fromkeys(map(registry.parse_condition, texts)))
    return Selection(task_ids, conditions, episodes, {named.name: named.version for named in suites})


def resolve_settings(
    policy: Any,
    loaded: LoadedPolicy,
    selection: Selection,
    *,
    seed: int | None,
    max_steps: int | None,
    renderer: str,
    preset: str | None,
    textures: str | None,
    actions_per_query: int | None,
    python: str | None,
    cameras: str | Iterable[str] | None = None,
    image_size: int | None = None,
    control: str | None = None,
    verify: str | None = None,
) -> Settings:
    """Check a command's options, and fill in each that is None from the policy, then its preset, then our default.

    Args:
        policy: The policy as the user gave it.
        loaded: The same policy, loaded.
        selection: The episodes to play.
        seed: The run's seed.
        max_steps: The step limit.
        renderer: "auto", "mujoco" or "fast".
        preset: A preset's name, or "none".
        textures: "published" or "stock".
        actions_per_query: How many of a chunk's actions are run.
        python: The path of the policy's own interpreter.
        cameras: The cameras to render.
        image_size: The side of each frame in pixels.
        control: The action mode.
        verify: The guard's grounder.
    """
    name = policy_name(policy)
    defaults = loaded.defaults
    preset = choose_preset(preset or defaults.preset, name)
    conventions = resolve_preset(preset, name, defaults.actions_per_query)
    actions_per_query = _first_given(actions_per_query, conventions.actions_per_query)
    if actions_per_query is not None:
        actions_per_query = check_integer("actions_per_query", actions_per_query, 1, MAX_STEPS)
    usual_control = JOINT_VELOCITY if catalog.benchmark_of(selection.tasks[0]) == "rlbench" else HAND_MOTION
    control = check_choice("control", control or defaults.control or usual_control, ACTION_SIZES)
    check_control(control, policy, loaded)
    paraphrase_files = [file for condition in selection.conditions for file in condition.files]
    return Settings(
        policy=name,
        tasks=selection.tasks,
        shifts=[str(condition) for condition in selection.conditions],
        episodes=selection.episodes,
        seed=check_integer("seed", _first_given(seed, defaults.env_seed, conventions.seed), 0, 2**63),
        max_steps=max_steps,
        renderer=resolve_renderer(check_choice("renderer", renderer, RENDERERS)),
        cameras=as_list(_first_given(cameras, defaults.cameras)),
        image_size=_first_given(image_size, defaults.image_size, conventions.image_size),
        preset=preset,
        privileged=loaded.privileged,
        files={file: file_digest(file) for file in (*paraphrase_files, *checkpoints_of(policy)) if file},
        control=control,
        verify=verify,
        textures=check_choice("textures", textures or defaults.textures or PUBLISHED_TEXTURES, TEXTURES),
        actions_per_query=actions_per_query,
        python=python,
    )


def spell_as_stored(settings: Settings, stored: Settings) -> Settings:
    """Return settings that name their tasks, conditions and files as a stored run does, where they mean the same."""
    if set(settings.tasks) == set(stored.tasks):
        settings = replace(settings, tasks=stored.tasks)
    if set(settings.cameras) == set(stored.cameras):
        settings = replace(settings, cameras=stored.cameras)
    if first_spellings(settings.shifts).keys() == first_spellings(stored.shifts).keys():
        stored_paths = {Path(path).resolve(): path for path in stored.files}
        files = {stored_paths.get(Path(path).resolve(), path): digest for path, digest in settings.files.items()}
        settings = replace(settings, shifts=stored.shifts, files=files)
    return settings


def _first_given(*values: Any) -> Any:
    """Return the first value that is not None."""
    return next((value for value in values if value is not None), None)
