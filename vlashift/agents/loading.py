"""Turns whatever a user calls a policy into a `Policy`."""

import importlib
import inspect
from collections.abc import Callable
from typing import Any

from vlashift.agents.baselines import Idle, Random
from vlashift.agents.expert import Expert
from vlashift.agents.guard import Guarded
from vlashift.agents.interpreter import load_in_interpreter
from vlashift.agents.names import FORMS, base_of, checkpoint_and_options, policy_name
from vlashift.agents.portable import objects
from vlashift.core.errors import UsageError, VlashiftError
from vlashift.core.policy import Policy

BUILT_IN = {"expert": Expert, "idle": Idle, "random": Random}
SCHEMES = {
    "openpi": ("vlashift.agents.remote.openpi", "OpenPiPolicy"),
    "vla-eval": ("vlashift.agents.remote.vla_eval", "VlaEvalPolicy"),
    "sb3": ("vlashift.agents.sb3", "Sb3Policy"),
}


def load_policy(policy: Any, python: str | None = None) -> Policy:
    """Load a policy.

    Args:
        policy: A name in one of the `FORMS`, a class that takes no arguments, a policy or a plain callable.
        python: The interpreter in which the user's code runs, if not this one.
    """
    try:
        if python and not _is_users_code(policy) and not base_of(policy):
            raise UsageError(
                "--python runs module:attr, file.py:attr or lerobot:FOLDER_OR_HUB_ID, or an adapter of one, "
                f"and {policy_name(policy)} is not named in such a way"
            )
        found = _look_up(policy, python) if isinstance(policy, str) else policy
        if inspect.isclass(found):
            found = found()
        return found if hasattr(found, "act") and hasattr(found, "reset") else _Adapter(found, policy_name(policy))
    except VlashiftError:
        raise
    except objects.PolicyError as error:
        raise UsageError(str(error)) from None
    except Exception as error:
        raise UsageError(f"policy {policy_name(policy)} did not load: {type(error).__name__}: {error}") from error


def twin_of(policy: Policy) -> Policy:
    """A policy with the same model, but attributes, lists and queues of its own, to play another episode."""
    return load_policy(objects.copy_for_episode(policy._original if isinstance(policy, _Adapter) else policy))


def is_privileged(policy: Policy) -> bool:
    """A policy that takes the environment, through `bind`, can read the simulator."""
    return hasattr(policy, "bind") or bool(getattr(policy, "privileged", False))


class _Adapter:
    """Fills in `act` or `reset`, and shows the rest of the original."""

    def __init__(self, original: Any, name: str) -> None:
        self._original = original
        self.act = objects.act_function(original, name)
        self.reset: Callable[[int], None] = getattr(original, "reset", lambda seed: None)

    def __getattr__(self, name: str) -> Any:
        # Unpickling asks for attributes before there is an original.
        return getattr(object.__getattribute__(self, "_original"), name)


def _is_users_code(policy: Any) -> bool:
    if not isinstance(policy, str) or checkpoint_and_options(policy):
        return False
    return policy.partition(":")[0] not in SCHEMES and objects.is_importable(policy)


def _look_up(spec: str, python: str | None = None) -> Any:
    if spec.lower() in BUILT_IN:
        return BUILT_IN[spec.lower()]
    if spec.lower() == "iva":
        return Guarded(_look_up("absvla"))
    if learned := checkpoint_and_options(spec):
        if base := base_of(spec):
            return importlib.import_module("vlashift.agents.refined").load_refined(base, *learned, python)
        return importlib.import_module("vlashift.agents.learned.policies").load_learned(*learned)
    if _is_users_code(spec):
        return load_in_interpreter(spec, python) if python else objects.find_object(spec)
    scheme, _, rest = spec.partition(":")
    if scheme not in SCHEMES:
        raise UsageError(f"unknown policy {spec!r}; use {FORMS}")
    module, name = SCHEMES[scheme]
    return getattr(importlib.import_module(module), name)(rest if scheme == "sb3" else spec)
