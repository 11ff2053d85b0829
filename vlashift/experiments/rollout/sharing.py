"""One copy of a model, in this process, that answers the queries of every worker."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, Protocol

from vlashift.agents.loaded import LoadedPolicy
from vlashift.core.actions import action_to_array
from vlashift.core.errors import UsageError, VlashiftError, describe_error
from vlashift.core.policy import Observation
from vlashift.core.replies import Reply, read_answer
from vlashift.experiments.rollout.runner import Query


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
            if worker not in self._copies:
                self._copies[worker] = self._policy.copy()
            if query.is_first:
                self._copies[worker].reset(query.episode_seed)
            return _make_sendable(self._copies[worker].act(query.obs))
        except Exception as error:
            return VlashiftError(describe_error(error))


def _make_sendable(answer: Any) -> Any:
    """Return a reply or a NumPy array, either of which can be sent to a worker. The worker checks the shape."""
    return answer if isinstance(answer, Reply) else action_to_array(answer)
