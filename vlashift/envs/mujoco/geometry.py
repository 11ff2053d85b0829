"""The `Geometry` of a MuJoCo simulator."""

from collections.abc import Callable

import numpy as np

from vlashift.envs.mujoco.simulator import Simulator


class MujocoGeometry:
    """Reads a simulator's collision shapes and joints by the names of its objects.

    Args:
        simulator: The simulator to read.
        geom_mask: Returns the mask over the model's geoms that a name stands for.
    """

    def __init__(self, simulator: Simulator, geom_mask: Callable[[str], np.ndarray]) -> None:
        self._simulator = simulator
        self._geom_mask = geom_mask
