"""One copy of a model, in this process, that answers the questions of every worker."""

from collections.abc import Hashable, Mapping
from typing import Any, Protocol

from vlashift.agents.loading import twin_of
from vlashift.agents.portable.objects import call_act_batch
from vlashift.core.actions import to_array
from vlashift.core.errors import UsageError, VlashiftError, describe_error
from vlashift.core.policy import Policy
from vlashift.core.replies import Reply, read_answer
from vlashift.experiments.rollout.runner import Query


class SharedPolicy(Protocol):
    patience: float
    """The seconds that a question waits for others to join it."""

    def answer(self, questions: Mapping[Any, Query]) -> list[Any]:
        """Return, for each worker's question, the actions, a reply, or the error that ends its episode."""


class BatchedPolicy:
    """A policy that has `act_batch`, and keeps no state."""

    patience = 0.02

    def __init__(self, policy: Any, seed: int) -> None:
        self._policy = policy
        policy.reset(seed)

    def answer(self, questions: Mapping[Any, Query]) -> list[Any]:
        observations = [question.obs for question in questions.values()]
        seeds = [question.seed for question in questions.values()]
        try:
            answers = [_sendable(answer) for answer in call_act_batch(self._policy, observations, seeds)]
            if len(answers) != len(questions):
                raise UsageError(f"act_batch gave {len(answers)} answers to {len(questions)} observations")
            return answers
        except Exception as error:
            if len(questions) == 1:
                return [VlashiftError(describe_error(error))]
        # One bad observation must not end the episodes that happened to share its batch.
        return [self.answer({worker: question})[0] for worker, question in questions.items()]


class TurnTakingPolicy:
    """A policy that `shares_model`. Each worker has a copy for its episode's state, and they are asked in turn."""

    patience = 0.0

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._copies: dict[Hashable, Policy] = {}

    def answer(self, questions: Mapping[Any, Query]) -> list[Any]:
        return [self._answer_one(worker, question) for worker, question in questions.items()]

    def _answer_one(self, worker: Hashable, question: Query) -> Any:
        try:
            if worker not in self._copies:
                self._copies[worker] = twin_of(self._policy)
            if question.is_first:
                self._copies[worker].reset(question.episode_seed)
            return _sendable(self._copies[worker].act(question.obs))
        except Exception as error:
            return VlashiftError(describe_error(error))


def _sendable(answer: Any) -> Any:
    """Return a reply or an array, either of which can be sent to a worker. The worker checks the shape."""
    answer = read_answer(answer)
    return answer if isinstance(answer, Reply) else to_array(answer)
