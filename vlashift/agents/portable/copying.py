"""Copies a policy for another client or worker. The copy has a state of its own, however nested, and shares weights."""

from __future__ import annotations

import gc
import inspect
import queue
import threading
import types
import warnings
from collections import deque
from copy import copy, deepcopy
from typing import Any

import numpy as np

MAX_COPIED_BYTES = 32 * 2**20
"""Arrays are copied, the smallest first, up to this size in all. The rest are taken for weights."""
MAX_COPIED_ITEMS = 10_000
"""A longer list, dict or set is taken for a constant, such as a vocabulary."""
SHARED_PACKAGES = (
    # Their objects are models or tokenisers.
    *("jax", "jaxlib", "keras", "onnxruntime", "sentencepiece", "tensorflow", "tokenizers"),
    # Their objects stand for something outside the policy.
    *("asyncio", "concurrent", "logging", "multiprocessing", "socket", "subprocess", "threading"),
)
_ATOMS = (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType, str, bytes, int, float, type(None))


def copy_for_episode(policy: Any) -> Any:
    """Return a policy with the same model and a state of its own. A policy's own `__copy__` decides what that is."""
    if not hasattr(type(policy), "__copy__"):
        try:
            return deepcopy(policy, _find_shared(policy))
        except Exception as error:
            warnings.warn(
                f"the policy cannot be copied ({type(error).__name__}: {error}), so episodes that run side by side "
                "share what its nested objects hold; give it a __copy__ method",
                stacklevel=2,
            )
    copied = copy(policy)
    for name, value in getattr(copied, "__dict__", {}).items():
        if isinstance(value, (list, dict, set, deque)):
            vars(copied)[name] = copy(value)
    return copied


def _find_shared(policy: Any) -> dict[int, Any]:
    """Return `deepcopy`'s memo, which holds by id what stands in for each part that is not copied in full."""
    root = policy.__self__ if inspect.ismethod(policy) else policy
    shared = {}
    arrays: list[Any] = []
    seen = {}
    pending = [root]
    while pending:
        part = pending.pop()
        if isinstance(part, _ATOMS) or id(part) in seen:
            continue
        seen[id(part)] = part
        if part is not root and _is_shared(part):
            shared[id(part)] = part
        elif isinstance(part, np.ndarray) or _is_from(part, ("torch",), "Tensor"):
            arrays.append(part)
        else:
            pending += gc.get_referents(part)
    # A thread of the policy's would not know of a queue's copy.
    if any(isinstance(part, threading.Thread) for part in shared.values()):
        shared.update({key: part for key, part in seen.items() if isinstance(part, queue.Queue)})

    total_bytes = 0
    for array in sorted(arrays, key=_count_bytes):
        total_bytes += _count_bytes(array)
        if getattr(array, "grad_fn", None) is not None:
            shared[id(array)] = array
        elif total_bytes > MAX_COPIED_BYTES:
            # Weights are never all zero, and a buffer starts so. Fresh zeros take no memory until they are written.
            is_buffer = type(array) is np.ndarray and array.dtype.kind in "biuf" and not array.any()
            shared[id(array)] = np.zeros(array.shape, array.dtype) if is_buffer else array
    return shared


def _count_bytes(array: Any) -> int:
    """Return the size of a NumPy array or a torch tensor."""
    return array.nbytes if isinstance(array, np.ndarray) else array.numel() * array.element_size()


def _is_from(part: Any, packages: tuple[str, ...], name_part: str = "") -> bool:
    """Say whether an object's class, or a base of it, is from one of the packages and has these letters in its name."""
    return any(
        str(base.__module__).partition(".")[0] in packages and name_part in base.__name__ for base in type(part).__mro__
    )


def _is_shared(part: Any) -> bool:
    """Say whether a part of a policy is weights or a constant, or a resource that cannot be copied."""
    if isinstance(part, (list, tuple, dict, set)):
        return len(part) > MAX_COPIED_ITEMS
    if _is_from(part, SHARED_PACKAGES) or (_is_from(part, ("torch",), "Parameter") and hasattr(part, "grad")):
        return True
    if _is_from(part, ("transformers",), "Tokenizer") or hasattr(type(part), "__del__"):
        return True
    if hasattr(type(part), "__deepcopy__"):
        return False
    try:
        part.__reduce_ex__(4)
    except Exception:
        return True
    return False
