"""Suites: named sets of tasks and conditions. A released suite never changes, so new content gets a new version."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from vlashift.core.condition import BASELINE
from vlashift.core.errors import UsageError, check_choice, check_integer
from vlashift.core.storage.files import MAX_VALUE_LENGTH, read_toml, read_yaml
from vlashift.envs import catalog
from vlashift.registry import parse_condition

SUITE_FILE_SUFFIXES = (".toml", ".yaml", ".yml")
MAX_FILE_BYTES = 1_000_000
MAX_EPISODES = 1_000_000
MAX_VERSION = 10**9


@dataclass(frozen=True)
class Suite:
    """A set of tasks, each to be played under each of a set of conditions.

    Attributes:
        name: The name by which it is chosen, and which runs record.
        tasks: Tasks, or whole families such as "libero_goal", or the paths of task files and of their folders.
        shifts: The conditions, as text.
        episodes: The number of episodes for each task and condition.
        version: A number that rises whenever its content changes.
        description: A few words for the list of suites.
    """

    name: str
    tasks: tuple[str, ...]
    shifts: tuple[str, ...] = (BASELINE,)
    episodes: int = 50
    version: int = 1
    description: str = ""


LIBERO_SUITES = ("libero_spatial", "libero_object", "libero_goal", "libero_10")
"""The families of LIBERO's 40 evaluation tasks."""
HEADLINE_TASKS = ("libero_goal/5", "libero_goal/8")
"""The tasks of the `quick` and `absvla` suites: pushing the plate, and putting the bowl on the plate."""
VISUAL_SHIFTS = ("background:warm", "background:cool", "background:green", "color:1", "color:2")
"""The visual conditions of the `absvla` suite."""
IVA_TASKS = tuple(f"libero_goal/{number}" for number in range(10) if number != 2)
"""Task 2 is left out: with two objects to put on the cabinet, no one could tell which a false premise stands for."""
_FALSE_PREMISES = tuple(
    f"false-premise:{kind}" for kind in ("in-domain", "out-of-domain", "removed", "attribute", "relation")
)
_SEVERITY_SWEEPS = tuple(
    f"{shift}@{severity}"
    for shift in ("background:texture", "light", "camera", "noise", "robot-pose", "layout", "distractor")
    for severity in (0.25, 0.5, 1)
)

_QUICK = Suite(
    name="quick",
    tasks=HEADLINE_TASKS,
    shifts=("none", "background:warm", "color:1", "paraphrase", "false-premise:in-domain", "region-goal"),
    episodes=5,
    description="a first look: two tasks and five shifts",
)
_ABSVLA = Suite(
    name="absvla",
    tasks=HEADLINE_TASKS,
    shifts=("none", *VISUAL_SHIFTS, "paraphrase:s1", "paraphrase:s2", "paraphrase:s3", "region-goal"),
    description="the conditions of the AbsVLA paper",
)
_IVA = Suite(
    name="iva",
    tasks=IVA_TASKS,
    shifts=("none", *_FALSE_PREMISES, "false-premise:in-domain@0.1", "false-premise:out-of-domain@0.1"),
    episodes=25,
    description="true and false premises, after the IVA paper",
)
_FULL = Suite(
    name="full",
    tasks=LIBERO_SUITES,
    shifts=(
        "none",
        "background:warm",
        "color",
        "paraphrase",
        "region-goal",
        "robot:ur5e",
        "robot:kinova3",
        *_SEVERITY_SWEEPS,
        *_FALSE_PREMISES,
        "instruction:empty",
        "instruction:swapped",
        "blind",
    ),
    episodes=10,
    description="every axis and the controls, on LIBERO's 40 evaluation tasks",
)
SUITES = {suite.name: suite for suite in (_QUICK, _ABSVLA, _IVA, _FULL)}
"""The suites that ship with vlashift, by name."""


def is_suite(name: str) -> bool:
    """Say whether a name is that of a shipped suite, or ends as a suite's file does."""
    return name.lower() in SUITES or name.lower().endswith(SUITE_FILE_SUFFIXES)


def load_suite(name: str | Path) -> Suite:
    """Return a shipped suite by its name, or read a user's from a TOML or YAML file.

    Raises:
        UsageError: If the name is unknown, or the file is no valid suite.
    """
    path = Path(name).expanduser()
    suffix = path.suffix.lower()
    if suffix not in SUITE_FILE_SUFFIXES:
        return SUITES[check_choice("suite", str(name), SUITES)]
    read = read_toml if suffix == ".toml" else read_yaml
    content = read(path, MAX_FILE_BYTES)
    try:
        return _build_suite(path, content)
    except ValueError as error:
        one_line = " ".join(str(error).split())[:1000]
        raise UsageError(f"{path}: {one_line}") from None


def _build_suite(path: Path, content: Any) -> Suite:
    """Check the parsed content of a suite's file, and build the suite from it."""
    if not isinstance(content, dict):
        raise UsageError("a suite is a set of keys and values, with `tasks` among them")
    fields = {check_choice("key", key, Suite.__dataclass_fields__): value for key, value in content.items()}
    if len(fields) < len(content):
        raise UsageError("a key appears twice, in different letter case")
    conditions = _check_names("shifts", fields.get("shifts", BASELINE))
    return Suite(
        name=_check_names("name", fields.get("name") or path.stem)[0],
        tasks=tuple(_resolve_task_path(task, path.parent) for task in _check_names("tasks", fields.get("tasks"))),
        shifts=tuple(_resolve_file_paths(condition, path.parent) for condition in conditions),
        episodes=check_integer("episodes", fields.get("episodes", Suite.episodes), 1, MAX_EPISODES),
        version=check_integer("version", fields.get("version", Suite.version), 1, MAX_VERSION),
    )


def _check_names(key: str, value: Any) -> tuple[str, ...]:
    """Return a key's name or list of names as a tuple, without blank or repeated entries."""
    entries = value if isinstance(value, list) else [value]
    names = tuple(entry for entry in entries if entry not in (None, ""))
    if not names or not all(isinstance(name, str) for name in names):
        raise UsageError(f"`{key}` must be a name or a list of names; in YAML, put no space after a shift's colon")
    if max(map(len, names)) > MAX_VALUE_LENGTH:
        raise UsageError(f"a name in `{key}` is over the limit of {MAX_VALUE_LENGTH:,} characters")
    return tuple(dict.fromkeys(names))


def _resolve_task_path(name: str, folder: Path) -> str:
    """Look for a task file, or a folder of them, from the suite's own folder. A family wins over a folder."""
    if name.strip().lower() in catalog.task_families() or name.startswith("~"):
        return name
    path = folder.absolute() / name.strip()
    return str(path) if catalog.names_task_files(path) else name


def _resolve_file_paths(condition: str, folder: Path) -> str:
    """Rewrite a condition so that its files, such as paraphrases, are looked for from the suite's own folder."""
    shifts = [
        replace(shift, variant=str(folder / Path(shift.file).expanduser())) if shift.file else shift
        for shift in parse_condition(condition)
    ]
    return "+".join(map(str, shifts)) if shifts else condition
