"""Trains Stable-Baselines3's PPO on milestones, with no base policy. Run `python plain_sb3.py STEPS`."""

import sys

import gymnasium as gym
from stable_baselines3 import PPO

import vlashift
from vlashift.wrappers import FlattenState

env = FlattenState(gym.make("vlashift/Robosuite-v0", task="robosuite/Lift", cameras=[], max_steps=100))
model = PPO("MlpPolicy", env, n_steps=512, seed=0, device="cpu", verbose=1)
model.learn(total_timesteps=int(sys.argv[1]))
model.save("lift.zip")
print(vlashift.evaluate("sb3:lift.zip", "robosuite/Lift", episodes=5, max_steps=100, renderer="fast"))
