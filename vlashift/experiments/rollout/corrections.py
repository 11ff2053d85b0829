"""An episode of DAgger, as a worker plays it: the policy and the privileged expert take turns."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from vlashift.agents.experience import Correction, Experience
from vlashift.agents.expert.planner import Planner
from vlashift.agents.refined.examples import pack_example
from vlashift.core.policy import Observation
from vlashift.core.scene import Scene
from vlashift.wrappers.appearance import AppearanceShift
from vlashift.wrappers.pixels import AddNoise, TintBackground

POLICY_STEPS = (4, 30)
EXPERT_STEPS = (16, 48)
"""The length of a turn is drawn from these ranges. A chunk can be learned only from steps that the expert took."""
EXAMPLE_STRIDE = 2
"""Frames that follow each other are much alike, so one in this many is kept."""

VisualShift = AppearanceShift | AddNoise | TintBackground


class TakeTurns(gym.Wrapper):
    """Lets the expert take over after some of the policy's steps, and notes what it does as a `Correction`.

    The expert plans anew at each turn. So it goes on with whatever grasp the policy was making for, if that can work.

    Args:
        env: The environment, under the episode's shifts.
        experience: Where the corrections are noted. Its generator draws the turns.
        make_example: Gives what the policy's loss needs of an observation.
        policy_steps: The range from which the length of the policy's turn is drawn.
        redraws: Whether the visual shifts are drawn anew for each example. With one look for a whole episode, a
            network learns to tell the episodes apart by it, and not where things lie.
    """

    def __init__(
        self,
        env: gym.Env,
        experience: Experience,
        make_example: Callable[[Observation, Scene], dict[str, Any]],
        policy_steps: tuple[int, int] = POLICY_STEPS,
        redraws: bool = False,
    ) -> None:
        super().__init__(env)
        self._experience = experience
        self._make_example = make_example
        self._policy_steps = policy_steps
        self._visual_shifts = _find_visual_shifts(env) if redraws else []

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Start an episode. Half of them begin with the expert's turn, or no first frame would have a label."""
        obs, info = self.env.reset(seed=seed, options=options)
        self._obs = obs
        self._seed = seed
        self._takes_over_at = self._experience.rng.choice([0, self._draw(self._policy_steps)])
        return obs, info

    def step(self, action: Any) -> Any:
        """Take the policy's step, and then the expert's turn if that has come."""
        if self._takes_over_at:
            result = self.env.step(action)
            self._obs, _, terminated, truncated, info = result
            if terminated or truncated or info["steps"] < self._takes_over_at:
                return result
        return self._take_over()

    def _draw(self, limits: tuple[int, int]) -> int:
        """Draw the length of a turn."""
        return int(self._experience.rng.integers(*limits))

    def _take_over(self) -> Any:
        """Play the expert's turn, and return the result of its last step."""
        scene = self.get_wrapper_attr("scene")
        planner = Planner(scene)
        correction = Correction(self._seed or 0, scene.fixtures())
        for step in range(self._draw(EXPERT_STEPS)):
            if step % EXAMPLE_STRIDE == 0:
                correction.examples[step] = pack_example(self._make_example(self._obs, scene))
            correction.observations.append({key: self._obs[key] for key in ("state", "joints", "instruction")})
            correction.states.append(scene.state())
            correction.actions.append(planner.act())
            if (step + 1) % EXAMPLE_STRIDE == 0:
                for shift in self._visual_shifts:
                    shift.redraw()
            result = self.env.step(np.array(correction.actions[-1:]))
            self._obs, _, terminated, truncated, info = result
            if terminated or truncated:
                break
        self._experience.corrections.append(correction)
        self._takes_over_at = info["steps"] + self._draw(self._policy_steps)
        return result


def _find_visual_shifts(env: gym.Env) -> list[VisualShift]:
    """Return an environment's wrappers that can draw again in the middle of an episode."""
    if not isinstance(env, gym.Wrapper):
        return []
    inner = _find_visual_shifts(env.env)
    return [*inner, env] if isinstance(env, VisualShift) else inner
