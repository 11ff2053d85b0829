"""A small network that adds an offset to any policy's actions, from the hand's state and those actions alone."""

from typing import Any

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor, nn

from vlashift.agents.experience import Experience
from vlashift.agents.loaded import LoadedPolicy
from vlashift.agents.presets import PRESETS, preset_for
from vlashift.agents.refined.base import Refined
from vlashift.core.actions import check_actions, make_action_space
from vlashift.core.networks import single_thread_inference
from vlashift.core.policy import HAND_MOTION, JOINT_VELOCITY, Observation
from vlashift.core.replies import Refuse, Reply
from vlashift.wrappers.encoding import encode_instruction

WIDTH, TEXT, BODY = 128, 64, 16
EXPLORATION = 0.26
"""The standard deviation of the noise on each output. At this, SAC's entropy is about 0, and so no pay for dawdling."""
HOLD = 12
"""An offset stands for at least this many steps."""
REACH = {HAND_MOTION: np.array([0.7, 0.7, 0.7, 0.25, 0.25, 0.25, 3]), JOINT_VELOCITY: np.array([0.5] * 7 + [3])}
"""The largest offsets. The gripper obeys a sign, so its offset must be able to turn that."""
REFUSAL = 0.3
"""A last output above this refuses the instruction."""


def activation() -> nn.Module:
    """The norm keeps a critic's guesses in bounds where it has no data."""
    return nn.Sequential(nn.LayerNorm(WIDTH), nn.ReLU())


class Offsets(nn.Module):
    """The offsets are the tanh of its outputs."""

    centre: Tensor
    scale: Tensor

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.hidden = nn.Sequential(nn.Linear(inputs, WIDTH), activation(), nn.Linear(WIDTH, WIDTH), activation())
        self.last = nn.Linear(WIDTH, outputs)
        for weight in self.last.parameters():
            nn.init.zeros_(weight)
        self.register_buffer("centre", torch.zeros(inputs))
        self.register_buffer("scale", torch.ones(inputs))

    def calibrate(self, features: np.ndarray) -> None:
        """Words keep one scale, or those that training never saw would be blown up."""
        self.centre[:], self.scale[:] = torch.from_numpy(features.mean(0)), torch.from_numpy(features.std(0)) + 0.02
        self.scale[-TEXT:] = 0.25

    def scaled(self, features: np.ndarray) -> Tensor:
        return ((torch.from_numpy(features) - self.centre) / self.scale).clamp(-5, 5)

    def forward(self, features: np.ndarray) -> Tensor:
        return self.last(self.hidden(self.scaled(features)))


class Residual(Refined):
    adapter: Offsets
    _experience: Experience | None
    _position: np.ndarray | None

    def __init__(self, base: LoadedPolicy, config: dict[str, Any]) -> None:
        super().__init__(base)
        self.control = config["control"]
        self.preset = config["preset"]
        self._refuses = config["refuses"]
        self._preset = preset_for(config["preset"], config["refines"], config["actions_per_query"])
        self._reach = REACH[self.control]
        self.adapter = Offsets(BODY + 2 * len(self._reach) + TEXT, len(self._reach) + self._refuses)
        self._limit, self._experience = make_action_space(self.control, 1).high, None
        self._begin()

    def prepare_episode(self, weights: dict[str, np.ndarray], experience: Experience) -> None:
        super().prepare_episode(weights, experience)
        self._experience = experience

    def reset(self, seed: int) -> None:
        self.base.reset(seed)
        self._begin()

    def _begin(self) -> None:
        self._held, self._instruction, self._position = HOLD, None, None

    def act(self, obs: Observation) -> Any:
        answer = self.base.act(obs)
        if isinstance(answer, Reply):
            return answer
        actions = self._preset.actions(check_actions(answer, None, self.control))
        is_new = obs["instruction"] != self._instruction
        if is_new or self._held >= HOLD:
            self._held, self._instruction, self._output = 0, obs["instruction"], self._decide(obs, actions)
            if self._refuses and is_new and self._output[-1] > REFUSAL:
                return Refuse("I can't do that in this scene.")
        self._held += len(actions)
        if (offset := self._reach * self._output[: len(self._reach)]).any():
            actions = (actions.clip(-self._limit, self._limit) + offset).clip(-self._limit, self._limit)
        if self.preset and PRESETS[self.preset].opens_at_one:
            # The offset is in the environment's terms, and the answer goes back into the base's.
            actions[:, -1] = (1 - actions[:, -1]) / 2
        return actions

    def _decide(self, obs: Observation, actions: np.ndarray) -> np.ndarray:
        position, turn, fingers = np.split(np.array(obs["state"], float), [3, 6])
        moved, self._position = position - (position if self._position is None else self._position), position
        body = position, moved, Rotation.from_rotvec(turn).as_matrix().ravel(), fingers[:1] - fingers[1:]
        features = np.concatenate(
            [*body, actions.mean(0), actions[-1], encode_instruction(obs["instruction"], TEXT)], dtype=np.float32
        )
        with single_thread_inference():
            drawn = self.adapter(features).numpy()
        if experience := self._experience:
            drawn = drawn + EXPLORATION * experience.noise(len(drawn)) * experience.explores
            experience.note(features=features, drawn=drawn.astype(np.float32), explored=experience.explores)
        return np.tanh(drawn)
