"""Whether our episodes are stock's: the same seed, start state and actions go into both."""

import gc
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from vlashift import registry
from vlashift.core.policy import STOCK
from vlashift.envs import catalog, libero
from vlashift.envs.assets import find_assets
from vlashift.experiments.bench.shared import demonstration, reach_and_grasp, stock_reset
from vlashift.experiments.suites import HEADLINE_TASKS

COUNT = 100
"""Expert episodes to replay."""
STEPS = 48
TASKS = (
    "libero_spatial/0", "libero_spatial/4", "libero_object/1", "libero_object/7", "libero_goal/0", "libero_goal/8",
    "libero_10/2", "libero_10/3", "libero_10/5", "libero_90/6", "libero_90/46", "libero_90/86",
)  # fmt: skip
STOCK_IMAGES = {"image": "agentview_image", "wrist_image": "robot0_eye_in_hand_image"}


class Gap(NamedTuple):
    qpos: float
    """The largest difference at any step."""
    pixels: float
    """The mean difference of the worst frame, out of 255."""
    touched: bool


def gap_to_stock(task: str, seed: int, steps: int, image_size: int | None, assets: str | None = None) -> Gap:
    task, cameras = catalog.task_id(task), ["front", "wrist"] if image_size else []
    options: Any = {"renderer": "mujoco", "image_size": image_size} if image_size else {}
    with (
        closing(registry.make(task, assets=assets, cameras=cameras, textures=STOCK, **options)) as ours,
        closing(libero.stock_env(task, find_assets(assets), image_size)) as stock,
    ):
        # An episode before it, to show that ours leaves nothing behind.
        ours.reset(seed=seed + 1)
        ours.step(np.ones(7))
        ours.reset(seed=seed)
        stock_reset(stock, seed, libero.start_states(task)[seed])
        qpos, pixels, touched = [], [0.0], False
        for action in reach_and_grasp(ours, steps, seed):
            obs = ours.step(action)[0]
            theirs = stock.step(action)[0]
            qpos.append(np.abs(ours.data.qpos - stock.sim.data.qpos).max())
            keys = ours.image_keys.values()
            pixels += [np.abs(obs[key].astype(int) - theirs[STOCK_IMAGES[key]][::-1]).mean() for key in keys]
            touched |= any(ours.scene.touching("hand", name) for name in ours.scene.things)
    # Collected later, this stock env would delete the next one's textures.
    del stock
    gc.collect()
    return Gap(max(qpos), max(pixels), touched)


def measure(episodes: int, out: Path, assets: str | None) -> Iterator[str]:
    yield f"{STEPS} steps of reaching, twisting and grasping, against a fresh stock env, with two 256 px cameras."
    yield f"{'task':<20}{'largest qpos gap':>18}{'worst frame, of 255':>22}{'hand touched':>14}"
    for seed, task in enumerate(TASKS):
        gap = gap_to_stock(task, seed, STEPS, 256, assets)
        yield f"{task:<20}{gap.qpos:>18.1e}{gap.pixels:>22.4f}{'yes' if gap.touched else 'no':>14}"

    for task in catalog.task_ids(HEADLINE_TASKS):
        states, seeds, same, successes = libero.start_states(task), range(-(-episodes // 2)), 0, 0
        with (
            closing(registry.make(task, assets=assets, cameras=[])) as ours,
            closing(libero.stock_env(task, find_assets(assets), None)) as stock,
        ):
            for seed in seeds:
                actions, success = demonstration(ours, seed)
                stock_reset(stock, seed, states[seed % len(states)])
                same += success == any(stock.step(action)[2] for action in actions)
                successes += success
        yield f"{task}: {same} of {len(seeds)} expert episodes end alike in stock ({successes} are successes)."
