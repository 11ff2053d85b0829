"""Observations of numbers alone, for libraries such as Stable-Baselines3 that take no text."""

import re
import zlib
from itertools import pairwise

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from vlashift.core.errors import UsageError, check_integer
from vlashift.core.policy import Observation

FLAT_KEYS = ("instruction", "joints", "state")


def encode_instruction(instruction: str, size: int) -> np.ndarray:
    """Words and pairs of words, hashed into a unit vector. Checkpoints depend on this, so it must never change.

    >>> bool((encode_instruction("bowl on plate", 64) == encode_instruction("plate on bowl", 64)).all())
    False
    """
    words, vector = re.findall(r"\w+", instruction.lower()), np.zeros(size, np.float32)
    for term in (*words, *map(" ".join, pairwise(words))):
        vector[zlib.crc32(term.encode()) % size] += 1
    return vector / max(float(np.linalg.norm(vector)), 1.0)


def flatten_observation(obs: Observation, size: int) -> np.ndarray:
    return np.concatenate([encode_instruction(obs["instruction"], size), obs["joints"], obs["state"]])


class _Encoder(gym.ObservationWrapper, gym.utils.RecordConstructorArgs):
    def __init__(self, env: gym.Env, size: int, needs: tuple[str, ...]) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, size=size)
        gym.ObservationWrapper.__init__(self, env)
        self._size, entries = check_integer("size", size, 1, 2**16), getattr(env.observation_space, "spaces", {})
        if not set(needs) <= set(entries) or not isinstance(entries["instruction"], spaces.Text):
            raise UsageError(f"{type(self).__name__} needs {', '.join(needs)} in the observation, the first as text")
        self._entries = entries | {"instruction": spaces.Box(0, 1, (size,))}


class EncodeInstruction(_Encoder):
    """Replaces the instruction by `size` numbers, and keeps the images: for SB3's "MultiInputPolicy"."""

    def __init__(self, env: gym.Env, size: int = 64) -> None:
        super().__init__(env, size, needs=("instruction",))
        self.observation_space = spaces.Dict(self._entries)

    def observation(self, obs: Observation) -> Observation:
        return obs | {"instruction": encode_instruction(obs["instruction"], self._size)}


class FlattenState(_Encoder):
    """One vector of the encoded instruction, the joints and the state, with no images: for SB3's "MlpPolicy"."""

    def __init__(self, env: gym.Env, size: int = 64) -> None:
        super().__init__(env, size, needs=FLAT_KEYS)
        self.observation_space = spaces.flatten_space(spaces.Dict({key: self._entries[key] for key in FLAT_KEYS}))

    def observation(self, obs: Observation) -> np.ndarray:
        return flatten_observation(obs, self._size)
