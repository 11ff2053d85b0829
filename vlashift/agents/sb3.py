"""A Stable-Baselines3 checkpoint as a policy. SB3's own `load` is not used: it runs whatever its pickles hold."""

import base64
import io
import json
import pickle
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
from gymnasium import spaces

from vlashift.core.actions import make_action_space
from vlashift.core.errors import UsageError, require_extra
from vlashift.core.policy import ACTION_SIZE, ACTION_SIZES, IMAGE_KEYS, Observation
from vlashift.wrappers.encoding import encode_instruction, flatten_observation

with require_extra("sb3"):
    import torch
    from stable_baselines3.common.policies import ActorCriticPolicy

_ALLOWED_MODULES = (
    "gymnasium.spaces.", "torch.nn.modules.activation", "torch.optim.", "stable_baselines3.common.policies",
    "stable_baselines3.common.torch_layers", "stable_baselines3.common.sb2_compat.", "stable_baselines3.sac.policies",
    "stable_baselines3.td3.policies",
)  # fmt: skip
"""A checkpoint may name any class that is defined in a module whose name starts with one of these."""
_ALLOWED_NAMES = {
    "collections.OrderedDict", "numpy.dtype", "numpy.ndarray", "numpy._core.multiarray._reconstruct",
    "numpy._core.multiarray.scalar", "numpy._core.numeric._frombuffer", "numpy.random._pcg64.PCG64",
    "numpy.random._pickle.__generator_ctor", "numpy.random._pickle.__bit_generator_ctor",
    "numpy.random.bit_generator.SeedSequence", "numpy.random.bit_generator.__pyx_unpickle_SeedSequence",
    # These are NumPy 1's names for three of those.
    "numpy.core.multiarray._reconstruct", "numpy.core.multiarray.scalar", "numpy.core.numeric._frombuffer",
}  # fmt: skip
"""A checkpoint may also name these, which build plain data."""
_PROPRIOCEPTION_SIZE = 7 + 8
"""A flat observation holds the Panda's 7 joint angles and the 8 numbers of its state, after the instruction."""


class _RestrictedUnpickler(pickle.Unpickler):
    """Builds spaces, arrays and SB3's own classes, and refuses anything else."""

    def find_class(self, module: str, name: str) -> Any:
        """Return what a pickle names if it is allowed, or else raise `UsageError`."""
        if f"{module}.{name}" in _ALLOWED_NAMES:
            return super().find_class(module, name)
        if module.startswith(_ALLOWED_MODULES) and name.isidentifier():
            candidate = super().find_class(module, name)
            if isinstance(candidate, type) and candidate.__module__.startswith(_ALLOWED_MODULES):
                return candidate
        raise UsageError(f"the checkpoint needs {module}.{name}; if you trust it, load it yourself in a file.py:attr")


def _deserialise(entry: Any) -> Any:
    """Return the value of an entry in a checkpoint's `data`, which is either plain JSON or a pickle in base64."""
    if isinstance(entry, dict) and ":serialized:" in entry:
        pickled = base64.b64decode(entry[":serialized:"])
        return _RestrictedUnpickler(io.BytesIO(pickled)).load()
    return entry


def _load_network(path: str) -> Any:
    """Build the SB3 policy network that a checkpoint holds, on the CPU."""
    with ZipFile(Path(path).expanduser()) as archive:
        data = json.loads(archive.read("data"))
        weights = torch.load(io.BytesIO(archive.read("policy.pth")), map_location="cpu", weights_only=True)
    policy_class = _deserialise(data["policy_class"])
    observation_space = _deserialise(data["observation_space"])
    action_space = _deserialise(data["action_space"])
    options = _deserialise(data["policy_kwargs"])
    if issubclass(policy_class, ActorCriticPolicy):
        options["use_sde"] = data["use_sde"]
    # The third argument is the schedule of the learning rate, which acting does not use.
    network = policy_class(observation_space, action_space, lambda _: 0.0, **options)
    network.load_state_dict(weights)
    return network


class Sb3Policy:
    """A policy that SB3 trained behind `EncodeInstruction` or `FlattenState`.

    Args:
        path: The zip file that SB3's `save` wrote.

    Attributes:
        control: The control mode whose action space it was trained with, or None if that is no mode's.
    """

    def __init__(self, path: str) -> None:
        self._network = _load_network(path)
        self._space = self._network.observation_space
        self.control = _find_control(self._network.action_space)

        subspaces: Any = self._space.spaces if isinstance(self._space, spaces.Dict) else {}
        if not subspaces and not _is_flat_observation(self._space):
            raise UsageError(f"{path} observes {self._space}; train it behind EncodeInstruction or FlattenState")
        self.cameras = [camera for camera, key in IMAGE_KEYS.items() if key in subspaces]
        if self.cameras:
            self.image_size = subspaces[IMAGE_KEYS[self.cameras[0]]].shape[1]

    def reset(self, seed: int) -> None:
        """Do nothing, because this policy keeps no state."""

    def act(self, obs: Observation) -> np.ndarray:
        """Return the likeliest actions, with a row for each step."""
        actions, _ = self._network.predict(self._encode(obs), deterministic=True)
        return actions.reshape(-1, ACTION_SIZES[self.control] if self.control else ACTION_SIZE)

    def _encode(self, obs: Observation) -> Any:
        """Return the observation as the wrapper gave it in training."""
        if isinstance(self._space, spaces.Dict):
            return {
                key: encode_instruction(obs[key], spaces.flatdim(space)) if key == "instruction" else obs[key]
                for key, space in self._space.items()
            }
        instruction_size = spaces.flatdim(self._space) - len(obs["joints"]) - len(obs["state"])
        return flatten_observation(obs, instruction_size)


def _find_control(space: Any) -> str | None:
    """Return the control mode that has an action space's limits, for one action or for each of a chunk."""
    if not isinstance(space, spaces.Box):
        return None
    for control, size in ACTION_SIZES.items():
        if space.high.size % size == 0 and (space.high.reshape(-1, size) == make_action_space(control, 1).high).all():
            return control
    return None


def _is_flat_observation(space: Any) -> bool:
    """Say whether `FlattenState` could have given this space."""
    return len(space.shape) == 1 and spaces.flatdim(space) > _PROPRIOCEPTION_SIZE
