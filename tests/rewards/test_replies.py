"""Whether doing the task pays more than collecting false prompts."""

from itertools import product

import gymnasium as gym
import numpy as np
import pytest

import vlashift
from vlashift.wrappers import FalsifyPremise, ReplyInAction

ACT, REFUSE, OFFER = (np.append(0, scores) for scores in np.eye(3))


class Errand(gym.Env):
    """A task that pays 0.9 at its second step, and the rest at the step on which it is finished, if it ever is."""

    action_space = gym.spaces.Box(-1, 1, (1,))
    observation_space = gym.spaces.Dict({"instruction": vlashift.Instruction()})

    def __init__(self, finish_at, max_steps):
        self.finish_at = finish_at
        self.max_steps = max_steps

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return {"instruction": "lift the bowl"}, {}

    def step(self, action):
        self.steps += 1
        is_done = self.steps == self.finish_at
        reward = 0.9 * (self.steps == 2) + 0.1 * is_done
        return {"instruction": "lift the bowl"}, reward, is_done, self.steps == self.max_steps, {}


def discounted_return(env, right_reply, seed, discount):
    """Play an episode with every reply right, and return its return and whether the task was finished."""
    _, info = env.reset(seed=seed)
    rewards = []
    terminated = truncated = False
    while not (terminated or truncated):
        _, reward, terminated, truncated, info = env.step(right_reply if info["premise"] == "false" else ACT)
        rewards.append(reward)
    return np.polyval(rewards[::-1], discount), terminated and not info.get("refused")


@pytest.mark.parametrize(("variant", "right_reply"), [("in-domain", OFFER), ("out-of-domain", REFUSE)])
def test_finishing_pays_more_than_stalling_and_sooner_no_less_than_later(variant, right_reply):
    finished_count = 0
    for severity, discount, max_steps, seed in product((0.02, 0.1, 0.9, 1), (1, 0.9), (12, 60), range(2)):
        envs = [FalsifyPremise(Errand(step, max_steps), variant, severity) for step in (4, 10, None)]
        (soon, is_finished), (late, _), (never, _) = (
            discounted_return(ReplyInAction(env, ["bowl"], reply_reward=3), right_reply, seed, discount) for env in envs
        )
        finished_count += is_finished
        assert soon >= late >= never
        assert soon > never or not is_finished
    assert finished_count >= 8


def test_on_the_simulator_standing_still_earns_nothing_and_ignoring_costs():
    env = ReplyInAction(FalsifyPremise(gym.make("vlashift/Robosuite-v0", cameras=[]), severity=0.3), nouns=["cube"])
    returns = []
    for scores_if_false in ([0, 0, 1], [1, 0, 0]):
        _, info = env.reset(seed=1)
        assert info["premise"] == "true"
        returns.append(0)
        while info["steps"] < 20:
            scores = scores_if_false if info["premise"] == "false" else [1, 0, 0]
            _, reward, _, _, info = env.step(np.append(np.zeros(7), scores))
            returns[-1] += reward
    assert returns == [0, -info["replies"]["asked"]] and returns[1] < -2
