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
"""LeRobot's names for an observation's images. Any other image keeps its own key."""
_POSE_NAMES = ("x", "y", "z", "axis_angle.x", "axis_angle.y", "axis_angle.z")
STATE_NAMES = (*(f"eef.{name}" for name in _POSE_NAMES), "gripper.left.pos", "gripper.right.pos")
"""The name of each number in an observation's state."""
ACTION_NAMES = (*(f"eef.delta.{name}" for name in _POSE_NAMES), "gripper.command")
"""The name of each number in an action."""


def lerobot_observation(obs: Observation) -> dict[str, np.ndarray]:
    """Give an observation's arrays LeRobot's keys, and turn its images as LeRobot turns stock's."""
    images = {
        f"observation.images.{IMAGE_NAMES.get(key, key)}": mirror_image(value)
        for key, value in obs.items()
        if key.endswith("image")
    }
    return images | {"observation.state": obs["state"]}


def import_dataset_class() -> Any:
    """Import and return `LeRobotDataset`, or raise an error that says which extra provides it."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    with require_extra("lerobot"):
        import_module("datasets").disable_progress_bars()
        return import_module("lerobot.datasets").LeRobotDataset


def export(sources: Iterable[Path], root: Path) -> int:
    """Write a dataset of observations, with the actions that the expert chose.

    Args:
        sources: HDF5 files that vlashift wrote, all with the same cameras.
        root: The dataset's folder, which must not exist yet.

    Returns:
        The number of episodes.
    """
    episodes = chain.from_iterable(map(files.read_episodes, sources))
    first_episode = next(episodes)
    _, first_observations = first_episode
    features = _describe_features(first_observations[0])
    dataset_class = import_dataset_class()
    # Frames are stored as PNG, which loses nothing and needs no FFmpeg to read.
    dataset = dataset_class.create("local/vlashift", CONTROL_RATE, features, root, robot_type="panda", use_videos=False)
    for demonstration, observations in chain([first_episode], episodes):
        actions = demonstration.expert_actions.astype(np.float32)
        for obs, action in zip(observations, actions, strict=True):
            dataset.add_frame(lerobot_observation(obs) | {"action": action, "task": obs["instruction"]})
        dataset.save_episode()
    dataset.finalize()
    return dataset.meta.total_episodes


def _describe_features(obs: Observation) -> dict[str, dict[str, Any]]:
    """Return LeRobot's schema for a dataset of observations like this one."""
    images = {
        key: {"dtype": "image", "shape": array.shape, "names": ["height", "width", "channel"]}
        for key, array in lerobot_observation(obs).items()
        if array.ndim == 3
    }
    vectors = {
        key: {"dtype": "float32", "shape": (len(names),), "names": list(names)}
        for key, names in (("observation.state", STATE_NAMES), ("action", ACTION_NAMES))
    }
    return images | vectors
