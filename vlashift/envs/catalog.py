"""Every task, by name."""

from collections.abc import Iterable
from typing import Any

from vlashift.core.errors import UsageError, check_choice
from vlashift.core.task import Task
from vlashift.envs import libero, rlbench, robosuite

_BUILT_IN = robosuite.TASKS | rlbench.TASKS


def families() -> dict[str, list[str]]:
    return libero.suites() | {"robosuite": list(robosuite.TASKS), "rlbench": list(rlbench.TASKS)}


def mujoco_ids() -> list[str]:
    return [id_ for id_ in task_ids(families()) if id_ not in rlbench.TASKS]


def task_id(name: str) -> str:
    """The full id of a task that is named in full, or by number as in `libero_goal/8`."""
    family, slash, rest = str(name).strip().partition("/")
    if not slash or family.lower() not in families():
        raise UsageError(
            f"unknown task {name!r}; write FAMILY/NAME or FAMILY/NUMBER, where FAMILY is one of {', '.join(families())}"
        )
    ids = families()[family.lower()]
    if not rest.isdecimal():
        return check_choice("task", name, ids)
    if int(rest) >= len(ids):
        raise UsageError(f"unknown task {name!r}; {family} has tasks 0 to {len(ids) - 1}")
    return ids[int(rest)]


def task_ids(names: Iterable[str]) -> list[str]:
    """A family's name stands for all of its tasks. Repeats are dropped."""
    return list(dict.fromkeys(id_ for name in names for id_ in families().get(name.lower()) or [task_id(name)]))


def short_name(id_: str) -> str:
    family = id_.split("/")[0]
    return f"{family}/{families()[family].index(id_)}" if id_ in libero.suites().get(family, ()) else id_


def instruction_of(id_: str) -> str:
    return _BUILT_IN[id_].instruction if id_ in _BUILT_IN else libero.instruction_of(id_)


def env_args(id_: str, robot: str) -> dict[str, Any]:
    """Describe how to build a MuJoCo task's stock environment. Type 1 is robomimic's number for robosuite."""
    benchmark = robosuite if id_ in robosuite.TASKS else libero
    return {"type": 1} | benchmark.env_args(id_, robot)


def load_task(name: str) -> Task:
    id_ = task_id(name)
    return _BUILT_IN.get(id_) or libero.load_task(id_)
