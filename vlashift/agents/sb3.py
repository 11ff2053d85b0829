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

from vlashift.core.errors import UsageError, require_extra
from vlashift.core.policy import ACTION_SIZE, IMAGE_KEYS, Observation
from vlashift.wrappers.encoding import encode_instruction, flatten_observation

with require_extra("sb3"):
    import torch
    from stable_baselines3.common.policies import ActorCriticPolicy

_CLASS_HOMES = (
    "gymnasium.spaces.", "torch.nn.modules.activation", "torch.optim.", "stable_baselines3.common.policies",
    "stable_baselines3.common.torch_layers", "stable_baselines3.common.sb2_compat.", "stable_baselines3.sac.policies",
    "stable_baselines3.td3.policies",
)  # fmt: skip
_PLAIN_DATA = {
    "collections.OrderedDict", "numpy.dtype", "numpy.ndarray", "numpy._core.multiarray._reconstruct",
    "numpy._core.multiarray.scalar", "numpy._core.numeric._frombuffer", "numpy.random._pcg64.PCG64",
    "numpy.random._pickle.__generator_ctor", "numpy.random._pickle.__bit_generator_ctor",
    "numpy.random.bit_generator.SeedSequence", "numpy.random.bit_generator.__pyx_unpickle_SeedSequence",
    # NumPy 1's names for three of those.
    "numpy.core.multiarray._reconstruct", "numpy.core.multiarray.scalar", "numpy.core.numeric._frombuffer",
}  # fmt: skip
_PANDA_NUMBERS = 7 + 8


class _StockUnpickler(pickle.Unpickler):
    """Builds spaces, arrays and SB3's own classes, and refuses anything else."""

    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" in _PLAIN_DATA:
            return super().find_class(module, name)
        if module.startswith(_CLASS_HOMES) and name.isidentifier():
            found = super().find_class(module, name)
            if isinstance(found, type) and found.__module__.startswith(_CLASS_HOMES):
                return found
        raise UsageError(f"the checkpoint needs {module}.{name}; if you trust it, load it yourself in a file.py:attr")


def _stored(entry: Any) -> Any:
    if isinstance(entry, dict) and ":serialized:" in entry:
        return _StockUnpickler(io.BytesIO(base64.b64decode(entry[":serialized:"]))).load()
    return entry


class Sb3Policy:
    """One that was trained behind `EncodeInstruction` or `FlattenState`. It takes its likeliest action."""

    def __init__(self, path: str) -> None:
        with ZipFile(Path(path).expanduser()) as archive:
            data = json.loads(archive.read("data"))
            weights = torch.load(io.BytesIO(archive.read("policy.pth")), map_location="cpu", weights_only=True)
        kind, self._space, action_space, options = (
            _stored(data[key]) for key in ("policy_class", "observation_space", "action_space", "policy_kwargs")
        )
        if issubclass(kind, ActorCriticPolicy):
            options["use_sde"] = data["use_sde"]
        self._network = kind(self._space, action_space, lambda _: 0.0, **options)
        self._network.load_state_dict(weights)

        entries: Any = self._space.spaces if isinstance(self._space, spaces.Dict) else {}
        if not (entries or (len(self._space.shape) == 1 and spaces.flatdim(self._space) > _PANDA_NUMBERS)):
            raise UsageError(f"{path} observes {self._space}; train it behind EncodeInstruction or FlattenState")
        self.cameras = [camera for camera, key in IMAGE_KEYS.items() if key in entries]
        if self.cameras:
            self.image_size = entries[IMAGE_KEYS[self.cameras[0]]].shape[1]

    def reset(self, seed: int) -> None:
        pass

    def act(self, obs: Observation) -> np.ndarray:
        if isinstance(self._space, spaces.Dict):
            seen: Any = {
                key: encode_instruction(obs[key], spaces.flatdim(space)) if key == "instruction" else obs[key]
                for key, space in self._space.items()
            }
        else:
            seen = flatten_observation(obs, spaces.flatdim(self._space) - len(obs["joints"]) - len(obs["state"]))
        return self._network.predict(seen, deterministic=True)[0].reshape(-1, ACTION_SIZE)
