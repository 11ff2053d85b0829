"""What there is to choose from."""

import inspect

from vlashift import registry
from vlashift.agents.names import FORMS
from vlashift.agents.presets import PRESETS
from vlashift.core.errors import check_choice
from vlashift.envs import catalog
from vlashift.experiments.suites import SUITES


def listing(what: str | None) -> str:
    sections = {
        "tasks": _tasks(catalog.task_ids(catalog.families())),
        "shifts": [_shift(name) for name in registry.shift_classes()],
        "suites": [f"{name} v{suite.version}: {suite.description}" for name, suite in SUITES.items()],
        "policies": [FORMS],
        "presets": [", ".join(PRESETS)],
    }
    if what is None:
        return "\n\n".join("\n  ".join([f"{title}:", *lines]) for title, lines in sections.items())
    chosen = check_choice("list", what, [*sections, *catalog.families()])
    return "\n".join(sections.get(chosen) or _tasks(catalog.families()[chosen]))


def _tasks(ids: list[str]) -> list[str]:
    return [f"{catalog.short_name(task):<24}{task}" for task in ids]


def _shift(name: str) -> str:
    shift, severity = registry.shift_classes()[name], registry.default_of(name, "severity")
    variants = getattr(shift, "variants", ())
    usage = name + (f"[:{'|'.join(variants)}]" if variants else "") + ("" if severity is None else f"[@{severity:g}]")
    return f"{usage}\n      {(inspect.getdoc(shift) or '').partition(chr(10))[0]}"
