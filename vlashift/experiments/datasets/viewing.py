"""Looks at stored states again, under any shift that leaves their actions true."""

from collections.abc import Iterable, Iterator
from typing import Any

import gymnasium as gym

from vlashift import registry
from vlashift.core.errors import UsageError
from vlashift.core.policy import Observation
from vlashift.experiments.datasets.files import Demonstration

_IN_THE_STATES = ("layout", "robot-pose")
PHYSICAL = (*_IN_THE_STATES, "robot", "distractor", "region-goal", "false-premise:removed")


def check_shifts(condition: str) -> str:
    for spec in registry.parse_shifts(condition):
        if {spec.name, f"{spec.name}:{spec.variant}"} & {*PHYSICAL}:
            raise UsageError(f"stored actions would not be true under {spec}; record new demonstrations under it")
    return registry.condition_name(condition)


def rebuild_env(base: Any, demonstration: Demonstration, condition: str = "none") -> gym.Env:
    """The demonstration's own scene, under a further condition. Its first reset is left to `replay_observations`."""
    own = registry.parse_shifts(demonstration.condition)
    # The white area's place depends on the layout. Nothing else does, and laying out takes time.
    is_marked = any(spec.name == "region-goal" for spec in own)
    kept = [str(spec) for spec in own if is_marked or spec.name not in _IN_THE_STATES]
    # Demonstrations are for training, so they never show the wordings that evaluations use.
    return registry.apply_shifts(base, [*kept, condition], split="train")


def replay_observations(
    env: Any, demonstration: Demonstration, steps: Iterable[int] | None = None
) -> Iterator[Observation]:
    """While each is being used, the scene stands as it shows."""

    # Last of the edits, so that the wrappers' own first look is at the stored scene.
    def show_first(scene: Any) -> None:
        scene.show(demonstration.states[0], demonstration.fixtures)

    env.reset(seed=demonstration.seed, options=demonstration.reset_options | {"edits": (show_first,)})
    for step in range(len(demonstration.states)) if steps is None else steps:
        env.unwrapped.scene.show(demonstration.states[step], {})
        yield observe_through_wrappers(env)


def observe_through_wrappers(env: Any) -> Observation:
    return env.observation(observe_through_wrappers(env.env)) if env is not env.unwrapped else env.observe()
