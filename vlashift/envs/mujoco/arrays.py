"""Names the views of a simulator's arrays, so that the same view can be made of another simulator's."""

from bisect import bisect_right
from operator import attrgetter
from typing import Any

import numpy as np

from vlashift.envs.mujoco.simulator import Simulator

_STRUCTURES = ("model", "model.vis.headlight", "model.opt", "data")


class LiveArrays:
    """The arrays of one simulator's model and data, by their addresses.

    Args:
        simulator: The simulator.
    """

    def __init__(self, simulator: Simulator) -> None:
        self._simulator = simulator
        spans = []
        for path in _STRUCTURES:
            structure = attrgetter(path)(simulator)
            for name in dir(structure):
                array = getattr(structure, name)
                if isinstance(array, np.ndarray) and array.size and not array.flags.owndata:
                    spans.append((array.ctypes.data, array.nbytes, f"{path}.{name}"))
        self._spans = sorted(spans)

    def locate(self, array: np.ndarray) -> tuple[Any, ...] | None:
        """Return the arguments with which `view` makes an array again, or None if it is no view of the simulator."""
        if array.flags.owndata:
            return None
        address = array.ctypes.data
        start, size, path = self._spans[bisect_right(self._spans, address, key=lambda span: span[0]) - 1]
        if not start <= address < start + size:
            return None
        return path, address - start, array.shape, array.strides, array.dtype.str

    def view(self, path: str, offset: int, shape: tuple[int, ...], strides: tuple[int, ...], dtype: str) -> np.ndarray:
        """Return a writable view of one of the simulator's arrays.

        Args:
            path: The array's attribute, such as "model.body_pos".
            offset: The number of bytes before the view's first element.
            shape: The view's shape.
            strides: Its strides, in bytes.
            dtype: Its type.
        """
        return np.ndarray(shape, dtype, attrgetter(path)(self._simulator), offset, strides)
