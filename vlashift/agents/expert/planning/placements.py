"""Finds the poses in which an object can rest at a target."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from vlashift.agents.expert.planning.collision import Body
from vlashift.agents.expert.planning.poses import UP, corners, make_pose, shifted, turn_matrix
from vlashift.agents.expert.planning.search import crowding
from vlashift.core.geometry import AXES, HALF_SIZE, Shapes

YAWS = np.arange(12) * np.pi / 6
GRID = np.array([0.0, -0.4, 0.4, -0.8, 0.8])
"""Where the object's middle may go, as shares of the target's half size."""
SIDES = np.vstack([np.eye(3), -np.eye(3)])
MAX_RISE = 0.3
MARGIN = 0.012
OVERTURN_COST = 40.0
FOOT_HEIGHT = 0.004


class Target(NamedTuple):
    """A level or sloping rectangle, over which an object is to come to rest.

    Attributes:
        frame: Its pose. The object is lowered along minus z, to no further than the rectangle's plane.
        half_size: Half of its length along x and y. The object's reference point must end within it.
        height: For the inside of a container, how far above the plane that point may end. Otherwise None.
        spots: The points of the rectangle, in its own x and y, of which the object should be near one.
    """

    frame: np.ndarray
    half_size: np.ndarray
    height: float | None
    spots: np.ndarray


class Load(NamedTuple):
    """An object that is to be moved.

    Attributes:
        pose: Its pose in the world frame.
        shapes: Its boxes in its own frame.
        middle: Its centre of mass in its own frame.
        reference: The point, in its own frame, by which the goal judges where it is.
    """

    pose: np.ndarray
    shapes: Shapes
    middle: np.ndarray
    reference: np.ndarray


class Placements(NamedTuple):
    """Poses in which an object rests, one in each row.

    Attributes:
        poses: The object's poses in the world frame.
        headroom: How far above each it could be let go, and still fall there.
        costs: How unsteady, how cramped and how far off centre each is.
    """

    poses: np.ndarray
    headroom: np.ndarray
    costs: np.ndarray


def find_placements(load: Load, target: Target, obstacles: Shapes, lid: Shapes, is_thorough: bool) -> Placements:
    """Lower an object onto a grid of places, turned in many ways, and rate where it comes to rest.

    Args:
        load: The object.
        target: Where it is to go.
        obstacles: Everything else, with what it will rest on.
        lid: Boxes that will close over it later.
        is_thorough: Whether it may also be laid on another of its sides.
    """
    axes = target.frame[:3, :3]
    origin = target.frame[:3, 3]
    up = axes[:, 2]
    rotations, costs = _orientations(load, axes, is_thorough)
    grid = np.stack(np.meshgrid(GRID, GRID), axis=-1).reshape(-1, 2) * target.half_size
    if target.half_size.max() < 0.025:
        grid = grid[np.abs(grid / target.half_size).sum(axis=1) < 0.9]
    off_centre = np.linalg.norm(grid[:, None] - target.spots, axis=-1).min(axis=1)
    costs = (costs[:, None] + 5 * off_centre / np.linalg.norm(target.half_size) + 60 * off_centre).ravel()

    references = rotations @ load.reference
    bottoms = (rotations @ corners(load.shapes).T).transpose(0, 2, 1) @ up
    sink = bottoms.min(axis=1) if target.height is None else references @ up
    middles = rotations @ load.middle
    offsets = -middles + (middles @ up - sink)[:, None] * up
    poses = make_pose(rotations[:, None], origin + offsets[:, None] + grid @ axes[:, :2].T).reshape(-1, 4, 4)
    local = (poses[:, :3, :3] @ load.reference + poses[:, :3, 3] - origin) @ axes
    inset = (target.half_size - np.abs(local[:, :2])).min(axis=1)
    costs += 10 * crowding(inset, min(MARGIN, target.half_size.min()))
    poses = poses[inset > 0]
    costs = costs[inset > 0]
    bottoms = (bottoms.min(axis=1) - sink).repeat(len(grid))[inset > 0]

    body = Body.rigid(load.shapes)
    rise, blocked = body.free_range(poses, obstacles, MAX_RISE * up, 0.0)
    if target.height is not None:
        costs += 30 * crowding(target.height - rise, MARGIN)
    poses = shifted(poses, rise[:, None] * up)
    # What rests higher than it might is perched on a wall or on another object.
    is_supported = rise > 0
    floor = (bottoms + rise)[is_supported].min(initial=np.inf)
    costs += np.where(is_supported, 300 * (bottoms + rise - floor), 10)
    is_kept = (rise < MAX_RISE) & (costs < costs.min(initial=np.inf) + 60)
    poses = poses[is_kept]
    raised = shifted(poses, MARGIN * up)
    costs = costs[is_kept] + 12 * crowding(body.clearance(raised, obstacles, MARGIN), MARGIN)
    costs += 5 * crowding(body.clearance(shifted(poses, 0.002 * up), lid, 0.004), 0.004)
    return Placements(poses, (blocked - rise)[is_kept], costs)


def _orientations(load: Load, axes: np.ndarray, is_thorough: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return rotations that stand an object on one of its sides in a target's frame, and the cost of each."""
    present = load.pose[:3, :3]
    points = corners(load.shapes) - load.middle
    uppermost = int((SIDES @ present[2]).argmax())
    rotations = []
    costs = []
    for number, side in enumerate(SIDES):
        if number != uppermost and not is_thorough:
            continue
        stood = Rotation.align_vectors(axes[:, 2], present @ side)[0].as_matrix() @ present
        # The yaws count from where the object's largest box is square to the target. The last keeps its heading.
        edges = load.shapes[load.shapes[:, HALF_SIZE].prod(axis=1).argmax(), AXES] @ stood.T @ axes
        edge = edges[np.abs(edges[:, 2]).argmin()]
        yaws = np.append(YAWS - np.arctan2(edge[1], edge[0]), 0)
        turned = turn_matrix(yaws[:, None] * axes[:, 2]) @ stood
        rotations.extend(turned)
        heights = points @ side
        feet = points[heights < heights.min() + FOOT_HEIGHT]
        costs.extend(_unsteadiness(feet @ turned.transpose(0, 2, 1)) + OVERTURN_COST * (number != uppermost))
    return np.array(rotations), np.array(costs)


def _unsteadiness(feet: np.ndarray) -> np.ndarray:
    """Return a cost for how small a tilt would topple an object, given sets of feet about its centre of mass."""
    bearings = turn_matrix(YAWS[:, None] * UP)[:, :, 0]
    tipping_angles = np.arctan2(feet @ bearings.T, -feet[..., 2:]).max(axis=1).min(axis=1)
    return np.interp(tipping_angles, (-0.1, 0.15), (60, 0))
