"""Chooses a grasp and a resting place together, since a grasp that is easy to take may be impossible to set down."""

from typing import NamedTuple

import numpy as np

from vlashift.agents.expert.planning.collision import Body
from vlashift.agents.expert.planning.grasps import Grasps
from vlashift.agents.expert.planning.placements import Load, Placements, Target
from vlashift.agents.expert.planning.poses import RADIANS_PER_STEP, UP, angle, shifted
from vlashift.agents.expert.planning.reach import strain
from vlashift.agents.expert.planning.search import cheapest, crowding
from vlashift.core.geometry import Arm, Gripper, Shapes

MAX_DROP = 0.14
RELEASE_ROOM = 0.016
"""The fingers must be able to open this much wider than what they hold."""
MARGIN = 0.015
ENTRY_LENGTHS = np.array([0.03, 0.06, 0.1, 0.15])
TILT_COST = 7.0
"""The cost of each radian by which the hand leans from the vertical."""


class Transfer(NamedTuple):
    """A way to move an object to its target.

    Attributes:
        grasp: The index of the grasp.
        release: The object's pose at the moment when it is let go.
        entries: The offsets from there at which the way in may begin.
        cost: The cost of the whole.
    """

    grasp: int
    release: np.ndarray
    entries: np.ndarray
    cost: float


def choose_transfer(
    load: Load, target: Target, grasps: Grasps, placements: Placements, gripper: Gripper, arm: Arm, obstacles: Shapes
) -> Transfer | None:
    """Return the cheapest pair of a grasp and a placement, or None if the hand fits at none.

    Args:
        load: The object.
        target: Where it is to go.
        grasps: The ways to hold it.
        placements: The ways in which it can rest there.
        gripper: The gripper.
        arm: The arm as it stands.
        obstacles: Everything but the object and the robot.
    """
    if not len(grasps.costs) or not len(placements.costs):
        return None
    hand = Body(gripper.shapes, gripper.sides)
    body = Body.rigid(load.shapes)
    axes = target.frame[:3, :3]
    up = axes[:, 2]
    motions = placements.poses @ np.linalg.inv(load.pose)
    closures = (gripper.max_gap - grasps.widths - RELEASE_ROOM).clip(0)
    tilts = np.arccos(np.clip(-grasps.poses[:, :3, 2] @ motions[:, 2, :3].T, -1, 1))
    turning = 0.5 * angle(motions, np.eye(4)) / RADIANS_PER_STEP
    costs = grasps.costs[:, None] + placements.costs + turning + TILT_COST * tilts
    drops = np.zeros(costs.size)
    ways = np.zeros((costs.size, 3))
    # Walls catch what falls into a container, but what falls onto a surface may bounce off or topple.
    drop_cost = 350 if target.height is None else 120

    def split(pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        grasp, place = np.divmod(pairs, len(motions))
        return grasp, place, shifted(motions[place] @ grasps.poses[grasp], drops[pairs, None] * up)

    def dropping(pairs: np.ndarray) -> np.ndarray:
        grasp, place, poses = split(pairs)
        drops[pairs], _ = hand.free_range(poses, obstacles, MAX_DROP * up, 0.005, closures[grasp])
        is_blocked = drops[pairs] >= np.minimum(placements.headroom[place], MAX_DROP)
        return np.where(is_blocked, np.inf, drop_cost * drops[pairs])

    def entering(pairs: np.ndarray) -> np.ndarray:
        grasp, place, poses = split(pairs)
        released = shifted(placements.poses[place], (drops[pairs, None] + 0.004) * up)
        least = np.full(len(pairs), np.inf)
        sideways = [sign * axes[:, axis] + 0.08 * up for axis in (0, 1) for sign in (1, -1)]
        for number, way in enumerate([up, UP, -poses[:, :3, 2], *sideways]):
            extra = 4.0 * (number > 0)
            rows = np.flatnonzero(least > extra + 6)
            directions = np.broadcast_to(way, (len(pairs), 3))[rows]
            offsets = ENTRY_LENGTHS[:, None, None] * directions
            clearances = np.minimum(
                hand.clearance(shifted(poses[rows], offsets), obstacles, MARGIN, closures[grasp[rows]]),
                body.clearance(shifted(released[rows], offsets), obstacles, MARGIN),
            )
            cost = extra + 4 * crowding(clearances, MARGIN).sum(axis=0)
            is_better = cost < least[rows]
            least[rows[is_better]] = cost[is_better]
            ways[pairs[rows[is_better]]] = directions[is_better]
        return least + 8 * crowding(hand.clearance(poses, obstacles, MARGIN, closures[grasp]), MARGIN)

    def reaching(pairs: np.ndarray) -> np.ndarray:
        grasp, _, poses = split(pairs)
        picks = grasps.poses[grasp]
        return strain(arm, np.stack([picks, shifted(poses, 0.08 * ways[pairs]), poses], axis=1), obstacles)

    pair, cost = cheapest(costs.ravel(), (dropping, 30000), (entering, 1500), (reaching, 500))
    if np.isinf(cost):
        return None
    grasp, place = divmod(pair, len(motions))
    # A way in from the side keeps the object off the floor.
    hover = 0.001 if ways[pair] @ up > 0.7 else min(0.008, placements.headroom[place] / 2)
    release = shifted(placements.poses[place], max(drops[pair], hover) * up)
    return Transfer(grasp, release, np.outer((0.025, 0.05, 0.09, 0.14, 0.2), ways[pair]), cost)
