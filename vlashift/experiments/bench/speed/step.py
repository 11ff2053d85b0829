"""Measures a step beside its limit, which is 25 bare calls of `mj_step` that are handed the same torques.

`count` is the number of rounds.
"""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from vlashift import registry
from vlashift.envs.env import ManipulationEnv
from vlashift.envs.sensors import MODALITIES
from vlashift.experiments.bench.shared import PUT_TASK
from vlashift.experiments.bench.speed.workloads import IMAGE_SIZE, format_ratios, record_workloads

COUNT = 5
TURNS_PER_ROUND = 3
NO_CAMERA = "no camera"
COLOUR = f"two {IMAGE_SIZE} px fast frames"
LABELS = "the same, with depth and segmentation"
CASES: dict[str, dict[str, Any]] = {NO_CAMERA: {"cameras": []}, COLOUR: {}, LABELS: {"modalities": MODALITIES}}


def measure(rounds: int, out: Path, assets: str | None) -> Iterator[str]:
    """Yield, for each workload, the time of each kind of step as a multiple of the bare physics.

    Args:
        rounds: The count.
        out: Unused.
        assets: A folder that holds LIBERO's assets.
    """
    yield f"A step of {PUT_TASK} over 25 bare mj_step calls; medians of {rounds} rounds, with the range."
    with ExitStack() as stack:
        envs = {}
        for title, options in CASES.items():
            env = registry.make(PUT_TASK, assets=assets, renderer="fast", image_size=IMAGE_SIZE, **options)
            envs[title] = stack.enter_context(closing(env))
        for workload, actions in record_workloads(envs[NO_CAMERA]).items():
            torques = _record_torques(envs[NO_CAMERA], actions)
            turns = [_take_turns(envs, actions, torques) for _ in range(rounds * TURNS_PER_ROUND)]
            bare, *steps = np.median(np.reshape(turns, (rounds, TURNS_PER_ROUND, -1)), axis=1).T / len(actions)
            seconds = dict(zip(envs, steps, strict=True))
            yield f"{workload}, {len(actions)} steps; the bare calls take {1000 * np.median(bare):.2f} ms"
            for title, times in seconds.items():
                yield f"  {title:<44}{1000 * np.median(times):>7.2f} ms  {format_ratios(times / bare)}"
            yield f"  {'with those over without':<56}{format_ratios(seconds[LABELS] / seconds[COLOUR])}"


def _record_torques(env: ManipulationEnv, actions: np.ndarray) -> list[np.ndarray]:
    """Return the controls of every substep of an episode."""
    env.reset(seed=0)
    scene: Any = env.scene
    torques: list[np.ndarray] = []
    for action in actions:
        env.step(action)
        torques.extend(scene.simulator.substep_controls.copy())
    return torques


def _take_turns(envs: dict[str, ManipulationEnv], actions: np.ndarray, torques: list[np.ndarray]) -> list[float]:
    """Return the seconds of one episode of bare physics, and then those of one in each environment."""
    return [_time_bare_physics(envs[NO_CAMERA], torques), *(_time_steps(env, actions) for env in envs.values())]


def _time_steps(env: ManipulationEnv, actions: np.ndarray) -> float:
    """Return the processor's seconds for an episode's steps."""
    env.reset(seed=0)
    started = time.process_time()
    for action in actions:
        env.step(action)
    return time.process_time() - started


def _time_bare_physics(env: ManipulationEnv, torques: list[np.ndarray]) -> float:
    """Return the processor's seconds for an episode in which only `mj_step` runs."""
    env.reset(seed=0)
    model = env.model
    data = env.data
    controls = data.ctrl
    started = time.process_time()
    for torque in torques:
        controls[:] = torque
        mujoco.mj_step(model, data)
    return time.process_time() - started
