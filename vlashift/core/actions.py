"""The action space, and the checks that turn a policy's output into rows of actions."""

from typing import Any

import numpy as np
from gymnasium import spaces

from vlashift.core.errors import UsageError
from vlashift.core.policy import ACTION_SIZES, HAND_MOTION, MAX_JOINT_SPEED

RANGE_MARGIN = 1.1
"""A regression overshoots a saturated action a little, which says nothing of its normalisation."""


def make_action_space(control: str, chunk: int | None) -> spaces.Box:
    """Build the action space of a control mode.

    Args:
        control: "hand" or "joint-velocity".
        chunk: The number of actions that one step takes. With 1 or None, the space is that of a single action.
    """
    arm_limit = 1 if control == HAND_MOTION else MAX_JOINT_SPEED
    high = np.full(ACTION_SIZES[control], arm_limit, np.float32)
    high[-1] = 1  # The gripper's range is the same in both modes.
    if chunk is not None and chunk != 1:
        high = np.tile(high, (chunk, 1))
    return spaces.Box(-high, high)


def count_out_of_range(actions: np.ndarray, control: str) -> int:
    """Count the actions in which a number lies more than a tenth beyond its limit.

    Args:
        actions: One action in each row.
        control: The control mode, which sets the limits.
    """
    limits = RANGE_MARGIN * make_action_space(control, 1).high
    return int((np.abs(actions) > limits).any(axis=1).sum())


def hold_still_action(control: str) -> np.ndarray:
    """Return a chunk of one action, which holds the arm still with the gripper open."""
    return np.append(np.zeros(ACTION_SIZES[control] - 1), -1)[None]


def _tensors_to_lists(action: Any) -> Any:
    """Convert torch, JAX or CuPy arrays by `tolist`, which works at any precision, with gradients and on any device."""
    if isinstance(action, list | tuple):
        return [_tensors_to_lists(part) for part in action]
    if hasattr(action, "tolist") and not isinstance(action, np.ndarray):
        return action.tolist()
    return action


def action_to_array(action: Any) -> np.ndarray:
    """Copy an action into a float64 array, from nested lists or any library's tensors."""
    try:
        return np.array(np.asarray(_tensors_to_lists(action)), dtype=np.float64)
    except (TypeError, ValueError, RuntimeError):
        raise UsageError(f"an action must be an array of numbers, not {type(action).__name__}") from None


def check_actions(action: Any, chunk: int | None, control: str = HAND_MOTION) -> np.ndarray:
    """Check a policy's output, and return it as an array with one action in each row.

    Args:
        action: One action or a chunk of them.
        chunk: The number of actions that it must hold. None allows one action, or any number of rows.
        control: The control mode, which sets the length of an action.

    Raises:
        UsageError: If the shape is wrong, or a number is not finite.
    """
    actions = action_to_array(action)
    size = ACTION_SIZES[control]
    single_shape = (size,)
    if chunk is None:
        # A model often answers with a batch of one.
        if actions.ndim == 3 and len(actions) == 1:
            actions = actions[0]
        expected = f"{single_shape} or (H, {size})"
        fits = actions.shape == single_shape or (actions.shape[1:] == single_shape and len(actions) > 0)
    else:
        shape = single_shape if chunk == 1 else (chunk, size)
        expected = str(shape)
        fits = actions.shape == shape
    if not fits:
        raise UsageError(f"the action has shape {actions.shape}; expected {expected}")
    if not np.isfinite(actions).all():
        raise UsageError(f"the action holds NaN or infinity, at index {np.argwhere(~np.isfinite(actions))[0].tolist()}")
    return actions.reshape(-1, size)
