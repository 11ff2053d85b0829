"""Measures whether our episodes are stock LIBERO's, when the same seed, start state and actions go into both.

`count` is the number of expert episodes to replay, which the two headline tasks share equally.
"""

import gc
import math
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from vlashift import registry
from vlashift.core.actions import hold_still_action
from vlashift.core.policy import HAND_ABSOLUTE, HAND_MOTION, JOINT_POSITION, STOCK_TEXTURES
from vlashift.envs import catalog, libero
from vlashift.envs.assets import find_assets
from vlashift.envs.env import ManipulationEnv
from vlashift.envs.mujoco.stock import import_robosuite
from vlashift.experiments.bench.shared import reach_and_grasp, record_expert_actions, reset_stock_env
from vlashift.experiments.suites import HEADLINE_TASKS

COUNT = 100
STEPS = 48
IMAGE_SIZE = 256
TASKS = (
    "libero_spatial/0", "libero_spatial/4", "libero_object/1", "libero_object/7", "libero_goal/0", "libero_goal/8",
    "libero_10/2", "libero_10/3", "libero_10/5", "libero_90/6", "libero_90/46", "libero_90/86",
)  # fmt: skip
CONTROL_TASKS = TASKS[1::3]
STOCK_IMAGE_KEYS = {"image": "agentview_image", "wrist_image": "robot0_eye_in_hand_image"}
"""Stock's key for each of our images."""


class Gap(NamedTuple):
    """How far one of our episodes strays from stock's.

    Attributes:
        qpos: The largest difference in any entry of `qpos`, at any step.
        pixels: The mean difference of the worst frame, out of 255.
        touched: Whether the hand touched an object, so that contacts were compared too.
    """

    qpos: float
    pixels: float
    touched: bool


def measure(episodes: int, out: Path, assets: str | None) -> Iterator[str]:
    """Yield each task's gap to stock, and then how many of the expert's episodes end alike in both.

    Args:
        episodes: The count.
        out: Unused.
        assets: A folder that holds LIBERO's assets.
    """
    yield (
        f"{STEPS} steps of reaching, twisting and grasping, against a fresh stock env, "
        f"with two {IMAGE_SIZE} px cameras."
    )
    yield f"{'task':<20}{'largest qpos gap':>18}{'worst frame, of 255':>22}{'hand touched':>14}"
    for seed, task in enumerate(TASKS):
        gap = measure_gap_to_stock(task, seed, STEPS, IMAGE_SIZE, assets)
        yield f"{task:<20}{gap.qpos:>18.1e}{gap.pixels:>22.4f}{'yes' if gap.touched else 'no':>14}"

    yield f"The same motions as absolute goals, against robosuite's own controllers, on {len(CONTROL_TASKS)} tasks."
    for control in (HAND_ABSOLUTE, JOINT_POSITION):
        gaps = [measure_control_gap(task, seed, STEPS, control, assets) for seed, task in enumerate(CONTROL_TASKS)]
        touched = f"{sum(gap.touched for gap in gaps)} of {len(gaps)}"
        yield f"{control:<20}{max(gap.qpos for gap in gaps):>18.1e}{'':>22}{touched:>14}"

    episodes_each = math.ceil(episodes / len(HEADLINE_TASKS))
    for task in catalog.resolve_task_ids(HEADLINE_TASKS):
        alike, successes = _replay_expert_in_stock(task, episodes_each, assets)
        yield f"{task}: {alike} of {episodes_each} expert episodes end alike in stock ({successes} are successes)."


def measure_gap_to_stock(task: str, seed: int, steps: int, image_size: int | None, assets: str | None = None) -> Gap:
    """Reach and grasp in our environment and in a fresh stock one, and return how far the two differ.

    Args:
        task: A LIBERO task's id or short name.
        seed: The episode's seed, which is also the index of its start state.
        steps: The number of steps.
        image_size: The side of both cameras' frames, in pixels. With None, only the physics is compared.
        assets: A folder that holds LIBERO's assets.
    """
    task = catalog.resolve_task_id(task)
    options: dict[str, Any] = {"cameras": []}
    if image_size:
        options = {"cameras": ["front", "wrist"], "renderer": "mujoco", "image_size": image_size}
    with (
        closing(registry.make(task, assets=assets, textures=STOCK_TEXTURES, **options)) as ours,
        closing(libero.make_stock_env(task, find_assets(assets), image_size)) as stock,
    ):
        # Another episode comes first, to show that ours leaves nothing behind.
        ours.reset(seed=seed + 1)
        ours.step(np.ones(7))
        ours.reset(seed=seed)
        reset_stock_env(stock, seed, libero.load_start_states(task)[seed])
        gap = _step_both(ours, stock, reach_and_grasp(ours, steps, seed))
    # If it were collected later, this stock env would delete the next one's textures.
    del stock
    gc.collect()
    return gap


def measure_control_gap(task: str, seed: int, steps: int, control: str, assets: str | None = None) -> Gap:
    """Reach and grasp by absolute goals, in our environment and under robosuite's own controller of that kind.

    Args:
        task: A LIBERO task's id or short name.
        seed: The episode's seed, which is also the index of its start state.
        steps: The number of steps.
        control: `"hand-absolute"` or `"joint-position"`.
        assets: A folder that holds LIBERO's assets.
    """
    task = catalog.resolve_task_id(task)
    with closing(registry.make(task, assets=assets, cameras=[], control=HAND_MOTION)) as guide:
        guide.reset(seed=seed)
        actions = []
        for motion in reach_and_grasp(guide, steps, seed):
            actions.append(hold_still_action(control, guide.step(motion)[0])[0])
            actions[-1][-1] = motion[-1]
    with (
        closing(registry.make(task, assets=assets, cameras=[], control=control)) as ours,
        closing(libero.make_stock_env(task, find_assets(assets), None)) as stock,
    ):
        ours.reset(seed=seed)
        reset_stock_env(stock, seed, libero.load_start_states(task)[seed])
        switch_stock_control(stock.env, control)
        # The arm lags behind its goals, so these come early enough for it to reach the object.
        return _step_both(ours, stock, [actions[min(2 * step, steps - 1)] for step in range(steps)])


def switch_stock_control(stock: Any, control: str) -> None:
    """Make a robosuite environment that has been reset take `"hand-absolute"` or `"joint-position"` actions."""
    robot = stock.robots[0]
    if control == HAND_ABSOLUTE:
        robot.controller.use_delta = False
        return
    robosuite = import_robosuite()
    config = robot.controller_config | robosuite.load_controller_config(default_controller="JOINT_POSITION")
    robot.controller = robosuite.controllers.controller_factory("JOINT_POSITION", config)
    # Its action is a small change, and only this argument takes a goal.
    set_goal = robot.controller.set_goal
    robot.controller.set_goal = lambda angles: set_goal(angles, set_qpos=angles)
    stock._action_dim = robot.action_dim


def _step_both(ours: ManipulationEnv, stock: Any, actions: Iterable[np.ndarray]) -> Gap:
    """Give the same actions to two environments that have just been reset, and compare them after each."""
    qpos_gaps = []
    pixel_gaps = [0.0]
    touched = False
    for action in actions:
        our_obs = ours.step(action)[0]
        stock_obs = stock.step(action)[0]
        qpos_gaps.append(np.abs(ours.data.qpos - stock.sim.data.qpos).max())
        for key in ours.image_keys.values():
            # Stock's frames are upside down.
            stock_image = stock_obs[STOCK_IMAGE_KEYS[key]][::-1]
            pixel_gaps.append(np.abs(our_obs[key].astype(int) - stock_image).mean())
        touched |= any(ours.scene.touching("hand", name) for name in ours.scene.things)
    return Gap(max(qpos_gaps), max(pixel_gaps), touched)


def _replay_expert_in_stock(task: str, episodes: int, assets: str | None) -> tuple[int, int]:
    """Return how many of the expert's episodes have the same outcome in stock, and how many succeed in ours."""
    start_states = libero.load_start_states(task)
    alike = 0
    successes = 0
    with (
        closing(registry.make(task, assets=assets, cameras=[])) as ours,
        closing(libero.make_stock_env(task, find_assets(assets), None)) as stock,
    ):
        for seed in range(episodes):
            actions, our_success = record_expert_actions(ours, seed)
            reset_stock_env(stock, seed, start_states[seed % len(start_states)])
            # Stock's third result, `done`, says whether the goal is met.
            stock_success = any(stock.step(action)[2] for action in actions)
            if stock_success == our_success:
                alike += 1
            if our_success:
                successes += 1
    return alike, successes
