"""Turns whatever a user calls a policy into a `Policy`."""

import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from vlashift.agents.baselines import Idle, Random
from vlashift.agents.expert import Expert
from vlashift.core.errors import UsageError, VlashiftError
from vlashift.core.policy import Observation, Policy

BUILT_IN = {"expert": Expert, "idle": Idle, "random": Random}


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
    if hasattr(found, "act") or callable(found):
        return _Adapter(found)
    raise UsageError(f"{policy_name(policy)} is no policy: it has no act() method, and is not callable")


def policy_name(policy: Any) -> str:
    if isinstance(policy, str):
        return policy
    named = policy if hasattr(policy, "__qualname__") else type(policy)
    return f"{named.__module__}:{named.__qualname__}"


def is_privileged(policy: Policy) -> bool:
    """A policy that takes the environment, through `bind`, can read the simulator."""
    return hasattr(policy, "bind") or bool(getattr(policy, "privileged", False))


class _Adapter:
    """Fills in `act` or `reset`, and shows the rest of the original."""

    def __init__(self, original: Any) -> None:
        self._original = original
        self.act: Callable[[Observation], Any] = getattr(original, "act", original)
        self.reset: Callable[[int], None] = getattr(original, "reset", lambda seed: None)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)


def _look_up(spec: str) -> Any:
    if spec.lower() in BUILT_IN:
        return BUILT_IN[spec.lower()]
    source, _, attribute = spec.rpartition(":")
    if not source or not attribute.replace(".", "_").isidentifier():
        raise UsageError(f"unknown policy {spec!r}; use {', '.join(BUILT_IN)}, module:attr or file.py:attr")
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
