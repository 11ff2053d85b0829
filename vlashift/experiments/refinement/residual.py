"""Stable-Baselines3's SAC and PPO, learning a residual from the episodes that workers played."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor, nn

from vlashift.agents.experience import Experience
from vlashift.agents.refined.residual import EXPLORATION, WIDTH, Residual, activation
from vlashift.core.errors import require_extra

with require_extra("refine"):
    from stable_baselines3 import PPO, SAC
    from stable_baselines3.common.buffers import RolloutBuffer
    from stable_baselines3.common.logger import Logger

DISCOUNT = 0.85
"""For each decision. Milestones lie close together, and with a longer view, waiting would cost next to nothing."""
ENTROPY = 0.06
"""SAC's weight on it."""
FIRST_UPDATE = 300
"""SAC waits for this many decisions."""

Groups = Sequence[Sequence[Experience]]


class Trajectory(NamedTuple):
    """An episode's decisions. If it was truncated, the last has no reward, and its value stands for the rest."""

    seen: np.ndarray
    drawn: np.ndarray
    rewards: np.ndarray
    is_truncated: bool


class _Spaces(gym.Env):
    def __init__(self, inputs: int, outputs: int) -> None:
        self.observation_space, self.action_space = gym.spaces.Box(-5, 5, (inputs,)), gym.spaces.Box(-1, 1, (outputs,))


class _WithoutReturn(nn.Module):
    def forward(self, seen: Tensor) -> Tensor:
        return nn.functional.pad(seen[:, :-1], (0, 1))


class _Learner:
    """The critic also sees the return so far, which is privileged. Else a milestone would seem to pay again."""

    group_size = 1
    learns_off_policy: bool

    def __init__(self, policy: Residual, algorithm: Any, network: dict[str, Any], **options: Any) -> None:
        self._offsets = offsets = policy.adapter
        network |= {"net_arch": [WIDTH, WIDTH], "activation_fn": activation, "share_features_extractor": False}
        spaces = _Spaces(len(offsets.centre) + 1, offsets.last.out_features)
        self._sb3 = algorithm("MlpPolicy", spaces, gamma=DISCOUNT, device="cpu", policy_kwargs=network, **options)
        self._sb3.set_logger(Logger(None, []))

    def _trails(self, groups: Groups) -> list[Trajectory]:
        trails = []
        episodes = [it for group in groups for it in group if it.decisions]
        if episodes and not self._offsets.centre.any():
            self._offsets.calibrate(np.concatenate([it.column("features") for it in episodes]))
        for it in episodes:
            earned = 4 * it.column("earned").astype(np.float32) - 2
            seen = np.column_stack([self._offsets.scaled(it.column("features")).numpy(), earned])
            rewards = np.array(it.rewards[: len(seen) - it.is_truncated])
            first = 0 if self.learns_off_policy else int((~it.column("explored")).sum())
            trails.append(Trajectory(seen[first:], it.column("drawn")[first:], rewards[first:], it.is_truncated))
        return [it for it in trails if len(it.rewards)]

    def _publish(self, hidden: nn.Module, last: nn.Module) -> None:
        weights = hidden.state_dict()
        self._offsets.hidden.load_state_dict(weights | {"0.weight": weights["0.weight"][:, :-1]})
        self._offsets.last.load_state_dict(last.state_dict())


class Sac(_Learner):
    groups, learns_off_policy = 4, True

    def __init__(self, policy: Residual) -> None:
        options = {"buffer_size": 50_000, "tau": 0.01, "n_steps": 3, "ent_coef": ENTROPY}
        super().__init__(policy, SAC, {}, **options)
        actor = self._sb3.actor
        actor.features_extractor = _WithoutReturn()
        critics = (*self._sb3.critic.q_networks, *self._sb3.critic_target.q_networks)
        for weight in (*actor.mu.parameters(), actor.log_std.weight, *(it[-1].weight for it in critics)):
            nn.init.zeros_(weight)
        nn.init.constant_(actor.log_std.bias, np.log(EXPLORATION))
        # The spread stays that of the exploration, so the entropy only draws offsets towards zero.
        actor.log_std.requires_grad_(False)
        memory = _Memory(self._sb3.replay_buffer)
        self.parts = [self._offsets, self._sb3.policy, actor.optimizer, self._sb3.critic.optimizer, memory]

    def update(self, groups: Groups) -> dict[str, float]:
        buffer, trails = self._sb3.replay_buffer, self._trails(groups)
        for seen, drawn, rewards, is_truncated in trails:
            for at, reward in enumerate(rewards):
                after, is_last = seen[min(at + 1, len(seen) - 1)], at == len(rewards) - 1
                info = {"TimeLimit.truncated": is_last and is_truncated}
                buffer.add(seen[at], after, np.tanh(drawn[at]), reward, np.array(is_last), [info])
        if buffer.size() < FIRST_UPDATE or not trails:
            return {}
        latest = torch.from_numpy(np.concatenate([it.seen for it in trails]))
        before = self._sb3.actor.get_action_dist_params(latest)[0].detach()
        self._sb3.train(2 * len(latest), batch_size=128)
        self._publish(self._sb3.actor.latent_pi, self._sb3.actor.mu)
        moved = (self._sb3.actor.get_action_dist_params(latest)[0].detach() - before) / EXPLORATION
        return {"kl": float(moved.square().sum(1).mean() / 2)}


class _Memory:
    """A replay buffer as tensors: SB3 would store it as a pickle."""

    def __init__(self, buffer: Any) -> None:
        self._buffer = buffer
        self._arrays = {name: it for name, it in vars(buffer).items() if isinstance(it, np.ndarray)}

    def state_dict(self) -> dict[str, Any]:
        filled = {name: torch.tensor(it[: self._buffer.size()]) for name, it in self._arrays.items()}
        return filled | {"place": (self._buffer.pos, self._buffer.full)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._buffer.pos, self._buffer.full = state["place"]
        for name, array in self._arrays.items():
            array[: self._buffer.size()] = state[name].numpy()


class Ppo(_Learner):
    groups, learns_off_policy = 12, False

    def __init__(self, policy: Residual) -> None:
        network = {"log_std_init": float(np.log(EXPLORATION))}
        super().__init__(policy, PPO, network, target_kl=0.05)
        self._network = self._sb3.policy
        self._network.pi_features_extractor = _WithoutReturn()
        self._network.log_std.requires_grad_(False)
        nn.init.zeros_(self._network.action_net.weight)
        self.parts = [self._offsets, self._network, self._network.optimizer]

    def update(self, groups: Groups) -> dict[str, float]:
        trails = self._trails(groups)
        if (size := sum(len(it.rewards) for it in trails)) < 2:
            return {}
        buffer = RolloutBuffer(size, self._sb3.observation_space, self._sb3.action_space, "cpu", 0.9, DISCOUNT)
        for seen, drawn, rewards, is_truncated in trails:
            with torch.no_grad():
                values, log_probabilities, _ = self._network.evaluate_actions(*map(torch.from_numpy, (seen, drawn)))
            rewards[-1] += DISCOUNT * float(values[-1]) * is_truncated
            for at, reward in enumerate(rewards):
                buffer.add(seen[at], drawn[at], reward, np.array(at == 0), values[at], log_probabilities[at])
        buffer.compute_returns_and_advantage(torch.zeros(1), dones=np.ones(1))
        self._sb3.rollout_buffer, self._sb3.batch_size = buffer, -(-size // 2)
        self._sb3.train()
        self._publish(self._network.mlp_extractor.policy_net, self._network.action_net)
        return {"kl": float(self._sb3.logger.name_to_value["train/approx_kl"])}
