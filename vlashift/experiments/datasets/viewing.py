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
    """Wrap an environment so that it shows a demonstration's own scene. `replay_observations` resets it.

    Args:
        base: The task's environment, with no shift.
        demonstration: The episode to show.
        condition: Further shifts, on top of those that it was recorded under.
    """
    own = demonstration.condition
    # Laying objects out takes time, so it is left to the stored states unless another shift depends on it.
    if not any(shift.traits.depends_on_layout for shift in own):
        own = Condition(tuple(shift for shift in own if not shift.traits.is_stored_in_state))
    # Demonstrations are for training, so they never show the wordings that evaluations use.
    return registry.apply_shifts(base, own + registry.parse_condition(condition), split="train")


def replay_observations(
    env: Any, demonstration: Demonstration, steps: Iterable[int] | None = None
) -> Iterator[Observation]:
    """Yield the observation at each stored state. While one is being used, the scene stands as it shows.

    Args:
        env: The environment from `rebuild_env`.
        demonstration: The episode to show.
        steps: The steps to show. The default is all.
    """

    # This is the last of the edits, so that the wrappers' own first look is at the stored scene.
    def show_first_state(scene: Scene) -> None:
        scene.show(demonstration.states[0], demonstration.fixtures)

    env.reset(seed=demonstration.seed, options=demonstration.reset_options | {"edits": (show_first_state,)})
    for step in range(len(demonstration.states)) if steps is None else steps:
        env.unwrapped.scene.show(demonstration.states[step], {})
        yield observe_through_wrappers(env)


def observe_through_wrappers(env: Any) -> Observation:
    """Return the present observation as the outermost wrapper gives it, without taking a step."""
    if env is env.unwrapped:
        return env.observe()
    return env.observation(observe_through_wrappers(env.env))
