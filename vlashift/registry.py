"""Reads conditions from text, and builds an environment from a task and a condition."""

import inspect
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym

from vlashift import wrappers
from vlashift.core.condition import BASELINE, Condition, ShiftSpec, ShiftTraits
from vlashift.core.errors import UsageError, check_choice
from vlashift.envs import catalog
from vlashift.envs.env import ManipulationEnv
from vlashift.envs.rlbench import RLBenchEnv

ENV_IDS = {"libero": "vlashift/Libero-v0", "robosuite": "vlashift/Robosuite-v0", "rlbench": "vlashift/RLBench-v0"}
"""The Gymnasium id of each benchmark."""

ConditionLike = Condition | str | Iterable[str]
"""A condition, its text, or a list of shifts that apply together."""


class ShiftType(NamedTuple):
    """A shift's wrapper, with what it declares in its attributes and its signature."""

    wrapper: Callable[..., gym.Env]
    variants: tuple[str, ...]
    default_variant: str | None
    default_severity: float | None
    takes_split: bool
    traits: ShiftTraits
    variant_traits: dict[str, ShiftTraits]


def _inspect_shift(wrapper: Callable[..., gym.Env]) -> ShiftType:
    """Read a wrapper's variants, defaults and traits from its attributes and its signature."""
    defaults = {name: parameter.default for name, parameter in inspect.signature(wrapper).parameters.items()}
    return ShiftType(
        wrapper=wrapper,
        variants=tuple(getattr(wrapper, "variants", ())),
        default_variant=defaults.get("variant"),
        default_severity=defaults.get("severity"),
        takes_split=bool(defaults.get("split")),
        # Traits are not inherited: a subclass of a control, say, need not be one.
        traits=vars(wrapper).get("traits", ShiftTraits()),
        variant_traits=vars(wrapper).get("variant_traits", {}),
    )


@cache
def shift_types() -> dict[str, ShiftType]:
    """Return the shifts of `vlashift.wrappers` and of the `vlashift.shifts` entry point by name, innermost first."""
    exported = [getattr(wrappers, name) for name in wrappers.__all__]
    by_name = {wrapper.name: wrapper for wrapper in exported if "name" in vars(wrapper)}
    for entry in sorted(entry_points(group="vlashift.shifts")):
        by_name.setdefault(entry.name, entry.load())
    types = {name: _inspect_shift(wrapper) for name, wrapper in by_name.items()}
    return dict(sorted(types.items(), key=lambda item: item[1].traits.order))


def parse_condition(condition: ConditionLike) -> Condition:
    """Read shifts that are written as `name[:variant][@severity]`, and joined by `+` or listed.

    Letter case and spaces do not matter, except in a file's path, which may hold `+` and `@`. A `Condition` is
    returned as it is.

    Raises:
        UsageError: If a shift, variant or severity is unknown, or the shifts cannot be combined.

    Example:
        >>> str(parse_condition(["Camera @ .50", "light+none"]))
        'camera@0.5+light'
    """
    if isinstance(condition, Condition):
        return condition
    texts = [condition] if isinstance(condition, str) else map(str, condition)
    parts = [part for text in texts for part in _split_shifts(text)]
    return Condition(tuple(_parse_shift(*part) for part in parts if "".join(part).lower() != BASELINE))


def _split_shifts(text: str) -> Iterator[tuple[str, str, str]]:
    """Yield each shift's `name[:variant]`, its `@` if it has one, and its severity."""
    while True:
        with_file = _match_shift_with_file(text)
        if with_file:
            head, at_sign, severity = with_file.groups("")
            text = text[with_file.end() :]
        else:
            part = text.partition("+")[0]
            head, at_sign, severity = part.partition("@")
            text = text[len(part) :]
        yield head.strip(), at_sign, severity.strip()
        if not text:
            return
        text = text.removeprefix("+")


def _match_shift_with_file(text: str) -> re.Match[str] | None:
    """Match a leading `name:FILE[@severity]`. The path ends at the first suffix that only other shifts follow."""
    shift = shift_types().get(text.partition(":")[0].strip().lower())
    if shift is None or not shift.traits.file_suffixes:
        return None
    suffixes = "|".join(map(re.escape, shift.traits.file_suffixes))
    names = "|".join(map(re.escape, [*shift_types(), BASELINE]))
    head = rf"((?:(?!\+\s*(?:{names}):).)+?(?:{suffixes}))"
    next_shift = rf"\+\s*(?:{names})\s*(?:[+:@]|$)"
    return re.match(rf"{head}\s*(?:(@)([\d.\s]+))?(?=$|{next_shift})", text, re.IGNORECASE)


def _parse_shift(head: str, at_sign: str, severity: str) -> ShiftSpec:
    """Read one `name[:variant][@severity]`, which is split at its `@`."""
    name, colon, variant = map(str.strip, head.partition(":"))
    # A shift's own name may hold a colon, as "background:texture" does.
    if f"{name}:{variant}".lower() in shift_types():
        name = f"{name}:{variant}"
        colon = ""
        variant = ""
    name = check_choice("shift", name, shift_types())
    shift = shift_types()[name]
    if colon and not variant.lower().endswith(shift.traits.file_suffixes):
        variant = _parse_variant(name, variant, head)
    return ShiftSpec(
        name=name,
        variant=variant or None,
        severity=_parse_severity(name, severity) if at_sign else None,
        traits=shift.variant_traits.get(variant or shift.default_variant or "", shift.traits),
        default_variant=shift.default_variant,
        default_severity=shift.default_severity,
    )


def _parse_variant(name: str, variant: str, text: str) -> str:
    """Return the shift's variant in its own spelling. `text` is the shift as written, for the error."""
    shift = shift_types()[name]
    if shift.default_variant is None:
        raise UsageError(f"{name} has no variants, so {text!r} names none; write {name}")
    siblings = [other.partition(":")[2] for other in shift_types() if other.startswith(f"{name}:")]
    # A plug-in that lists no variants takes any.
    variants = shift.variants or (variant,)
    return check_choice(f"{name} variant", variant, [*variants, *siblings])


def _parse_severity(name: str, text: str) -> float:
    """Read a shift's severity, which is a number from 0 to 1."""
    if shift_types()[name].default_severity is None:
        raise UsageError(f"{name} takes no severity; leave out '@{text}'")
    try:
        if 0 <= float(text) <= 1:
            return abs(float(text))
    except ValueError:
        pass
    raise UsageError(f"the severity of {name} must be a number from 0 to 1, such as 0.5, not {text!r}")


def apply_shifts(env: gym.Env, condition: ConditionLike, split: str | None = None) -> gym.Env:
    """Wrap an environment in a condition's shifts, in the order that their traits give.

    Args:
        env: The environment to wrap.
        condition: The shifts.
        split: "train" or "eval", for the shifts that keep some wordings apart for training.
    """
    order = list(shift_types())
    for spec in sorted(parse_condition(condition), key=lambda spec: order.index(spec.name)):
        shift = shift_types()[spec.name]
        arguments = {
            "file" if spec.file else "variant": spec.variant,
            "severity": spec.severity,
            "split": split if shift.takes_split else None,
        }
        env = shift.wrapper(env, **{name: value for name, value in arguments.items() if value is not None})
    return env


def make(task: str | Path, shifts: ConditionLike = (), assets: str | Path | None = None, **options: Any) -> Any:
    """Build any task's environment, under a condition.

    Args:
        task: The task's id or short name, such as "libero_goal/8", or the path of a `.bddl` file.
        shifts: The condition.
        assets: A folder that holds LIBERO's assets.
        **options: The other arguments of `ManipulationEnv`.
    """
    condition = parse_condition(shifts or ())
    loaded = catalog.load_task(task)
    if catalog.benchmark_of(loaded.id) == "rlbench":
        return apply_shifts(RLBenchEnv(loaded, **options), condition)
    return apply_shifts(ManipulationEnv(loaded, catalog.simulator_factory(loaded.id, assets), **options), condition)


def _make_entry_point(benchmark: str, env_class: Any) -> Any:
    """Return the function that `gym.make` calls for one benchmark's id."""

    def make_env(task: str | Path, **options: Any) -> gym.Env:
        actual = catalog.benchmark_of(catalog.resolve_task_id(task))
        if actual != benchmark.lower():
            raise UsageError(f"{task} is not a {benchmark} task; use {ENV_IDS[actual]}")
        return make(task, **options)

    # `gym.make` looks here for the render modes.
    vars(make_env)["metadata"] = env_class.metadata
    return make_env


make_libero = _make_entry_point("LIBERO", ManipulationEnv)
make_robosuite = _make_entry_point("robosuite", ManipulationEnv)
make_rlbench = _make_entry_point("RLBench", RLBenchEnv)
