"""`search`: finds where a policy breaks, within a budget of episodes.

The command line reads its options from `search`, and must start quickly. So the large imports are in the function.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vlashift.core.errors import check_integer
from vlashift.experiments.evaluation import choose_folder, evaluate

if TYPE_CHECKING:
    from vlashift.experiments.search.result import Search


def search(
    policy: Any,
    tasks: str | Path | Iterable[str | Path],
    shifts: str | Iterable[str] | None = None,
    *,
    budget: int = 500,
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
    control: str | None = None,
    textures: str | None = None,
    actions_per_query: int | None = None,
    python: str | Path | None = None,
    timeout: float | None = None,
) -> "Search":
    """Find the mildest severity at which each shift halves a policy's success, and the pairs that do so only together.

    Each finding is confirmed on fresh episodes, which the expert plays too. The same call again resumes.

    Args:
        policy: The policy, in any form that `eval` takes.
        tasks: Tasks such as libero_goal/8, families, suites or .bddl files. Their success is pooled.
        shifts: The axes, such as light or noise:fog. A severity, as in camera@0.6, is the highest to try. The default
            is ten axes of the look, the camera, the layout, the arm's pose and the wording.
        budget: The most episodes that the policy plays, confirmation included. About 50 for each axis is enough.
        seed: The seed from which every episode follows. The default is the preset's, or 0.
        max_steps: The step limit of an episode. The default is each task's own.
        renderer: auto, mujoco (stock's pixels, through OpenGL) or fast (the CPU renderer).
        cameras: The cameras to render. The default is the policy's `cameras`, or front and wrist.
        image_size: The side of a frame in pixels. The default is the policy's `image_size`, the preset's, or 256.
        preset: The conventions of a published model: openvla, oft, openpi, lerobot or none.
        workers: The number of episodes to play at once. The default is 1, or with Ray one for each CPU.
        ray: The address of a running Ray cluster to play on.
        assets: A folder that holds LIBERO's assets.
        out: The search's folder. By default the command uses one in runs/ that is named after its options, and the
            function a new temporary one.
        control: hand, hand-absolute, joint-position or joint-velocity. The default is the policy's `control`, or hand.
        textures: published (the colours of LIBERO's demonstrations) or stock. The default is published.
        actions_per_query: How many of each chunk's actions are run. The default is the policy's, or all.
        python: Run the policy in this interpreter, which needs only NumPy.
        timeout: The longest that the policy may take to answer, in seconds, after which the episode is an error. The
            default is 600, which allows for a first compilation, and inf sets no limit.

    Returns:
        The findings, which `search.json` in the folder holds too.

    Raises:
        UsageError: If an argument cannot be used, or `out` holds another search or a run.
        VlashiftError: If the policy fails wherever it is tried. The episodes that were finished are kept.

    Example:
        >>> import vlashift
        >>> found = vlashift.search("idle", "robosuite/Lift", "light", budget=20, max_steps=1, renderer="fast")
        >>> found.breaks
        []
    """
    from vlashift.agents.interpreter import find_python
    from vlashift.agents.loading import load_policy
    from vlashift.agents.names import IsolatedName
    from vlashift.experiments.results.storage import StoredRun, package_versions
    from vlashift.experiments.rollout.pool import check_workers, open_pool
    from vlashift.experiments.rollout.selection import resolve_settings, select_episodes
    from vlashift.experiments.search import stages
    from vlashift.experiments.search.axes import DEFAULT_AXES
    from vlashift.experiments.search.strategy import MIN_BUDGET
    from vlashift.experiments.suites import MAX_EPISODES

    budget = check_integer("budget", budget, MIN_BUDGET, MAX_EPISODES)
    workers = check_workers(workers)
    assets = str(assets) if assets else None
    selection = select_episodes(tasks, shifts or DEFAULT_AXES, 1)
    python = find_python(python) if python else None
    loaded = load_policy(policy, python, timeout, isolate=isinstance(policy, IsolatedName))
    options: dict[str, Any] = {
        "seed": seed,
        "max_steps": max_steps,
        "renderer": renderer,
        "cameras": cameras,
        "image_size": image_size,
        "preset": preset,
        "control": control,
        "textures": textures,
        "actions_per_query": actions_per_query,
        "python": python,
    }
    settings = resolve_settings(policy, loaded, selection, **options)
    settings, tasks_by_shift = stages.plan_axes(settings, assets, loaded.check_task, are_optional=not shifts)
    # The probes' run holds the budget as its number of episodes, so that a resume is held to it.
    settings = replace(settings, episodes=budget)
    with choose_folder(out) as folder:
        probes = StoredRun(folder / stages.PROBES, settings, package_versions(), selection.suites, [], [])
        probes.policy_digests = loaded.sources
        probes.task_digests = settings.pack_user_files().digests
        takes_batches = loaded.act_batch is not None
        pool = open_pool(settings, assets, policy, loaded, workers, ray)
        # Confirmation loads the policy again, and two copies may not fit.
        del loaded
        strategy = stages.probe(probes, tasks_by_shift, pool, takes_batches)
        run = partial(evaluate, workers=workers, ray=ray, assets=assets)
        return stages.confirm(strategy, tasks_by_shift, probes, partial(run, policy, timeout=timeout, **options), run)
