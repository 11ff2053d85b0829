"""One query in place of a run: what the policy sees, whether its answer is usable, and how long the run takes."""

import json
import time
from contextlib import closing
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from vlashift import registry
from vlashift.core.actions import check_actions, count_out_of_range, hold_still_action
from vlashift.core.errors import VlashiftError, describe_error
from vlashift.core.policy import Observation
from vlashift.core.replies import Reply, read_answer, verdict_of
from vlashift.experiments.rollout.settings import Job, Settings

TIMED_QUERIES = 3


def try_policy(policy: Any, settings: Settings, jobs: list[Job], assets: str | None, workers: int, folder: Path) -> str:
    """Saves the first observation under each condition, and describes what it found."""
    preset, firsts = settings.conventions(), {job.condition: job for job in reversed(jobs)}
    for task in {job.task for job in firsts.values()}:
        with closing(settings.make_env(task, assets)) as base:
            for job in (job for job in firsts.values() if job.task == task):
                env = registry.apply_shifts(base, job.condition)
                obs = getattr(policy, "as_sent", dict)(preset.observation(settings.reset(env, job)[0]))
                _save(obs, folder / "dry-run" / str(settings.shifts.index(job.condition)), job)
                if job == jobs[0]:
                    finding, step_time, reset_time = _try(policy, env, settings, job)
    limits = {task: settings.make_env(task, assets).max_steps for task in settings.tasks}
    seconds = sum(reset_time + limits[job.task] * step_time for job in jobs) / workers
    return (
        f"What the policy would see is in {folder / 'dry-run'}, a folder for each condition.\n{finding}\n"
        f"{len(jobs)} episodes would take about {timedelta(seconds=round(seconds))} with {workers} worker(s), "
        "if each ran to its step limit."
    )


def _save(obs: Observation, folder: Path, job: Job) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    rest = job._asdict()
    for key, value in obs.items():
        if key.endswith("image"):
            Image.fromarray(value).save(folder / f"{key}.png")
        else:
            rest[key] = np.asarray(value).tolist()
    (folder / "observation.json").write_text(json.dumps(rest, indent=2) + "\n")


def _try(policy: Any, env: Any, settings: Settings, job: Job) -> tuple[str, float, float]:
    preset, started = settings.conventions(), time.perf_counter()
    obs, _ = settings.reset(env, job)
    reset_time, step_times, findings = time.perf_counter() - started, [], []
    try:
        if hasattr(policy, "bind"):
            policy.bind(env)
        policy.reset(settings.episode_seed(job))
        for _ in range(TIMED_QUERIES):
            started = time.perf_counter()
            answer = read_answer(policy.act(preset.observation(obs)))
            if isinstance(answer, Reply):
                findings.append(f"Its answer is to {verdict_of(answer)}: {answer.text!r}")
                actions = hold_still_action(settings.control)
            else:
                actions = preset.actions(given := check_actions(answer, None, settings.control))
                findings.append(
                    f"It gives {len(given)} action(s), and {len(actions)} run; the first is {actions[0].round(3)}."
                )
                if beyond := count_out_of_range(actions, settings.control):
                    findings[-1] += f" {beyond} lie out of range: is the output un-normalised?"
            obs = env.step(actions)[0]
            step_times.append((time.perf_counter() - started) / len(actions))
    except Exception as error:
        raise VlashiftError(f"the policy's answer cannot be used: {describe_error(error)}") from error
    # The first query often compiles or warms a model.
    return findings[0], min(step_times), reset_time
