"""Builds an environment from a task's id and the names of shifts. This is the one place that orders wrappers."""

import inspect
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import gymnasium as gym

from vlashift import wrappers
from vlashift.core.errors import UsageError, check_choice
from vlashift.envs import catalog
from vlashift.envs.assets import find_assets
from vlashift.envs.env import ManipulationEnv
from vlashift.envs.libero import LiberoSimulator
from vlashift.envs.rlbench import RLBenchEnv
from vlashift.envs.robosuite import RobosuiteSimulator
from vlashift.wrappers.wording.paraphrase_file import SUFFIXES

BASELINE = "none"

# Innermost first. Things move before they are counted, removed or painted; an instruction is falsified before it is
# reworded; and the camera's faults come after the light's.
_BUILT_IN: list[type[wrappers.Shift]] = [
    wrappers.SwapRobot,
    wrappers.SpreadObjects,
    wrappers.SetRegionGoal,
    wrappers.AddDistractors,
    wrappers.BendArm,
    wrappers.FalsifyPremise,
    wrappers.Recolor,
    wrappers.RetextureBackground,
    wrappers.Relight,
    wrappers.MoveCamera,
    wrappers.Paraphrase,
    wrappers.ReplaceInstruction,
    wrappers.TintBackground,
    wrappers.AddNoise,
    wrappers.BlankImages,
]
_CLASHES = {
    ("false-premise:attribute", "color"): "a new colour could make the false attribute true",
    ("paraphrase:s2", "color"): "the bowl would no longer be gray",
    ("false-premise", "instruction"): "the policy would never see the false premise",
    **{(f"paraphrase:s{n}", "layout"): "the paper's wordings are true of the stock layout only" for n in (1, 2, 3)},
}


@cache
def shift_classes() -> dict[str, Any]:
    """Ours, then those of the `vlashift.shifts` entry point, by name."""
    plug_ins = {entry.name: entry.load() for entry in sorted(entry_points(group="vlashift.shifts"))}
    built_in = {shift.name: shift for shift in _BUILT_IN}
    return built_in | {name: shift for name, shift in plug_ins.items() if name not in built_in}


def default_of(name: str, argument: str) -> Any:
    """The default of a shift's variant or severity; None if it takes no such argument."""
    parameter = inspect.signature(shift_classes()[name]).parameters.get(argument)
    return parameter and parameter.default


@dataclass(frozen=True)
class ShiftSpec:
    name: str
    variant: str | None = None
    severity: float | None = None

    @classmethod
    def parse(cls, text: str) -> "ShiftSpec":
        """Read `name[:variant][@severity]`."""
        head, at, number = (part.strip() for part in text.partition("@"))
        name, colon, variant = (part.strip() for part in head.partition(":"))
        if f"{name}:{variant}".lower() in shift_classes():
            name, colon, variant = f"{name}:{variant}", "", ""
        name = check_choice("shift", name, shift_classes())
        if colon and not (name == "paraphrase" and variant.lower().endswith(SUFFIXES)):
            if default_of(name, "variant") is None:
                raise UsageError(f"{name} has no variants, so {text!r} names none; write {name}")
            siblings = [other.partition(":")[2] for other in shift_classes() if other.startswith(f"{name}:")]
            variants = getattr(shift_classes()[name], "variants", None) or [variant]
            variant = check_choice(f"{name} variant", variant, [*variants, *siblings])
        return cls(name, variant or None, _severity(name, number) if at else None)

    @property
    def file(self) -> str | None:
        return self.variant if self.variant and self.variant.lower().endswith(SUFFIXES) else None

    def __str__(self) -> str:
        variant = f":{self.variant}" if self.variant else ""
        return self.name + variant + ("" if self.severity is None else f"@{self.severity:g}")

    def wrap(self, env: gym.Env, split: str | None = None) -> gym.Env:
        arguments = {"file" if self.file else "variant": self.variant, "severity": self.severity}
        arguments["split"] = default_of(self.name, "split") and split
        return shift_classes()[self.name](env, **{key: value for key, value in arguments.items() if value is not None})


def _severity(name: str, text: str) -> float:
    if default_of(name, "severity") is None:
        raise UsageError(f"{name} takes no severity; leave out '@{text}'")
    try:
        if 0 <= float(text) <= 1:
            return abs(float(text))
    except ValueError:
        pass
    raise UsageError(f"the severity of {name} must be a number from 0 to 1, such as 0.5, not {text!r}")


def parse_shifts(shifts: str | Iterable[str]) -> list[ShiftSpec]:
    """The shifts of one condition, or of a list that is applied together, in the order written."""
    texts = [part for text in ([shifts] if isinstance(shifts, str) else shifts) for part in str(text).split("+")]
    specs = [ShiftSpec.parse(text) for text in texts if text.strip().lower() != BASELINE]
    names = [spec.name for spec in specs]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise UsageError(f"{repeated[0]} appears twice in one condition; shifts listed together are applied together")
    present = {*names, *(f"{spec.name}:{spec.variant}" for spec in specs)}
    for pair, reason in _CLASHES.items():
        if present.issuperset(pair):
            raise UsageError(f"{' and '.join(pair)} cannot be combined: {reason}")
    return specs


def condition_name(shifts: str | Iterable[str]) -> str:
    return "+".join(map(str, parse_shifts(shifts))) or BASELINE


def apply_shifts(env: gym.Env, shifts: str | Iterable[str], split: str | None = None) -> gym.Env:
    """`split` chooses the wordings of those shifts that keep some apart for training."""
    order = list(shift_classes())
    for spec in sorted(parse_shifts(shifts), key=lambda spec: order.index(spec.name)):
        env = spec.wrap(env, split)
    return env


def make(task: str, shifts: str | Iterable[str] = (), assets: str | Path | None = None, **options: Any) -> Any:
    """Any task's environment. `options` are those of `ManipulationEnv`."""
    parse_shifts(shifts := shifts or ())
    if catalog.task_id(task).startswith("rlbench/"):
        return apply_shifts(RLBenchEnv(catalog.load_task(task), **options), shifts)
    if catalog.task_id(task).startswith("robosuite/"):
        make_simulator: Any = RobosuiteSimulator
    else:
        make_simulator = partial(LiberoSimulator, assets=find_assets(assets))
    return apply_shifts(ManipulationEnv(catalog.load_task(task), make_simulator, **options), shifts)


def _entry_point(name: str, family: str, env_class: Any) -> Any:
    def make_one(task: str, **options: Any) -> gym.Env:
        if not catalog.task_id(task).startswith(family):
            own = next(it for it in ("Libero", "Robosuite", "RLBench") if catalog.task_id(task).startswith(it.lower()))
            raise UsageError(f"{task} is not a {name} task; use vlashift/{own}-v0")
        return make(task, **options)

    # `gym.make` looks here for the render modes.
    vars(make_one)["metadata"] = env_class.metadata
    return make_one


make_libero = _entry_point("LIBERO", "libero", ManipulationEnv)
make_robosuite = _entry_point("robosuite", "robosuite", ManipulationEnv)
make_rlbench = _entry_point("RLBench", "rlbench", RLBenchEnv)
