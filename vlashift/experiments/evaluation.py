"""`evaluate`: a policy on tasks, under conditions."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, NamedTuple

from vlashift import registry
from vlashift.agents.guard import Guard
from vlashift.agents.interpreter import find_python
from vlashift.agents.loading import is_privileged, load_policy
from vlashift.agents.names import checkpoints_of, file_digest, policy_name
from vlashift.agents.presets import choose_preset, preset_for
from vlashift.core.errors import UsageError, VlashiftError, check_choice, check_integer
from vlashift.core.policy import ACTION_SIZES, HAND_MOTION, IMAGE_KEYS, JOINT_VELOCITY, PUBLISHED, TEXTURES
from vlashift.envs import catalog
from vlashift.envs.env import MAX_STEPS
from vlashift.envs.mujoco.rendering import RENDERERS, resolve_renderer
from vlashift.experiments.progress import show_progress
from vlashift.experiments.results import storage
from vlashift.experiments.results.storage import Run, job_of
from vlashift.experiments.rollout.dry_run import try_policy
from vlashift.experiments.rollout.pool import MAX_WORKERS, open_pool
from vlashift.experiments.rollout.runner import EpisodeResult
from vlashift.experiments.rollout.settings import Settings, plan_jobs
from vlashift.experiments.suites import MAX_EPISODES, Suite, is_suite, load_suite

MAX_JOBS = 5_000_000
ERRORS_IN_A_ROW = 3

Names = str | Iterable[str]


def evaluate(
    policy: Any,
    tasks: Names | None = None,
    shifts: Names | None = None,
    episodes: int | None = None,
    *,
    suite: str | Path | None = None,
    seed: int | None = None,
    max_steps: int | None = None,
    renderer: str = "auto",
    cameras: Names | None = None,
    image_size: int | None = None,
    preset: str | None = None,
    workers: int | None = None,
    ray: str | None = None,
    assets: str | Path | None = None,
    out: str | Path | None = None,
    dry_run: bool = False,
    verify: bool | str = False,
    control: str | None = None,
    textures: str | None = None,
    actions_per_query: int | None = None,
    python: str | Path | None = None,
) -> Run:
    """Run every task under every condition in `shifts`, and write each episode to `out` as it ends.

    The same call again resumes. With no `out`, the run goes to a new temporary folder. A dry run plays no episode:
    it prints what it finds, and returns a run with no records. `verify` puts the guard before the policy, and may name
    its grounder. `textures` is "published" or "stock"; `actions_per_query` is how many of a chunk's actions are run;
    and `python` is an interpreter for the policy to run in.
    """
    workers = None if workers is None else check_integer("workers", workers, 1, MAX_WORKERS)
    assets = str(assets) if assets else None
    selection = select_episodes(tasks, shifts, episodes, suite)
    python = find_python(python) if python else None
    loaded = load_policy(policy, python)
    if out and not textures and Path(out, "run.json").expanduser().exists():
        textures = storage.load_run(out).settings.textures
    settings = resolve_settings(
        policy, loaded, selection, seed, max_steps, renderer, cameras, image_size, preset, control,
        textures=textures, actions_per_query=actions_per_query, python=python,
    )  # fmt: skip
    settings = replace(settings, verify="learned" if verify is True else verify or None)
    guard_check = Guard(settings.verify).check_task if settings.verify else None
    jobs, skipped = plan_jobs(settings, assets, getattr(loaded, "check_task", None), guard_check)
    folder = Path(out).expanduser() if out else Path(mkdtemp(prefix="vlashift-"))
    run = Run(folder, settings, storage.package_versions(), selection.suites, skipped, [])
    if dry_run:
        print(try_policy(loaded, settings, jobs, assets, workers or 1, folder))
        return run

    try:
        with storage.open_for_writing(run):
            done = set(map(job_of, run.records))
            players = open_pool(settings, assets, policy, loaded, workers, ray)
            # Where workers load their own copies, this one is no longer needed.
            del loaded
            with players as play, closing(play([job for job in jobs if job not in done])) as results:
                _collect(run, show_progress(results, "episodes", total=len(jobs), completed=len(done)))
            order = {job: index for index, job in enumerate(jobs)}
            run.records.sort(key=lambda record: order.get(job_of(record), len(order)))
            storage.rewrite(run)
    except OSError as error:
        raise VlashiftError(
            f"cannot write to {folder}: {error.strerror or error}; finished episodes are kept"
        ) from None
    if all(record["outcome"] == "error" for record in run.records):
        raise VlashiftError(f"every episode ended in an error: {run.records[-1]['reason']}")
    return run


def default_folder(arguments: dict[str, Any]) -> Path:
    """The same for a command that differs only in how much of it runs, and where."""
    amounts = ("episodes", "steps", "workers", "ray", "assets")
    decisive = {key: value for key, value in arguments.items() if key not in amounts}
    # A command that gives none of the options that came after 0.1.0 must find the folder that it had then.
    for key in ("textures", "actions_per_query", "python"):
        if decisive.get(key) is None:
            decisive.pop(key, None)
    name = re.sub(r"\W+", "-", policy_name(arguments["policy"]))[-40:].strip("-")
    return Path("runs", f"{name}-{hashlib.sha256(repr(sorted(decisive.items())).encode()).hexdigest()[:8]}")


class Selection(NamedTuple):
    tasks: list[str]
    shifts: list[str]
    episodes: int
    suites: dict[str, int]


def select_episodes(
    tasks: Names | None, shifts: Names | None, episodes: int | None, suite: str | Path | None
) -> Selection:
    """What is not given comes from the suite, which may also stand among the tasks."""
    names = _listed(tasks)
    named = {name: load_suite(name) for name in names if is_suite(name)}
    suites = [*([load_suite(suite)] if suite else []), *named.values()]
    defaults = suites or [Suite("", ())]
    names = [task for name in names for task in (named[name].tasks if name in named else [name])]
    ids = catalog.task_ids(names or defaults[0].tasks)
    if not ids:
        raise UsageError("no task is named; give --tasks, which also takes a suite, and see `vlashift list`")
    conditions = _listed(shifts) or [condition for it in defaults for condition in it.shifts]
    episodes = check_integer("episodes", defaults[0].episodes if episodes is None else episodes, 1, MAX_EPISODES)
    if len(ids) * len(conditions) * episodes > MAX_JOBS:
        raise UsageError(f"a run may have {MAX_JOBS:,} episodes at most, over all its tasks and conditions")
    conditions = list(dict.fromkeys(map(registry.condition_name, conditions)))
    return Selection(ids, conditions, episodes, {it.name: it.version for it in suites})


def resolve_settings(
    policy: Any, loaded: Any, selection: Selection, seed: int | None, max_steps: int | None, renderer: str,
    cameras: Names | None = None, image_size: int | None = None, preset: str | None = None, control: str | None = None,
    *, textures: str | None = None, actions_per_query: int | None = None, python: str | None = None,
) -> Settings:  # fmt: skip
    """Fill in what the policy and its preset decide."""
    preset = choose_preset(preset or getattr(loaded, "preset", None), policy_name(policy))
    files = [spec.file for condition in selection.shifts for spec in registry.parse_shifts(condition)]
    usual = JOINT_VELOCITY if selection.tasks[0].startswith("rlbench/") else HAND_MOTION
    conventions = preset_for(preset, policy_name(policy), getattr(loaded, "actions_per_query", None))
    if seed is None:
        seed = getattr(loaded, "env_seed", None)
    if actions_per_query is None:
        actions_per_query = conventions.actions_per_query
    if actions_per_query is not None:
        actions_per_query = check_integer("actions_per_query", actions_per_query, 1, MAX_STEPS)
    if image_size is None:
        image_size = getattr(loaded, "image_size", conventions.image_size)
    return Settings(
        policy=policy_name(policy),
        tasks=selection.tasks,
        shifts=selection.shifts,
        episodes=selection.episodes,
        seed=check_integer("seed", conventions.seed if seed is None else seed, 0, 2**63),
        max_steps=max_steps,
        renderer=resolve_renderer(check_choice("renderer", renderer, RENDERERS)),
        cameras=_listed(getattr(loaded, "cameras", IMAGE_KEYS) if cameras is None else cameras),
        image_size=image_size,
        preset=preset,
        privileged=is_privileged(loaded),
        files={file: file_digest(file) for file in (*files, *checkpoints_of(policy)) if file},
        control=check_choice("control", control or getattr(loaded, "control", usual), ACTION_SIZES),
        textures=check_choice("textures", textures or getattr(loaded, "textures", PUBLISHED), TEXTURES),
        actions_per_query=actions_per_query,
        python=python,
    )


def _listed(names: Names | None) -> list[str]:
    return [str(names)] if isinstance(names, str | Path) else [str(name) for name in names or ()]


def _collect(run: Run, results: Iterator[EpisodeResult]) -> None:
    errors = 0
    for record, actions, _ in results:
        storage.append(run, record, actions)
        errors = errors + 1 if record["outcome"] == "error" else 0
        if errors == ERRORS_IN_A_ROW:
            raise VlashiftError(f"stopped after {errors} errors in a row (run again to resume): {record['reason']}")
