"""Gives any policy IVA's behaviour: verify the instruction, and then act, correct or refuse."""

from collections.abc import Sequence
from copy import copy

from vlashift.core.errors import UsageError
from vlashift.core.policy import Observation
from vlashift.core.replies import Reply
from vlashift.core.storage import checkpoints
from vlashift.core.task import Task
from vlashift.perception.familiarity import SceneCheck
from vlashift.perception.grounders import ORACLE, NamedGrounder, checkpoints_of
from vlashift.perception.verification import Verifier

DEFAULT_GROUNDER = "learned"


class Guard:
    """Judges from the front camera whether an instruction can be carried out.

    Args:
        grounder: The name or the checkpoint of the model that finds objects in the image.
        instructions: What the policy was taught, from which corrections are made. The default is what the shipped
            policies were taught.
    """

    def __init__(self, grounder: str = DEFAULT_GROUNDER, instructions: Sequence[str] = ()) -> None:
        if grounder == ORACLE:
            raise UsageError("the guard judges from pixels, so it takes no oracle; use learned, or another grounder")
        self._grounder_name = grounder
        self._grounder = NamedGrounder(grounder)
        self._check_scene = SceneCheck(checkpoints_of(grounder))
        self._instructions = (
            instructions or checkpoints.read_config("absvla", *checkpoints.POLICY_MODELS)["instructions"]
        )
        self.reset()

    def check_task(self, task: Task) -> None:
        """Raise `UsageError` if the grounder lacks the objects that the task needs, and warn of a new scene."""
        labels = self._grounder.labels
        if labels is None:
            return
        needed = {task.owner(name) for goal in task.goals for name in (goal.object, goal.target) if name}
        unknown = sorted({task.things[name].kind for name in needed & task.things.keys()} - set(labels))
        if unknown or not needed:
            raise UsageError(
                f"the grounder {self._grounder_name} does not know {', '.join(unknown) or 'the objects'} in {task.id}; "
                "train one with `vlashift train --model grounder`, or use owl-sam"
            )
        self._check_scene(task)

    def copy(self) -> "Guard":
        """Return a guard that shares this one's grounder, and has seen nothing yet."""
        guard = copy(self)
        guard.reset()
        return guard

    def reset(self) -> None:
        """Forget what was seen in the last episode."""
        self._verifier = Verifier(self._grounder, self._instructions)

    def objection(self, obs: Observation, steps: int) -> Reply | None:
        """Return a clarification or a refusal, or None if the instruction can be carried out.

        Args:
            obs: An observation with the upright `image` and the `instruction`.
            steps: How many steps the episode has taken. An object may stay hidden for only so many.
        """
        if "image" not in obs:
            raise UsageError("the guard needs `image`, from the front camera")
        return self._verifier.objection(obs["image"], obs["instruction"], steps)
