"""Demonstrations as a `LeRobotDataset`, with the keys of LeRobot's own LIBERO data."""

import os
from collections.abc import Iterable
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from vlashift.agents.presets import mirror_image
from vlashift.core.errors import require_extra
from vlashift.core.policy import CONTROL_RATE, Observation
from vlashift.experiments.datasets import files

IMAGE_NAMES = {"image": "image", "wrist_image": "image2"}
POSE = ("x", "y", "z", "axis_angle.x", "axis_angle.y", "axis_angle.z")
STATE_NAMES = (*(f"eef.{name}" for name in POSE), "gripper.left.pos", "gripper.right.pos")
ACTION_NAMES = (*(f"eef.delta.{name}" for name in POSE), "gripper.command")


def lerobot_observation(obs: Observation) -> dict[str, np.ndarray]:
    """Give an observation's arrays LeRobot's keys, and turn its images as LeRobot turns stock's."""
    images = {IMAGE_NAMES.get(key, key): value for key, value in obs.items() if key.endswith("image")}
    renamed = {f"observation.images.{name}": mirror_image(image) for name, image in images.items()}
    return renamed | {"observation.state": obs["state"]}


def dataset_class() -> Any:
    """Import `LeRobotDataset`, or say which extra provides it."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    with require_extra("lerobot"):
        import_module("datasets").disable_progress_bars()
        return import_module("lerobot.datasets").LeRobotDataset


def export(sources: Iterable[Path], root: Path) -> int:
    """Write the episodes of our HDF5 files to a new folder, and return how many there were."""
    episodes = chain.from_iterable(map(files.read_episodes, sources))
    first = next(episodes)
    features = _features(lerobot_observation(first[1][0]))
    # Frames are stored as PNG, which loses nothing and needs no FFmpeg to read.
    dataset = dataset_class().create(
        "local/vlashift", CONTROL_RATE, features, root, robot_type="panda", use_videos=False
    )
    for demonstration, observations in chain([first], episodes):
        for obs, action in zip(observations, demonstration.expert_actions.astype(np.float32), strict=True):
            dataset.add_frame(lerobot_observation(obs) | {"action": action, "task": obs["instruction"]})
        dataset.save_episode()
    dataset.finalize()
    return dataset.meta.total_episodes


def _features(arrays: dict[str, np.ndarray]) -> dict[str, dict[str, Any]]:
    images = {
        key: {"dtype": "image", "shape": array.shape, "names": ["height", "width", "channel"]}
        for key, array in arrays.items()
        if array.ndim == 3
    }
    vectors = {
        key: {"dtype": "float32", "shape": (len(names),), "names": list(names)}
        for key, names in (("observation.state", STATE_NAMES), ("action", ACTION_NAMES))
    }
    return images | vectors
