"""Stable-Baselines3's SAC and PPO, learning a residual from the episodes that workers played."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor, nn

from vlashift.agents.experience import Experience
from vlashift.agents.refined.residual import EXPLORATION_STD, HIDDEN_SIZE, Residual, make_activation
from vlashift.core.errors import require_extra
from vlashift.experiments.refinement.anchor import Anchor

with require_extra("refine"):
    from stable_baselines3 import PPO, SAC
    from stable_baselines3.common.buffers import RolloutBuffer
    from stable_baselines3.common.logger import Logger

DISCOUNT = 0.85
"""The discount for each decision. Milestones lie close together, and with a longer horizon, waiting would cost next to
nothing."""
ENTROPY_WEIGHT = 0.06
"""The weight of the entropy in SAC's objective."""
FIRST_UPDATE = 300
"""SAC begins to learn once it has stored this many decisions."""
GRADIENT_STEPS_PER_DECISION = 2
"""SAC takes this many steps for each new decision."""
GAE_LAMBDA = 0.9
"""The lambda of PPO's generalised advantage estimate."""

Groups = Sequence[Sequence[Experience]]


class Trajectory(NamedTuple):
    """An episode's decisions, as SB3 learns from them.

    Attributes:
        observations: For each decision, the scaled features and then the scaled return so far.
        actions: For each decision, the sampled outputs, before their tanh.
        rewards: The reward of each decision. A truncated episode's last has none, and its value stands for the rest.
        is_truncated: Whether the episode was cut short.
    """

    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    is_truncated: bool


class _SpacesOnlyEnv(gym.Env):
    """An environment that tells SB3 the spaces, and is never stepped."""

    def __init__(self, observation_size: int, action_size: int) -> None:
        self.observation_space = gym.spaces.Box(-5, 5, (observation_size,))
        self.action_space = gym.spaces.Box(-1, 1, (action_size,))


class _HideReturn(nn.Module):
    """The actor's feature extractor, which sets the return so far to zero."""

    def forward(self, observations: Tensor) -> Tensor:
        """Replace the last column, the return so far, by zeros."""
        return nn.functional.pad(observations[:, :-1], (0, 1))


class _ResidualLearner:
    """Trains an SB3 actor, and copies its weights into the policy's adapter after each update.

    The critic also sees the return so far, which is privileged. Without it, a milestone would seem to pay again.

    Args:
        policy: The policy whose adapter is trained.
        algorithm: The SB3 class.
        policy_kwargs: The algorithm's own options for its networks.
        **options: Further arguments of the SB3 class.

    Attributes:
        groups: The number of groups that are played for each update.
        group_size: The number of episodes in a group.
        parts: Everything whose `state_dict` a resumed run needs.
    """

    groups: int
    group_size = 1
    parts: list[Any]
    _anchor: Anchor

    def __init__(self, policy: Residual, algorithm: Any, policy_kwargs: dict[str, Any], **options: Any) -> None:
        self._adapter = policy.adapter
        architecture = {
            "net_arch": [HIDDEN_SIZE, HIDDEN_SIZE],
            "activation_fn": make_activation,
            "share_features_extractor": False,
        }
        env = _SpacesOnlyEnv(len(self._adapter.centre) + 1, self._adapter.last.out_features)
        self._sb3 = algorithm(
            "MlpPolicy", env, gamma=DISCOUNT, device="cpu", policy_kwargs=policy_kwargs | architecture, **options
        )
        self._sb3.set_logger(Logger(None, []))

    def _trajectories(self, groups: Groups) -> list[Trajectory]:
        """Return the trajectories that have a reward to learn from, and give the anchor its own.

        The first episodes also set the features' scale.
        """
        episodes = [episode for group in groups for episode in group if episode.decisions]
        if episodes and not self._adapter.centre.any():
            self._adapter.calibrate(np.concatenate([episode.column("features") for episode in episodes]))
        trajectories = [self._to_trajectory(episode) for episode in episodes]
        for episode, trajectory in zip(episodes, trajectories, strict=True):
            if episode.needs_no_help:
                self._anchor.add(trajectory.observations)
        return [trajectory for trajectory in trajectories if len(trajectory.rewards)]

    def _to_trajectory(self, episode: Experience) -> Trajectory:
        """Turn an episode's decisions into arrays to learn from."""
        scaled_returns = 4 * episode.column("earned").astype(np.float32) - 2
        observations = np.column_stack([self._adapter.normalise(episode.column("features")).numpy(), scaled_returns])
        rewards = np.array(episode.rewards[:-1] if episode.is_truncated else episode.rewards)
        return Trajectory(observations, episode.column("drawn"), rewards, episode.is_truncated)

    def _copy_to_adapter(self, hidden_layers: nn.Module, output_layer: nn.Module) -> None:
        """Copy the actor's weights, without those of the last input, which is the hidden return."""
        weights = hidden_layers.state_dict()
        self._adapter.hidden.load_state_dict(weights | {"0.weight": weights["0.weight"][:, :-1]})
        self._adapter.last.load_state_dict(output_layer.state_dict())


class _ReplayBufferState:
    """Saves and loads a replay buffer as tensors, because SB3 would store it as a pickle."""

    def __init__(self, buffer: Any) -> None:
        self._buffer = buffer
        self._arrays = {name: value for name, value in vars(buffer).items() if isinstance(value, np.ndarray)}

    def state_dict(self) -> dict[str, Any]:
        """Return the filled part of each array as a tensor, and where the buffer writes next."""
        filled = {name: torch.tensor(array[: self._buffer.size()]) for name, array in self._arrays.items()}
        return filled | {"place": (self._buffer.pos, self._buffer.full)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Refill the buffer from what `state_dict` returned."""
        self._buffer.pos, self._buffer.full = state["place"]
        for name, array in self._arrays.items():
            array[: self._buffer.size()] = state[name].numpy()


class Sac(_ResidualLearner):
    """The learner that trains a residual with soft actor-critic.

    Args:
        policy: The policy whose adapter is trained in place.
    """

    groups = 4

    def __init__(self, policy: Residual) -> None:
        super().__init__(policy, SAC, {}, buffer_size=50_000, tau=0.01, n_steps=3, ent_coef=ENTROPY_WEIGHT)
        actor = self._sb3.actor
        actor.features_extractor = _HideReturn()
        # The offsets and their values all start at zero.
        critics = (*self._sb3.critic.q_networks, *self._sb3.critic_target.q_networks)
        for weight in (*actor.mu.parameters(), actor.log_std.weight, *(critic[-1].weight for critic in critics)):
            nn.init.zeros_(weight)
        # The standard deviation stays that of the exploration, so the entropy only draws offsets towards zero.
        nn.init.constant_(actor.log_std.bias, np.log(EXPLORATION_STD))
        actor.log_std.requires_grad_(False)

        buffer_state = _ReplayBufferState(self._sb3.replay_buffer)
        self._anchor = Anchor(actor.optimizer, self._action_means)
        optimizers = [actor.optimizer, self._sb3.critic.optimizer]
        self.parts = [self._adapter, self._sb3.policy, *optimizers, buffer_state, self._anchor]

    def update(self, groups: Groups) -> dict[str, float]:
        """Store the episodes and learn from all so far. If it learned, return `kl`, how far the actor moved."""
        trajectories = self._trajectories(groups)
        for trajectory in trajectories:
            self._store(trajectory)
        if self._sb3.replay_buffer.size() < FIRST_UPDATE or not trajectories:
            return {}

        observations = torch.from_numpy(np.concatenate([trajectory.observations for trajectory in trajectories]))
        means_before = self._action_means(observations).detach()
        self._sb3.train(GRADIENT_STEPS_PER_DECISION * len(observations), batch_size=128)
        self._copy_to_adapter(self._sb3.actor.latent_pi, self._sb3.actor.mu)
        standardised_change = (self._action_means(observations).detach() - means_before) / EXPLORATION_STD
        return {"kl": float(standardised_change.square().sum(1).mean() / 2)}

    def _store(self, trajectory: Trajectory) -> None:
        """Add a trajectory's transitions to the replay buffer."""
        observations, actions, rewards, is_truncated = trajectory
        for step, reward in enumerate(rewards):
            next_observation = observations[min(step + 1, len(observations) - 1)]
            is_last = step == len(rewards) - 1
            info = {"TimeLimit.truncated": is_last and is_truncated}
            self._sb3.replay_buffer.add(
                observations[step], next_observation, np.tanh(actions[step]), reward, np.array(is_last), [info]
            )

    def _action_means(self, observations: Tensor) -> Tensor:
        """Return the actor's mean outputs, before the tanh."""
        return self._sb3.actor.get_action_dist_params(observations)[0]


class Ppo(_ResidualLearner):
    """The learner that trains a residual with proximal policy optimisation.

    Args:
        policy: The policy whose adapter is trained in place.
    """

    groups = 12

    def __init__(self, policy: Residual) -> None:
        super().__init__(policy, PPO, {"log_std_init": float(np.log(EXPLORATION_STD))}, target_kl=0.05)
        self._network = self._sb3.policy
        self._network.pi_features_extractor = _HideReturn()
        self._network.log_std.requires_grad_(False)
        nn.init.zeros_(self._network.action_net.weight)
        self._anchor = Anchor(self._network.optimizer, lambda batch: self._network.get_distribution(batch).mode())
        self.parts = [self._adapter, self._network, self._network.optimizer, self._anchor]

    def update(self, groups: Groups) -> dict[str, float]:
        """Learn from these episodes alone. If there was enough to learn from, return `kl`, how far the actor moved."""
        trajectories = self._trajectories(groups)
        size = sum(len(trajectory.rewards) for trajectory in trajectories)
        if size < 2:
            return {}

        buffer = RolloutBuffer(
            size, self._sb3.observation_space, self._sb3.action_space, "cpu", gae_lambda=GAE_LAMBDA, gamma=DISCOUNT
        )
        for trajectory in trajectories:
            self._store(trajectory, buffer)
        buffer.compute_returns_and_advantage(torch.zeros(1), dones=np.ones(1))
        self._sb3.rollout_buffer = buffer
        self._sb3.batch_size = math.ceil(size / 2)
        self._sb3.train()
        self._copy_to_adapter(self._network.mlp_extractor.policy_net, self._network.action_net)
        return {"kl": float(self._sb3.logger.name_to_value["train/approx_kl"])}

    def _store(self, trajectory: Trajectory, buffer: RolloutBuffer) -> None:
        """Add a trajectory's steps to a rollout buffer, with the last value added to a truncated one's last reward."""
        observations, actions, rewards, is_truncated = trajectory
        with torch.no_grad():
            values, log_probabilities, _ = self._network.evaluate_actions(
                torch.from_numpy(observations), torch.from_numpy(actions)
            )
        if is_truncated:
            rewards[-1] += DISCOUNT * float(values[-1])
        for step, reward in enumerate(rewards):
            is_first = np.array(step == 0)
            buffer.add(observations[step], actions[step], reward, is_first, values[step], log_probabilities[step])
