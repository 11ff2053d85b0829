"""Gives any policy IVA's behaviour: verify the instruction, then act, correct or refuse."""

from copy import copy
from typing import Any

import numpy as np

from vlashift.core import checkpoints
from vlashift.core.actions import to_array
from vlashift.core.errors import UsageError
from vlashift.core.policy import Observation, Policy
from vlashift.core.replies import Reply, read_answer
from vlashift.core.task import Task
from vlashift.perception.grounders import ORACLE, load_grounder
from vlashift.perception.verification import Verifier


class Guard:
    """Corrections come from the instructions that `policy` was taught, or else from those of the shipped policies."""

    def __init__(self, grounder: str = "learned", policy: Any = None) -> None:
        if grounder == ORACLE:
            raise UsageError("the guard judges from pixels, so it takes no oracle; use learned, or another grounder")
        self._name, self._grounder = grounder, load_grounder(grounder)
        taught = getattr(policy, "instructions", None)
        self._usual = taught or checkpoints.read_config("absvla", "compact")["instructions"]
        self.reset()

    def check_task(self, task: Task) -> None:
        if (known := self._grounder.labels) is None:
            return
        needed = {task.owner(name) for goal in task.goals for name in (goal.object, goal.target) if name}
        unknown = sorted({task.things[name].kind for name in needed & task.things.keys()} - {*known})
        if unknown or not needed:
            raise UsageError(
                f"the grounder {self._name} does not know {', '.join(unknown) or 'the things'} in {task.id}; "
                "train one with `vlashift train --model grounder`, or use grounded-sam"
            )

    def reset(self) -> None:
        self._verifier = Verifier(self._grounder, self._usual)

    def objection(self, obs: Observation, steps: int) -> Reply | None:
        if "image" not in obs:
            raise UsageError("the guard needs `image`, from the front camera")
        return self._verifier.objection(obs["image"], obs["instruction"], steps)


class Guarded:
    """A policy behind a guard. It shows the policy's own attributes."""

    def __init__(self, policy: Policy, grounder: str = "learned") -> None:
        self._policy, self._grounder = policy, grounder
        self._guard, self._steps = Guard(grounder, policy), 0

    def __copy__(self) -> "Guarded":
        return Guarded(copy(self._policy), self._grounder)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "act_batch":
            raise AttributeError(name)
        return getattr(self._policy, name)

    def check_task(self, task: Task) -> None:
        self._guard.check_task(task)

    def reset(self, seed: int) -> None:
        self._guard.reset()
        self._policy.reset(seed)
        self._steps = 0

    def act(self, obs: Observation) -> Any:
        answer = self._guard.objection(obs, self._steps) or read_answer(self._policy.act(obs))
        self._steps += 0 if isinstance(answer, Reply) else len(np.atleast_2d(to_array(answer).squeeze()))
        return answer
