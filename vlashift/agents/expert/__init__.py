"""A scripted expert. It reads the simulator's state and is told of false premises, so its results are privileged."""

import gymnasium as gym
import numpy as np

from vlashift.agents.expert.motions import Actions
from vlashift.agents.expert.scripts import solve
from vlashift.core.errors import UnsupportedTask
from vlashift.core.policy import Observation
from vlashift.core.replies import Reply
from vlashift.core.task import Task

SUPPORTED_TASKS = (
    "libero_goal",
    "libero_object",
    "libero_90/87",
    "robosuite/Lift",
    "robosuite/Stack",
    "robosuite/PickPlaceCan",
)
"""The tasks, and the whole suites, that the expert has scripts for."""


class Expert:
    """A policy that follows a script for the task's goal. Call `bind` once, and then `reset` for each episode."""

    cameras = ()
    """The expert needs no images."""

    def check_task(self, task: Task) -> None:
        """Raise `UnsupportedTask` if the expert has no script for a task."""
        family = task.id.split("/")[0]
        if {task.id, task.short_id, family}.isdisjoint(SUPPORTED_TASKS):
            raise UnsupportedTask(f"the expert has no script for {task.id}; it knows {', '.join(SUPPORTED_TASKS)}")

    def bind(self, env: gym.Env) -> None:
        """Attach the expert to the environment, with its shifts, whose scene it will read."""
        self.check_task(env.get_wrapper_attr("task"))
        self._env = env

    def reset(self, seed: int) -> None:
        """Start the script again. The expert draws no random numbers, so it ignores the seed."""
        self._script: Actions | None = None

    def act(self, obs: Observation) -> np.ndarray | Reply:
        """Return the right reply if the premise is false, and otherwise the script's next action. `obs` is unused."""
        if self._env.has_wrapper_attr("right_reply"):
            reply = self._env.get_wrapper_attr("right_reply")
            if reply:
                return reply
        if self._script is None:
            self._script = solve(self._env.get_wrapper_attr("scene"))
        return next(self._script)
