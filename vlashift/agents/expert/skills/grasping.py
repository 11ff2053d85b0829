"""Takes hold of an object or a part, which both moving an object and working a joint begin with."""

import numpy as np

from vlashift.agents.expert.hand import CLOSED, EMPTY_GAP, STILL_FINGERS, Hand
from vlashift.agents.expert.planning.collision import Body
from vlashift.agents.expert.planning.grasps import MARGIN, Grasps
from vlashift.agents.expert.planning.poses import RADIANS_PER_STEP, angle, distance, is_near, shifted, tilt
from vlashift.agents.expert.planning.reach import strain
from vlashift.agents.expert.planning.search import cheapest, crowding
from vlashift.agents.expert.planning.transfer import TILT_COST
from vlashift.core.geometry import Arm, Shapes

ENTRY_LENGTHS = (0.035, 0.06, 0.1, 0.15)
PATIENCE = 8
"""A motion has failed once it has stalled for this many steps."""
FAILURE_COST = 25.0
MAX_GRASPS = 400
REST_STEPS = 20
"""After finding no plan, the search rests for this many steps."""


def rate_approaches(hand: Hand, grasps: Grasps, obstacles: Shapes, failures: list[np.ndarray]) -> Grasps:
    """Add the cost of getting to each grasp, and return a varied choice of the cheapest.

    Args:
        hand: The hand.
        grasps: The grasps.
        obstacles: What may block the way in.
        failures: The poses in which the hand has already failed, and whose like it should avoid.
    """
    grasps = grasps.either_way_round()
    poses = grasps.poses
    costs = grasps.costs + TILT_COST * tilt(poses)
    costs += 40 * distance(hand.pose, poses) + 0.5 * angle(hand.pose, poses) / RADIANS_PER_STEP
    for failure in failures:
        costs += FAILURE_COST * np.exp(-((distance(failure, poses) / 0.03) ** 2) - (angle(failure, poses) / 0.6) ** 2)
    order = np.argsort(costs, kind="stable")
    # Only the best of each neighbourhood is kept, so that there is room for grasps which are dear but different.
    keys = np.hstack([poses[order, :3, 3] / 0.025, poses[order, :3, 0] / 0.4, poses[order, :3, 2] / 0.3]).round()
    firsts = np.sort(np.unique(keys.astype(int), axis=0, return_index=True)[1])
    grasps = grasps._replace(costs=costs).take(order[firsts[:MAX_GRASPS]])

    gripper = hand.gripper
    way_in = shifted(grasps.poses, -np.array([0.03, 0.06])[:, None, None] * grasps.poses[:, :3, 2])
    body = Body(gripper.shapes, gripper.sides)
    clearances = body.clearance(way_in, obstacles, MARGIN, gripper.max_gap - grasps.openings)
    return grasps._replace(costs=grasps.costs + 4 * crowding(clearances, MARGIN).sum(axis=0))


def easiest_to_reach(arm: Arm, grasps: Grasps, motions: np.ndarray, obstacles: Shapes) -> tuple[int, float]:
    """Return the index and the cost of the best grasp, for an arm that must follow it through some rigid motions."""
    routes = motions @ grasps.poses[:, None]
    return cheapest(grasps.costs, (lambda rows: strain(arm, routes[rows], obstacles), MAX_GRASPS))


class Hold:
    """One chosen grasp, which follows its object if that is nudged.

    Args:
        hand: The hand.
        grasps: Some grasps.
        index: The one to take.
        frame: The pose of the object or the part.

    Attributes:
        is_push: Whether the closed fingers only press on the object.
        is_drag: Whether they press down on it, rather than from behind.
        has_failed: Whether the hand was blocked on its way, or closed on nothing.
    """

    def __init__(self, hand: Hand, grasps: Grasps, index: int, frame: np.ndarray) -> None:
        self._hand = hand
        self._local = np.linalg.inv(frame) @ grasps.poses[index]
        self._width = grasps.widths[index]
        self._opening = grasps.openings[index]
        self._closing_at: np.ndarray | None = None
        self.is_push = not self._opening
        self.is_drag = bool(grasps.drags[index])
        self.has_failed = False
        hand.forget_path()

    def pose(self, frame: np.ndarray) -> np.ndarray:
        """Return the hand's pose for this grasp, given the object's."""
        return frame @ self._local

    def has_arrived(self, frame: np.ndarray) -> bool:
        """Say whether the hand is at the grasp, or as near as it can get."""
        looseness = 2.5 if self._hand.stalled_steps > 2 else 1
        return is_near(self._hand.pose, self.pose(frame), 0.007 * looseness, 0.12 * looseness)

    def act(self, frame: np.ndarray, lead: np.ndarray | None = None) -> np.ndarray:
        """Return the next action of reaching the grasp and closing the fingers.

        Args:
            frame: The pose of the object or the part.
            lead: For a push, its direction. The hand may come in from a little way behind.
        """
        hand = self._hand
        goal = self.pose(frame)
        if self._closing_at is None and not self.is_push and self.has_arrived(frame) and hand.gap > self._width / 2:
            self._closing_at = goal
        if self._closing_at is not None and not is_near(hand.pose, self._closing_at, 0.025, 0.4):
            self._closing_at = None
        self.has_failed = hand.stalled_steps > PATIENCE
        if self._closing_at is not None:
            self.has_failed |= hand.gap < EMPTY_GAP and hand.gap_change > -STILL_FINGERS
            return hand.toward(self._closing_at, CLOSED)
        entries = np.outer(ENTRY_LENGTHS, -goal[:3, 2])
        if lead is not None:
            entries = np.vstack([entries, entries - 0.02 * lead, -0.03 * lead])
        return hand.reach(goal, entries, self._opening)
