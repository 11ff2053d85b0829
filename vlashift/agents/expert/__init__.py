"""A scripted expert. It reads the simulator's state and is told of false premises, so its results are privileged."""

import gymnasium as gym
import numpy as np

from vlashift.agents.expert.motions import Actions
from vlashift.agents.expert.scripts import solve
from vlashift.core.errors import UnsupportedTask
from vlashift.core.policy import Observation
from vlashift.core.replies import Reply
from vlashift.core.task import Task

TASKS = ("libero_goal", "libero_object", "libero_90/87", "robosuite/Lift", "robosuite/Stack", "robosuite/PickPlaceCan")


class Expert:
    cameras = ()

    def check_task(self, task: Task) -> None:
        if not {task.id, task.short_id, task.id.split("/")[0]}.intersection(TASKS):
            raise UnsupportedTask(f"the expert has no script for {task.id}; it knows {', '.join(TASKS)}")

    def bind(self, env: gym.Env) -> None:
        self.check_task(env.get_wrapper_attr("task"))
        self._env = env

    def reset(self, seed: int) -> None:
        self._script: Actions | None = None

    def act(self, obs: Observation) -> np.ndarray | Reply:
        if self._env.has_wrapper_attr("right_reply") and (reply := self._env.get_wrapper_attr("right_reply")):
            return reply
        self._script = self._script or solve(self._env.get_wrapper_attr("scene"))
        return next(self._script)
