"""Closed-loop motions of the hand, as generators of actions."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.spatial.transform import Rotation

from vlashift.core.scene import HAND, Scene

OPEN, CLOSED = -1.0, 1.0
UP, FLAT = np.array([0.0, 0.0, 1.0]), np.array([1.0, 1.0, 0.0])
Actions = Iterator[np.ndarray]


def level(heading: float) -> np.ndarray:
    return np.array([np.cos(heading), np.sin(heading), 0])


class Arm:
    """Keeps the fingers pointing down, at a heading, while it moves."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.grip = OPEN
        self.heading = np.pi / 2
        """The direction from one finger to the other, as an angle from +x."""
        self.lean = np.zeros(3)
        """A rotation vector that tips the hand from the vertical."""

    @property
    def position(self) -> np.ndarray:
        return self.scene.position(HAND)

    def _twist(self) -> np.ndarray:
        cos, sin = np.cos(self.heading), np.sin(self.heading)
        wanted = Rotation.from_rotvec(self.lean).as_matrix() @ np.array([[cos, sin, 0], [sin, -cos, 0], [0, 0, -1]])
        return Rotation.from_matrix(wanted @ self.scene.rotation(HAND).T).as_rotvec()

    def toward(self, error: np.ndarray, speed: float = 1.0) -> np.ndarray:
        move = error / 0.03
        move *= speed / max(speed, np.abs(move).max())
        return np.concatenate([move, (self._twist() / 0.4).clip(-0.4, 0.4), [self.grip]])

    def go(self, error: Callable[[], np.ndarray], within: float, speed: float = 1.0, patience: int = 60) -> Actions:
        """Move until the error is small, or the hand is blocked."""
        stalled = 0
        for _ in range(patience):
            before, left = self.position, error()
            if np.linalg.norm(left) < within and np.linalg.norm(self._twist()) < 0.1:
                return
            yield self.toward(left, speed)
            stalled = stalled + 1 if np.linalg.norm(self.position - before) < 3e-4 else 0
            if stalled > 5:
                return

    def go_to(self, point: np.ndarray, within: float, speed: float = 1.0) -> Actions:
        return self.go(lambda: point - self.position, within, speed)

    def rise_to(self, height: float) -> Actions:
        if self.position[2] < height:
            yield from self.go_to(np.append(self.position[:2], height), within=0.02)

    def set_grip(self, grip: float, steps: int) -> Actions:
        self.grip, here = grip, self.position
        for _ in range(steps):
            yield self.toward(here - self.position)
