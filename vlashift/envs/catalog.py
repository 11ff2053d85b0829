"""Looks up the tasks of every benchmark by name.

A task's full id is `FAMILY/NAME`, such as `libero_goal/put_the_bowl_on_the_plate`. A family is one of LIBERO's
suites, `robosuite` or `rlbench`. Users may also name a task by its number in the family, as in `libero_goal/8`.
"""

from collections.abc import Iterable
from typing import Any

from vlashift.core.errors import UsageError, check_choice
from vlashift.core.task import Task
from vlashift.envs import libero, rlbench, robosuite

ROBOMIMIC_ROBOSUITE_TYPE = 1
"""The number by which robomimic's files say that an environment is built on robosuite."""

_BUILT_IN_TASKS = robosuite.TASKS | rlbench.TASKS


def task_families() -> dict[str, list[str]]:
    """Return the full ids of each family's tasks, in the order of their numbers."""
    return libero.suites() | {"robosuite": list(robosuite.TASKS), "rlbench": list(rlbench.TASKS)}


def mujoco_task_ids() -> list[str]:
    """Return the full ids of the tasks that run on MuJoCo, which are all but RLBench's."""
    return [full_id for full_id in resolve_task_ids(task_families()) if full_id not in rlbench.TASKS]


def resolve_task_id(name: str) -> str:
    """Return the full id of a task that is named in full, or by number as in `libero_goal/8`.

    Raises:
        UsageError: There is no such task.
    """
    family, slash, name_or_number = str(name).strip().partition("/")
    if not slash or family.lower() not in task_families():
        choices = ", ".join(task_families())
        raise UsageError(f"unknown task {name!r}; write FAMILY/NAME or FAMILY/NUMBER, where FAMILY is one of {choices}")
    full_ids = task_families()[family.lower()]
    if not name_or_number.isdecimal():
        return check_choice("task", name, full_ids)
    number = int(name_or_number)
    if number >= len(full_ids):
        raise UsageError(f"unknown task {name!r}; {family} has tasks 0 to {len(full_ids) - 1}")
    return full_ids[number]


def resolve_task_ids(names: Iterable[str]) -> list[str]:
    """Return the full ids of several tasks, without repeats. A family's name stands for all of its tasks."""
    full_ids = []
    for name in names:
        if name.lower() in task_families():
            full_ids += task_families()[name.lower()]
        else:
            full_ids.append(resolve_task_id(name))
    return list(dict.fromkeys(full_ids))


def short_name(full_id: str) -> str:
    """Return a LIBERO task's name by number, such as `libero_goal/8`. Any other id is returned as it is."""
    family = full_id.split("/")[0]
    suite = libero.suites().get(family, [])
    if full_id in suite:
        return f"{family}/{suite.index(full_id)}"
    return full_id


def instruction_of(full_id: str) -> str:
    """Return a task's instruction, without loading the task."""
    if full_id in _BUILT_IN_TASKS:
        return _BUILT_IN_TASKS[full_id].instruction
    return libero.instruction_of(full_id)


def env_args(full_id: str, robot: str) -> dict[str, Any]:
    """Describe how to build a MuJoCo task's stock environment, in the `env_args` format of robomimic's files.

    Args:
        full_id: The id of a LIBERO or robosuite task.
        robot: The arm's name in lower case, such as `panda`.
    """
    benchmark = robosuite if full_id in robosuite.TASKS else libero
    return {"type": ROBOMIMIC_ROBOSUITE_TYPE} | benchmark.env_args(full_id, robot)


def load_task(name: str) -> Task:
    """Load the description of a task that is named in full or by number, without building its scene."""
    full_id = resolve_task_id(name)
    if full_id in _BUILT_IN_TASKS:
        return _BUILT_IN_TASKS[full_id]
    return libero.load_task(full_id)
