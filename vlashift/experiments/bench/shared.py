"""The task, the actions and the episodes that several measurements use."""

from collections.abc import Iterable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from vlashift import registry
from vlashift.agents.expert import Expert
from vlashift.core.policy import HOLD_STILL
from vlashift.envs.env import ManipulationEnv
from vlashift.envs.mujoco.simulator import SETTLING_STEPS
from vlashift.experiments.datasets.expert_episodes import play_expert_episode
from vlashift.experiments.datasets.files import Demonstration

PUT_TASK = "libero_goal/put_the_bowl_on_the_plate"

_CLOSE_AFTER = 0.65
"""The share of its steps after which `reach_and_grasp` closes the fingers."""
_LIFT_AFTER = 0.85
"""The share of its steps after which `reach_and_grasp` lifts the hand."""
_FULL_SPEED_DISTANCE = 0.03
"""The distance from its target, in metres along an axis, beyond which the hand moves at full speed."""


def record_expert_actions(env: gym.Env, seed: int) -> tuple[np.ndarray, bool]:
    """Let the expert play one episode, and record its actions.

    Args:
        env: The environment, which this resets.
        seed: The episode's seed.

    Returns:
        The actions, of shape (steps, 7), and whether they succeeded.
    """
    expert = Expert()
    expert.bind(env)
    expert.reset(seed)
    obs, info = env.reset(seed=seed)
    actions = []
    is_over = False
    while not is_over:
        action = expert.act(obs)
        actions.append(action)
        obs, _, terminated, truncated, info = env.step(action)
        is_over = terminated or truncated
    return np.array(actions), info["is_success"]


def successful_episodes(env: gym.Env, condition: str, seeds: Iterable[int]) -> Iterator[Demonstration]:
    """Let the expert play each seed with no noise, and yield the episodes in which it succeeds.

    Args:
        env: The environment, with its shifts already applied.
        condition: Those shifts.
        seeds: The seeds to try, in order.
    """
    for seed in seeds:
        episode = play_expert_episode(env, registry.parse_condition(condition), seed, noise=0)
        if episode:
            yield episode


def reset_stock_env(stock: Any, seed: int, state: np.ndarray) -> dict[str, Any]:
    """Begin an episode of stock LIBERO, as OpenVLA's, openpi's and LeRobot's evaluations do.

    Args:
        stock: LIBERO's own environment.
        seed: The episode's seed.
        state: One of the task's stored start states.

    Returns:
        LIBERO's observation, once the objects have come to rest.
    """
    stock.seed(seed)
    stock.reset()
    stock.set_init_state(state)
    observations = [stock.step(HOLD_STILL)[0] for _ in range(SETTLING_STEPS)]
    return observations[-1]


def reach_and_grasp(env: ManipulationEnv, steps: int, seed: int) -> Iterator[np.ndarray]:
    """Yield actions for any task: reach for its first object with a twisting wrist, close the fingers, and lift.

    Args:
        env: The unwrapped environment. Each action follows from its scene, so step it before taking the next.
        steps: The number of actions.
        seed: The seed of the wrist's twist.
    """
    rng = np.random.default_rng(seed)
    object_name = env.task.owner(env.task.goals[0].object)
    mean_twist = rng.uniform(-0.15, 0.15, 3)
    for step in range(steps):
        progress = step / steps
        box = env.scene.box(object_name)
        height_above_top = 0.1 if progress > _LIFT_AFTER else -0.01
        target = np.append(box.centre[:2], box.high[2] + height_above_top)
        move = ((target - env.scene.position("hand")) / _FULL_SPEED_DISTANCE).clip(-1, 1)
        twist = mean_twist + rng.uniform(-0.1, 0.1, 3)
        grip = 1 if progress > _CLOSE_AFTER else -1
        yield np.concatenate([move, twist, [grip]])
