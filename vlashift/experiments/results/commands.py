"""Writes the commands with which a user can go on from a run."""

import shlex
from collections.abc import Sequence

import pandas as pd

from vlashift.core.policy import HAND_MOTION, PUBLISHED_TEXTURES
from vlashift.experiments.results.storage import StoredRun
from vlashift.experiments.results.summary import baseline_episodes, pair_episodes, solvable_episodes
from vlashift.experiments.rollout.settings import Settings

DROP_WORTH_REFINING = 0.1
"""A smaller drop in the success rate gets no hint to refine."""


def command_for(name: str, settings: Settings, tasks: Sequence[str], conditions: Sequence[str]) -> str:
    """Return a command that runs a policy as some settings do.

    Args:
        name: "eval" or "refine".
        settings: The settings.
        tasks: The tasks to name.
        conditions: The conditions to name.
    """
    options: dict[str, object] = {
        "renderer": settings.renderer,
        "preset": settings.preset,
        "max-steps": settings.max_steps,
        "python": settings.python,
        "actions-per-query": settings.actions_per_query,
        "textures": settings.textures != PUBLISHED_TEXTURES and settings.textures,
    }
    words = ["vlashift", name, "--policy", settings.policy, "--tasks", *tasks, "--shifts", *conditions]
    if name == "eval":
        words += ["--cameras", *settings.cameras]
        options["image-size"] = isinstance(settings.image_size, int) and settings.image_size
        options["control"] = settings.control != HAND_MOTION and settings.control
        options["seed"] = settings.seed
    for option, value in options.items():
        if value:
            words += [f"--{option}", str(value)]
    return shlex.join(words)


def drops_by_task(episodes: pd.DataFrame) -> pd.Series:
    """Return the fall in success from the baseline, for each task and each condition that a policy could mend."""
    pairs = pair_episodes(solvable_episodes(episodes), baseline_episodes(episodes))
    pairs["drop"] = pairs.success_other.astype(float) - pairs.success
    return pairs.groupby(["task", "condition"], observed=True)["drop"].mean()


def suggest_refinement(run: StoredRun, episodes: pd.DataFrame) -> str:
    """Return the command that refines the policy on the task and condition where its success drops most.

    Args:
        run: The run.
        episodes: Its `episode_table`.

    Returns:
        The command, or "" unless success drops from the baseline somewhere.
    """
    drops = drops_by_task(episodes)
    if not len(drops) or drops.max() < DROP_WORTH_REFINING:
        return ""
    task, condition = drops.idxmax()
    return command_for("refine", run.settings, [task], [condition])
