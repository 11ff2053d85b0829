"""Demonstrations in LIBERO's HDF5 layout: a file for each task. Ours add a few fields, and LIBERO's own open too."""

import json
import warnings
import zlib
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import h5py
import numpy as np
from scipy.spatial.transform import Rotation

from vlashift import registry
from vlashift.core.cache import atomic_write
from vlashift.core.condition import BASELINE, Condition
from vlashift.core.errors import UsageError
from vlashift.core.policy import ACTION_SIZE, CONTROL_RATE, STOCK, Observation
from vlashift.core.task import FRESH
from vlashift.envs import catalog
from vlashift.envs.mujoco.cameras import ALIASES
from vlashift.experiments.rollout.settings import FIRST_TRAINING_SEED

FORMAT_VERSION = 1
SUFFIX = "_demo.hdf5"
IMAGE_NAMES = {"image": "agentview_rgb", "wrist_image": "eye_in_hand_rgb"}


@dataclass(frozen=True)
class Demonstration:
    """Row t of the states comes before row t of the actions."""

    task: str
    condition: Condition
    seed: int
    states: np.ndarray
    actions: np.ndarray
    """As they were carried out, noise included."""
    expert_actions: np.ndarray
    fixtures: Mapping[str, list[float]]
    is_fresh: bool = False
    """Whether its start state was drawn anew, in place of one of those that LIBERO stores for evaluation."""

    @property
    def reset_options(self) -> dict[str, Any]:
        """The options with which `env.reset(seed=self.seed)` starts this episode."""
        return {"init_state": FRESH} if self.is_fresh else {}


Episode = tuple[Demonstration, list[Observation]]
"""A demonstration, with the observation that comes before each of its actions."""


def find_files(paths: Iterable[str | Path]) -> list[Path]:
    """A folder stands for the demonstration files in and below it."""
    files = []
    for path in (Path(it).expanduser() for it in paths):
        if not (found := [path] if path.is_file() else sorted(path.rglob("[!.]*.hdf5"))):
            raise UsageError(f"{path} is no .hdf5 file, and no folder that holds one; `vlashift record` makes them")
        files += found
    return files


@contextmanager
def _data_of(path: Path) -> Iterator[Any]:
    try:
        with h5py.File(path) as file:
            if (version := file["data"].attrs.get("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
                raise UsageError(f"it has format {version}, and this vlashift reads {FORMAT_VERSION}")
            yield file["data"]
    except (OSError, KeyError, ValueError, ElementTree.ParseError) as error:
        raise UsageError(f"cannot read {path} as demonstrations: {error}") from None


def settings_of(path: Path) -> dict[str, Any]:
    """Return what `record` was asked for. Files from before the choice of textures have stock's."""
    with _data_of(path) as data:
        return {"textures": STOCK} | json.loads(data.attrs.get("settings", "{}"))


def read(path: Path) -> list[Demonstration]:
    """Read a file's demonstrations, without their observations."""
    with _data_of(path) as data:
        task = _task_of(path, data)
        found = [_demonstration(task, group) for group in _groups(data)]
    has_furniture = any(not thing.movable for thing in catalog.load_task(task).things.values())
    if has_furniture and not all(demonstration.fixtures for demonstration in found):
        warnings.warn(
            f"{path} does not say where its furniture stood, which may be 2 cm off in the new frames", stacklevel=2
        )
    return found


def read_episodes(path: Path, indices: Container[int] | None = None) -> Iterator[Episode]:
    """Read back, one at a time, the episodes that `write` was given: all, or those with these indices."""
    keys = {name: key for key, name in IMAGE_NAMES.items()}
    with _data_of(path) as data:
        task = _task_of(path, data)
        for index, group in enumerate(_groups(data)):
            if indices is not None and index not in indices:
                continue
            stored = group["obs"]
            columns = {
                "state": np.hstack([stored["ee_states"], stored["gripper_states"]]),
                "joints": stored["joint_states"][()],
                "instruction": stored["instruction"].asstr()[()],
            }
            columns |= {keys.get(name, name): stored[name][()][:, ::-1] for name in stored if stored[name].ndim == 4}
            rows = zip(*columns.values(), strict=True)
            yield _demonstration(task, group), [dict(zip(columns, row, strict=True)) for row in rows]


def instructions_in(path: Path) -> list[list[str]]:
    """Return the distinct instructions of each episode that `write` was given."""
    with _data_of(path) as data:
        return [list(dict.fromkeys(group["obs/instruction"].asstr()[()])) for group in _groups(data)]


def _groups(data: Any) -> list[Any]:
    return [data[name] for name in sorted(data, key=lambda name: (len(name), name))]


def _task_of(path: Path, data: Any) -> str:
    if "bddl_file_name" in data.attrs:
        source = Path(data.attrs["bddl_file_name"])
        return catalog.task_id(f"{source.parent.name}/{source.stem}")
    # OpenVLA's regenerated files have no attributes at all. No two of LIBERO's tasks share a file name.
    for task in catalog.mujoco_ids():
        if path.name.lower() == f"{task.partition('/')[2]}{SUFFIX}".lower():
            return task
    raise UsageError(f"it does not say its task; name it after the task, such as put_the_bowl_on_the_plate{SUFFIX}")


def _demonstration(task: str, group: Any) -> Demonstration:
    states, actions, attrs = group["states"][()], group["actions"][()], group.attrs
    if (
        not len(states)
        or actions.shape != (len(states), ACTION_SIZE)
        or not np.isfinite([*states.flat, *actions.flat]).all()
    ):
        raise UsageError(f"{group.name} needs a finite state and {ACTION_SIZE} finite actions for each step")
    if "fixtures" in attrs:
        fixtures = json.loads(attrs["fixtures"])
    else:
        fixtures = _fixtures_in(attrs.get("model_file", "<mujoco/>"), task)
    # An imported demonstration needs a seed of its own, or all would get the same draw of a shift.
    own_seed = FIRST_TRAINING_SEED + (zlib.crc32(group.name.encode() + states.tobytes()) >> 1)
    return Demonstration(
        task=task,
        condition=registry.parse_condition(attrs.get("condition", BASELINE)),
        seed=int(attrs.get("seed", 0)) or own_seed,
        states=states,
        actions=actions,
        expert_actions=group.get("expert_actions", actions)[()],
        fixtures=fixtures,
        is_fresh=bool(attrs.get("is_fresh", False)),
    )


def _fixtures_in(xml: str, task: str) -> dict[str, list[float]]:
    furniture = {f"{name}_main": name for name, thing in catalog.load_task(task).things.items() if not thing.movable}
    return {
        furniture[name]: [float(it) for it in f"{body.get('pos', '0 0 0')} {body.get('quat', '1 0 0 0')}".split()]
        for body in ElementTree.fromstring(xml).iter("body")
        if (name := body.get("name", "")) in furniture
    }


def write(path: Path, task: str, episodes: Iterable[Episode], settings: Mapping[str, Any]) -> int:
    """Write a task's episodes, and return how many there were. The file appears whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as scratch, h5py.File(scratch, "w") as file:
        data = file.create_group("data")
        for index, (demonstration, observations) in enumerate(episodes):
            _write_one(data.create_group(f"demo_{index}"), demonstration, observations)
        env_args = _env_args(task, registry.parse_condition(data["demo_0"].attrs["condition"]), settings)
        problem_info = {
            "problem_name": env_args.get("problem_name", env_args["env_name"]),
            "domain_name": "robosuite",
            "language_instruction": catalog.instruction_of(task),
        }
        data.attrs.update(
            format_version=FORMAT_VERSION,
            settings=json.dumps(settings),
            bddl_file_name=f"{task}.bddl",
            env_name=env_args["env_name"],
            env_args=json.dumps(env_args),
            problem_info=json.dumps(problem_info),
            macros_image_convention="opengl",
            num_demos=len(data),
            total=sum(group.attrs["num_samples"] for group in data.values()),
        )
        return len(data)


def _env_args(task: str, condition: Condition, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Describe the stock environment that has this arm and these cameras."""
    arms = (shift.variant or shift.default_variant for shift in condition if shift.traits.variant_is_arm)
    env_args = catalog.env_args(task, next(arms, None) or "panda")
    env_args["env_kwargs"] |= {"control_freq": CONTROL_RATE, "ignore_done": True}
    if cameras := settings["cameras"]:
        env_args["env_kwargs"] |= {
            "use_camera_obs": True,
            "has_offscreen_renderer": True,
            "camera_names": [ALIASES.get(camera, camera) for camera in cameras],
            "camera_heights": settings["image_size"],
            "camera_widths": settings["image_size"],
        }
    return env_args


def _write_one(group: Any, it: Demonstration, observations: list[Observation]) -> None:
    seen = {key: np.array([obs[key] for obs in observations]) for key in observations[0]}
    state, is_last = seen["state"], (np.arange(len(it.actions)) == len(it.actions) - 1).astype(np.uint8)
    fields = {"actions": it.actions, "expert_actions": it.expert_actions, "states": it.states}
    fields |= {"rewards": is_last, "dones": is_last, "obs/joint_states": seen["joints"]}
    fields |= {"obs/ee_states": state[:, :6], "obs/ee_pos": state[:, :3], "obs/ee_ori": state[:, 3:6]}
    fields |= {"obs/gripper_states": state[:, 6:], "obs/instruction": seen["instruction"].astype(h5py.string_dtype())}
    quaternions = Rotation.from_rotvec(state[:, 3:6].astype(float)).as_quat()
    fields["robot_states"] = np.hstack([state[:, 6:], state[:, :3], quaternions])
    for name, values in fields.items():
        group[name] = values
    for key in (key for key in seen if key.endswith("image")):
        # LIBERO's frames are stored upside down.
        frames = seen[key][:, ::-1]
        name = f"obs/{IMAGE_NAMES.get(key, key)}"
        group.create_dataset(name, data=frames, chunks=(1, *frames.shape[1:]), compression="lzf")
    group.attrs.update(num_samples=len(it.actions), init_state=it.states[0], condition=str(it.condition), seed=it.seed)
    group.attrs.update(fixtures=json.dumps(it.fixtures), is_fresh=it.is_fresh)
