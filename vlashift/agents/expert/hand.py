"""The hand as the expert senses and steers it."""

import numpy as np

from vlashift.agents.expert.planning.collision import Body
from vlashift.agents.expert.planning.paths import Path, plan_path
from vlashift.agents.expert.planning.poses import is_near, make_pose, moved, turn_between
from vlashift.core.geometry import CENTRE, Shapes
from vlashift.core.scene import BACKDROP, HAND, Scene

OPEN = -1.0
CLOSED = 1.0
POSITION_ERROR_SCALE = 0.03
ROTATION_ERROR_SCALE = 0.3
"""An error of this many metres or radians gives an action of 1."""
MAX_ROTATION_ACTION = 0.6
FINGER_LAG = 2.0
"""The fingers go on for about this many steps after their command stops."""
EMPTY_GAP = 0.0012
"""Fingers that are closer together than this have nothing between them."""
STILL_FINGERS = 0.0015
"""The fingers have stopped when their gap changes by less than this in a step."""


def pose_of(scene: Scene, name: str) -> np.ndarray:
    """Return the pose of an object, a moving part or the hand."""
    return make_pose(scene.rotation(name), scene.position(name))


def obstacles_in(scene: Scene, *left_out: str, without: str | None = None) -> Shapes:
    """Return the boxes of the table and the objects.

    Args:
        scene: The scene.
        *left_out: Objects to leave out.
        without: A moving part to leave out.
    """
    names = [name for name in (BACKDROP, *scene.things) if name not in left_out]
    return np.concatenate([scene.geometry.shapes(name, without) for name in names])


class Hand:
    """Reads the hand once in each step, and turns poses into actions.

    Args:
        scene: The scene.

    Attributes:
        pose: The hand's pose.
        gap: The distance between its pads.
        gap_change: How much that grew in the last step.
        held: The object that it holds, or None.
        stalled_steps: For how many steps neither it nor its fingers have got anywhere.
    """

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self.gripper = scene.geometry.gripper
        self.pose = pose_of(scene, HAND)
        self.gap = self._measure_gap()
        self.gap_change = 0.0
        self.held: str | None = None
        self.stalled_steps = 0
        self._last_progress = (self.pose, self.gap)
        self._path: Path | None = None

    def sense(self) -> None:
        """Read the scene. Call this once before each action."""
        scene = self._scene
        self.pose = pose_of(scene, HAND)
        gap = self._measure_gap()
        self.gap_change = gap - self.gap
        self.gap = gap
        last_pose, last_gap = self._last_progress
        self.stalled_steps += 1
        if not is_near(self.pose, last_pose, 0.004, 0.04) or abs(gap - last_gap) > 0.012:
            self.stalled_steps = 0
            self._last_progress = (self.pose, gap)
        # A contact may be lost for a step, so what was held stays held for as long as it fills the gap.
        if not (self.held in scene.things and self.gap_change < STILL_FINGERS and self._encloses(self.held)):
            movable = (name for name, thing in scene.things.items() if thing.movable)
            self.held = next((name for name in movable if scene.touching(HAND, name) and self.pinches(name)), None)

    def pinches(self, name: str) -> bool:
        """Say whether the fingers have come to rest on either side of an object or a part."""
        return abs(self.gap_change) < STILL_FINGERS and self._scene.grasping(name) and self._encloses(name)

    def body(self, gap: float) -> Body:
        """Return the hand's boxes, with its fingers at a gap."""
        shapes = self.gripper.shapes.copy()
        shapes[:, CENTRE, 0] -= self.gripper.sides * (self.gripper.max_gap - gap) / 2
        return Body.rigid(shapes)

    def grip_for(self, gap: float) -> float:
        """Return the command that brings the fingers to a gap. They can only open or close, so it may alternate."""
        if gap >= self.gripper.max_gap:
            return OPEN
        return OPEN if gap > 0 and self.gap + FINGER_LAG * self.gap_change < gap else CLOSED

    def toward(self, pose: np.ndarray, grip: float) -> np.ndarray:
        """Return the action that moves the hand straight towards a pose."""
        translation = (pose - self.pose)[:3, 3] / POSITION_ERROR_SCALE
        rotation = turn_between(self.pose, pose) / ROTATION_ERROR_SCALE
        translation /= max(1, np.abs(translation).max())
        rotation /= max(1, np.abs(rotation).max() / MAX_ROTATION_ACTION)
        return np.concatenate([translation, rotation, [grip]])

    def forget_path(self) -> None:
        """Have the next travel plan its path anew."""
        self._path = None
        self.stalled_steps = 0

    def carry(self, goal: np.ndarray, entries: np.ndarray) -> np.ndarray:
        """Return the next action on the way to a pose, with the held object.

        Args:
            goal: The hand's pose at the end.
            entries: The offsets from there at which the way in may begin.
        """
        return self.toward(self._aim(goal, entries, self.gap, may_enter=True), CLOSED)

    def reach(self, goal: np.ndarray, entries: np.ndarray, opening: float) -> np.ndarray:
        """Return the next action on the way to a pose, with nothing in the hand.

        Args:
            goal: The hand's pose at the end.
            entries: The offsets from there at which the way in may begin.
            opening: The gap that the fingers must have on the way in.
        """
        is_ready = abs(self.gap + FINGER_LAG * self.gap_change - opening) < 0.02 or self.stalled_steps > 3
        aim = self._aim(goal, entries, opening, is_ready)
        return self.toward(aim, self.grip_for(self.safe_gap(opening)))

    def safe_gap(self, wanted: float) -> float:
        """Return a wanted gap, or the present one if the fingers would hit something on their way there."""
        if abs(wanted - self.gap) < 0.012:
            return wanted
        hand = Body(self.gripper.shapes, self.gripper.sides)
        gaps = np.linspace(self.gap, wanted, 5)
        poses = np.broadcast_to(self.pose, (len(gaps), 4, 4))
        clearances = hand.clearance(poses, obstacles_in(self._scene), 0.002, self.gripper.max_gap - gaps)
        return wanted if clearances.min() > min(clearances[0] - 0.001, 0.001) else gaps[clearances.argmax()]

    def _aim(self, goal: np.ndarray, entries: np.ndarray, opening: float, may_enter: bool) -> np.ndarray:
        """Return the pose to aim at, after planning a path if the last one does not serve."""
        aim = self._path.pursue(self.pose, goal, may_enter) if self._path else None
        if aim is None:
            scene = self._scene
            body = self.body(opening)
            if self.held:
                body = body.holding(moved(scene.geometry.shapes(self.held), np.linalg.inv(self.pose)))
            obstacles = obstacles_in(scene, self.held or HAND)
            self._path = plan_path(body, scene.geometry.arm(), self.pose, goal, entries, obstacles)
            aim = self._path.pursue(self.pose, goal, may_enter)
        return goal if aim is None else aim

    def _measure_gap(self) -> float:
        """Return the distance between the faces of the pads."""
        left, right = self._scene.fingertips()
        return abs((left - right) @ self.pose[:3, 0]) - self.gripper.pad_thickness

    def _encloses(self, name: str) -> bool:
        """Say whether an object lies between the pads, and close to both."""
        half_gap = max(self.gap, 0) / 2
        depth = self.gripper.pad_depth - 0.005
        pad = np.array([[(0, 0, depth), *np.eye(3), (0.002, 0.009, 0.016)]])
        poses = self.pose @ make_pose(np.eye(3), np.array([[-half_gap, 0, 0], [half_gap, 0, 0]]))
        clearances = Body.rigid(pad).clearance(poses, self._scene.geometry.shapes(name), 0.01)
        return bool(EMPTY_GAP < self.gap < self.gripper.max_gap - 0.002 and clearances.max() < 0.003)
