"""What the measurements share."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from vlashift.agents.expert import Expert
from vlashift.core.policy import STAY
from vlashift.envs.mujoco.simulator import SETTLING_STEPS

PUT = "libero_goal/put_the_bowl_on_the_plate"


def demonstration(env: Any, seed: int) -> tuple[np.ndarray, bool]:
    """The expert's actions, and whether they succeed."""
    expert, actions, over = Expert(), [], False
    expert.bind(env)
    expert.reset(seed)
    obs, info = env.reset(seed=seed)
    while not over:
        actions.append(expert.act(obs))
        obs, _, terminated, truncated, info = env.step(actions[-1])
        over = terminated or truncated
    return np.array(actions), info["is_success"]


def stock_reset(stock: Any, seed: int, state: np.ndarray) -> dict[str, Any]:
    """As OpenVLA's, openpi's and LeRobot's evaluations begin an episode."""
    stock.seed(seed)
    stock.reset()
    stock.set_init_state(state)
    return [stock.step(STAY)[0] for _ in range(SETTLING_STEPS)][-1]


def reach_and_grasp(env: Any, steps: int, seed: int) -> Iterator[np.ndarray]:
    """Actions for any task: go for its first object with a twisting wrist, close the fingers, and lift."""
    rng, name = np.random.default_rng(seed), env.task.owner(env.task.goals[0].object)
    twist = rng.uniform(-0.15, 0.15, 3)
    for step in range(steps):
        late, box = step / steps, env.scene.box(name)
        goal = np.append(box.centre[:2], box.high[2] + (0.1 if late > 0.85 else -0.01))
        move = ((goal - env.scene.position("hand")) / 0.03).clip(-1, 1)
        yield np.concatenate([move, twist + rng.uniform(-0.1, 0.1, 3), [1 if late > 0.65 else -1]])
