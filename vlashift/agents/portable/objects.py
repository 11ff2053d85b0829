"""Finds and inspects the object that a user calls a policy."""

from __future__ import annotations

import importlib
import importlib.util
import inspect
import sys
from operator import attrgetter
from pathlib import Path
from typing import Any, Callable

from .errors import PolicyError
from .sources import digest_modules

LEROBOT_PREFIX = "lerobot:"
"""The prefix of a name that stands for a LeRobot checkpoint."""
DEFAULT_ATTRIBUTES = ("cameras", "image_size", "preset", "control", "textures", "actions_per_query", "env_seed")
"""The attributes by which a policy sets the defaults of a run."""


def is_importable(spec: str) -> bool:
    """Say whether a name has one of the forms that `load_object` takes."""
    source, _, attribute = spec.rpartition(":")
    return spec.startswith(LEROBOT_PREFIX) or (bool(source) and attribute.replace(".", "_").isidentifier())


def load_object(spec: str) -> tuple[Any, dict[str, str]]:
    """Load what `module:attr`, `file.py:attr` or `lerobot:CHECKPOINT` names, and make an instance if it is a class.

    Returns:
        The policy, and the digests of the user's code that it is made of.
    """
    if spec.startswith(LEROBOT_PREFIX):
        return _load_lerobot(spec.partition(":")[2]), {}
    modules_before = set(sys.modules)
    source, _, attribute = spec.rpartition(":")
    module = _import_file(Path(source).expanduser().resolve()) if source.endswith(".py") else _import_module(source)
    target = attrgetter(attribute)(module)
    policy = target() if inspect.isclass(target) else target
    return policy, digest_modules(module.__name__, set(sys.modules) - modules_before)


def _load_lerobot(checkpoint: str) -> Any:
    """Load a LeRobot policy, or say how to get LeRobot if this interpreter lacks it."""
    if importlib.util.find_spec("lerobot") is None:
        raise PolicyError(
            f"{sys.executable} has no LeRobot, which needs Python 3.12 or later; "
            "run `pip install 'vlashift[lerobot]'`, or name an interpreter that has it with --python"
        )
    from .lerobot_policy import load_lerobot

    return load_lerobot(checkpoint)


def _import_module(name: str) -> Any:
    """Import a user's module, which may also lie in the working folder."""
    # `python -m` would find modules in the working folder; an installed command does not.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    return importlib.import_module(name)


def _import_file(path: Path) -> Any:
    """Run a file as a module, which may import the files beside it."""
    if not path.is_file():
        raise PolicyError(f"the policy file {path} does not exist")
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    spec = importlib.util.spec_from_file_location(f"vlashift_policy_{path.stem.replace('.', '_')}", path)
    assert spec
    module = importlib.util.module_from_spec(spec)
    sys.modules[spec.name] = module
    # Cached bytecode would be taken for current after an edit that keeps the file's size, within the same second.
    exec(compile(path.read_bytes(), str(path), "exec", dont_inherit=True), vars(module))
    return module


def act_function(policy: Any, name: str) -> Callable[[Any], Any]:
    """Return the function that answers one observation: `act`, else `act_batch`, else the policy itself.

    Args:
        policy: The user's object.
        name: What an error calls it.
    """
    if hasattr(policy, "act"):
        return policy.act
    if hasattr(policy, "act_batch"):
        return lambda obs: policy.act_batch([obs])[0]
    if callable(policy):
        return policy
    raise PolicyError(f"{name} is no policy: it has no act() method, and is not callable")


def call_act_batch(policy: Any, observations: list[Any], seeds: list[int]) -> Any:
    """Return a policy's answers to a batch.

    Args:
        policy: An object with `act_batch`.
        observations: The batch.
        seeds: A seed for each observation. They are passed on only if `act_batch` has a `seeds` parameter.
    """
    if "seeds" in inspect.signature(policy.act_batch).parameters:
        return policy.act_batch(observations, seeds=seeds)
    return policy.act_batch(observations)


def needs_gpu(policy: Any) -> bool:
    """Say whether a loaded policy declares that it needs a GPU, or has put this process on one."""
    if hasattr(policy, "needs_gpu"):
        return bool(policy.needs_gpu)
    if str(getattr(policy, "device", "")).startswith("cuda"):
        return True
    if "torch" in sys.modules and sys.modules["torch"].cuda.is_initialized():
        return True
    return "jax" in sys.modules and sys.modules["jax"].default_backend() == "gpu"
