"""A user's own policies, which know nothing of vlashift and at first go nowhere."""

import numpy as np
import torch


class Mine:
    cameras = ()
    chunk_length = 4

    def __init__(self):
        torch.manual_seed(0)
        self.model = torch.nn.Sequential(torch.nn.Linear(3, 32), torch.nn.Tanh(), torch.nn.Linear(32, 4 * 7))
        for weight in self.model[-1].parameters():
            torch.nn.init.zeros_(weight)

    def chunks(self, observations):
        positions = np.array([obs["state"][:3] for obs in observations]) - (0, 0, 0.9)
        return self.model(10 * torch.from_numpy(positions).float()).view(-1, 4, 7)

    def act(self, obs):
        return self.chunks([obs])[0].detach()

    def loss(self, observations, actions, known):
        return (self.chunks(observations) - torch.from_numpy(actions))[known].abs().mean()


class Gaussian(Mine):
    def sample(self, obs, rng):
        actions = self.act(obs).numpy() + rng.normal(0, 0.3, 7)
        return actions, {"state": obs["state"], "mean": actions.mean(0)}

    def log_probabilities(self, decisions):
        drawn = torch.from_numpy(np.array([decision["mean"] for decision in decisions]))
        return torch.distributions.Normal(self.chunks(decisions).mean(1), 0.3).log_prob(drawn).sum(1)


class Flow:
    """Follows a flow that shrinks its starting noise."""

    cameras = ()

    def reset(self, seed):
        self.rng = np.random.default_rng(seed)

    def act(self, obs):
        return self.act_steered(obs, np.zeros(7))

    def act_steered(self, obs, offset):
        actions = self.rng.standard_normal((4, 7)) + offset
        for _ in range(8):
            actions -= 0.25 * actions
        return actions
