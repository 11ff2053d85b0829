"""One copy of a model, in this process, that answers the queries of every worker."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, Protocol

from vlashift.agents.experience import Experience
from vlashift.agents.loaded import LoadedPolicy
from vlashift.core.actions import action_to_array
from vlashift.core.errors import UsageError, VlashiftError, describe_error
from vlashift.core.policy import Observation
from vlashift.core.replies import Reply, read_answer
from vlashift.experiments.rollout.runner import Explored, Query


class SharedPolicy(Protocol):
    """A policy that stays in the main process, while workers run the environments."""

    batch_wait: float
    """The seconds that a query waits for others to join it."""

    def answer(self, queries: Mapping[Any, Query]) -> list[Any]:
        """Return, for each worker's query, the actions, a reply, or the error that ends its episode."""


class BatchedPolicy:
    """Answers the workers' queries in one batch, for a policy that keeps no state.

    Args:
        act_batch: Gives an answer for each of a list of observations and seeds.
    """

    batch_wait = 0.02

    def __init__(self, act_batch: Callable[[list[Observation], list[int]], Any]) -> None:
        self._act_batch = act_batch

    def answer(self, queries: Mapping[Any, Query]) -> list[Any]:
        """Ask for all the answers at once, and for each by itself if that fails."""
        observations = [query.obs for query in queries.values()]
        seeds = [query.seed for query in queries.values()]
        try:
            answers = [_make_sendable(read_answer(answer)) for answer in self._act_batch(observations, seeds)]
            if len(answers) != len(queries):
                raise UsageError(f"act_batch gave {len(answers)} answers to {len(queries)} observations")
            return answers
        except Exception as error:
            if len(queries) == 1:
                return [VlashiftError(describe_error(error))]
        # One bad observation must not end the episodes that happened to share its batch.
        return [self.answer({worker: query})[0] for worker, query in queries.items()]


class TurnTakingPolicy:
    """Answers the workers' queries in turn. Each worker has a copy of the policy, for its episode's state.

    Args:
        policy: A policy whose copies share one model.
    """

    batch_wait = 0.0

    def __init__(self, policy: LoadedPolicy) -> None:
        self._policy = policy
        self._copies: dict[Hashable, LoadedPolicy] = {}

    def answer(self, queries: Mapping[Any, Query]) -> list[Any]:
        """Ask each worker's own copy."""
        return [self._answer_one(worker, query) for worker, query in queries.items()]

    def _answer_one(self, worker: Hashable, query: Query) -> Any:
        """Return the answer of one worker's copy of the policy, or the error that it raised."""
        try:
            if query.is_first:
                self._copy_for(worker).reset(query.episode_seed)
            return self._act(worker, query)
        except Exception as error:
            return VlashiftError(describe_error(error))

    def _copy_for(self, worker: Hashable) -> LoadedPolicy:
        """Return a worker's own copy of the policy."""
        if worker not in self._copies:
            self._copies[worker] = self._policy.copy()
        return self._copies[worker]

    def _act(self, worker: Hashable, query: Query) -> Any:
        """Return the answer of a worker's copy."""
        return _make_sendable(self._copy_for(worker).act(query.obs))


class SharedRefinedPolicy(TurnTakingPolicy):
    """Answers for a refined policy, which may explore. A base that takes batches is asked for all workers at once.

    Args:
        policy: A refined policy, whose adapter always has the learner's latest weights.
    """

    def __init__(self, policy: LoadedPolicy) -> None:
        super().__init__(policy)
        act_batch = policy.base and policy.base.act_batch
        self._batched = BatchedPolicy(act_batch) if act_batch else None
        self.batch_wait = BatchedPolicy.batch_wait if act_batch else 0.0
        self._experiences: dict[Hashable, Experience] = {}
        self._base_answers: dict[Hashable, Any] = {}

    def answer(self, queries: Mapping[Any, Query]) -> list[Any]:
        """Ask the base for those that can share a batch, and then each worker's own copy of the adapter."""
        for_base = {}
        for worker, query in queries.items():
            refined = self._copy_for(worker).source
            if query.is_first:
                self._experiences[worker] = Experience(query.noise_seed or 0)
                self._experiences[worker].explores = query.noise_seed is not None
                refined.attach(self._experiences[worker])
            if refined.asks_base_plainly:
                for_base[worker] = query._replace(obs=refined.for_base(query.obs))
        if self._batched and for_base:
            self._base_answers = dict(zip(for_base, self._batched.answer(for_base), strict=True))
        return super().answer(queries)

    def _act(self, worker: Hashable, query: Query) -> Any:
        """Return the answer of a worker's copy, with its new decisions if it explores."""
        base_answer = self._base_answers.pop(worker, None)
        if isinstance(base_answer, Exception):
            raise base_answer
        if base_answer is None:
            answer = super()._act(worker, query)
        else:
            answer = self._copy_for(worker).source.finish(query.obs, base_answer)
        experience = self._experiences[worker]
        decisions = experience.decisions
        experience.decisions = []
        return Explored(answer, decisions) if experience.explores else answer


def _make_sendable(answer: Any) -> Any:
    """Return a reply or a NumPy array, either of which can be sent to a worker. The worker checks the shape."""
    return answer if isinstance(answer, Reply) else action_to_array(answer)
