from typing import Any

import numpy as np

from vlashift.core.errors import UsageError
from vlashift.core.policy import ACTION_SIZE


def checked_actions(action: Any, chunk: int | None) -> np.ndarray:
    """The action as rows of 7 numbers. A `chunk` of None allows one action, or any number of rows."""
    try:
        actions = np.array(np.asarray(action), dtype=np.float64)
    except (TypeError, ValueError, RuntimeError):
        raise UsageError(f"an action must be an array of numbers, not {type(action).__name__}") from None
    single = (ACTION_SIZE,)
    if chunk is None:
        expected = f"{single} or (H, {ACTION_SIZE})"
        fits = actions.shape == single or (actions.shape[1:] == single and len(actions) > 0)
    else:
        shape = single if chunk == 1 else (chunk, ACTION_SIZE)
        expected, fits = str(shape), actions.shape == shape
    if not fits:
        raise UsageError(f"the action has shape {actions.shape}; expected {expected}")
    if not np.isfinite(actions).all():
        raise UsageError(f"the action holds NaN or infinity, at index {np.argwhere(~np.isfinite(actions))[0].tolist()}")
    return actions.reshape(-1, ACTION_SIZE)
