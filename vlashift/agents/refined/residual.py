"""A small network that adds an offset to any policy's actions.

It sees the hand's state, those actions and the instruction's words, and with a grounder also where things lie.
"""

from copy import copy
from typing import Any

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor, nn

from vlashift.agents.loaded import LoadedPolicy
from vlashift.agents.presets import resolve_preset
from vlashift.agents.refined.base import Refined
from vlashift.agents.refined.sight import Sight, shrink_frames
from vlashift.core.actions import action_limits, check_actions
from vlashift.core.networks import single_thread_inference
from vlashift.core.policy import HAND_ABSOLUTE, HAND_MOTION, JOINT_POSITION, JOINT_VELOCITY, Observation
from vlashift.core.replies import Refuse, Reply
from vlashift.wrappers.encoding import encode_instruction

HIDDEN_SIZE = 128
"""The number of units in each hidden layer."""
INSTRUCTION_FEATURES = 64
"""The size of the encoded instruction, which ends the feature vector."""
HAND_FEATURES = 16
"""The hand's position (3), its move since the last decision (3), its rotation matrix (9) and its opening (1)."""
EXPLORATION_STD = 0.26
"""The standard deviation of the noise on each output. Here SAC's entropy is about 0, so dawdling earns no bonus."""
HOLD_STEPS = 12
"""An offset is kept for at least this many steps."""
MAX_OFFSETS = {
    HAND_MOTION: np.array([0.7, 0.7, 0.7, 0.25, 0.25, 0.25, 3]),
    HAND_ABSOLUTE: np.array([0.035] * 3 + [0.125] * 3 + [3]),
    JOINT_POSITION: np.array([0.1] * 7 + [3]),
    JOINT_VELOCITY: np.array([0.5] * 7 + [3]),
}
"""The largest offsets, by control mode. The gripper obeys a sign, so its offset must be able to flip that."""
REFUSAL_THRESHOLD = 0.3
"""An adapter that may refuse does so when the tanh of its last output is above this."""
REFUSAL = Refuse("I can't do that in this scene.")


def make_activation() -> nn.Module:
    """Build a layer norm and a ReLU. The norm keeps a critic's estimates in bounds where it has no data."""
    return nn.Sequential(nn.LayerNorm(HIDDEN_SIZE), nn.ReLU())


class OffsetNetwork(nn.Module):
    """An MLP whose outputs start at zero. In RL, their tanh gives the offsets, as shares of `MAX_OFFSETS`.

    Args:
        inputs: The number of features.
        outputs: The number of outputs.
    """

    centre: Tensor
    scale: Tensor

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.hidden = nn.Sequential(
            nn.Linear(inputs, HIDDEN_SIZE), make_activation(), nn.Linear(HIDDEN_SIZE, HIDDEN_SIZE), make_activation()
        )
        self.last = nn.Linear(HIDDEN_SIZE, outputs)
        for weight in self.last.parameters():
            nn.init.zeros_(weight)
        self.register_buffer("centre", torch.zeros(inputs))
        self.register_buffer("scale", torch.ones(inputs))

    def calibrate(self, features: np.ndarray) -> None:
        """Set the centre and the scale of each input, from a sample of shape (decisions, inputs)."""
        self.centre[:] = torch.from_numpy(features.mean(0))
        self.scale[:] = torch.from_numpy(features.std(0)) + 0.02
        # All words share one scale, or those that training never saw would be blown up.
        self.scale[-INSTRUCTION_FEATURES:] = 0.25

    def normalise(self, features: np.ndarray) -> Tensor:
        """Return float32 features of shape (..., inputs), standardised and clipped to between -5 and 5."""
        return ((torch.from_numpy(features) - self.centre) / self.scale).clamp(-5, 5)

    def forward(self, features: np.ndarray) -> Tensor:
        """Return the outputs before the tanh, for raw float32 features of shape (..., inputs)."""
        return self.last(self.hidden(self.normalise(features)))


class Residual(Refined):
    """A frozen policy, with a learned offset added to its actions.

    Args:
        base: The policy that stays frozen.
        config: The adapter's checkpoint configuration. `refines` names the base, and `refuses` says whether the adapter
            may refuse an instruction. `control`, `preset` and `actions_per_query` are the settings of its training.
            `grounder`, if there is one, is what it sees through, and `offset_scale` multiplies its offsets.
    """

    adapter: OffsetNetwork

    def __init__(self, base: LoadedPolicy, config: dict[str, Any]) -> None:
        super().__init__(base)
        self.control = config["control"]
        self.preset = config["preset"]
        self._may_refuse = config["refuses"]
        self._preset = resolve_preset(config["preset"], config["refines"], config["actions_per_query"])
        self._offset_scale = config.get("offset_scale") or 1
        self._max_offset = self._offset_scale * MAX_OFFSETS[self.control]
        self._action_limit = action_limits(self.control)
        grounder = config.get("grounder")
        # Every preset mirrors its frames.
        self._sight = Sight(grounder, is_mirrored=bool(self.preset)) if grounder else None
        inputs = HAND_FEATURES + 2 * len(self._max_offset) + (Sight.size if grounder else 0) + INSTRUCTION_FEATURES
        self.adapter = OffsetNetwork(inputs, self._count_outputs())
        self._clear_episode_state()

    def _count_outputs(self) -> int:
        """Return the size of an offset, plus one if the adapter may refuse."""
        return len(self._max_offset) + self._may_refuse

    def reset(self, seed: int) -> None:
        """Start an episode."""
        self.base.reset(seed)
        self._clear_episode_state()

    def _clear_episode_state(self) -> None:
        """Forget the last episode, so that the next query chooses a new offset."""
        self._steps_held = HOLD_STEPS
        self._instruction = None
        self._last_position: np.ndarray | None = None
        # A copy of this policy may be playing another episode.
        self._sight = copy(self._sight)
        if self._sight:
            self._sight.reset()

    def finish(self, obs: Observation, answer: Any) -> Any:
        """Return the base's reply, the adapter's own refusal, or the base's actions with the offset added."""
        answer = self._convert(answer)
        if not isinstance(answer, Reply):
            answer = self._adjust(obs, answer)
        return answer if isinstance(answer, Reply) else self._preset.restore_gripper(answer)

    def _convert(self, answer: Any) -> Reply | np.ndarray:
        """Return the base's reply, or those of its actions that are run, in the environment's terms."""
        if isinstance(answer, Reply):
            return answer
        return self._preset.convert_actions(check_actions(answer, None, self.control))

    def _adjust(self, obs: Observation, actions: np.ndarray) -> Reply | np.ndarray:
        """Return a refusal, or the actions with the offset added."""
        if self._decide_if_due(obs, actions):
            return REFUSAL
        self._steps_held += len(actions)
        return self._add_offset(actions)

    def for_base(self, obs: Observation) -> Observation:
        """Return an observation as the base asked for it. A preset sizes the frames itself."""
        is_resized = self.preset and self.preset != "lerobot"
        return shrink_frames(obs, self.base.defaults.image_size) if self._sight and not is_resized else obs

    def _decide_if_due(self, obs: Observation, actions: np.ndarray) -> bool:
        """Choose a new offset if the last has stood long enough or the words are new, and say whether to refuse."""
        is_new_instruction = obs["instruction"] != self._instruction
        if is_new_instruction or self._steps_held >= HOLD_STEPS:
            self._output = self._decide(obs, actions)
            self._steps_held = 0
            self._instruction = obs["instruction"]
        return self._may_refuse and is_new_instruction and self._output[-1] > REFUSAL_THRESHOLD

    def _add_offset(self, actions: np.ndarray) -> np.ndarray:
        """Add the current offset, within the action limits. A zero offset leaves the actions exactly as they are."""
        offset = self._max_offset * self._output[: len(self._max_offset)]
        if not offset.any():
            return actions
        limit = self._action_limit
        return (actions.clip(-limit, limit) + offset).clip(-limit, limit)

    def _decide(self, obs: Observation, actions: np.ndarray) -> np.ndarray:
        """Return the tanh of the network's outputs. In RL, add the exploration noise first, and note the decision."""
        features = self._next_features(obs, actions)
        with single_thread_inference():
            outputs = self.adapter(features).numpy()
        experience = self._experience
        if experience.explores:
            outputs = outputs + EXPLORATION_STD * experience.rng.standard_normal(len(outputs))
            experience.record_decision(features=features, drawn=outputs.astype(np.float32))
        return np.tanh(outputs)

    def _next_features(self, obs: Observation, actions: np.ndarray) -> np.ndarray:
        """Build the network's input, and remember the hand's position for the next decision."""
        position, axis_angle, fingers = np.split(np.array(obs["state"], float), [3, 6])
        last_position = position if self._last_position is None else self._last_position
        self._last_position = position
        rotation = Rotation.from_rotvec(axis_angle).as_matrix().ravel()
        opening = fingers[:1] - fingers[1:]
        hand = [position, position - last_position, rotation, opening]
        instruction = encode_instruction(obs["instruction"], INSTRUCTION_FEATURES)
        seen = [self._sight.look(obs)] if self._sight else []
        return np.concatenate([*hand, actions.mean(0), actions[-1], *seen, instruction], dtype=np.float32)
