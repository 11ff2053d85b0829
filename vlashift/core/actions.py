from typing import Any

import numpy as np
from gymnasium import spaces

from vlashift.core.errors import UsageError
from vlashift.core.policy import ACTION_SIZES, HAND_MOTION, TOP_SPEED

RANGE_MARGIN = 1.1
"""A regression overshoots a saturated action a little, which says nothing of its normalisation."""


def make_action_space(control: str, chunk: int | None) -> spaces.Box:
    high = np.array([1 if control == HAND_MOTION else TOP_SPEED] * (ACTION_SIZES[control] - 1) + [1], np.float32)
    high = high if chunk in (1, None) else np.tile(high, (chunk or 1, 1))
    return spaces.Box(-high, high)


def count_out_of_range(actions: np.ndarray, control: str) -> int:
    """Count the rows in which a number lies more than a tenth beyond its limit."""
    return int((np.abs(actions) > RANGE_MARGIN * make_action_space(control, 1).high).any(axis=1).sum())


def hold_still_action(control: str) -> np.ndarray:
    """One row, which holds the arm with the gripper open."""
    return np.append(np.zeros(ACTION_SIZES[control] - 1), -1)[None]


def _plain(action: Any) -> Any:
    """Leave torch, JAX or CuPy through `tolist`, which works at any precision, with gradients and on any device."""
    if isinstance(action, list | tuple):
        return [_plain(part) for part in action]
    return action.tolist() if hasattr(action, "tolist") and not isinstance(action, np.ndarray) else action


def to_array(action: Any) -> np.ndarray:
    try:
        return np.array(np.asarray(_plain(action)), dtype=np.float64)
    except (TypeError, ValueError, RuntimeError):
        raise UsageError(f"an action must be an array of numbers, not {type(action).__name__}") from None


def check_actions(action: Any, chunk: int | None, control: str = HAND_MOTION) -> np.ndarray:
    """The action as rows of numbers. A `chunk` of None allows one action, or any number of rows."""
    actions = to_array(action)
    single = (size := ACTION_SIZES[control],)
    if chunk is None:
        # A model often answers with a batch of one.
        actions = actions[0] if actions.ndim == 3 and len(actions) == 1 else actions
        expected = f"{single} or (H, {size})"
        fits = actions.shape == single or (actions.shape[1:] == single and len(actions) > 0)
    else:
        shape = single if chunk == 1 else (chunk, size)
        expected, fits = str(shape), actions.shape == shape
    if not fits:
        raise UsageError(f"the action has shape {actions.shape}; expected {expected}")
    if not np.isfinite(actions).all():
        raise UsageError(f"the action holds NaN or infinity, at index {np.argwhere(~np.isfinite(actions))[0].tolist()}")
    return actions.reshape(-1, size)
