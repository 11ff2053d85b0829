"""`evaluate`: a policy on tasks, under conditions.

The command line reads its options from `evaluate`, and must start quickly. So the large imports are in the functions.
"""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from tempfile import mkdtemp
from typing import TYPE_CHECKING, Any

from vlashift.core.errors import VlashiftError
from vlashift.experiments.results.system_errors import describe_os_error

if TYPE_CHECKING:
    from vlashift.experiments.results.run import Run
    from vlashift.experiments.rollout.pool import Play
    from vlashift.experiments.rollout.settings import Job


def evaluate(
    policy: Any,
    tasks: str | Path | Iterable[str | Path] | None = None,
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
    timeout: float | None = None,
) -> "Run":
    """Run a policy on every task under every condition, and store each episode as it ends.

    The same call again resumes the run in `out`, unless the policy or a file has changed since.

    Args:
        policy: One of expert, idle, random, raw, raw-augmented, absvla, absvla-vlm, iva and iva-vlm; a checkpoint
            folder; `module:attr` or `file.py:attr`; `lerobot:FOLDER_OR_HUB_ID`; `sb3:FILE`; `openpi://HOST:PORT` or
            `vla-eval://HOST:PORT`. In Python it may also be a policy, its class or a function.
        tasks: Tasks such as libero_goal/8, families such as libero_goal, suites, .bddl files or folders of them.
        shifts: Conditions such as none, camera@0.5 or color:1+paraphrase. The default is the suite's, or none.
        episodes: The number of episodes for each task and condition. The default is the suite's, or 50.
        suite: quick, absvla, iva, full, or a TOML or YAML file. It supplies what is not given.
        seed: The seed from which every episode follows. The default is the preset's, or 0.
        max_steps: The step limit of an episode. The default is each task's own.
        renderer: auto, mujoco (stock's pixels, through OpenGL) or fast (the CPU renderer).
        cameras: The cameras to render. The default is the policy's `cameras`, or front and wrist.
        image_size: The side of a frame in pixels. The default is the policy's `image_size`, the preset's, or 256.
        preset: The conventions of a published model: openvla, oft, openpi, lerobot or none.
        workers: The number of episodes to play at once. The default is 1, or with Ray one for each CPU.
        ray: The address of a running Ray cluster to play on.
        assets: A folder that holds LIBERO's assets.
        out: The run's folder. By default the command uses one in runs/ that is named after its options, and the
            function a new one among the system's temporary files, which stays there.
        dry_run: Play no episode, but save what the policy would see, try it, and print how long the run would take.
        verify: Put the guard before the policy. A value names the guard's grounder, which is otherwise learned.
        control: hand, hand-absolute, joint-position or joint-velocity. The default is the policy's `control`, or hand.
        textures: published (the colours of LIBERO's demonstrations) or stock. The default is published.
        actions_per_query: How many of each chunk's actions are run. The default is the policy's, or all.
        python: Run the policy in this interpreter, which needs only NumPy.
        timeout: The longest that the policy may take to answer, in seconds, after which the episode is an error. The
            default is 600, which allows for a first compilation, and inf sets no limit.

    Returns:
        The run, which has no records after a dry run.

    Raises:
        UsageError: If an argument cannot be used, or `out` holds a run with other settings or another policy.
        VlashiftError: If the policy fails wherever it is tried. Those that were finished are kept.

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
    from vlashift.agents.names import IsolatedName, digest_grounder
    from vlashift.experiments.results.run import Run
    from vlashift.experiments.results.storage import package_versions, stored_settings
    from vlashift.experiments.rollout.dry_run import try_policy
    from vlashift.experiments.rollout.pool import check_workers, open_pool
    from vlashift.experiments.rollout.selection import resolve_settings, select_episodes, spell_as_stored
    from vlashift.experiments.rollout.settings import plan_jobs

    workers = check_workers(workers)
    assets = str(assets) if assets else None
    selection = select_episodes(tasks, shifts, episodes, suite)
    stored = stored_settings(Path(out).expanduser()) if out else None
    python = find_python(python) if python else None
    loaded = load_policy(policy, python, timeout, isolate=isinstance(policy, IsolatedName))
    grounder = DEFAULT_GROUNDER if verify is True else verify or None
    settings = resolve_settings(
        policy,
        loaded,
        selection,
        seed=seed,
        max_steps=max_steps,
        renderer=renderer,
        preset=preset,
        textures=textures or (stored.textures if stored else None),
        actions_per_query=actions_per_query,
        python=python,
        cameras=cameras,
        image_size=image_size,
        control=control,
        verify=grounder,
    )
    if stored:
        settings = spell_as_stored(settings, stored)
    plan = plan_jobs(settings, assets, (loaded.with_guard(grounder) if grounder else loaded).check_task)
    with choose_folder(out) as folder:
        run = Run(folder, settings, package_versions(), selection.suites, plan.skipped, [])
        run.policy_digests = loaded.sources | digest_grounder(grounder)
        run.task_digests = settings.pack_user_files().digests
        if dry_run:
            print(try_policy(loaded, settings, plan.jobs, assets, workers or 1, folder))
            return run
        takes_batches = loaded.act_batch is not None
        pool = open_pool(settings, assets, policy, loaded, workers, ray)
        # Where workers load their own copies, this one would only take up memory.
        del loaded
        _complete(run, plan.jobs, pool, takes_batches)
    return run


@contextmanager
def choose_folder(out: str | Path | None) -> Iterator[Path]:
    """Provide the run's folder. A temporary one is deleted if the evaluation fails, since no one could find it."""
    folder = Path(out).expanduser() if out else Path(mkdtemp(prefix="vlashift-"))
    try:
        yield folder
    except BaseException as error:
        if not out and _holds_results(folder):
            error.add_note(f"The episodes that were finished are in {folder}; pass that as `out` to resume.")
        elif not out:
            shutil.rmtree(folder, ignore_errors=True)
        raise


def _holds_results(folder: Path) -> bool:
    """Say whether a folder, or one inside it, holds a run with an episode that counts."""
    from vlashift.experiments.results.storage import StoredRun
    from vlashift.experiments.rollout.records import counts

    return any(counts(record) for path in folder.rglob("run.json") for record in StoredRun.load(path.parent).records)


def _complete(run: "Run", jobs: "list[Job]", pool: "AbstractContextManager[Play]", takes_batches: bool) -> None:
    """Take up what the run's folder holds, and play the rest. Nothing is written until the two are known to match."""
    from vlashift.experiments.evaluation.playing import play_remaining
    from vlashift.experiments.evaluation.resuming import check_first_answers, take_up
    from vlashift.experiments.results import storage
    from vlashift.experiments.results.folders import lock_folder

    try:
        with lock_folder(run.folder):
            if storage.holds_run(run.folder):
                take_up(run, storage.StoredRun.load(run.folder))
            with pool as play:
                check_first_answers(run, play, takes_batches)
                storage.rewrite(run)
                play_remaining(run, jobs, play)
    except OSError as error:
        raise VlashiftError(f"{describe_os_error(error, run.folder)}; finished episodes are kept") from None
