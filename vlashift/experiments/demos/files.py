"""Demonstrations in LIBERO's HDF5 layout: a file for each task. Ours add a few fields, and LIBERO's own open too."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import h5py
import numpy as np

from vlashift.core.cache import replacing
from vlashift.core.errors import UsageError
from vlashift.core.policy import ACTION_SIZE, Observation
from vlashift.envs import catalog

FORMAT_VERSION = 1
SUFFIX = "_demo.hdf5"
IMAGE_NAMES = {"image": "agentview_rgb", "wrist_image": "eye_in_hand_rgb"}


@dataclass(frozen=True)
class Demonstration:
    """Row t of the states comes before row t of the actions."""

    task: str
    condition: str
    seed: int
    states: np.ndarray
    actions: np.ndarray
    """As they were carried out, noise included."""
    expert_actions: np.ndarray
    fixtures: Mapping[str, list[float]]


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
    with _data_of(path) as data:
        return json.loads(data.attrs.get("settings", "{}"))


def read(path: Path) -> list[Demonstration]:
    with _data_of(path) as data:
        source = Path(data.attrs["bddl_file_name"])
        task = catalog.task_id(f"{source.parent.name}/{source.stem}")
        return [_demonstration(task, data[name]) for name in sorted(data, key=lambda name: (len(name), name))]


def _demonstration(task: str, group: Any) -> Demonstration:
    states, actions, attrs = group["states"][()], group["actions"][()], group.attrs
    if (
        not len(states)
        or actions.shape != (len(states), ACTION_SIZE)
        or not np.isfinite([*states.flat, *actions.flat]).all()
    ):
        raise UsageError(f"{group.name} needs a finite state and {ACTION_SIZE} finite actions for each step")
    fixtures = json.loads(attrs["fixtures"]) if "fixtures" in attrs else _fixtures_in(attrs["model_file"], task)
    expert_actions = group.get("expert_actions", actions)[()]
    condition, seed = attrs.get("condition", "none"), int(attrs.get("seed", 0))
    return Demonstration(task, condition, seed, states, actions, expert_actions, fixtures)


def _fixtures_in(xml: str, task: str) -> dict[str, list[float]]:
    furniture = {f"{name}_main": name for name, thing in catalog.load_task(task).things.items() if not thing.movable}
    return {
        furniture[name]: [float(it) for it in f"{body.get('pos', '0 0 0')} {body.get('quat', '1 0 0 0')}".split()]
        for body in ElementTree.fromstring(xml).iter("body")
        if (name := body.get("name", "")) in furniture
    }


def write(
    path: Path, task: str, episodes: Iterable[tuple[Demonstration, list[Observation]]], settings: Mapping[str, Any]
) -> int:
    """Returns how many it wrote. The file appears whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as scratch, h5py.File(scratch, "w") as file:
        data = file.create_group("data")
        for index, (demonstration, observations) in enumerate(episodes):
            _write_one(data.create_group(f"demo_{index}"), demonstration, observations)
        data.attrs.update(
            format_version=FORMAT_VERSION,
            settings=json.dumps(settings),
            bddl_file_name=f"{task}.bddl",
            problem_info=json.dumps({"language_instruction": catalog.instruction_of(task)}),
            macros_image_convention="opengl",
            num_demos=len(data),
            total=sum(group.attrs["num_samples"] for group in data.values()),
        )
        return len(data)


def _write_one(group: Any, it: Demonstration, observations: list[Observation]) -> None:
    seen = {key: np.array([obs[key] for obs in observations]) for key in observations[0]}
    state, is_last = seen["state"], (np.arange(len(it.actions)) == len(it.actions) - 1).astype(np.uint8)
    fields = {"actions": it.actions, "expert_actions": it.expert_actions, "states": it.states}
    fields |= {"rewards": is_last, "dones": is_last, "obs/joint_states": seen["joints"]}
    fields |= {"obs/ee_states": state[:, :6], "obs/ee_pos": state[:, :3], "obs/ee_ori": state[:, 3:6]}
    fields |= {"obs/gripper_states": state[:, 6:], "obs/instruction": seen["instruction"].astype(h5py.string_dtype())}
    for name, values in fields.items():
        group[name] = values
    for key in (key for key in seen if key.endswith("image")):
        # LIBERO's frames are stored upside down.
        frames = seen[key][:, ::-1]
        name = f"obs/{IMAGE_NAMES.get(key, key)}"
        group.create_dataset(name, data=frames, chunks=(1, *frames.shape[1:]), compression="lzf")
    group.attrs.update(num_samples=len(it.actions), init_state=it.states[0], condition=it.condition, seed=it.seed)
    group.attrs["fixtures"] = json.dumps(it.fixtures)
