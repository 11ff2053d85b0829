"""`evaluate`: a policy on tasks, under conditions.

The command line reads its options from `evaluate`, and must start quickly. So the large imports are in the functions.
"""

from collections.abc import Iterable
from contextlib import AbstractContextManager, closing
from pathlib import Path
from tempfile import mkdtemp
from typing import TYPE_CHECKING, Any

from vlashift.core.errors import VlashiftError

if TYPE_CHECKING:
    from vlashift.experiments.results.run import Run
    from vlashift.experiments.rollout.pool import Play
    from vlashift.experiments.rollout.settings import Job

ERRORS_IN_A_ROW = 3
"""A run stops after this many episodes in a row have ended in an error."""


def evaluate(
    policy: Any,
    tasks: str | Iterable[str] | None = None,
    shifts: str | Iterable[str] | None = None,
    episodes: int | None = None,
    *,
    suite: str | Path | None = None,
    seed: int | None = None,
    max_steps: int | None = None,
    renderer: str = "auto",
    cameras: str | Iterable[str] | None = None,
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
) -> "Run":
    """Run a policy on every task under every condition, and store each episode as it ends.

    The same call again resumes the run in `out`.

    Args:
        policy: One of expert, idle, random, raw, absvla and iva; a checkpoint folder; `module:attr` or `file.py:attr`;
            `lerobot:FOLDER_OR_HUB_ID`; `sb3:FILE`; `openpi://HOST:PORT` or `vla-eval://HOST:PORT`. In Python it may
            also be a policy, its class or a function.
        tasks: Tasks such as libero_goal/8, families such as libero_goal, or suites.
        shifts: Conditions such as none, camera@0.5 or color:1+paraphrase. The default is the suite's, or none.
        episodes: The number of episodes for each task and condition. The default is the suite's, or 50.
        suite: quick, absvla, iva, full, or a TOML or YAML file. It supplies what is not given.
        seed: The seed from which every episode follows. The default is the preset's, or 0.
        max_steps: The step limit of an episode. The default is each task's own.
        renderer: auto, mujoco (stock's pixels, through OpenGL) or fast (the CPU renderer).
        cameras: The cameras to render. The default is the policy's `cameras`, or front and wrist.
        image_size: The side of a frame in pixels. The default is the policy's `image_size`, the preset's, or 256.
        preset: The conventions of a published model: openvla, oft, openpi, lerobot or none.
        workers: The number of processes. The default is 1, or with Ray one for each CPU.
        ray: The address of a running Ray cluster to play on.
        assets: A folder that holds LIBERO's assets.
        out: The run's folder. By default the command uses one in runs/ that is named after its options, and the
            function a new temporary one.
        dry_run: Play no episode, but save what the policy would see, try it, and print how long the run would take.
        verify: Put the guard before the policy. A value names the guard's grounder, which is otherwise learned.
        control: hand or joint-velocity. The default is the policy's `control`, or hand.
        textures: published (the colours of LIBERO's demonstrations) or stock. The default is published.
        actions_per_query: How many of each chunk's actions are run. The default is the policy's, or all.
        python: Run the policy in this interpreter, which needs only NumPy.

    Returns:
        The run, which has no records after a dry run.

    Raises:
        UsageError: If an argument cannot be used, or `out` holds a run with other settings.
        VlashiftError: If the episodes keep ending in errors. Those that were finished are kept.

    Example:
        >>> import numpy as np
        >>> import vlashift
        >>> def hold_still(obs):
        ...     return np.zeros(7)
        >>> run = vlashift.evaluate(hold_still, "robosuite/Lift", ["none", "light"], 1, max_steps=3, renderer="fast")
        >>> run.summary().condition.tolist()
        ['none', 'light']
    """
    from vlashift.agents.guard import DEFAULT_GROUNDER
    from vlashift.agents.interpreter import find_python
    from vlashift.agents.loading import load_policy
    from vlashift.experiments.results.run import Run
    from vlashift.experiments.results.storage import package_versions
    from vlashift.experiments.rollout.dry_run import try_policy
    from vlashift.experiments.rollout.pool import check_workers, open_pool
    from vlashift.experiments.rollout.selection import resolve_settings, select_episodes
    from vlashift.experiments.rollout.settings import plan_jobs

    workers = check_workers(workers)
    assets = str(assets) if assets else None
    selection = select_episodes(tasks, shifts, episodes, suite)
    python = find_python(python) if python else None
    loaded = load_policy(policy, python)
    if out and not textures and Path(out, "run.json").expanduser().exists():
        textures = Run.load(out).settings.textures
    grounder = DEFAULT_GROUNDER if verify is True else verify or None
    settings = resolve_settings(
        policy,
        loaded,
        selection,
        seed=seed,
        max_steps=max_steps,
        renderer=renderer,
        preset=preset,
        textures=textures,
        actions_per_query=actions_per_query,
        python=python,
        cameras=cameras,
        image_size=image_size,
        control=control,
        verify=grounder,
    )
    plan = plan_jobs(settings, assets, (loaded.with_guard(grounder) if grounder else loaded).check_task)
    folder = Path(out).expanduser() if out else Path(mkdtemp(prefix="vlashift-"))
    run = Run(folder, settings, package_versions(), selection.suites, plan.skipped, [])
    if dry_run:
        print(try_policy(loaded, settings, plan.jobs, assets, workers or 1, folder))
        return run

    pool = open_pool(settings, assets, policy, loaded, workers, ray)
    # Where workers load their own copies, this one would only take up memory.
    del loaded
    try:
        _play_remaining(run, plan.jobs, pool)
    except OSError as error:
        reason = error.strerror or error
        raise VlashiftError(f"cannot write to {folder}: {reason}; finished episodes are kept") from None
    if all(record["outcome"] == "error" for record in run.records):
        raise VlashiftError(f"every episode ended in an error: {run.records[-1]['reason']}")
    return run


def _play_remaining(run: "Run", jobs: "list[Job]", pool: "AbstractContextManager[Play]") -> None:
    """Play the jobs that the run's folder lacks, and leave all its records in the order of the jobs."""
    from vlashift.experiments.progress import show_progress
    from vlashift.experiments.results import storage
    from vlashift.experiments.rollout.records import job_of

    with storage.open_for_writing(run):
        done = {job_of(record) for record in run.records}
        errors = 0
        with pool as play, closing(play([job for job in jobs if job not in done])) as results:
            for record, actions, _ in show_progress(results, "episodes", total=len(jobs), completed=len(done)):
                storage.append(run, record, actions)
                errors = errors + 1 if record["outcome"] == "error" else 0
                if errors == ERRORS_IN_A_ROW:
                    reason = record["reason"]
                    raise VlashiftError(f"stopped after {errors} errors in a row (run again to resume): {reason}")
        order = {job: index for index, job in enumerate(jobs)}
        run.records.sort(key=lambda record: order.get(job_of(record), len(order)))
        storage.rewrite(run)
