"""Turns whatever a user calls a policy into a `LoadedPolicy`.

Torch and the other large libraries are imported only for the policies that need them.
"""

import inspect
import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from vlashift.agents.baselines import Idle, Random
from vlashift.agents.calls import DEFAULT_TIMEOUT, check_timeout, is_from_signal_handler
from vlashift.agents.expert import Expert
from vlashift.agents.interpreter import InterpreterPolicy, load_in_interpreter
from vlashift.agents.loaded import LoadedPolicy
from vlashift.agents.names import (
    FORMS,
    GUARDED,
    base_of,
    file_digest,
    parse_checkpoint_name,
    policy_name,
    works_outside,
)
from vlashift.agents.portable import objects
from vlashift.agents.portable.errors import describe_system_exit
from vlashift.agents.portable.sources import digest_object
from vlashift.agents.presets import migrate_settings
from vlashift.agents.refined import attach_adapter
from vlashift.agents.remote.connection import answer_timeout
from vlashift.agents.remote.openpi import OpenPiPolicy
from vlashift.agents.remote.vla_eval import VlaEvalPolicy
from vlashift.core.errors import UsageError, VlashiftError, check_choice
from vlashift.core.policy import HAND_ABSOLUTE, HAND_MOTION, JOINT_POSITION
from vlashift.core.storage import checkpoints


def _load_sb3(name: str) -> Any:
    """Load the Stable-Baselines3 checkpoint that `sb3:FILE` names."""
    from vlashift.agents.sb3 import Sb3Policy

    return Sb3Policy(name.removeprefix("sb3:"))


SCRIPTED_POLICIES = {"expert": Expert, "idle": Idle, "random": Random}
SCHEMES = {"openpi": OpenPiPolicy, "vla-eval": VlaEvalPolicy, "sb3": _load_sb3}
"""For the word before a name's colon, what makes the policy from the whole name."""


def load_policy(
    policy: Any, python: str | None = None, timeout: float | None = None, isolate: bool = False
) -> LoadedPolicy:
    """Load a policy, and find out what it can do.

    Args:
        policy: A name in one of the `FORMS`, a class that takes no arguments, a policy or a plain callable.
        python: The interpreter in which the user's code runs, if not this one.
        timeout: The seconds that it may take to answer. None means the default.
        isolate: Whether the user's code runs in a process of its own, even with no other interpreter.

    Raises:
        UsageError: If the policy is unknown, or its own code fails while it loads.
    """
    name = policy_name(policy)
    timeout = check_timeout(timeout)
    if isinstance(policy, LoadedPolicy):
        return policy
    try:
        if python and not _names_users_code(policy) and not base_of(policy):
            raise UsageError(
                "--python runs module:attr, file.py:attr or lerobot:FOLDER_OR_HUB_ID, or an adapter of one, "
                f"and {name} is not named in such a way"
            )
        if isinstance(policy, str):
            return _load_named(policy, python, timeout, isolate)
        return _describe(policy() if inspect.isclass(policy) else policy, name, timeout, digest_object(policy))
    except VlashiftError:
        raise
    except objects.PolicyError as error:
        raise UsageError(str(error)) from None
    except SystemExit as error:
        if is_from_signal_handler(error):
            raise
        raise UsageError(f"policy {name} did not load: {describe_system_exit(error)}") from None
    except Exception as error:
        raise UsageError(f"policy {name} did not load: {type(error).__name__}: {error}") from error


def check_control(control: str, policy: Any, loaded: LoadedPolicy) -> None:
    """Refuse, or warn of, a control that the policy was not made for. Its actions may have the right shape even so.

    Args:
        control: The control to run under.
        policy: The policy as the user gave it.
        loaded: The same policy, loaded.
    """
    name = policy_name(policy)
    own = loaded.defaults.control
    is_ours = name.lower() in ("expert", *GUARDED) or parse_checkpoint_name(policy)
    if is_ours and control in (HAND_ABSOLUTE, JOINT_POSITION) and control != own:
        raise UsageError(f"{name} gives actions for {own or HAND_MOTION} control, not {control}; leave out --control")
    if own and control != own.strip().lower():
        warnings.warn(f"{name} asks for {own} control, and runs under {control}", stacklevel=4)


def _describe(source: Any, name: str, timeout: float | None, sources: dict[str, str] | None = None) -> LoadedPolicy:
    """Find out what a policy's object can do, and put its calls under the time-out."""
    keeps_time_itself = isinstance(source, InterpreterPolicy | OpenPiPolicy | VlaEvalPolicy)
    loaded = LoadedPolicy.from_object(source, name, math.inf if keeps_time_itself else timeout)
    if isinstance(source, OpenPiPolicy):
        sources = source.sources
    return replace(loaded, timeout=timeout, sources=sources or {})


def _names_users_code(policy: Any) -> bool:
    """Say whether a policy is named as `module:attr`, `file.py:attr` or `lerobot:CHECKPOINT`."""
    if not isinstance(policy, str) or parse_checkpoint_name(policy):
        return False
    return policy.partition(":")[0] not in SCHEMES and objects.is_importable(policy)


def _load_named(name: str, python: str | None, timeout: float | None, isolate: bool) -> LoadedPolicy:
    """Load the policy that a name stands for."""
    if name.lower() in SCRIPTED_POLICIES:
        return _describe(SCRIPTED_POLICIES[name.lower()](), name, timeout)
    if name.lower() in GUARDED:
        unguarded, grounder = GUARDED[name.lower()]
        return load_policy(unguarded, timeout=timeout).with_guard(grounder)
    if checkpoint := parse_checkpoint_name(name):
        if base := base_of(name):
            config = checkpoints.read_config(checkpoint.path, "residual", "lora")
            load_base = partial(load_policy, timeout=timeout, isolate=isolate and works_outside(config))
            return _load_refined(base, checkpoint.path, checkpoint.options, python, load_base)
        from vlashift.agents.learned.loading import load_learned

        return _describe(load_learned(checkpoint.path, checkpoint.options), name, timeout)
    if _names_users_code(name):
        source = None
        if python or isolate:
            source, sources = load_in_interpreter(str(name), python, timeout or DEFAULT_TIMEOUT)
        if source is None:
            source, sources = objects.load_object(name)
        is_here = not isinstance(source, InterpreterPolicy)
        return replace(_describe(source, name, timeout, sources), runs_users_code_here=is_here)
    scheme = name.partition(":")[0]
    if scheme not in SCHEMES:
        raise UsageError(f"unknown policy {name!r}; use {FORMS}")
    with answer_timeout(timeout or DEFAULT_TIMEOUT):
        return _describe(SCHEMES[scheme](name), name, timeout)


def _load_refined(
    base_name: str, checkpoint: str, options: dict[str, str], python: str | None, load_base: Callable[..., LoadedPolicy]
) -> LoadedPolicy:
    """Load an adapter's base, and attach the adapter to it."""
    config = migrate_settings(checkpoints.read_config(checkpoint, "residual", "lora"))
    options = {check_choice("policy option", key, ("adapter", "base")): value for key, value in options.items()}
    try:
        # A base that the user names is taken on trust.
        if "base" not in options:
            python = python or config.get("python")
            for path, digest in config["base_files"].items():
                if file_digest(path) != digest:
                    raise UsageError(f"{path} has changed since")
        base = load_base(base_name, python)
    except UsageError as error:
        raise UsageError(
            f"{checkpoint} refines {base_name}, but {error}; to name its base, write {checkpoint}?base=POLICY"
        ) from None
    policy = attach_adapter(base, config)
    if check_choice("adapter", options.get("adapter", "on"), ("on", "off")) == "on":
        checkpoints.load_weights(checkpoint, policy.source.adapter)
    elif config["model"] == "lora":
        # Even weights of zero may change how torch rounds.
        return replace(base, defaults=policy.defaults)
    elif config.get("grounder"):
        # Frames that are drawn larger and then shrunk differ a little from the base's own.
        own = base.defaults
        return replace(base, defaults=replace(policy.defaults, cameras=own.cameras, image_size=own.image_size))
    return policy
