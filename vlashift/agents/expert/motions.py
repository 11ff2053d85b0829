"""Closed-loop motions of the hand, as generators of actions.

A generator reads the scene each time that it resumes, so the caller must step the environment with one action before it
asks for the next. Positions are in metres in the world frame, and angles are in radians.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.spatial.transform import Rotation

from vlashift.core.scene import HAND, Scene

Actions = Iterator[np.ndarray]

OPEN = -1.0
CLOSED = 1.0
UP = np.array([0.0, 0.0, 1.0])
HORIZONTAL = np.array([1.0, 1.0, 0.0])
"""Multiplying a vector by this drops its vertical part."""
DEFAULT_HEADING = np.pi / 2

POSITION_ERROR_SCALE = 0.03
"""A position error of this size gives an action of 1."""
ROTATION_ERROR_SCALE = 0.4
"""A rotation error of this size would give an action of 1, before it is clipped."""
MAX_ROTATION_ACTION = 0.4
ROTATION_TOLERANCE = 0.1
MAX_MOTION_STEPS = 60
STALL_DISTANCE = 3e-4
"""The hand has stalled in a step in which it moves less than this."""
MAX_STALLED_STEPS = 5


def heading_vector(heading: float) -> np.ndarray:
    """Return the horizontal unit vector at an angle from +x."""
    return np.array([np.cos(heading), np.sin(heading), 0])


class Arm:
    """A proportional controller that moves the hand, and meanwhile keeps it pointing down at a heading.

    Args:
        scene: The scene whose hand is read.

    Attributes:
        grip: The gripper's command in every action, which is `OPEN` or `CLOSED`.
        heading: The desired direction from one finger to the other, as an angle from +x.
        tilt: A rotation vector that tips the desired orientation from the vertical.
    """

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.grip = OPEN
        self.heading = DEFAULT_HEADING
        self.tilt = np.zeros(3)

    @property
    def position(self) -> np.ndarray:
        """The hand's present position."""
        return self.scene.position(HAND)

    def action_toward(self, error: np.ndarray, speed: float = 1.0) -> np.ndarray:
        """Return one action that reduces a position error, and turns the hand towards its desired orientation.

        Args:
            error: The offset from the hand to where it should be.
            speed: The limit on each of the action's three translations, from 0 to 1.
        """
        translation = error / POSITION_ERROR_SCALE
        translation *= speed / max(speed, np.abs(translation).max())
        rotation = (self._rotation_error() / ROTATION_ERROR_SCALE).clip(-MAX_ROTATION_ACTION, MAX_ROTATION_ACTION)
        return np.concatenate([translation, rotation, [self.grip]])

    def servo(self, get_error: Callable[[], np.ndarray], tolerance: float, speed: float = 1.0) -> Actions:
        """Move until the position and rotation errors are small, the hand is blocked, or `MAX_MOTION_STEPS` pass.

        Args:
            get_error: Returns the offset from the hand to where it should be. It is called before every step.
            tolerance: The length of error that counts as arrived.
            speed: The limit on each translation of an action, from 0 to 1.
        """
        stalled_steps = 0
        for _ in range(MAX_MOTION_STEPS):
            previous_position = self.position
            error = get_error()
            if np.linalg.norm(error) < tolerance and np.linalg.norm(self._rotation_error()) < ROTATION_TOLERANCE:
                return
            yield self.action_toward(error, speed)
            has_stalled = np.linalg.norm(self.position - previous_position) < STALL_DISTANCE
            stalled_steps = stalled_steps + 1 if has_stalled else 0
            if stalled_steps > MAX_STALLED_STEPS:
                return

    def move_to(self, point: np.ndarray, tolerance: float, speed: float = 1.0) -> Actions:
        """Servo the hand to a fixed point.

        Args:
            point: Where the hand should go.
            tolerance: The distance that counts as arrived.
            speed: The limit on each translation of an action, from 0 to 1.
        """
        return self.servo(lambda: point - self.position, tolerance, speed)

    def rise_to(self, height: float) -> Actions:
        """Move straight up to a world z, unless the hand is already above it."""
        if self.position[2] < height:
            yield from self.move_to(np.append(self.position[:2], height), tolerance=0.02)

    def set_grip(self, grip: float, steps: int) -> Actions:
        """Open or close the gripper, and hold the hand in place meanwhile.

        Args:
            grip: `OPEN` or `CLOSED`.
            steps: The number of control steps to wait for the fingers.
        """
        self.grip = grip
        start = self.position
        for _ in range(steps):
            yield self.action_toward(start - self.position)

    def _rotation_error(self) -> np.ndarray:
        """Return the rotation vector, in the world frame, from the hand's orientation to the desired one."""
        cos = np.cos(self.heading)
        sin = np.sin(self.heading)
        pointing_down = np.array([[cos, sin, 0], [sin, -cos, 0], [0, 0, -1]])
        desired = Rotation.from_rotvec(self.tilt).as_matrix() @ pointing_down
        return Rotation.from_matrix(desired @ self.scene.rotation(HAND).T).as_rotvec()
