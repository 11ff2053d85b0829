"""Turns whatever a user calls a policy into a `Policy`."""

import importlib
import importlib.util
import inspect
import sys
from collections import deque
from collections.abc import Callable
from copy import copy
from pathlib import Path
from typing import Any

from vlashift.agents.baselines import Idle, Random
from vlashift.agents.expert import Expert
from vlashift.agents.guard import Guarded
from vlashift.agents.names import FORMS, base_of, checkpoint_and_options, policy_name
from vlashift.core.errors import UsageError, VlashiftError
from vlashift.core.policy import Observation, Policy

BUILT_IN = {"expert": Expert, "idle": Idle, "random": Random}
SCHEMES = {
    "openpi": ("vlashift.agents.remote.openpi", "OpenPiPolicy"),
    "vla-eval": ("vlashift.agents.remote.vla_eval", "VlaEvalPolicy"),
    "sb3": ("vlashift.agents.sb3", "Sb3Policy"),
}


def load_policy(policy: Any) -> Policy:
    """From a name, `module:attr`, `file.py:attr`, a class that takes no arguments, a policy or a plain callable."""
    try:
        found = _look_up(policy) if isinstance(policy, str) else policy
        if inspect.isclass(found):
            found = found()
    except VlashiftError:
        raise
    except Exception as error:
        raise UsageError(f"policy {policy_name(policy)} did not load: {type(error).__name__}: {error}") from error
    if hasattr(found, "act") and hasattr(found, "reset"):
        return found
    if hasattr(found, "act") or hasattr(found, "act_batch") or callable(found):
        return _Adapter(found)
    raise UsageError(f"{policy_name(policy)} is no policy: it has no act() method, and is not callable")


def twin_of(policy: Policy) -> Policy:
    """A policy with the same model, but attributes, lists and queues of its own, to play another episode."""
    original = policy._original if isinstance(policy, _Adapter) else policy
    twin = copy(original)
    for name, value in getattr(twin, "__dict__", {}).items():
        if isinstance(value, list | dict | set | deque):
            vars(twin)[name] = copy(value)
    return load_policy(twin)


def is_privileged(policy: Policy) -> bool:
    """A policy that takes the environment, through `bind`, can read the simulator."""
    return hasattr(policy, "bind") or bool(getattr(policy, "privileged", False))


class _Adapter:
    """Fills in `act` or `reset`, and shows the rest of the original."""

    def __init__(self, original: Any) -> None:
        self._original = original
        alone = (lambda obs: original.act_batch([obs])[0]) if hasattr(original, "act_batch") else original
        self.act: Callable[[Observation], Any] = getattr(original, "act", alone)
        self.reset: Callable[[int], None] = getattr(original, "reset", lambda seed: None)

    def __getattr__(self, name: str) -> Any:
        # Unpickling asks for attributes before there is an original.
        return getattr(object.__getattribute__(self, "_original"), name)


def _look_up(spec: str) -> Any:
    if spec.lower() in BUILT_IN:
        return BUILT_IN[spec.lower()]
    if spec.lower() == "iva":
        return Guarded(_look_up("absvla"))
    if learned := checkpoint_and_options(spec):
        if base := base_of(spec):
            return importlib.import_module("vlashift.agents.refined").load_refined(base, *learned)
        return importlib.import_module("vlashift.agents.learned.policies").load_learned(*learned)
    scheme, _, rest = spec.partition(":")
    if scheme in SCHEMES:
        module, name = SCHEMES[scheme]
        return getattr(importlib.import_module(module), name)(rest if scheme == "sb3" else spec)
    source, _, attribute = spec.rpartition(":")
    if not source or not attribute.replace(".", "_").isidentifier():
        raise UsageError(f"unknown policy {spec!r}; use {FORMS}")
    found = _import_file(Path(source).expanduser().resolve()) if source.endswith(".py") else _import_module(source)
    for name in attribute.split("."):
        found = getattr(found, name)
    return found


def _import_module(name: str) -> Any:
    # `python -m` would find modules in the working folder; an installed command does not.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    return importlib.import_module(name)


def _import_file(path: Path) -> Any:
    if not path.is_file():
        raise UsageError(f"the policy file {path} does not exist")
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    spec = importlib.util.spec_from_file_location(f"vlashift_policy_{path.stem}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
