"""Demonstrations, and reading them from files in LIBERO's HDF5 layout, which has a file for each task.

The files that `writing` makes add a few fields to that layout. LIBERO's own files can be read too.
"""

import json
import warnings
import zlib
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import h5py
import numpy as np

from vlashift import registry
from vlashift.core.condition import BASELINE, Condition
from vlashift.core.errors import UsageError
from vlashift.core.policy import ACTION_SIZE, STOCK_TEXTURES, Observation
from vlashift.core.task import FRESH_START_STATE
from vlashift.envs import catalog
from vlashift.experiments.rollout.settings import FIRST_TRAINING_SEED

FORMAT_VERSION = 1
SUFFIX = "_demo.hdf5"
"""A file is named after its task, followed by this."""
IMAGE_NAMES = {"image": "agentview_rgb", "wrist_image": "eye_in_hand_rgb"}
"""LIBERO's names for an observation's images. Any other image is stored under its own key."""


@dataclass(frozen=True)
class Demonstration:
    """One episode as simulator states and actions, from which its frames can be rendered again.

    Attributes:
        task: The task's id.
        condition: The shifts that it was recorded under.
        seed: The seed of its reset, which decides what each shift draws.
        states: The simulator's flattened state before each action, with a row for each step.
        actions: The actions as they were carried out, noise included, with shape (steps, 7).
        expert_actions: The actions that the expert chose, without the noise.
        fixtures: What the states leave out, by name: each piece of furniture's position (metres) and quaternion
            (w first), and each goal area's position.
        is_fresh: Whether its start state was drawn anew, in place of one of those that LIBERO stores for evaluation.
    """

    task: str
    condition: Condition
    seed: int
    states: np.ndarray
    actions: np.ndarray
    expert_actions: np.ndarray
    fixtures: Mapping[str, list[float]]
    is_fresh: bool = False

    @property
    def reset_options(self) -> dict[str, Any]:
        """The options with which `env.reset(seed=self.seed)` starts this episode."""
        return {"init_state": FRESH_START_STATE} if self.is_fresh else {}


Episode = tuple[Demonstration, list[Observation]]
"""A demonstration, with the observation that comes before each of its actions."""


def find_files(paths: Iterable[str | Path]) -> list[Path]:
    """List the demonstration files at some paths. A folder stands for the HDF5 files in and below it.

    Raises:
        UsageError: If one of the paths gives no file.
    """
    files = []
    for name in paths:
        path = Path(name).expanduser()
        matches = [path] if path.is_file() else sorted(path.rglob("[!.]*.hdf5"))
        if not matches:
            raise UsageError(f"{path} is no .hdf5 file, and no folder that holds one; `vlashift record` makes them")
        files += matches
    return files


def read(path: Path) -> list[Demonstration]:
    """Read a file's demonstrations, without their observations.

    Raises:
        UsageError: If the file is spoilt, has another format, or does not say its task.
    """
    with _open_data(path) as data:
        task = _read_task(path, data)
        _check_control(data)
        demonstrations = [_read_demonstration(task, group) for group in _episode_groups(data)]
    if _furniture_names(task) and not all(demonstration.fixtures for demonstration in demonstrations):
        warnings.warn(
            f"{path} does not say where its furniture stood, which may be 2 cm off in the new frames", stacklevel=2
        )
    return demonstrations


def read_all(paths: list[Path]) -> list[Demonstration]:
    """Read the demonstrations of several files, and raise a `UsageError` if there is none."""
    demonstrations = [demonstration for path in paths for demonstration in read(path)]
    if not demonstrations:
        raise UsageError(f"{paths[0]} holds no demonstration")
    return demonstrations


def read_episodes(path: Path, indices: Container[int] | None = None) -> Iterator[Episode]:
    """Read a file's demonstrations with their observations, one at a time.

    Args:
        path: A file that vlashift wrote.
        indices: The places in the file of the episodes to read. The default is all.
    """
    with _open_data(path) as data:
        task = _read_task(path, data)
        for index, group in enumerate(_episode_groups(data)):
            if indices is None or index in indices:
                observations = _read_observations(group["obs"])
                yield _read_demonstration(task, group), observations


def read_instructions(path: Path) -> list[list[str]]:
    """Return the distinct instructions of each episode, in a file that vlashift wrote."""
    with _open_data(path) as data:
        return [list(dict.fromkeys(group["obs/instruction"].asstr()[()])) for group in _episode_groups(data)]


def read_settings(path: Path) -> dict[str, Any]:
    """Return the settings that a file was recorded with. The defaults are those that 0.1.0 had fixed."""
    with _open_data(path) as data:
        return {"textures": STOCK_TEXTURES, "modalities": ["rgb"]} | json.loads(data.attrs.get("settings", "{}"))


@contextmanager
def _open_data(path: Path) -> Iterator[h5py.Group]:
    """Open a file's `data` group. Any error in reading it becomes a `UsageError` that names the file."""
    try:
        with h5py.File(path) as file:
            version = file["data"].attrs.get("format_version", FORMAT_VERSION)
            if version != FORMAT_VERSION:
                raise UsageError(f"it has format {version}, and this vlashift reads {FORMAT_VERSION}")
            yield file["data"]
    except UsageError as error:
        raise UsageError(f"cannot read {path} as demonstrations: {error}") from None
    except (OSError, LookupError, ValueError, RuntimeError, TypeError, AttributeError, ElementTree.ParseError) as error:
        raise UsageError(
            f"cannot read {path} as demonstrations: {error}; restore it, or delete it and record it again"
        ) from None


def _check_control(data: h5py.Group) -> None:
    """Refuse a file which says that its seven numbers are not LIBERO's actions, but those of another controller."""
    controller = json.loads(data.attrs.get("env_args", "{}")).get("env_kwargs", {}).get("controller_configs") or {}
    if controller.get("type", "OSC_POSE") != "OSC_POSE" or not controller.get("control_delta", True):
        raise UsageError("its actions are for another controller; only those of the control 'hand' can be used")


def _episode_groups(data: h5py.Group) -> list[h5py.Group]:
    """Return the episodes' groups in numerical order, so that `demo_2` comes before `demo_10`."""
    return [data[name] for name in sorted(data, key=lambda name: (len(name), name))]


def _read_task(path: Path, data: h5py.Group) -> str:
    """Return the id of a file's task, from its attributes or else from its name."""
    if "bddl_file_name" in data.attrs:
        bddl_path = Path(data.attrs["bddl_file_name"])
        digest = data.attrs.get("task_digest", "")
        if not digest:
            with suppress(UsageError):
                return catalog.resolve_task_id(f"{bddl_path.parent.name}/{bddl_path.stem}")
        return _find_task_file(bddl_path, digest, path.parent)
    # OpenVLA's regenerated files have no attributes at all. No two of LIBERO's tasks share a file name.
    for task in catalog.mujoco_task_ids():
        _, _, name = task.partition("/")
        if path.name.lower() == f"{name}{SUFFIX}".lower():
            return task
    raise UsageError(f"it does not say its task; name it after the task, such as put_the_bowl_on_the_plate{SUFFIX}")


def _find_task_file(stored: Path, digest: str, folder: Path) -> str:
    """Return the id of the task file that demonstrations were recorded on. It may have moved to lie beside them.

    Args:
        stored: The path that the task file had.
        digest: The digest that it had, or an empty string if that is not known.
        folder: The folder of the demonstrations.
    """
    candidates = [file for file in (stored, folder / stored.name) if file.is_file()]
    for file in candidates:
        task = catalog.load_task(file)
        if digest in ("", task.digest):
            return task.id
    if candidates:
        raise UsageError(f"its task file {candidates[0]} has changed since; restore that, or record it again")
    raise UsageError(f"its task file {stored} is not there; put a copy in {folder}")


def _read_demonstration(task: str, group: h5py.Group) -> Demonstration:
    """Read one `demo_N` group, and check its states and actions."""
    states = group["states"][()]
    actions = group["actions"][()]
    has_steps = len(states) > 0 and actions.shape == (len(states), ACTION_SIZE)
    if not has_steps or not np.isfinite([*states.flat, *actions.flat]).all():
        raise UsageError(f"{group.name} needs a finite state and {ACTION_SIZE} finite actions for each step")
    fixtures = _read_fixtures(task, group)
    return Demonstration(
        task=task,
        condition=registry.parse_condition(group.attrs.get("condition", BASELINE)),
        seed=_read_seed(group, states),
        states=states,
        actions=actions,
        expert_actions=group.get("expert_actions", actions)[()],
        fixtures=fixtures,
        is_fresh=bool(group.attrs.get("is_fresh", False)),
    )


def _read_seed(group: h5py.Group, states: np.ndarray) -> int:
    """Return a demonstration's stored seed. An imported one gets a training seed that follows from its content."""
    stored_seed = int(group.attrs.get("seed", 0))
    if stored_seed:
        return stored_seed
    # An imported demonstration needs a seed of its own, or all would get the same draw of a shift.
    checksum = zlib.crc32(group.name.encode() + states.tobytes())
    return FIRST_TRAINING_SEED + (checksum >> 1)


def _read_fixtures(task: str, group: h5py.Group) -> dict[str, list[float]]:
    """Read the furniture's poses from vlashift's own attribute, or else from the MJCF model that LIBERO stores."""
    if "fixtures" in group.attrs:
        return json.loads(group.attrs["fixtures"])
    names_by_body = {f"{name}_main": name for name in _furniture_names(task)}
    model = ElementTree.fromstring(group.attrs.get("model_file", "<mujoco/>"))
    fixtures = {}
    for body in model.iter("body"):
        body_name = body.get("name", "")
        if body_name in names_by_body:
            pose = body.get("pos", "0 0 0").split() + body.get("quat", "1 0 0 0").split()
            fixtures[names_by_body[body_name]] = [float(number) for number in pose]
    return fixtures


def _furniture_names(task: str) -> list[str]:
    """Return the names of the objects in a task's scene that cannot move."""
    return [name for name, scene_object in catalog.load_task(task).things.items() if not scene_object.movable]


def _read_observations(group: h5py.Group) -> list[Observation]:
    """Turn an episode's `obs` group into an observation for each step."""
    columns = {
        "state": np.hstack([group["ee_states"], group["gripper_states"]]),
        "joints": group["joint_states"][()],
        "instruction": group["instruction"].asstr()[()],
    }
    image_keys = {name: key for key, name in IMAGE_NAMES.items()}
    for name, dataset in group.items():
        holds_frames = dataset.ndim == 4
        if holds_frames:
            # LIBERO's frames are stored upside down.
            columns[image_keys.get(name, name)] = dataset[()][:, ::-1]
    rows = zip(*columns.values(), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]
