"""Finds where the closed fingers can move a drawer or a door without pinching it."""

import numpy as np

from vlashift.agents.expert.planning.collision import Body
from vlashift.agents.expert.planning.grasps import Grasps, face_points
from vlashift.agents.expert.planning.poses import UP, make_pose, shifted, turn_matrix, unit
from vlashift.agents.expert.planning.search import crowding
from vlashift.core.geometry import Gripper, Shapes

PITCHES = (-1.2, -1.0, -0.8, -0.5, -0.25, 0, 0.25, 0.5, 0.8, 1.0, 1.2)
"""How far the hand may lean with or against the motion."""
ERROR = 0.008
"""A firm contact still bears on the part when the hand is this far from where it should be."""
DRAG_COST = 12.0


def find_pushes(shapes: Shapes, velocities: np.ndarray, gripper: Gripper) -> Grasps:
    """Find poses in which the closed fingers push a part from behind, or press on top of it and drag it.

    Args:
        shapes: The part.
        velocities: A (4, 4) matrix that gives the velocity of each of its points, in homogeneous coordinates.
        gripper: The gripper.
    """
    points, normals, depths = face_points(shapes)
    motions = unit(points @ velocities[:3, :3].T + velocities[:3, 3])
    is_level = np.abs(motions[:, 2]) < 0.9
    found = []
    for is_drag, forces in ((False, motions), (True, np.broadcast_to(-UP, motions.shape))):
        alignment = (normals * forces).sum(axis=1)
        # A drag starts a little behind its face's middle, where a fingertip may drop behind a handle.
        faces = points - (np.sign(alignment) * depths)[:, None] * normals - is_drag * ERROR * motions
        is_facing = is_level & (np.abs(alignment) > 0.7)
        poses, costs = _touch(shapes, faces[is_facing], motions[is_facing], forces[is_facing], gripper)
        zeros = np.zeros(len(poses))
        found.append(Grasps(poses, zeros, zeros, costs + is_drag * DRAG_COST, np.full(len(poses), is_drag)))
    return found[0].joined(found[1])


def _touch(
    shapes: Shapes, points: np.ndarray, motions: np.ndarray, forces: np.ndarray, gripper: Gripper
) -> tuple[np.ndarray, np.ndarray]:
    """Return the poses that bear on a part near some points, in the directions of `forces`, and the cost of each."""
    hand = Body(gripper.shapes, gripper.sides)
    across = unit(np.cross(motions, UP))
    upright = np.stack([across, np.cross(-UP, across), np.broadcast_to(-UP, across.shape)], axis=-1)
    turns = (turn_matrix(np.outer(PITCHES, (1, 0, 0)))[:, None] @ turn_matrix(np.outer((0, np.pi / 2), UP))).reshape(
        -1, 3, 3
    )
    rotations = (upright[:, None] @ turns).reshape(-1, 3, 3)
    points, motions, forces, across = (rows.repeat(len(turns), axis=0) for rows in (points, motions, forces, across))
    poses = make_pose(rotations, points + (0.004 - gripper.tip_depth) * rotations[..., 2])
    backing, room = hand.free_range(poses, shapes, -0.05 * forces, 0.001, gripper.max_gap)
    poses = shifted(poses, -backing[:, None] * forces)
    sideways = np.cross(forces, across)
    pressed = shifted(poses, ERROR * (forces + np.stack([across, -across, sideways, -sideways])))
    misses = (hand.clearance(pressed, shapes, 0.001, gripper.max_gap) > -0.001).sum(axis=0)
    costs = 8 * misses + 15 * crowding(room - backing, 0.015)
    is_touching = (backing > 0) & (backing < 0.025)
    return poses[is_touching], costs[is_touching]
