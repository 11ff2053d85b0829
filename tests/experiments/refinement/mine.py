"""A user's own torch policy, which knows nothing of vlashift and at first holds still."""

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
