"""A few queries in place of a run: what the policy sees, whether its answer is usable, and how long the run takes."""

import json
import time
from contextlib import closing
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from PIL import Image

from vlashift import registry
from vlashift.agents.loaded import LoadedPolicy
from vlashift.core.actions import check_actions, count_out_of_range, hold_still_action
from vlashift.core.errors import VlashiftError, describe_error
from vlashift.core.policy import Observation
from vlashift.core.replies import Reply, verdict_of
from vlashift.experiments.rollout.settings import Job, Settings

TIMED_QUERIES = 3


class _Trial(NamedTuple):
    """What a few queries showed: a sentence about the first answer, and the seconds for a step and for a reset."""

    first_answer: str
    step_seconds: float
    reset_seconds: float


def try_policy(
    policy: LoadedPolicy, settings: Settings, jobs: list[Job], assets: str | None, workers: int, folder: Path
) -> str:
    """Save the first observation under each condition, query the policy, and return a report for the user.

    Args:
        policy: The policy to try.
        settings: The run's settings.
        jobs: The episodes that the run would play.
        assets: A folder that holds LIBERO's assets.
        workers: How many processes would share the episodes.
        folder: The run's folder, which gets a `dry-run` folder of observations.
    """
    preset = settings.conventions()
    first_jobs = {job.condition: job for job in reversed(jobs)}.values()
    for task in {job.task for job in first_jobs}:
        with closing(settings.make_env(task, assets)) as base:
            for job in (job for job in first_jobs if job.task == task):
                env = registry.apply_shifts(base, settings.conditions[job.condition])
                obs, _ = settings.reset(env, job)
                condition_folder = folder / "dry-run" / str(settings.shifts.index(job.condition))
                _save_observation(policy.as_sent(preset.convert_observation(obs)), condition_folder, job)
                if job == jobs[0]:
                    trial = _time_queries(policy, env, settings, job)
    step_limits = {task: settings.make_env(task, assets).max_steps for task in settings.tasks}
    seconds = sum(trial.reset_seconds + step_limits[job.task] * trial.step_seconds for job in jobs) / workers
    return (
        f"What the policy would see is in {folder / 'dry-run'}, a folder for each condition.\n{trial.first_answer}\n"
        f"{len(jobs)} episodes would take about {timedelta(seconds=round(seconds))} with {workers} worker(s), "
        "if each ran to its step limit."
    )


def _save_observation(obs: Observation, folder: Path, job: Job) -> None:
    """Save each image of an observation as PNG, and the rest with the episode's name as JSON."""
    folder.mkdir(parents=True, exist_ok=True)
    other_values = job._asdict()
    for key, value in obs.items():
        if key.endswith("image"):
            Image.fromarray(value).save(folder / f"{key}.png")
        else:
            other_values[key] = np.asarray(value).tolist()
    (folder / "observation.json").write_text(json.dumps(other_values, indent=2) + "\n")


def _time_queries(policy: LoadedPolicy, env: gym.Env, settings: Settings, job: Job) -> _Trial:
    """Play the first few queries of an episode, and time them."""
    started = time.perf_counter()
    obs, _ = settings.reset(env, job)
    reset_seconds = time.perf_counter() - started
    step_seconds = []
    descriptions = []
    try:
        if policy.bind:
            policy.bind(env)
        policy.use_control(settings.control)
        policy.reset(settings.episode_seed(job))
        for _ in range(TIMED_QUERIES):
            started = time.perf_counter()
            actions, description = _describe_answer(policy.act(obs, settings.conventions()), obs, settings)
            obs = env.step(actions)[0]
            step_seconds.append((time.perf_counter() - started) / len(actions))
            descriptions.append(description)
    except Exception as error:
        raise VlashiftError(f"the policy's answer cannot be used: {describe_error(error)}") from error
    # The first query often compiles or warms a model, so the quickest one counts.
    return _Trial(descriptions[0], min(step_seconds), reset_seconds)


def _describe_answer(answer: Any, obs: Observation, settings: Settings) -> tuple[np.ndarray, str]:
    """Return the actions to run for an answer, and a sentence about it."""
    if isinstance(answer, Reply):
        return hold_still_action(settings.control, obs), f"Its answer is to {verdict_of(answer)}: {answer.text!r}"
    chunk = check_actions(answer, None, settings.control)
    actions = settings.conventions().convert_actions(chunk)
    description = f"It gives {len(chunk)} action(s), and {len(actions)} run; the first is {actions[0].round(3)}."
    if out_of_range := count_out_of_range(actions, settings.control):
        description += f" {out_of_range} lie out of range: is the output un-normalised?"
    return actions, description
