"""The one type that every policy has once it is loaded. No other code asks what a policy can do."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from vlashift.agents.baselines import Baseline
from vlashift.agents.calls import call_policy
from vlashift.agents.guard import Guard
from vlashift.agents.portable import objects
from vlashift.agents.portable.copying import copy_for_episode
from vlashift.agents.presets import NO_PRESET, Preset
from vlashift.core.actions import action_to_array
from vlashift.core.policy import IMAGE_KEYS, Observation
from vlashift.core.replies import Reply, read_answer
from vlashift.core.task import Task


@dataclass(frozen=True)
class PolicyDefaults:
    """The settings that a policy asks for, through attributes of these names. None leaves the choice to the run."""

    cameras: tuple[str, ...] = tuple(IMAGE_KEYS)
    image_size: int | list[int] | None = None
    preset: str | None = None
    control: str | None = None
    textures: str | None = None
    actions_per_query: int | None = None
    env_seed: int | None = None


@dataclass
class LoadedPolicy:
    """A policy, with its abilities resolved. `from_object` makes one.

    Attributes:
        source: The object that chooses the actions, such as an instance of the user's class.
        defaults: The settings that the policy asks for.
        privileged: Whether its results rest on the simulator's state.
        instructions: The instructions that it was taught, from which a guard makes its corrections.
        shares_model: Whether one copy of its model should serve all workers in turn.
        bind: Hands the environment to a policy that reads the simulator, before each episode. Others have None.
        act_batch: Answers a list of observations, given a seed for each. A policy that takes no batches has None.
        as_sent: Gives an observation as it finally reaches the model, for a dry run to show.
        needs_gpu: Says whether a worker needs a GPU to run it. Asking may start JAX, so it is done only for Ray.
        guards: What verifies the instruction before each query, outermost first.
        sources: The digests of the user's code that it is made of, by file.
        timeout: The seconds that it may take to answer, as the user gave them. None means the default.
        runs_users_code_here: Whether it was loaded by name from the user's code, into this very process.
        base: For a refined policy, the one under its adapter.
    """

    source: Any
    defaults: PolicyDefaults
    privileged: bool
    instructions: Sequence[str]
    shares_model: bool
    bind: Callable[[gym.Env], None] | None
    act_batch: Callable[[list[Observation], list[int]], Any] | None
    as_sent: Callable[[Observation], Observation]
    needs_gpu: Callable[[], bool]
    _check_task: Callable[[Task], None]
    _act: Callable[[Observation], Any]
    _reset: Callable[[int], None]
    _call_limit: float | None
    guards: tuple[Guard, ...] = ()
    sources: dict[str, str] = field(default_factory=dict)
    timeout: float | None = None
    runs_users_code_here: bool = False
    base: "LoadedPolicy | None" = None
    _steps: int = 0

    @classmethod
    def from_object(cls, source: Any, name: str, call_limit: float | None = math.inf) -> "LoadedPolicy":
        """Find out what an object can do.

        Args:
            source: An object with `act` or `act_batch`, or a callable.
            name: What an error calls it.
            call_limit: The seconds that a call to it may take, or None for the default.
        """
        asked = {key: getattr(source, key) for key in objects.DEFAULT_ATTRIBUTES if hasattr(source, key)}
        if "cameras" in asked:
            cameras = asked["cameras"] or ()
            asked["cameras"] = (cameras,) if isinstance(cameras, str) else tuple(map(str, cameras))
        bind = getattr(source, "bind", None)
        # A policy that reads the simulator must run beside it, so it cannot serve other workers.
        can_share = bind is None
        takes_batches = can_share and hasattr(source, "act_batch")
        guarded = partial(partial, call_policy, call_limit)
        return cls(
            source=source,
            defaults=PolicyDefaults(**asked),
            privileged=bind is not None or bool(getattr(source, "privileged", False)),
            instructions=getattr(source, "instructions", ()),
            shares_model=can_share and bool(getattr(source, "shares_model", False)),
            bind=bind and partial(call_policy, math.inf, bind),
            act_batch=guarded(objects.call_act_batch, source) if takes_batches else None,
            as_sent=getattr(source, "as_sent", dict),
            needs_gpu=partial(objects.needs_gpu, source),
            _check_task=getattr(source, "check_task", _do_nothing),
            _act=guarded(objects.act_function(source, name)),
            _reset=guarded(getattr(source, "reset", _do_nothing)),
            _call_limit=call_limit,
        )

    def with_guard(self, grounder: str) -> "LoadedPolicy":
        """Return this policy behind a guard that sees through the named grounder."""
        return replace(self, guards=(Guard(grounder, self.instructions), *self.guards))

    def with_source(self, source: Any) -> "LoadedPolicy":
        """Return a policy with these abilities, which answers through another object: a copy or an adapter."""
        other = LoadedPolicy.from_object(source, type(source).__name__, self._call_limit)
        return replace(self, source=source, act_batch=other.act_batch, _act=other._act, _reset=other._reset)

    def copy(self) -> "LoadedPolicy":
        """Return a policy with the same model, but with a state of its own, to play another episode."""
        copied = self.with_source(copy_for_episode(self.source))
        return replace(copied, guards=tuple(guard.copy() for guard in self.guards))

    def use_control(self, control: str) -> None:
        """Tell a baseline which control to answer in. Any other policy knows its own."""
        if isinstance(self.source, Baseline):
            self.source.mode = control

    def check_task(self, task: Task) -> None:
        """Raise `UsageError` if the policy or a guard cannot work on this task."""
        self._check_task(task)
        for guard in self.guards:
            guard.check_task(task)

    def reset(self, seed: int) -> None:
        """Start an episode, whose random draws follow from the seed."""
        self._steps = 0
        self._reset(seed)
        for guard in self.guards:
            guard.reset()

    def act(self, obs: Observation, preset: Preset = NO_PRESET, steps: int | None = None) -> Any:
        """Return the guard's objection, or else the policy's reply or actions.

        Args:
            obs: The environment's own observation.
            preset: What turns and resizes the images for the policy. A guard sees them as they were.
            steps: How many steps the episode has taken. By default, all the actions that were given count.
        """
        for guard in self.guards:
            if objection := guard.objection(obs, self._steps if steps is None else steps):
                return objection
        answer = read_answer(self._act(preset.convert_observation(obs)))
        if self.guards and steps is None and not isinstance(answer, Reply):
            self._steps += len(np.atleast_2d(action_to_array(answer).squeeze()))
        return answer


def _do_nothing(argument: Any) -> None:
    """Stand in for a method that the policy does not have."""
    pass
