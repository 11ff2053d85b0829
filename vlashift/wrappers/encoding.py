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
"""The entries of a flattened observation, in order."""
MAX_ENCODING_SIZE = 2**16


def encode_instruction(instruction: str, size: int) -> np.ndarray:
    """Hash an instruction's words, and its pairs of adjacent words, into a float32 unit vector.

    Checkpoints depend on this encoding, so it must never change.

    Args:
        instruction: The text. One with no words gives zeros.
        size: The length of the vector.

    Example:
        >>> bool((encode_instruction("bowl on plate", 64) == encode_instruction("plate on bowl", 64)).all())
        False
    """
    words = re.findall(r"\w+", instruction.lower())
    bigrams = [" ".join(pair) for pair in pairwise(words)]
    counts = np.zeros(size, np.float32)
    for term in words + bigrams:
        counts[zlib.crc32(term.encode()) % size] += 1
    return counts / max(float(np.linalg.norm(counts)), 1.0)


def flatten_observation(obs: Observation, size: int) -> np.ndarray:
    """Return one vector of the encoded instruction, the joints and the state.

    Args:
        obs: An observation whose instruction is text.
        size: The length of the instruction's encoding.
    """
    return np.concatenate([encode_instruction(obs["instruction"], size), obs["joints"], obs["state"]])


class _Encoder(gym.ObservationWrapper, gym.utils.RecordConstructorArgs):
    """The base of both encoders, which checks the observation's keys and finds their spaces after encoding."""

    def __init__(self, env: gym.Env, size: int, required_keys: tuple[str, ...]) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, size=size)
        gym.ObservationWrapper.__init__(self, env)
        self._size = check_integer("size", size, 1, MAX_ENCODING_SIZE)
        subspaces = getattr(env.observation_space, "spaces", {})
        if not set(required_keys) <= set(subspaces) or not isinstance(subspaces["instruction"], spaces.Text):
            raise UsageError(
                f"{type(self).__name__} needs {', '.join(required_keys)} in the observation, the first as text"
            )
        self._subspaces = subspaces | {"instruction": spaces.Box(0, 1, (size,))}


class EncodeInstruction(_Encoder):
    """Replace the instruction by a vector and keep the images, for Stable-Baselines3's "MultiInputPolicy".

    The vector is normalised, and holds the hashed counts of the instruction's words and pairs of words.

    Args:
        env: An environment that observes `instruction` as text.
        size: The number of elements in the vector.

    Example:
        >>> import gymnasium as gym
        >>> from vlashift.wrappers import EncodeInstruction
        >>> env = EncodeInstruction(gym.make("vlashift/Robosuite-v0"), size=32)
        >>> env.observation_space["instruction"]
        Box(0.0, 1.0, (32,), float32)
    """

    def __init__(self, env: gym.Env, size: int = 64) -> None:
        super().__init__(env, size, required_keys=("instruction",))
        self.observation_space = spaces.Dict(self._subspaces)

    def observation(self, obs: Observation) -> Observation:
        """Encode one observation's instruction.

        Args:
            obs: The inner environment's observation.

        Returns:
            A copy whose `instruction` is a float32 array of shape (size,).
        """
        return obs | {"instruction": encode_instruction(obs["instruction"], self._size)}


class FlattenState(_Encoder):
    """Observe one vector and no images, for Stable-Baselines3's "MlpPolicy".

    Args:
        env: An environment that observes `instruction` as text, `joints` and `state`.
        size: The number of elements that encode the instruction, as in `EncodeInstruction`.

    Example:
        >>> import gymnasium as gym
        >>> from vlashift.wrappers import FlattenState
        >>> env = FlattenState(gym.make("vlashift/Robosuite-v0", cameras=[]))
        >>> env.observation_space.shape  # 64 for the instruction, 7 for the joints and 8 for the state
        (79,)
    """

    def __init__(self, env: gym.Env, size: int = 64) -> None:
        super().__init__(env, size, required_keys=FLAT_KEYS)
        self.observation_space = spaces.flatten_space(spaces.Dict({key: self._subspaces[key] for key in FLAT_KEYS}))

    def observation(self, obs: Observation) -> np.ndarray:
        """Flatten one observation.

        Args:
            obs: The inner environment's observation.

        Returns:
            One vector of the encoded instruction, the joints and the state, in that order.
        """
        return flatten_observation(obs, self._size)
