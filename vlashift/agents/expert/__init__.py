"""An expert that plans from the simulator's state and is told of false premises, so its results are privileged."""

import gymnasium as gym
import numpy as np

from vlashift.agents.expert.planner import Planner
from vlashift.core.errors import UnsupportedTask
from vlashift.core.policy import Observation
from vlashift.core.replies import Reply
from vlashift.core.task import Task


class Expert:
    """A policy that plans for the task's goals. Call `bind` once, and then `reset` for each episode.

    It can take over at any step. `reset` makes it forget its plan, so that the state alone sets its next action.
    """

    cameras = ()
    """The expert needs no images."""

    def check_task(self, task: Task) -> None:
        """Raise `UnsupportedTask` if a task has no goals to plan for, as RLBench's have none."""
        if not task.goals:
            raise UnsupportedTask(f"the expert cannot read the goals of {task.id}; it knows LIBERO's and robosuite's")

    def bind(self, env: gym.Env) -> None:
        """Attach the expert to the environment, with its shifts, whose scene it will read."""
        self.check_task(env.get_wrapper_attr("task"))
        self._env = env

    def reset(self, seed: int) -> None:
        """Forget the plan. The expert draws no random numbers, so it ignores the seed."""
        self._planner: Planner | None = None

    def act(self, obs: Observation) -> np.ndarray | Reply:
        """Return the right reply if the premise is false, and otherwise the next action. `obs` is unused."""
        if self._env.has_wrapper_attr("right_reply"):
            reply = self._env.get_wrapper_attr("right_reply")
            if reply:
                return reply
        if self._planner is None:
            self._planner = Planner(self._env.get_wrapper_attr("scene"))
        return self._planner.act()
