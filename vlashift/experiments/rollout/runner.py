"""Plays one episode at a time. The same `Runner` serves in process, in a worker and on a Ray node."""

import hashlib
import time
from collections.abc import Generator
from typing import Any, NamedTuple, cast

import gymnasium as gym
import numpy as np

from vlashift import registry
from vlashift.agents.experience import Experience
from vlashift.agents.guard import Guard
from vlashift.core.actions import check_actions, count_out_of_range
from vlashift.core.errors import describe_error
from vlashift.core.policy import ACTION_SIZES, Observation, Policy
from vlashift.core.replies import Reply, read_answer, verdict_of
from vlashift.experiments.results.storage import Record, job_of
from vlashift.experiments.rollout.settings import EnvCache, Job, Settings
from vlashift.experiments.rollout.training_jobs import CollectExperience, TrainingJob

AnyJob = Job | TrainingJob


class Query(NamedTuple):
    """What a runner with no policy of its own sends back at each step."""

    obs: Observation
    seed: int
    """For this step of this episode, whichever others share its batch."""
    episode_seed: int
    is_first: bool
    """Whether the policy has not yet been asked in this episode."""


class EpisodeResult(NamedTuple):
    record: Record
    actions: np.ndarray
    experience: Experience | None = None


class Runner:
    def __init__(self, settings: Settings, assets: str | None, policy: Policy | None) -> None:
        self._settings, self._stage, self._policy = settings, EnvCache(settings, assets), policy
        self._preset = settings.conventions()
        self._guard = Guard(settings.verify, policy) if settings.verify else None

    def call(self, message: Any) -> Query | EpisodeResult:
        """Start an `AnyJob`, or go on with the answer to the last question, which may be an exception."""
        try:
            if isinstance(message, AnyJob):
                self._episode = self._play(message)
                return next(self._episode)
            return self._episode.throw(message) if isinstance(message, Exception) else self._episode.send(message)
        except StopIteration as end:
            return end.value

    def close(self) -> None:
        self._stage.close()

    def wrapped(self, env: gym.Env, condition: str) -> gym.Env:
        return registry.apply_shifts(env, condition, self._settings.split)

    def _play(self, order: AnyJob) -> Generator[Query, Any, EpisodeResult]:
        started, record, experience = time.perf_counter(), blank_record(self._settings, order), None
        actions = [np.empty((0, ACTION_SIZES[self._settings.control]))]
        try:
            job = job_of(record)
            env = self.wrapped(self._stage.env(job.task), job.condition)
            if isinstance(order, TrainingJob):
                cast(Any, self._policy).practise(order.weights, experience := Experience(order.seed))
                env = CollectExperience(env, order, experience)
            yield from self._fill(env, job, record, actions)
        except Exception as error:
            record |= {"outcome": "error", "reason": describe_error(error)}
        taken = np.concatenate(actions)[: record["steps"]]
        record["out_of_range"] = count_out_of_range(taken, self._settings.control) / max(len(taken), 1)
        record["actions_digest"] = hashlib.sha256(taken.tobytes()).hexdigest()[:16]
        record["seconds"] = round(time.perf_counter() - started, 3)
        return EpisodeResult(record, taken, experience)

    def _fill(self, env: Any, job: Job, record: Record, actions: list[np.ndarray]) -> Generator[Query, Any, None]:
        policy, seed = self._policy, record["seed"]
        obs, info = self._settings.reset(env, job)
        record |= {"instruction": obs["instruction"]} | {key: info[key] for key in ("init_state", "shifts", "premise")}
        if info["invalid"]:
            record |= {"outcome": "invalid", "reason": info["invalid"]}
            return
        if policy is not None:
            if hasattr(policy, "bind"):
                policy.bind(env)
            policy.reset(seed)
        if self._guard:
            self._guard.reset()

        answer: Any
        is_first = True
        for query in range(2 * env.unwrapped.max_steps + 2):
            # The guard looks before a preset has turned the image.
            if not (answer := self._guard and self._guard.objection(obs, info["steps"])):
                seen = self._preset.observation(obs)
                question = Query(seen, seed + query, seed, is_first)
                answer = read_answer(policy.act(seen) if policy is not None else (yield question))
                is_first = False
            if query == 0:
                record |= {"verdict": verdict_of(answer), "reply": answer.text if isinstance(answer, Reply) else ""}
            if isinstance(answer, Reply):
                record["false_refusal"] |= info["premise"] == "true"
            else:
                chunk = check_actions(answer, None, self._settings.control)
                answer = self._preset.actions(chunk)
                actions.append(answer)
                record["chunk_length"] = max(record["chunk_length"], len(chunk))
                record["actions_per_query"] = max(record["actions_per_query"], len(answer))
            obs, _, terminated, truncated, info = env.step(answer)
            record |= {"steps": info["steps"], "score": info["milestone"], "stage": info["stage"]}
            record["replies"] = info.get("replies")
            if terminated or truncated:
                break
        record["outcome"] = "success" if info["is_success"] else "refused" if info["refused"] else "failure"


def blank_record(settings: Settings, order: AnyJob) -> Record:
    job = order.job if isinstance(order, TrainingJob) else order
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
        "actions_digest": "",
        "seconds": 0.0,
    }
