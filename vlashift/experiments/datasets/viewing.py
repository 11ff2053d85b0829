"""Looks at stored states again, under any shift that leaves their actions true."""

from collections.abc import Iterable, Iterator
from typing import Any

import gymnasium as gym

from vlashift import registry
from vlashift.core.condition import Condition
from vlashift.core.errors import UsageError
from vlashift.core.policy import Observation
from vlashift.core.scene import Scene
from vlashift.experiments.datasets.files import Demonstration
from vlashift.registry import ConditionLike


def parse_redrawing_condition(text: ConditionLike) -> Condition:
    """Read a condition, and refuse it if stored actions would not be true under it."""
    condition = registry.parse_condition(text)
    for shift in condition:
        if shift.traits.changes_physics:
            raise UsageError(f"stored actions would not be true under {shift}; record new demonstrations under it")
    return condition


def rebuild_env(base: gym.Env, demonstration: Demonstration, condition: ConditionLike = ()) -> gym.Env:
    """Wrap an environment so that it shows a demonstration's own scene. `start_replay` resets it.

    Args:
        base: The task's environment, with no shift.
        demonstration: The episode to show.
        condition: Further shifts, on top of those that it was recorded under.
    """
    own = demonstration.condition
    unstored = Condition(tuple(shift for shift in own if not shift.traits.is_stored_in_state))
    # A shift that changes what the states leave out is staged again as it was at first, with all the others.
    if not any(shift.traits.depends_on_layout or shift.traits.changes_physics for shift in unstored):
        own = unstored
        base = _StartAsStored(base, demonstration)
    # Demonstrations are for training, so they never show the wordings that evaluations use.
    return registry.apply_shifts(base, own + registry.parse_condition(condition), split="train")


class _StartAsStored(gym.ObservationWrapper):
    """Makes a demonstration's first state the first edit, so that each shift is drawn, and judged, on that scene."""

    def __init__(self, env: gym.Env, demonstration: Demonstration) -> None:
        super().__init__(env)
        self._demonstration = demonstration

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Start an episode with the stored state before the other edits."""
        options = options or {}
        return self.env.reset(seed=seed, options=options | {"edits": (self._show, *options.get("edits", ()))})

    def observation(self, observation: Observation) -> Observation:
        """Return the observation as it is."""
        return observation

    def _show(self, scene: Scene) -> None:
        """Load the first state without its velocities, since a person's demonstration may begin as objects settle."""
        state = self._demonstration.states[0].copy()
        base: Any = self.unwrapped
        state[1 + base.model.nq :] = 0
        scene.show(state, self._demonstration.fixtures)


def start_replay(env: Any, demonstration: Demonstration) -> str:
    """Reset an environment from `rebuild_env` to a demonstration's first state.

    Returns:
        The reason why the episode is invalid under the environment's shifts, or an empty string.
    """
    _, info = env.reset(seed=demonstration.seed, options=demonstration.reset_options)
    env.unwrapped.scene.show(demonstration.states[0], demonstration.fixtures)
    return info["invalid"]


def observe_states(env: Any, demonstration: Demonstration, steps: Iterable[int] | None = None) -> Iterator[Observation]:
    """Yield the observation at each stored state. While one is being used, the scene stands as it shows.

    Args:
        env: The environment, after `start_replay`.
        demonstration: The episode to show.
        steps: The steps to show. The default is all.
    """
    for step in range(len(demonstration.states)) if steps is None else steps:
        env.unwrapped.scene.show(demonstration.states[step], {})
        yield observe_through_wrappers(env)


def replay_observations(
    env: Any, demonstration: Demonstration, steps: Iterable[int] | None = None
) -> Iterator[Observation]:
    """Do `start_replay` and then `observe_states`, whether or not the episode is valid."""
    start_replay(env, demonstration)
    yield from observe_states(env, demonstration, steps)


def describe_left_out(reasons: list[str]) -> str:
    """Say how many demonstrations were left out as invalid, given the reason for each."""
    return f"left out {len(reasons)} as invalid, such as one in which {reasons[0]}"


def observe_through_wrappers(env: Any) -> Observation:
    """Return the present observation as the outermost wrapper gives it, without taking a step."""
    if env is env.unwrapped:
        return env.observe()
    return env.observation(observe_through_wrappers(env.env))
