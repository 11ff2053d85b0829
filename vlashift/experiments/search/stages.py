"""The stages of a search on the simulator: choosing its axes, probing them, and confirming what was found."""

from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import numpy as np

from vlashift.core.condition import BASELINE, Condition
from vlashift.core.errors import UsageError
from vlashift.core.task import Task
from vlashift.envs import catalog
from vlashift.experiments.evaluation.resuming import check_first_answers, take_up
from vlashift.experiments.progress import progress_bar
from vlashift.experiments.results import storage
from vlashift.experiments.results.commands import command_for
from vlashift.experiments.results.folders import lock_folder
from vlashift.experiments.results.storage import StoredRun
from vlashift.experiments.rollout.pool import Play
from vlashift.experiments.rollout.records import counts
from vlashift.experiments.rollout.settings import Settings, plan_jobs
from vlashift.experiments.search.axes import Axis, check_axis
from vlashift.experiments.search.findings import Outcomes, judge, rate
from vlashift.experiments.search.probes import Prober, TasksByShift, tasks_for
from vlashift.experiments.search.result import Search, store
from vlashift.experiments.search.strategy import MAX_FRESH_EPISODES, Candidate, Strategy, conditions_to_confirm

PROBES = "probes"
EXPERT = "expert"
"""The subfolders of a search. The fresh episodes are the run in the folder itself."""


def plan_axes(
    settings: Settings, assets: str | None, check_task: Callable[[Task], None], are_optional: bool
) -> tuple[Settings, TasksByShift]:
    """Check the axes against the tasks.

    Args:
        settings: The settings, whose conditions are the axes.
        assets: A folder that holds LIBERO's assets.
        check_task: Raises an error for a task that the policy cannot work on.
        are_optional: Whether an axis that applies to no task is left out, and not refused.

    Returns:
        Settings whose conditions are the baseline and then the axes, and the tasks that each shift applies to.
    """
    plan_jobs(replace(settings, shifts=[BASELINE]), assets, check_task)
    axes = []
    tasks_by_shift: TasksByShift = {}
    for name, condition in settings.conditions.items():
        check_axis(condition)
        try:
            jobs = plan_jobs(replace(settings, shifts=[name]), assets, lambda _: None).jobs
        except UsageError:
            if are_optional:
                continue
            raise
        tasks_by_shift |= {shift.axis: {job.task for job in jobs} for shift in condition}
        axes += [name] if condition.shifts else []
    if not axes:
        raise UsageError("there is no shift to search along; name some in --shifts, or leave it out")
    return replace(settings, shifts=[BASELINE, *axes]), tasks_by_shift


def probe(
    run: StoredRun, tasks_by_shift: TasksByShift, pool: AbstractContextManager[Play], takes_batches: bool
) -> Strategy:
    """Play the probes that a run lacks, and return what they show.

    Args:
        run: The run of the probes, as yet with no records.
        tasks_by_shift: What `plan_axes` gave.
        pool: Plays jobs.
        takes_batches: Whether the policy answers in batches.
    """
    folder = run.folder.parent
    budget = run.settings.episodes
    if storage.holds_run(folder) and not storage.holds_run(run.folder):
        raise UsageError(f"{folder} holds a run that is no search's; choose another --out")
    with lock_folder(run.folder):
        if storage.holds_run(run.folder):
            stored = StoredRun.load(run.folder)
            if stored.settings.episodes != budget and any(map(counts, stored.records)):
                raise UsageError(
                    f"{folder} holds a search with a budget of {stored.settings.episodes}, which decides what it plays "
                    "from the start; give that --budget, or choose another --out"
                )
            take_up(run, stored)
        with pool as play, progress_bar("episodes of the budget", budget, len(run.records)) as show_count:
            check_first_answers(run, play, takes_batches)
            storage.rewrite(run)
            prober = Prober(run, tasks_by_shift, play, show_count)
            axes = list(run.settings.conditions.values())[1:]
            strategy = Strategy(axes, budget)
            strategy.run(prober)
    return strategy


def confirm(
    strategy: Strategy,
    tasks_by_shift: TasksByShift,
    probes: StoredRun,
    evaluate_policy: Callable[..., StoredRun],
    evaluate: Callable[..., StoredRun],
) -> Search:
    """Play the candidates on fresh episodes, with the policy and with the expert, and store the result.

    Args:
        strategy: What the probes showed.
        tasks_by_shift: What `plan_axes` gave.
        probes: The run of the probes.
        evaluate_policy: `evaluate`, with the policy and all its options.
        evaluate: The same, with only the options that say where episodes are played.
    """
    folder = probes.folder.parent
    settings = probes.settings
    candidates, count = strategy.plan_confirmation()
    conditions = conditions_to_confirm(candidates)
    tasks = _choose_tasks(settings, [tasks_for(each, settings.tasks, tasks_by_shift) for each in conditions], count)
    episodes = int(np.clip(count // len(tasks), 1, MAX_FRESH_EPISODES))
    fresh_run = evaluate_policy(tasks, list(map(str, conditions)), episodes, out=folder)
    fresh = _outcomes_of(fresh_run)

    expert: Outcomes = {}
    if candidates and catalog.benchmark_of(tasks[0]) != "rlbench":
        shifts = [BASELINE, *(str(candidate.condition) for candidate in candidates)]
        options: dict[str, Any] = {
            "seed": settings.seed,
            "max_steps": settings.max_steps,
            "renderer": "fast",
            "cameras": [],
        }
        expert = _outcomes_of(evaluate("expert", tasks, shifts, episodes, out=folder / EXPERT, **options))

    findings = [judge(candidate, fresh, expert) for candidate in candidates]
    findings += map(_beyond_budget, strategy.candidates()[len(candidates) :])
    breaks = [finding for finding in findings if not finding["doubt"]]
    for candidate in candidates:
        for success in fresh.get(candidate.condition, {}).values():
            candidate.axis.add_episode(candidate.level, success)
    found = [finding["condition"] for finding in breaks]
    commands = [
        command_for("eval", settings, settings.tasks, [BASELINE, *found]),
        command_for("refine", settings, settings.tasks, found),
    ]
    result = Search(
        folder=folder,
        policy=settings.policy,
        budget=settings.episodes,
        episodes=settings.episodes - strategy.left + len(fresh_run.records),
        baseline=rate(fresh, Condition()),
        breaks=breaks,
        unconfirmed=[finding for finding in findings if finding["doubt"]],
        axes=list(map(_describe_axis, strategy.axes)),
        commands=commands if breaks else [],
    )
    return store(result)


def _choose_tasks(settings: Settings, tasks_by_condition: list[list[str]], count: int) -> list[str]:
    """Return the tasks, or a random `count` of them if there are more. Each condition applies to one at least."""
    shuffled = np.random.default_rng(settings.seed).permutation(settings.tasks).tolist()
    needed = [min(tasks, key=shuffled.index) for tasks in tasks_by_condition]
    chosen = list(dict.fromkeys(needed + shuffled))[: max(count, len(set(needed)))]
    return [task for task in settings.tasks if task in chosen]


def _outcomes_of(run: StoredRun) -> Outcomes:
    """Return whether each of a run's episodes that counts succeeded."""
    outcomes: dict[Condition, dict[Hashable, bool]] = {}
    for record in filter(counts, run.records):
        episodes = outcomes.setdefault(run.settings.conditions[record["condition"]], {})
        episodes[record["task"], record["episode"]] = record["outcome"] == "success"
    return outcomes


def _beyond_budget(candidate: Candidate) -> dict[str, Any]:
    """Return the finding of a candidate that got no fresh episode."""
    return judge(candidate, {}, {}) | {"doubt": "the budget was spent"}


def _describe_axis(axis: Axis) -> dict[str, Any]:
    """Return an axis as `search.json` stores it."""
    return {
        "axis": str(axis.full),
        "is_pair": axis.is_pair,
        "episodes": axis.episodes,
        "chance": axis.curve.chance_of_halving,
        **axis.halves_at().columns("halves_at"),
    }
