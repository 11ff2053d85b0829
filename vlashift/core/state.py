"""Saves and restores a whole episode: the environment's part, and that of each wrapper around it.

The parts are pickled together, closures included. Whatever is live, such as the scene, a wrapper or a view of one of
MuJoCo's arrays, is stored by name, so that a test of success that is restored elsewhere looks at its new scene.
"""

import io
import pickle
from dataclasses import dataclass, field
from typing import Any, ClassVar

import cloudpickle
import gymnasium as gym
import numpy as np

from vlashift.core.errors import UsageError
from vlashift.core.scene import Build

_GYMNASIUM_ATTRIBUTES = ("env", "_action_space", "_observation_space", "_metadata", "_cached_spec", "_saved_kwargs")


@dataclass(frozen=True)
class EpisodeState:
    """One moment of an episode, as `get_state` returns it. It never changes, and can be restored many times.

    Attributes:
        description: The task, the control and the wrappers. Only an environment with the same ones can restore it.
        build: The arm and the extra objects.
        data: All the rest, as a pickle.
    """

    description: str
    build: Build
    data: bytes = field(repr=False)


class Restorable:
    """Gives an environment, or a wrapper around one, `get_state` and `set_state`.

    Attributes:
        shared_attributes: The names of a wrapper's attributes that are no part of an episode, such as a network. All
            of its other attributes are saved.
    """

    shared_attributes: ClassVar[tuple[str, ...]] = ()

    def get_state(self) -> EpisodeState:
        """Save the whole episode, shifts included. Reach this with `env.get_wrapper_attr("get_state")`.

        Returns:
            The state, for `set_state`.
        """
        base, *wrappers = layers = _restorable_layers(self)
        episode = base._save_episode()
        attributes = [{name: vars(wrapper)[name] for name in _saved_names(wrapper)} for wrapper in wrappers]
        file = io.BytesIO()
        _Pickler(file, layers).dump((episode, attributes))
        return EpisodeState(_describe(layers), base.scene.build, file.getvalue())

    def set_state(self, state: EpisodeState) -> None:
        """Go back to a saved moment. The same actions then give the same observations, rewards and success.

        Args:
            state: What `get_state` returned, here or in another environment with the same task, control and shifts.
                It holds a pickle, so restore only what you trust.

        Raises:
            UsageError: If it is no such state.
        """
        base, *wrappers = layers = _restorable_layers(self)
        if not isinstance(state, EpisodeState):
            raise UsageError(
                f"set_state takes what get_state returned, not a {type(state).__name__}; "
                "to start from a simulator's state vector, use reset(options={'init_state': vector})"
            )
        if state.description != _describe(layers):
            raise UsageError(f"this state is of {state.description}, and the environment is {_describe(layers)}")
        base._prepare_scene(state.build)
        episode, attributes = _Unpickler(io.BytesIO(state.data), layers).load()
        base._load_episode(episode)
        for wrapper, saved in zip(wrappers, attributes, strict=True):
            for name in _saved_names(wrapper):
                delattr(wrapper, name)
            vars(wrapper).update(saved)


def _restorable_layers(env: Any) -> list[Any]:
    """Return the base environment and those of its wrappers that are `Restorable`, innermost first."""
    wrappers = []
    while isinstance(env, gym.Wrapper):
        if isinstance(env, Restorable):
            wrappers.append(env)
        env = env.env
    if not isinstance(env, Restorable):
        raise UsageError(f"a state can be saved of LIBERO's and robosuite's tasks, and not of {type(env).__name__}")
    return [env, *reversed(wrappers)]


def _saved_names(wrapper: Restorable) -> list[str]:
    """Return the names of a wrapper's attributes that belong to the episode."""
    return [name for name in vars(wrapper) if name not in (*_GYMNASIUM_ATTRIBUTES, *wrapper.shared_attributes)]


def _describe(layers: list[Any]) -> str:
    """Name the task, the control, and each wrapper with its arguments."""
    base, *wrappers = layers
    version = f" (version {base.task.digest[:8]})" if base.task.digest else ""
    description = f"{base.task.id}{version} under {base.control} control"
    for wrapper in wrappers:
        arguments = getattr(wrapper, "_saved_kwargs", {})
        values = ", ".join(repr(value) for value in arguments.values() if value is not None)
        description += f", in {type(wrapper).__name__}({values})"
    return description


def _live_objects(layers: list[Any]) -> list[Any]:
    """List what a state refers to and never copies, in an order that is the same for like environments."""
    return [*layers[0].scene.live_parts(), *layers]


class _Pickler(cloudpickle.Pickler):
    """Pickles an episode, and stores what is live by its place in the environment."""

    def __init__(self, file: io.BytesIO, layers: list[Any]) -> None:
        super().__init__(file)
        self._indices = {id(live): index for index, live in enumerate(_live_objects(layers))}
        self._arrays = layers[0].scene.arrays

    def persistent_id(self, value: Any) -> Any:
        """Return the place of a live object or array, or None for a value that is to be copied."""
        if isinstance(value, np.ndarray):
            return self._arrays.locate(value)
        return self._indices.get(id(value))


class _Unpickler(pickle.Unpickler):
    """Loads an episode, and binds it to the live objects of the environment that takes it."""

    def __init__(self, file: io.BytesIO, layers: list[Any]) -> None:
        super().__init__(file)
        self._objects = _live_objects(layers)
        self._arrays = layers[0].scene.arrays

    def persistent_load(self, place: Any) -> Any:
        """Return the live object or array at a place."""
        return self._objects[place] if isinstance(place, int) else self._arrays.view(*place)
