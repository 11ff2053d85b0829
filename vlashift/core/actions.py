"""The action space, and the checks that turn a policy's output into rows of actions."""

from typing import Any

import numpy as np
from gymnasium import spaces

from vlashift.core.errors import UsageError
from vlashift.core.policy import (
    ACTION_SIZES,
    HAND_ABSOLUTE,
    HAND_MOTION,
    JOINT_POSITION,
    JOINT_VELOCITY,
    MAX_JOINT_SPEED,
    Observation,
)

RANGE_MARGIN = 1.1
"""A regression overshoots a saturated action a little, which says nothing of its normalisation."""
MAX_HAND_COORDINATE = 2.5
"""No arm reaches further from the world's origin than this along any axis, in metres."""
PANDA_JOINT_RANGES = (
    (-2.8973, -1.7628, -2.8973, -3.0718, -2.8973, -0.0175, -2.8973),
    (2.8973, 1.7628, 2.8973, -0.0698, 2.8973, 3.7525, 2.8973),
)
"""The lowest and the highest angle of each of the Panda's joints, in radians."""
_ARM_LIMITS = {
    HAND_MOTION: [1.0] * 6,
    HAND_ABSOLUTE: [MAX_HAND_COORDINATE] * 3 + [2 * np.pi] * 3,
    JOINT_POSITION: [2 * np.pi] * 7,
    JOINT_VELOCITY: [MAX_JOINT_SPEED] * 7,
}


def action_limits(control: str) -> np.ndarray:
    """Return how far from 0 each number of an action may lie in a control mode, whatever the arm."""
    return np.array([*_ARM_LIMITS[control], 1], np.float32)


def make_action_space(control: str, chunk: int | None, robot: str = "panda") -> spaces.Box:
    """Build the action space of a control mode.

    Args:
        control: A key of `ACTION_SIZES`.
        chunk: The number of actions that one step takes. With 1 or None, the space is that of a single action.
        robot: The arm. The Panda's joint positions have the ranges of its joints, and another's a turn either way.
    """
    high = action_limits(control)
    low = -high
    if control == JOINT_POSITION and robot == "panda":
        low[:-1], high[:-1] = PANDA_JOINT_RANGES
    if chunk is not None and chunk != 1:
        return spaces.Box(np.tile(low, (chunk, 1)), np.tile(high, (chunk, 1)))
    return spaces.Box(low, high)


def count_out_of_range(actions: np.ndarray, control: str) -> int:
    """Count the actions in which a number lies more than a tenth beyond its limit.

    Args:
        actions: One action in each row.
        control: The control mode, which sets the limits.
    """
    return int((np.abs(actions) > RANGE_MARGIN * action_limits(control)).any(axis=1).sum())


def hold_still_action(control: str, obs: Observation | None = None) -> np.ndarray:
    """Return a chunk of one action, which holds the arm still with the gripper open.

    Args:
        control: The control mode.
        obs: The latest observation, from whose `state` or `joints` the absolute modes take their goal.
    """
    arm = np.zeros(ACTION_SIZES[control] - 1)
    if control in (HAND_ABSOLUTE, JOINT_POSITION):
        key = "state" if control == HAND_ABSOLUTE else "joints"
        if obs is None or key not in obs:
            raise UsageError(f"under {control} control, the arm can be held still only if the observation has `{key}`")
        arm = grip_pose(obs[key]) if control == HAND_ABSOLUTE else obs[key]
    return np.append(arm, -1.0)[None]


def grip_pose(state: np.ndarray) -> np.ndarray:
    """Return the position and axis-angle of the grip site, which `"hand-absolute"` controls, from a `state`.

    The state's orientation is that of the hand's body, from which the site is a quarter turn away.
    """
    # Importing SciPy takes a fifth of a second, which `import vlashift` should not.
    from scipy.spatial.transform import Rotation

    rotation = Rotation.from_rotvec(np.array(state[3:6], float)) * Rotation.from_euler("z", -np.pi / 2)
    return np.concatenate([state[:3], rotation.as_rotvec()])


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
        message = f"the action has shape {actions.shape}; expected {expected}"
        others = [mode for mode, other_size in ACTION_SIZES.items() if actions.shape[-1:] == (other_size,)]
        if others and control not in others:
            message += f" under control={control}. {actions.shape[-1]} numbers fit {' or '.join(others)}"
        raise UsageError(message)
    if not np.isfinite(actions).all():
        raise UsageError(f"the action holds NaN or infinity, at index {np.argwhere(~np.isfinite(actions))[0].tolist()}")
    return actions.reshape(-1, size)
