"""The collision geometry of a scene, for planning grasps and paths. Lengths are in metres, and angles in radians."""

from typing import NamedTuple, Protocol

import numpy as np

from vlashift.core.task import Goal

Shapes = np.ndarray
"""Oriented boxes, of shape (N, 5, 3). The rows of each are its centre, its three unit axes and its half sizes."""
CENTRE = 0
AXES = slice(1, 4)
HALF_SIZE = 4


class Joint(NamedTuple):
    """The joint of a drawer, door or knob, as it stands at present in the world frame.

    Attributes:
        part: The name of the part that it moves.
        is_hinge: Whether the part turns, rather than slides.
        axis: The unit vector along which the part slides, or about which it turns anticlockwise, towards a goal.
        anchor: A point on a hinge's axis.
        travel: How far the part must go to meet the goal. It is negative once the part has gone further than that.
        latch: The joint of a handle that must be turned before the part can move, if there is one.
    """

    part: str
    is_hinge: bool
    axis: np.ndarray
    anchor: np.ndarray
    travel: float
    latch: "Joint | None" = None


class Gripper(NamedTuple):
    """The open gripper in the hand's frame, where z points along the fingers and x from one finger to the other.

    Attributes:
        shapes: Its palm and fingers.
        sides: For each shape, -1 or 1 if it belongs to the finger on that side of x, and otherwise 0.
        max_gap: The distance between the faces of the open pads.
        pad_thickness: How much further apart the pads' centres are than their faces.
        pad_depth: The z at which the pads should meet an object.
        tip_depth: The z at which the fingers end.
    """

    shapes: Shapes
    sides: np.ndarray
    max_gap: float
    pad_thickness: float
    pad_depth: float
    tip_depth: float


class Arm(NamedTuple):
    """An arm with n hinges, as it stands at present in the world frame.

    Attributes:
        frames: Of shape (n + 1, 4, 3). Each joint has a point on its axis, then that axis, then two rows of zeros.
            The last is the hand's position and its three axes.
        angles: The joints' angles.
        limits: The least and the greatest angle of each joint, of shape (n, 2).
        posture: The angles towards which the controller draws the joints that the hand's pose leaves free.
        shapes: The links from the elbow to the wrist, in that order.
        first_shapes: For each joint, the index of the first shape that it moves.
    """

    frames: np.ndarray
    angles: np.ndarray
    limits: np.ndarray
    posture: np.ndarray
    shapes: Shapes
    first_shapes: np.ndarray


class Geometry(Protocol):
    """The collision shapes and joints of a scene. A scene holds it as `geometry`."""

    @property
    def gripper(self) -> Gripper:
        """The shape of the gripper."""

    def arm(self) -> Arm:
        """Read the arm's joints and links."""

    def shapes(self, name: str, without: str | None = None) -> Shapes:
        """Cover an object with boxes, in the world frame. They are exact for what is itself made of boxes.

        Args:
            name: An object, a moving part or "backdrop".
            without: A moving part to leave out.
        """

    def centre_of_mass(self, name: str) -> np.ndarray:
        """Locate an object's centre of mass in the world frame.

        Args:
            name: An object.
        """

    def region(self, name: str) -> Shapes | None:
        """Return the one box of a region that the benchmark defines, or None if the name is not that of a region.

        Args:
            name: A goal's target.
        """

    def door(self, name: str) -> str | None:
        """Return the name to open or close in order to get at a region, or None if no drawer or door shuts it.

        Args:
            name: A goal's target.
        """

    def joint(self, goal: Goal) -> Joint:
        """Read the joint that a goal is about.

        Args:
            goal: A goal to open, close, turn on or turn off.
        """
