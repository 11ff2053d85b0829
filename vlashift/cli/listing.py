"""`vlashift list`."""

import inspect
from typing import TYPE_CHECKING

from vlashift.cli.common.command import Command
from vlashift.core.errors import check_choice

if TYPE_CHECKING:
    from vlashift.registry import ShiftType


def list_choices(what: str | None = None) -> None:
    """List tasks, shifts, suites, policies or presets.

    Args:
        what: tasks, shifts, suites, policies, presets, or a family such as libero_goal. The default is all.
    """
    from vlashift import registry
    from vlashift.agents.names import FORMS
    from vlashift.agents.presets import PRESETS
    from vlashift.envs import catalog
    from vlashift.experiments.suites import SUITES

    task_ids = catalog.task_families()
    width = max(len(catalog.short_name(task)) for tasks in task_ids.values() for task in tasks)
    families = {
        family: [f"{catalog.short_name(task):<{width}}  {task}" for task in tasks] for family, tasks in task_ids.items()
    }
    sections = {
        "tasks": [line for lines in families.values() for line in lines],
        "shifts": [_describe_shift(name, shift) for name, shift in registry.shift_types().items()],
        "suites": [f"{name} v{suite.version}: {suite.description}" for name, suite in SUITES.items()],
        "policies": [FORMS],
        "presets": [", ".join(PRESETS)],
    }
    if what is None:
        print(*("\n  ".join([f"{title}:", *lines]) for title, lines in sections.items()), sep="\n\n")
    else:
        choices = sections | families
        print(*choices[check_choice("list", what, choices)], sep="\n")


def _describe_shift(name: str, shift: "ShiftType") -> str:
    """Return a shift's syntax, with its variants and default severity, and the first line of its docstring."""
    usage = name
    if shift.variants:
        usage += f"[:{'|'.join(shift.variants)}]"
    if shift.default_severity is not None:
        usage += f"[@{shift.default_severity:g}]"
    summary = (inspect.getdoc(shift.wrapper) or "").partition("\n")[0]
    return f"{usage}\n      {summary}"


COMMAND = Command("list", list_choices, example="libero_goal", positional=["what"], overrides={"what": {"nargs": "?"}})
