"""Plans a path of the hand in three legs: out from where it is, across, and in to its goal."""

import numpy as np

from vlashift.agents.expert.planning.collision import Body
from vlashift.agents.expert.planning.poses import (
    HORIZONTAL,
    METRES_PER_STEP,
    RADIANS_PER_STEP,
    UP,
    angle,
    duration,
    is_near,
    make_pose,
    shifted,
    turn_between,
    turn_matrix,
    unit,
)
from vlashift.agents.expert.planning.reach import strain
from vlashift.agents.expert.planning.search import cheapest, crowding
from vlashift.core.geometry import Arm, Shapes

MARGIN = 0.03
CROWDING_COST = 2.5
"""The cost of each step for which the hand grazes an obstacle."""
BEARINGS = turn_matrix(np.arange(8)[:, None] * np.pi / 4 * UP)[:, :, 0]
RISES = (0.0, 0.04, 0.09, 0.15, 0.23)
"""How far above its higher end the middle leg may pass."""
SWERVES = (-0.12, 0.12)
LEG_SAMPLES = 8
CROSSING_SAMPLES = 24
FAR_LOOKAHEAD = 3.4
NEAR_LOOKAHEAD = 1.8
"""The hand aims this many steps ahead on its path, in the open and close to an obstacle. That sets its speed."""
BRAKING_STEPS = 5
SPACING = 0.3
"""The number of steps between the poses that make up a path."""


class Path:
    """A path that the hand follows by pure pursuit.

    Args:
        poses: Its poses, `SPACING` steps apart.
        clearances: The clearance at each.
        last_leg: The index at which the leg to the goal begins.
    """

    def __init__(self, poses: np.ndarray, clearances: np.ndarray, last_leg: int) -> None:
        self._poses = poses
        self._clearances = clearances
        self._last_leg = last_leg
        self._index = 0

    def pursue(self, hand: np.ndarray, goal: np.ndarray, may_enter: bool) -> np.ndarray | None:
        """Return the pose to aim at, or None if the hand or the goal has strayed too far for this path.

        Args:
            hand: The hand's pose.
            goal: The goal's pose at present. The path bends to follow a small drift.
            may_enter: Whether the hand may start on the last leg. If not, it waits there.
        """
        poses = self._poses
        if not is_near(goal, poses[-1], 0.04, 0.5):
            return None
        window = np.arange(self._index, min(self._index + 40, len(poses)))
        shares = np.minimum((window + 1) / (self._last_leg + 1), 1)[:, None]
        drift = turn_matrix(shares * turn_between(poses[-1], goal))
        ahead = make_pose(drift @ poses[window, :3, :3], poses[window, :3, 3] + shares * (goal - poses[-1])[:3, 3])
        offsets = np.linalg.norm(ahead[:, :3, 3] - hand[:3, 3], axis=1) / METRES_PER_STEP
        errors = np.hypot(offsets, angle(ahead, hand) / RADIANS_PER_STEP)
        nearest = int(errors.argmin())
        if errors[nearest] > 5:
            return None
        self._index += nearest
        room = self._clearances[self._index :][: int(BRAKING_STEPS / SPACING)].min()
        lookahead = np.interp(room, (0.005, MARGIN), (NEAR_LOOKAHEAD, FAR_LOOKAHEAD))
        # Close to an obstacle, a hand that is off its path gets back onto it before it goes on.
        lookahead *= np.interp(offsets[nearest] * METRES_PER_STEP - room, (0, 0.015), (1, 0.3))
        aim = nearest + int(lookahead / SPACING)
        if not may_enter:
            aim = min(aim, max(self._last_leg - window[0], nearest))
        return ahead[min(aim, len(ahead) - 1)]


def plan_path(
    body: Body, arm: Arm, start: np.ndarray, goal: np.ndarray, entries: np.ndarray, obstacles: Shapes
) -> Path:
    """Choose the quickest path that keeps clear of obstacles, or else the one that grazes them least.

    Args:
        body: The hand, with what it holds.
        arm: The arm as it stands.
        start: The hand's pose.
        goal: The pose to reach.
        entries: The offsets from the goal at which the last leg may begin.
        obstacles: What to keep clear of.
    """
    exits = np.concatenate(
        [
            np.outer((0, 0.025, 0.05, 0.1), UP),
            np.outer((0.03, 0.06, 0.12), -start[:3, 2]),
            *(length * BEARINGS + 0.015 * UP for length in (0.05, 0.11, 0.18)),
        ]
    )
    offset = (start - goal)[:3, 3]
    if _is_lined_up(offset, entries) and angle(start, goal) < 0.12 + 2 * np.linalg.norm(offset):
        entries = np.vstack([entries, offset])

    def grazing(poses: np.ndarray, steps: np.ndarray) -> np.ndarray:
        return CROWDING_COST * steps * crowding(body.clearance(poses, obstacles, MARGIN), MARGIN).mean(axis=-1)

    def leg_costs(end: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        steps = np.linalg.norm(offsets, axis=1) / METRES_PER_STEP
        shares = (np.arange(LEG_SAMPLES)[:, None] + 0.5) / LEG_SAMPLES
        return steps + grazing(shifted(end, offsets[:, None] * shares), steps)

    crossings = _crossings(start[:3, 3] + exits, goal[:3, 3] + entries)
    costs = leg_costs(start, exits)[:, None, None] + leg_costs(goal, entries)[:, None] + np.zeros(crossings.shape[2])
    crossings = crossings.reshape(-1, 4, 3)
    turn = turn_between(start, goal)
    lengths = np.linalg.norm(np.diff(crossings, axis=1), axis=-1).sum(axis=1)
    # A little of the length always counts, so that a long turn is no licence for a detour.
    steps = np.maximum(lengths / METRES_PER_STEP, np.linalg.norm(turn) / RADIANS_PER_STEP)

    def along(indices: np.ndarray, count: int) -> np.ndarray:
        shares = np.linspace(0, 1, count)
        return make_pose(turn_matrix(shares[:, None] * turn) @ start[:3, :3], _resample(crossings[indices], shares))

    best, _ = cheapest(
        costs.ravel() + steps + 10 * lengths,
        (lambda indices: grazing(along(indices, CROSSING_SAMPLES), steps[indices]), 500),
        (lambda indices: strain(arm, along(indices, 6)[:, 1:], obstacles) / 2, 40),
    )
    middle = along(np.array([best]), 2 + int(steps[best] / SPACING))[0]
    first = _straight(start, middle[0])[:-1]
    poses = np.concatenate([first, middle, _straight(goal, middle[-1])[-2::-1]])
    return Path(poses, body.clearance(poses, obstacles, MARGIN), len(first) + len(middle) - 1)


def _is_lined_up(offset: np.ndarray, entries: np.ndarray) -> bool:
    """Say whether an offset from the goal lies in a narrow cone about one of the ways in."""
    directions = unit(entries)
    along = (directions @ offset).clip(0)
    aside = np.linalg.norm(offset - along[:, None] * directions, axis=1)
    return bool((aside < 0.01 + 0.15 * along).any())


def _crossings(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return four corners for each way between each start and each end: straight, over the top, or round a side."""
    spans = ends - starts[:, None]
    straight = starts[:, None, None] + np.array([0, 0.15, 0.85, 1])[:, None] * spans[:, :, None]
    ways = [straight]
    for rise in RISES:
        ways.append(straight.copy())
        ways[-1][:, :, 1:3, 2] = straight[..., 2].max(axis=-1, keepdims=True) + rise
    sideways = unit(np.cross(spans * HORIZONTAL, UP))[:, :, None]
    ways.extend(straight + swerve * np.array([0, 1, 1, 0])[:, None] * sideways for swerve in SWERVES)
    return np.stack(ways, axis=2)


def _resample(lines: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return the points that lie at some shares of the way along each of several broken lines."""
    legs = np.diff(lines, axis=1)
    lengths = np.linalg.norm(legs, axis=-1) + 1e-9
    ends = lengths.cumsum(axis=1)
    covered = (shares[:, None] * ends[:, None, -1:] - (ends - lengths)[:, None]) / lengths[:, None]
    return lines[:, :1] + covered.clip(0, 1) @ legs


def _straight(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Return evenly spaced poses from one to another that has the same orientation."""
    shares = np.linspace(0, 1, 2 + int(duration(start, end) / SPACING))
    return shifted(start, shares[:, None] * (end - start)[:3, 3])
