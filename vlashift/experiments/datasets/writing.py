"""Writing demonstrations in LIBERO's HDF5 layout, with the few added fields that `files` reads back."""

import io
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from scipy.spatial.transform import Rotation

from vlashift.core.condition import Condition
from vlashift.core.policy import CONTROL_RATE, Observation
from vlashift.core.storage.cache import atomic_write, remove_scratch_files
from vlashift.envs import catalog
from vlashift.envs.mujoco.cameras import CAMERA_ALIASES
from vlashift.experiments.datasets.files import FORMAT_VERSION, IMAGE_NAMES, Demonstration, Episode

DEFAULT_ARM = "panda"
MATRIX_KEYS = ("intrinsics", "camera_to_world")
"""An observation may hold a camera's matrices under these keys, after the prefix of its frames, such as `wrist_`."""
SEGMENTATION_NAMES = "segmentation_names"
"""An observation may hold the names of its segmentation's ids under this key."""


def write_episodes(path: Path, task: str, episodes: Iterable[Episode], settings: Mapping[str, Any]) -> int:
    """Write a task's episodes to a file, which appears whole or not at all.

    Args:
        path: The file to write.
        task: The task's id.
        episodes: One episode or more. They are taken one at a time, so they need not all fit in memory.
        settings: What they were recorded with, `cameras`, `modalities` and `image_size` among them.

    Returns:
        The number of episodes.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    remove_scratch_files(path)
    with atomic_write(path) as scratch, _DeferringFile(scratch, "w+") as stream, h5py.File(stream, "w") as file:
        data = file.create_group("data")
        conditions = []
        for index, (demonstration, observations) in enumerate(episodes):
            _write_episode(data.create_group(f"demo_{index}"), demonstration, observations)
            conditions.append(demonstration.condition)
            stream.raise_deferred_error()
        # The layout has room for only one environment, so the first episode's arm stands for all.
        _write_header(data, task, _arm_of(conditions[0]), settings)
        return len(data)


class _DeferringFile(io.FileIO):
    """A file that keeps a failed write from HDF5, and raises it later. HDF5 can neither close nor exit after one."""

    _error: OSError | None = None

    def write(self, content: Any) -> int:
        """Write all of the content, unless a write has failed."""
        whole = memoryview(content).cast("B")
        rest = whole
        try:
            while rest and not self._error:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self._error = error.with_traceback(None)
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        """Give the file a size, which may also fail for lack of room."""
        try:
            return super().truncate(size)
        except OSError as error:
            self._error = self._error or error
            return 0

    def raise_deferred_error(self) -> None:
        """Raise the error of the first write that failed, if one did."""
        if self._error:
            raise self._error

    def __exit__(self, *exception: Any) -> None:
        super().__exit__(*exception)
        self.raise_deferred_error()


def _write_episode(group: h5py.Group, demonstration: Demonstration, observations: list[Observation]) -> None:
    """Fill one `demo_N` group with a demonstration and the observation before each of its actions."""
    columns = {key: np.array([obs[key] for obs in observations]) for key in observations[0]}
    # With `fletcher32`, reading a damaged array is an error. Text of varying length cannot have it.
    for name, values in _libero_fields(demonstration, columns).items():
        group.create_dataset(name, data=values, fletcher32=values.dtype != object)
    for key, values in columns.items():
        if key.endswith(("image", "depth", "segmentation")):
            # LIBERO's frames are stored upside down.
            frames = values[:, ::-1]
            chunks = (1, *frames.shape[1:])
            group.create_dataset(_sensor_name(key), data=frames, chunks=chunks, compression="lzf", fletcher32=True)
        elif key.endswith(MATRIX_KEYS):
            group.create_dataset(_sensor_name(key), data=values, fletcher32=True)
    if SEGMENTATION_NAMES in columns:
        group.attrs[SEGMENTATION_NAMES] = json.dumps(observations[0][SEGMENTATION_NAMES])
    group.attrs.update(
        num_samples=len(demonstration.actions),
        init_state=demonstration.states[0],
        condition=str(demonstration.condition),
        seed=demonstration.seed,
        fixtures=json.dumps(demonstration.fixtures),
        is_fresh=demonstration.is_fresh,
    )


def _sensor_name(key: str) -> str:
    """Return the name in the file of one camera's entry in an observation, such as `obs/eye_in_hand_depth`."""
    if key.endswith("image"):
        return f"obs/{IMAGE_NAMES.get(key, key)}"
    kind = next(kind for kind in ("depth", "segmentation", *MATRIX_KEYS) if key.endswith(kind))
    image_key = key.removesuffix(kind) + "image"
    camera = IMAGE_NAMES.get(image_key, image_key).rpartition("_")[0]
    return f"obs/{camera}_{kind}"


def _libero_fields(demonstration: Demonstration, columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return every array of an episode but its frames, by its name in the file."""
    state = columns["state"]
    positions = state[:, :3]
    rotation_vectors = state[:, 3:6]
    fingers = state[:, 6:]
    quaternions = Rotation.from_rotvec(rotation_vectors.astype(float)).as_quat()
    is_last_step = np.zeros(len(demonstration.actions), np.uint8)
    is_last_step[-1] = 1
    return {
        "actions": demonstration.actions,
        "expert_actions": demonstration.expert_actions,
        "states": demonstration.states,
        "rewards": is_last_step,
        "dones": is_last_step,
        "obs/joint_states": columns["joints"],
        "obs/ee_states": state[:, :6],
        "obs/ee_pos": positions,
        "obs/ee_ori": rotation_vectors,
        "obs/gripper_states": fingers,
        "obs/instruction": columns["instruction"].astype(h5py.string_dtype()),
        "robot_states": np.hstack([fingers, positions, quaternions]),
    }


def _write_header(data: h5py.Group, task: str, arm: str, settings: Mapping[str, Any]) -> None:
    """Write the attributes that describe the whole file, once its episodes are in it."""
    env_args = _stock_env_args(task, arm, settings)
    problem_info = {
        "problem_name": env_args.get("problem_name", env_args["env_name"]),
        "domain_name": "robosuite",
        "language_instruction": catalog.instruction_of(task),
    }
    data.attrs.update(
        format_version=FORMAT_VERSION,
        settings=json.dumps(settings),
        bddl_file_name=task if catalog.is_task_file(task) else f"{task}.bddl",
        task_digest=catalog.load_task(task).digest,
        env_name=env_args["env_name"],
        env_args=json.dumps(env_args),
        problem_info=json.dumps(problem_info),
        macros_image_convention="opengl",
        num_demos=len(data),
        total=sum(group.attrs["num_samples"] for group in data.values()),
    )


def _arm_of(condition: Condition) -> str:
    """Return the name of the arm that a condition uses."""
    for shift in condition:
        if shift.traits.variant_is_arm:
            return shift.variant or shift.default_variant or DEFAULT_ARM
    return DEFAULT_ARM


def _stock_env_args(task: str, arm: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Describe the stock environment that has this arm and the recorded cameras."""
    env_args = catalog.env_args(task, arm)
    env_args["env_kwargs"] |= {"control_freq": CONTROL_RATE, "ignore_done": True}
    if settings["cameras"]:
        env_args["env_kwargs"] |= {
            "use_camera_obs": True,
            "has_offscreen_renderer": True,
            "camera_names": [CAMERA_ALIASES.get(camera, camera) for camera in settings["cameras"]],
            "camera_heights": settings["image_size"],
            "camera_widths": settings["image_size"],
            "camera_depths": "depth" in settings["modalities"],
        }
    return env_args
