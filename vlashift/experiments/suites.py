"""Named sets of tasks and conditions. A released suite never changes: another content gets another version."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from vlashift.core.errors import UsageError, check_choice, check_integer
from vlashift.core.files import read_text
from vlashift.registry import parse_condition

SUFFIXES = (".toml", ".yaml", ".yml")
MAX_BYTES = 1_000_000
MAX_EPISODES = 1_000_000


@dataclass(frozen=True)
class Suite:
    name: str
    tasks: tuple[str, ...]
    shifts: tuple[str, ...] = ("none",)
    episodes: int = 50
    version: int = 1
    description: str = ""


HEADLINE_TASKS = ("libero_goal/5", "libero_goal/8")
VISUAL_SHIFTS = ("background:warm", "background:cool", "background:green", "color:1", "color:2")
IVA_TASKS = tuple(f"libero_goal/{number}" for number in range(10) if number != 2)
"""With two things to put on the cabinet, no one could tell which a false premise stands for."""
_FALSE_PREMISES = tuple(
    f"false-premise:{kind}" for kind in ("in-domain", "out-of-domain", "removed", "attribute", "relation")
)
_GRADED = ("background:texture", "light", "camera", "noise", "robot-pose", "layout", "distractor")
_FOUR_SUITES = ("libero_spatial", "libero_object", "libero_goal", "libero_10")

SUITES = {
    suite.name: suite
    for suite in (
        Suite(
            "quick",
            HEADLINE_TASKS,
            ("none", "background:warm", "color:1", "paraphrase", "false-premise:in-domain", "region-goal"),
            episodes=5,
            description="a first look: two tasks and five shifts",
        ),
        Suite(
            "absvla",
            HEADLINE_TASKS,
            ("none", *VISUAL_SHIFTS, "paraphrase:s1", "paraphrase:s2", "paraphrase:s3", "region-goal"),
            description="the conditions of the AbsVLA paper",
        ),
        Suite(
            "iva",
            IVA_TASKS,
            ("none", *_FALSE_PREMISES, "false-premise:in-domain@0.1", "false-premise:out-of-domain@0.1"),
            episodes=25,
            description="true and false premises, after the IVA paper",
        ),
        Suite(
            "full",
            _FOUR_SUITES,
            (
                "none", "background:warm", "color", "paraphrase", "region-goal", "robot:ur5e", "robot:kinova3",
                *(f"{name}@{severity}" for name in _GRADED for severity in (0.25, 0.5, 1)),
                *_FALSE_PREMISES, "instruction:empty", "instruction:swapped", "blind",
            ),
            episodes=10,
            description="every axis and the controls, on LIBERO's 40 evaluation tasks",
        ),
    )
}  # fmt: skip


def is_suite(name: str) -> bool:
    return name.lower() in SUITES or name.lower().endswith(SUFFIXES)


def load_suite(name: str | Path) -> Suite:
    """A shipped suite by name, or a user's TOML or YAML file."""
    path = Path(name).expanduser()
    if path.suffix.lower() not in SUFFIXES:
        return SUITES[check_choice("suite", str(name), SUITES)]
    text = read_text(path, MAX_BYTES)
    try:
        return _from_fields(path, tomllib.loads(text) if path.suffix.lower() == ".toml" else yaml.safe_load(text))
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        raise UsageError(f"{path}: {' '.join(str(error).split())}") from None


def _from_fields(path: Path, content: Any) -> Suite:
    if not isinstance(content, dict):
        raise UsageError("a suite is a set of keys and values, with `tasks` among them")
    fields = {check_choice("key", key, Suite.__dataclass_fields__): value for key, value in content.items()}
    if len(fields) < len(content):
        raise UsageError("a key appears twice, in different letter case")
    shifts = _names("shifts", fields.get("shifts", "none"))
    return Suite(
        name=_names("name", fields.get("name", path.stem))[0],
        tasks=_names("tasks", fields.get("tasks")),
        shifts=tuple(_with_files_in(path.parent, condition) for condition in shifts),
        episodes=check_integer("episodes", fields.get("episodes", Suite.episodes), 1, MAX_EPISODES),
        version=check_integer("version", fields.get("version", 1), 1, 10**9),
    )


def _names(key: str, value: Any) -> tuple[str, ...]:
    names = [name for name in (value if isinstance(value, list) else [value]) if name not in (None, "")]
    if not names or not all(isinstance(name, str) for name in names):
        raise UsageError(f"`{key}` must be a name or a list of names; in YAML, put no space after a shift's colon")
    return tuple(names)


def _with_files_in(folder: Path, condition: str) -> str:
    """A paraphrase file is named from the suite's own folder."""
    specs = parse_condition(condition)
    return "+".join(f"{it.name}:{folder / it.file}" if it.file else str(it) for it in specs) or condition
