"""The record of one episode, as a line of `episodes.jsonl` holds it."""

from typing import Any

from vlashift.experiments.rollout.settings import Job, Settings

Record = dict[str, Any]


def job_of(record: Record) -> Job:
    """Return the episode that a record is about."""
    return Job(record["task"], record["condition"], record["episode"])


def counts(record: Record) -> bool:
    """Say whether an episode enters the rates, which errors and invalid episodes do not."""
    return record["outcome"] not in ("error", "invalid")


def blank_record(settings: Settings, job: Job) -> Record:
    """Return the record of an episode that has not begun. Its outcome is "error" until it ends otherwise.

    Args:
        settings: The run's settings.
        job: The episode.
    """
    return job._asdict() | {
        "outcome": "error",
        "score": 0.0,
        "stage": "start",
        "steps": 0,
        "instruction": "",
        "premise": "true",
        "verdict": "accept",
        "reply": "",
        "replies": None,
        "false_refusal": False,
        "privileged": settings.privileged,
        "reason": "",
        "seed": settings.episode_seed(job),
        "init_state": -1,
        "shifts": {},
        "renderer": settings.renderer,
        "textures": settings.textures,
        "preset": settings.preset,
        "chunk_length": 0,
        "actions_per_query": 0,
        "out_of_range": 0.0,
        "observation_digest": "",
        "actions_digest": "",
        "seconds": 0.0,
    }
