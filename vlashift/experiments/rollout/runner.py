"""Plays one episode at a time. The same `Runner` serves in this process, in a worker and on a Ray node."""

import hashlib
import time
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from vlashift import registry
from vlashift.agents.experience import Experience
from vlashift.agents.loaded import LoadedPolicy
from vlashift.agents.names import file_digest
from vlashift.agents.portable.sources import find_changes
from vlashift.core.actions import check_actions, count_out_of_range
from vlashift.core.condition import Condition
from vlashift.core.errors import UsageError, describe_error
from vlashift.core.policy import ACTION_SIZES, Observation
from vlashift.core.replies import Reply, verdict_of
from vlashift.core.scene import Scene
from vlashift.experiments.rollout.corrections import TakeTurns
from vlashift.experiments.rollout.records import Record, blank_record
from vlashift.experiments.rollout.settings import EnvCache, Job, Settings
from vlashift.experiments.rollout.training_jobs import CollectExperience, Mode, SaveLastProgress, TrainingJob


@dataclass(frozen=True)
class FirstAnswerJob:
    """An episode that is played only as far as the policy's first answer, to see what that is."""

    job: Job

    @property
    def task(self) -> str:
        """The id of the episode's task."""
        return self.job.task


AnyJob = Job | TrainingJob | FirstAnswerJob


class Query(NamedTuple):
    """What a runner sends to a policy that all workers share.

    Attributes:
        obs: The observation, after the preset.
        seed: The seed for this query, which does not depend on what else is in its batch.
        episode_seed: The seed of the episode.
        is_first: Whether the policy has not yet been asked in this episode.
        noise_seed: In an episode of RL that explores, the seed of its noise.
    """

    obs: Observation
    seed: int
    episode_seed: int
    is_first: bool
    noise_seed: int | None = None


class Explored(NamedTuple):
    """A shared policy's answer while it explores, with the decisions that led to it."""

    answer: Any
    decisions: list[dict[str, Any]]


class EpisodeResult(NamedTuple):
    """An episode's record, the actions that were carried out, and for RL what the policy decided and earned."""

    record: Record
    actions: np.ndarray
    experience: Experience | None = None


class _AskSharedPolicy(NamedTuple):
    """The answer of a runner that has no policy of its own: pass this observation on."""

    obs: Observation


def _stand_in(obs: Observation) -> _AskSharedPolicy:
    """Answer for a shared policy, by asking for the observation to be passed on to it."""
    return _AskSharedPolicy(obs)


class Runner:
    """Plays the episodes of one run, and keeps the scene from each to the next.

    Args:
        settings: The run's settings.
        assets: A folder that holds LIBERO's assets.
        policy: The policy, or None if the caller holds a shared one and answers each `Query`.
        digests: What the files of the tasks and shifts held when the run began, if they could change under it.
    """

    def __init__(
        self, settings: Settings, assets: str | None, policy: LoadedPolicy | None, digests: dict[str, str] | None = None
    ) -> None:
        self._digests = digests or {}
        self._settings = settings
        self._envs = EnvCache(settings, assets)
        self._preset = settings.conventions()
        self._is_shared = policy is None
        self._policy = policy or LoadedPolicy.from_object(_stand_in, "the shared policy")
        self._policy.use_control(settings.control)
        if settings.verify:
            self._policy = self._policy.with_guard(settings.verify)

    def call(self, message: Any) -> Query | EpisodeResult:
        """Play until the shared policy is needed, or the episode ends.

        Args:
            message: A job to start, or the answer to the last query. An exception ends the episode in an error.
        """
        try:
            if isinstance(message, AnyJob):
                self._episode = self._play(message)
                return next(self._episode)
            if isinstance(message, Exception):
                return self._episode.throw(message)
            return self._episode.send(message)
        except StopIteration as end:
            return end.value

    def close(self) -> None:
        """Close the environment."""
        self._envs.close()

    def _condition(self, job: Job) -> Condition:
        """Return the condition to play an episode under. A search makes up its own as it goes."""
        return self._settings.conditions.get(job.condition) or registry.parse_condition(job.condition)

    def _make_env(self, job: Job) -> gym.Env:
        """Return an episode's environment under its shifts, unless one of their files has changed."""
        base = self._envs.env(job.task)
        condition = self._condition(job)
        digests = {path: file_digest(path) for path in condition.files if path in self._digests}
        if changed := find_changes(digests | {job.task: base.task.digest}, self._digests):
            raise UsageError(f"the content of {', '.join(changed)} changed while the run was under way")
        return registry.apply_shifts(base, condition, self._settings.split)

    def _play(self, order: AnyJob) -> Generator[Query, Any, EpisodeResult]:
        """Play one episode, and turn whatever goes wrong in it into a record of an error."""
        started = time.perf_counter()
        job = episode_of(order)
        record = blank_record(self._settings, job)
        chunks = [np.empty((0, ACTION_SIZES[self._settings.control]))]
        experience = Experience(order.seed, job) if isinstance(order, TrainingJob) else None
        try:
            env = self._make_env(job)
            if isinstance(order, TrainingJob) and experience:
                env = self._prepare_training(env, order, experience)
            yield from self._roll_out(env, order, record, chunks, experience)
        except Exception as error:
            record.update(outcome="error", reason=describe_error(error))
        # An episode may end in the middle of a chunk.
        actions = np.concatenate(chunks)[: record["steps"]]
        record.update(
            out_of_range=count_out_of_range(actions, self._settings.control) / max(len(actions), 1),
            actions_digest=hashlib.sha256(actions.tobytes()).hexdigest()[:16],
            seconds=round(time.perf_counter() - started, 3),
        )
        return EpisodeResult(record, actions, experience)

    def _prepare_training(self, env: gym.Env, order: TrainingJob, experience: Experience) -> gym.Env:
        """Give the policy its weights, unless it is the learner's own, and return the environment to train in."""
        if not self._is_shared:
            self._policy.source.load_weights(order.weights)
            self._policy.source.attach(experience)
        env = CollectExperience(env, order, experience)
        if order.mode is Mode.SCOUT:
            return SaveLastProgress(env, experience)
        if order.mode is Mode.CORRECT:
            redraws = self._is_shared or not self._policy.source.tracks_scene
            return TakeTurns(env, experience, self._make_example, redraws=redraws)
        return env

    def _make_example(self, obs: Observation, scene: Scene) -> dict[str, Any]:
        """Return what the adapter's loss needs of an observation. That of a shared policy takes all of it."""
        obs = self._preset.convert_observation(obs)
        return obs if self._is_shared else self._policy.source.make_example(obs, scene)

    def _roll_out(
        self, env: gym.Env, order: AnyJob, record: Record, chunks: list[np.ndarray], experience: Experience | None
    ) -> Generator[Query, Any, None]:
        """Step the environment to the episode's end. `record` and `chunks` are kept current, in case of an error."""
        obs, info = self._settings.reset(env, episode_of(order))
        record.update(
            instruction=obs["instruction"],
            init_state=info["init_state"],
            shifts=info["shifts"],
            premise=info["premise"],
            observation_digest=_digest_observation(obs),
        )
        if info["invalid"]:
            record.update(outcome="invalid", reason=info["invalid"])
            return
        seed = record["seed"]
        if self._policy.bind:
            self._policy.bind(env)
        self._policy.reset(seed)

        is_first = True
        # A confirmed clarification takes no step, so there may be one before each action.
        for query in range(2 * env.get_wrapper_attr("max_steps") + 2):
            answer = self._policy.act(obs, self._preset, info["steps"])
            if isinstance(answer, _AskSharedPolicy):
                answer = yield from _ask_shared(Query(answer.obs, seed + query, seed, is_first), experience)
                is_first = False
            if query == 0:
                record.update(verdict=verdict_of(answer), reply=answer.text if isinstance(answer, Reply) else "")
            if isinstance(answer, Reply):
                record["false_refusal"] |= info["premise"] == "true"
            else:
                chunk = check_actions(answer, None, self._settings.control)
                answer = self._preset.convert_actions(chunk)
                chunks.append(answer)
                record["chunk_length"] = max(record["chunk_length"], len(chunk))
                record["actions_per_query"] = max(record["actions_per_query"], len(answer))
            obs, _, terminated, truncated, info = env.step(answer)
            record.update(
                steps=info["steps"], score=info["milestone"], stage=info["stage"], replies=info.get("replies")
            )
            if terminated or truncated or isinstance(order, FirstAnswerJob):
                break
        record["outcome"] = _outcome(info)


def _ask_shared(query: Query, experience: Experience | None) -> Generator[Query, Any, Any]:
    """Pass a query on to the shared policy, and return its answer. If it explores, note its decisions here."""
    if not (experience and experience.explores):
        return (yield query)
    answer, decisions = yield query._replace(noise_seed=experience.seed)
    for decision in decisions:
        experience.record_decision(**decision)
    return answer


def episode_of(job: AnyJob) -> Job:
    """Return the episode that a job of any kind plays."""
    return job if isinstance(job, Job) else job.job


def _digest_observation(obs: Observation) -> str:
    """Return a short digest of all that a policy sees in an observation."""
    content = b"".join(np.asarray(obs[key]).tobytes() for key in sorted(obs))
    return hashlib.sha256(content).hexdigest()[:16]


def _outcome(info: dict[str, Any]) -> str:
    """Return the outcome of an episode from its last info: "success", "refused" or "failure"."""
    if info["is_success"]:
        return "success"
    return "refused" if info["refused"] else "failure"
