"""Looks up the tasks of every benchmark by name, and the user's task files by path.

A task's full id is `FAMILY/NAME`, such as `libero_goal/put_the_bowl_on_the_plate`. A family is one of LIBERO's
suites, `robosuite` or `rlbench`. Users may also name a task by its number in the family, as in `libero_goal/8`. The
full id of a task file is its absolute path.
"""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from vlashift.core.condition import Condition
from vlashift.core.errors import UsageError, check_choice
from vlashift.core.objects import SUFFIX as OBJECT_SUFFIX
from vlashift.core.objects import OwnObject, read_object, received_objects, registered_objects
from vlashift.core.scene import Build
from vlashift.core.task import Task
from vlashift.envs import libero, rlbench, robosuite
from vlashift.envs.assets import find_assets
from vlashift.envs.mujoco.simulator import Simulator
from vlashift.envs.object_models import convert_object
from vlashift.envs.objects import add_object

ROBOMIMIC_ROBOSUITE_TYPE = 1
"""The number by which robomimic's files say that an environment is built on robosuite."""
TASK_FILE_SUFFIX = ".bddl"

_BUILT_IN_TASKS = robosuite.TASKS | rlbench.TASKS
_RECEIVED_TASKS: dict[str, libero.LiberoTask] = {}
"""The task files that another process read for this one, by id."""


def task_families() -> dict[str, list[str]]:
    """Return the full ids of each family's tasks, in the order of their numbers."""
    return libero.suites() | {"robosuite": list(robosuite.TASKS), "rlbench": list(rlbench.TASKS)}


def mujoco_task_ids() -> list[str]:
    """Return the full ids of the built-in tasks that run on MuJoCo, which are all but RLBench's."""
    return [full_id for full_id in resolve_task_ids(task_families()) if full_id not in rlbench.TASKS]


def is_task_file(name: str | Path) -> bool:
    """Say whether an id or a name is the path of a task file, which need not exist."""
    return str(name).strip().lower().endswith(TASK_FILE_SUFFIX)


def names_task_files(name: str | Path) -> bool:
    """Say whether a name is a task file or a folder. Text that is a family's name, or a task's, is not a folder."""
    if isinstance(name, str):
        family, _, task = name.strip().lower().partition("/")
        known = task_families().get(family)
        if not family and not task:
            return False
        if known and (name.lower() == family or task.isdecimal() or f"{family}/{task}" in map(str.lower, known)):
            return False
    return is_task_file(name) or os.path.isdir(_as_path(name))  # noqa: PTH112, since it never raises


def resolve_task_id(name: str | Path) -> str:
    """Return the full id of a task that is named in full, by number as in `libero_goal/8`, or by its file.

    Raises:
        UsageError: There is no such task.
    """
    if str(name) in _RECEIVED_TASKS:
        return str(name)
    if isinstance(name, str | Path) and names_task_files(name):
        return _resolve_file(_as_path(name))
    family, slash, name_or_number = str(name).strip().partition("/")
    if not slash or family.lower() not in task_families():
        raise UsageError(
            f"unknown task {str(name)!r}; name a {TASK_FILE_SUFFIX} file, or write FAMILY/NAME or FAMILY/NUMBER, "
            f"where FAMILY is one of {', '.join(task_families())}"
        )
    full_ids = task_families()[family.lower()]
    if not name_or_number.isdecimal():
        return check_choice("task", str(name), full_ids)
    number = int(name_or_number)
    if number >= len(full_ids):
        raise UsageError(f"unknown task {name!r}; {family} has tasks 0 to {len(full_ids) - 1}")
    return full_ids[number]


def resolve_task_ids(names: Iterable[str | Path]) -> list[str]:
    """Return the full ids of several tasks, without repeats. A family or a folder stands for all of its tasks."""
    full_ids = []
    for name in names:
        if isinstance(name, str) and name.lower() in task_families():
            full_ids += task_families()[name.lower()]
        elif names_task_files(name) and os.path.isdir(_as_path(name)):  # noqa: PTH112
            full_ids += map(_resolve_file, _task_files_in(_as_path(name)))
        else:
            full_ids.append(resolve_task_id(name))
    return list(dict.fromkeys(full_ids))


def _as_path(name: str | Path) -> Path:
    """Return the path that a name stands for, with `~` written out where it can be."""
    return Path(os.path.expanduser(str(name).strip()))  # noqa: PTH111, since it never raises


def _resolve_file(path: Path) -> str:
    """Return a task file's id. A file that is a link keeps its own name and place, which its neighbours go by."""
    if os.path.isdir(path):  # noqa: PTH112
        raise UsageError(f"{path} is a folder, and one task is needed here, such as {_task_files_in(path)[0]}")
    if not os.path.exists(path):  # noqa: PTH110
        raise UsageError(f"cannot read {path}: there is no such task file")
    return str(path.parent.resolve() / path.name)


def _task_files_in(folder: Path) -> list[Path]:
    """Return the task files that lie directly in a folder, in the order of their names, but for hidden ones."""
    try:
        files = [path for path in folder.iterdir() if is_task_file(path) and not path.name.startswith(".")]
    except OSError as error:
        raise UsageError(f"cannot read {folder}: {error.strerror}") from None
    if not files:
        raise UsageError(f"the folder {folder} holds no {TASK_FILE_SUFFIX} file; its subfolders are not searched")
    return sorted(files)


def family_of(full_id: str) -> str:
    """Return a task's family, such as `libero_goal`, or an empty string for a task file."""
    return "" if is_task_file(full_id) else full_id.split("/")[0]


def benchmark_of(full_id: str) -> str:
    """Return the benchmark that builds a task: "libero", "robosuite" or "rlbench"."""
    return family_of(full_id) if family_of(full_id) in ("robosuite", "rlbench") else "libero"


def short_name(full_id: str) -> str:
    """Return a LIBERO task's name by number, such as `libero_goal/8`, a file's `FOLDER/NAME`, or else the id."""
    if is_task_file(full_id):
        return _last_parts(full_id, 2)
    family = family_of(full_id)
    suite = libero.suites().get(family, [])
    if full_id in suite:
        return f"{family}/{suite.index(full_id)}"
    return full_id


def short_names(full_ids: Iterable[str]) -> dict[str, str]:
    """Return each task's short name, by id. Where two would be the same, a file's takes in more of its folders."""
    names = {full_id: short_name(full_id) for full_id in full_ids}
    for count in range(3, max((len(Path(full_id).parts) for full_id in names), default=0) + 1):
        uses = Counter(names.values())
        repeated = [full_id for full_id, name in names.items() if uses[name] > 1 and is_task_file(full_id)]
        names |= {full_id: _last_parts(full_id, count) for full_id in repeated}
    return names


def _last_parts(file: str, count: int) -> str:
    """Return the last few parts of a path, without the suffix."""
    return Path(*Path(file).with_suffix("").parts[-count:]).as_posix()


def storage_name(full_id: str) -> str:
    """Return a relative path with no suffix, `FOLDER/NAME`, that is safe anywhere and differs for any two tasks."""
    if not is_task_file(full_id):
        return full_id
    path = Path(full_id)
    folder, name = (re.sub(r"[^A-Za-z0-9_-]", "_", part)[:150] or "tasks" for part in (path.parent.name, path.stem))
    return f"{folder}/{name}-{hashlib.sha256(os.fsencode(full_id)).hexdigest()[:8]}"


def seed_name(full_id: str) -> str:
    """Return what a task's seeds are made from. For a file that is its name, so its episodes do not move with it."""
    return Path(full_id).name if is_task_file(full_id) else full_id


def instruction_of(full_id: str) -> str:
    """Return a task's instruction. That of a built-in task is known without loading the task."""
    if is_task_file(full_id) or full_id in _BUILT_IN_TASKS:
        return load_task(full_id).instruction
    return libero.instruction_of(full_id)


def env_args(full_id: str, robot: str) -> dict[str, Any]:
    """Describe how to build a MuJoCo task's stock environment, in the `env_args` format of robomimic's files.

    Args:
        full_id: The id of a LIBERO or robosuite task.
        robot: The arm's name in lower case, such as `panda`.
    """
    if full_id in robosuite.TASKS:
        return {"type": ROBOMIMIC_ROBOSUITE_TYPE} | robosuite.env_args(full_id, robot)
    return {"type": ROBOMIMIC_ROBOSUITE_TYPE} | libero.env_args(_load_libero_task(full_id), robot)


def load_task(name: str | Path) -> Task:
    """Load the description of a task without building its scene. A task file is read afresh each time.

    Raises:
        UsageError: There is no such task, or its file is wrong.
    """
    full_id = resolve_task_id(name)
    return _BUILT_IN_TASKS.get(full_id) or _load_libero_task(full_id)


def _load_libero_task(full_id: str) -> libero.LiberoTask:
    """Load one of LIBERO's own tasks, or a task file."""
    if not is_task_file(full_id):
        return libero.load_task(full_id)
    return _RECEIVED_TASKS.get(full_id) or libero.load_task_file(Path(full_id))


def simulator_factory(full_id: str, assets: str | Path | None = None) -> Callable[[Any, Build], Simulator]:
    """Return what builds a MuJoCo task's simulator from the task and a `Build`. It can be pickled.

    Args:
        full_id: The id of a LIBERO or robosuite task.
        assets: A folder that holds LIBERO's assets.
    """
    if benchmark_of(full_id) == "robosuite":
        return robosuite.RobosuiteSimulator
    return partial(libero.LiberoSimulator, assets=find_assets(assets))


class UserFiles(NamedTuple):
    """The content of the user's tasks and objects, for a process that may not see their files.

    Attributes:
        tasks: The task files, with their start states and objects, by id.
        registered: Every registered object.
        object_files: The objects that conditions name by their files, by those paths as they are written.
        digests: The digest of each task file by its id, and of each object that a condition names by that name.
    """

    tasks: dict[str, libero.LiberoTask]
    registered: list[OwnObject]
    object_files: dict[str, OwnObject]
    digests: dict[str, str]


def pack(full_ids: Iterable[str], conditions: Iterable[Condition] = ()) -> UserFiles:
    """Read and check all of the user's own that some tasks and conditions need.

    Raises:
        UsageError: One of the files is wrong.
    """
    tasks = {full_id: _load_libero_task(full_id) for full_id in full_ids if is_task_file(full_id)}
    shifts = [shift for condition in conditions for shift in condition]
    files = [shift.file for shift in shifts if shift.file and shift.file.lower().endswith(OBJECT_SUFFIX)]
    object_files = {file: read_object(file) for file in dict.fromkeys(files)}
    for own_object in object_files.values():
        convert_object(own_object)
    variants = {(shift.variant or "").lower() for shift in shifts}
    chosen = {kind: own_object for kind, own_object in registered_objects().items() if kind in variants}
    digests = {name: content.digest for group in (tasks, object_files, chosen) for name, content in group.items()}
    return UserFiles(tasks, list(registered_objects().values()), object_files, digests)


def unpack(files: UserFiles) -> None:
    """Make this process use packed tasks and objects, in place of any files at their paths, until the next call."""
    _RECEIVED_TASKS.clear()
    _RECEIVED_TASKS.update(files.tasks)
    received_objects().clear()
    received_objects().update(files.object_files)
    for own_object in files.registered:
        add_object(own_object)
