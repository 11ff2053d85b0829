"""The actions that are timed, and how a ratio is written."""

import gymnasium as gym
import numpy as np

from vlashift.experiments.bench.shared import record_expert_actions

IMAGE_SIZE = 256
LONG_CHUNK = 8
RANDOM_STEPS = 32


def record_workloads(env: gym.Env) -> dict[str, np.ndarray]:
    """Return the expert's actions for seed 0 and some random ones, each a whole number of long chunks."""
    actions, _ = record_expert_actions(env, seed=0)
    whole_chunks = len(actions) // LONG_CHUNK
    return {
        "pick and place": actions[: whole_chunks * LONG_CHUNK],
        "random actions": np.random.default_rng(0).uniform(-1, 1, (RANDOM_STEPS, actions.shape[1])),
    }


def format_ratios(ratios: np.ndarray) -> str:
    """Write the median of some rounds' ratios, with their range."""
    return f"{np.median(ratios):.2f} ({np.min(ratios):.2f} to {np.max(ratios):.2f})"
