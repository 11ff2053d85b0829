"""The expert, until a shift is too strong for it."""

import os

import numpy as np

from vlashift.agents.expert import Expert


class Brittle(Expert):
    """It gives up under `light` from 0.42 on. It raises after $BRITTLE_STOPS_AFTER episodes."""

    episodes = 0

    def bind(self, env):
        super().bind(env)
        self.is_dazzled = False
        while hasattr(env, "env"):
            self.is_dazzled |= env.name == "light" and env.severity > 0.42
            env = env.env

    def reset(self, seed):
        super().reset(seed)
        self.episodes += 1
        if self.episodes > float(os.environ.get("BRITTLE_STOPS_AFTER", "inf")):
            raise RuntimeError("the server has gone")

    def act(self, obs):
        return np.zeros((100, 7)) if self.is_dazzled else super().act(obs)
