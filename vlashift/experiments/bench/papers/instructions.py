"""Measures whether a policy heeds its instruction: in what it does, and in its hidden states (AbsVLA's Table III).

This is the last part of `vlashift bench absvla`. `count` is the number of episodes, or of frames, for each task.
"""

from collections.abc import Iterator
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd

from vlashift import registry
from vlashift.agents.learned.loading import build_model
from vlashift.agents.learned.policies import RawPolicy
from vlashift.agents.loaded import LoadedPolicy
from vlashift.agents.loading import load_policy
from vlashift.core.policy import STOCK_TEXTURES, Observation
from vlashift.core.scene import Scene
from vlashift.envs import catalog
from vlashift.experiments.results import statistics
from vlashift.experiments.suites import HEADLINE_TASKS
from vlashift.experiments.training.recipe import SMALL_VLM

ON_THE_CABINET = ("libero_goal/4", "put the wine bottle on top of the cabinet")
"""The shipped policies' task, and the other instruction that is compared with its own."""
BOOKS = ("libero_90/86", "pick up the book on the right and place it on the cabinet shelf")
"""The untuned VLM's task, and the other instruction that is compared with its own."""
MAX_VLM_FRAMES = 5


def measure(episodes: int, out: Path, assets: str | None) -> Iterator[str]:
    """Yield how often `absvla-0.1` follows another task's instruction, and then Table III.

    Args:
        episodes: The count.
        out: Unused.
        assets: A folder that holds LIBERO's assets.
    """
    yield _measure_swapped_instructions(episodes, assets)

    columns = {}
    for name in ("raw", "absvla-0.1"):
        columns[name] = compare_hidden_states(load_policy(name).source, *ON_THE_CABINET, episodes, assets)
    if find_spec("peft"):
        untuned = RawPolicy(build_model({"model": "vlm", "base": SMALL_VLM}).eval(), 1)
        columns["untuned VLM, books"] = compare_hidden_states(untuned, *BOOKS, min(episodes, MAX_VLM_FRAMES), assets)
    yield f"\nTable III: hidden states for one frame under two instructions\n{pd.DataFrame(columns).to_string()}"


def _measure_swapped_instructions(episodes: int, assets: str | None) -> str:
    """Return a sentence on which task `absvla-0.1` does when it is given another task's instruction."""
    policy = load_policy("absvla-0.1")
    outcomes = []
    for task in HEADLINE_TASKS:
        env = registry.make(
            task,
            "layout+instruction:swapped",
            assets,
            cameras=["front"],
            renderer="fast",
            textures=STOCK_TEXTURES,
            chunk=None,
        )
        with closing(env):
            outcomes += [_play_swapped_episode(policy, env, seed) for seed in range(episodes)]
    given, own = map(statistics.format_count, zip(*outcomes, strict=True))
    return f"Given another task's instruction, absvla does that task in {given}, and the scene's own in {own}."


def _play_swapped_episode(policy: LoadedPolicy, env: gym.Env, seed: int) -> tuple[bool, bool]:
    """Return whether the policy meets the goal of its instruction, and whether it meets the scene's own first."""
    obs, _ = env.reset(seed=seed)
    scene: Scene = env.unwrapped.get_wrapper_attr("scene")
    # The tasks of libero_goal are named after their instructions.
    (given_goal,) = catalog.load_task(f"libero_goal/{obs['instruction'].replace(' ', '_')}").goals
    policy.reset(seed)
    is_over = False
    while not is_over and not scene.holds(given_goal):
        obs, _, is_own_goal_met, truncated, _ = env.step(policy.act(obs))
        is_over = is_own_goal_met or truncated
    return scene.holds(given_goal), scene.is_success()


def compare_hidden_states(
    policy: RawPolicy, task: str, other_instruction: str, frames: int, assets: str | None
) -> dict[str, int | str]:
    """Return a column of Table III, from the first frames of several layouts under two instructions."""
    rows = []
    with closing(
        registry.make(task, "layout", assets, cameras=["front"], renderer="fast", textures=STOCK_TEXTURES)
    ) as env:
        for seed in range(frames):
            obs, _ = env.reset(seed=seed)
            policy.reset(0)
            own_states = _hidden_states(policy, obs)
            other_states = _hidden_states(policy, obs | {"instruction": other_instruction})
            rows.append(_similarities(own_states, other_states))
    column: dict[str, int | str] = {"frames": frames}
    for name, values in pd.DataFrame(rows).items():
        column[name] = statistics.unbounded_mean(values).text(".3f")
    return column


def _hidden_states(policy: RawPolicy, obs: Observation) -> np.ndarray:
    """Return the model's hidden states for one observation, a row for each token."""
    prediction = policy.predict(obs)
    assert prediction is not None, "The policy could not read the instruction."
    return prediction.hidden_states


def _similarities(first: np.ndarray, second: np.ndarray) -> dict[str, float]:
    """Compare two sets of hidden states of shape (tokens, width), both pooled over tokens and token by token."""
    first_pooled = _normalise(first.mean(axis=0))
    second_pooled = _normalise(second.mean(axis=0))
    token_cosines = (first * second).sum(axis=1) / np.linalg.norm(first, axis=1) / np.linalg.norm(second, axis=1)
    return {
        "cosine": float(first_pooled @ second_pooled),
        "Pearson": np.corrcoef(first_pooled, second_pooled)[0, 1],
        "normalised L2": float(np.linalg.norm(first_pooled - second_pooled) / 2),
        "token mean": token_cosines.mean(),
        "token min": token_cosines.min(),
        "token max": token_cosines.max(),
    }


def _normalise(vector: np.ndarray) -> np.ndarray:
    """Scale a vector to unit length."""
    return vector / np.linalg.norm(vector)
