"""Works a drawer, a door or a knob, by pinching it or by pressing on it."""

import numpy as np

from vlashift.agents.expert.hand import CLOSED, Hand, obstacles_in, pose_of
from vlashift.agents.expert.planning.collision import Body
from vlashift.agents.expert.planning.grasps import MARGIN, Grasps, find_pinches
from vlashift.agents.expert.planning.poses import UP, is_near, make_pose, shifted, turn_matrix, unit
from vlashift.agents.expert.planning.pushes import find_pushes
from vlashift.agents.expert.planning.search import crowding
from vlashift.agents.expert.skills.grasping import PATIENCE, REST_STEPS, Hold, easiest_to_reach, rate_approaches
from vlashift.core.geometry import Joint
from vlashift.core.scene import Scene
from vlashift.core.task import Goal

LEAD_DISTANCE = 0.028
LEAD_ANGLE = 0.25
"""The hand aims this far ahead of the part."""
PRESS_DEPTH = 0.025
"""To drag a part, the hand aims this far below it."""
PINCH_COST = 10.0
"""A pinch takes this many more steps than a push, to close and to open."""
HINGE_DRAG_COST = 30.0
"""Pressing down on a door binds the fingers against the frame and the hinge."""
DRAWER_OVERSHOOT = 0.008
"""An opened drawer is drawn this much further than it must be, so that a knock does not undo the goal."""


def displacement(joint: Joint, travel: float) -> np.ndarray:
    """Return the rigid motion of a joint's part, in the world frame, as it goes some way towards its goal."""
    if not joint.is_hinge:
        return make_pose(np.eye(3), travel * joint.axis)
    rotation = turn_matrix(travel * joint.axis)
    return make_pose(rotation, joint.anchor - rotation @ joint.anchor)


def _velocities(joint: Joint) -> np.ndarray:
    """Return the matrix that gives the velocity of each point of a joint's part, for a joint speed of 1."""
    return (displacement(joint, 1e-4) - np.eye(4)) / 1e-4


def _leverage_costs(grasps: Grasps, joint: Joint) -> np.ndarray:
    """Return the cost of each grasp's poor purchase on a hinged part, or on its latch if it has one."""
    levers = np.linalg.norm((_velocities(joint.latch or joint) @ grasps.poses)[:, :3, 3], axis=1)
    if joint.latch:
        # A latch's spring needs a long lever, but its handle slips from fingers that are askew or at its very end.
        askew = 1 - np.abs(grasps.poses[:, :3, 2] @ joint.latch.axis)
        return 500 * askew + 4000 * np.abs(levers - 0.7 * levers.max(initial=0))
    # A pinch can twist a knob, but a push needs a lever.
    return (grasps.openings == 0) * 2.5 / (levers + 0.01) + HINGE_DRAG_COST * grasps.drags


class Operate:
    """Works on a goal to open, close, turn on or turn off.

    Args:
        scene: The scene.
        hand: The hand.
        goal: The goal.
    """

    def __init__(self, scene: Scene, hand: Hand, goal: Goal) -> None:
        self._scene = scene
        self._hand = hand
        self._goal = goal
        self._hold: Hold | None = None
        self._part = ""
        self._rest_steps = 0
        self._is_engaged = False
        self._failures: list[np.ndarray] = []

    @property
    def is_under_way(self) -> bool:
        """Whether the hand is moving the part, and should go on although the part has gone far enough to be of use."""
        joint = self._scene.geometry.joint(self._goal)
        overshoot = DRAWER_OVERSHOOT if self._goal.skill == "open" and not joint.is_hinge else 0
        return self._is_engaged and joint.travel > -overshoot and self._hand.stalled_steps < 3

    def act(self) -> np.ndarray | None:
        """Return the next action, or None if the hand should only keep out of the way."""
        hand = self._hand
        joint = self._scene.geometry.joint(self._goal)
        handle = joint.latch or joint
        frame = pose_of(self._scene, handle.part)
        hold = self._hold
        if hold:
            has_slipped = self._is_engaged and not is_near(hand.pose, hold.pose(frame), 0.035, 0.6)
            if hold.has_failed or has_slipped or hand.stalled_steps > PATIENCE:
                self._failures.append(hold.pose(np.eye(4)))
                hold = None
        self._rest_steps -= 1
        if (hold is None or handle.part != self._part) and self._rest_steps < 0:
            self._is_engaged = False
            self._part = handle.part
            self._hold = hold = self._plan(joint, frame)
            self._rest_steps = 0 if hold else REST_STEPS
        if hold is None:
            return None

        pose = hold.pose(frame)
        velocity = (_velocities(joint) @ pose)[:3, 3]
        self._is_engaged |= hold.has_arrived(frame) if hold.is_push else hand.pinches(handle.part)
        if not self._is_engaged:
            return hold.act(frame, (-UP if hold.is_drag else unit(velocity)) if hold.is_push else None)
        if hold.is_drag:
            pose = shifted(pose, -PRESS_DEPTH * UP)
        lead = min(LEAD_DISTANCE / max(float(np.linalg.norm(velocity)), 1e-6), LEAD_ANGLE)
        if joint.latch:
            pose = displacement(joint.latch, min(joint.latch.travel, 2 * LEAD_ANGLE)) @ pose
            # To pull on a door that is still latched would only draw the fingers off its handle.
            lead *= np.interp(joint.latch.travel, (0.4, 0.9), (1, 0))
        return hand.toward(displacement(joint, lead) @ pose, CLOSED)

    def _plan(self, joint: Joint, frame: np.ndarray) -> Hold | None:
        """Choose the pinch or the push that stays clear and within reach for the whole of the part's travel."""
        scene = self._scene
        hand = self._hand
        gripper = hand.gripper
        handle = joint.latch or joint
        shapes = scene.geometry.shapes(handle.part)
        contents = [name for name, thing in scene.things.items() if thing.movable and scene.touching(name, joint.part)]
        others = obstacles_in(scene, *contents, without=joint.part)
        everything = obstacles_in(scene)

        grasps = find_pinches(shapes, obstacles_in(scene, without=handle.part), gripper, is_thorough=True)
        grasps = grasps._replace(costs=grasps.costs + PINCH_COST)
        if hand.pinches(handle.part) and not self._failures:
            grasps = grasps.joined(Grasps.taken(hand.pose, hand.gap))
        if not joint.latch:
            grasps = grasps.joined(find_pushes(shapes, _velocities(joint), gripper))
        if handle.is_hinge:
            grasps = grasps._replace(costs=grasps.costs + _leverage_costs(grasps, joint))

        end = displacement(joint.latch, joint.latch.travel) if joint.latch else np.eye(4)
        stages = np.array([np.eye(4), *(displacement(joint, joint.travel * share) @ end for share in (0.33, 0.67, 1))])
        body = Body(gripper.shapes, gripper.sides)
        closures = gripper.max_gap - grasps.widths[:, None]
        clearances = body.clearance(stages @ grasps.poses[:, None], others, MARGIN, closures)
        grasps = grasps._replace(costs=grasps.costs + 3 * crowding(clearances, MARGIN).sum(axis=1))
        grasps = grasps.take(clearances[:, 0] > -0.003)
        if not len(grasps.costs):
            return None
        grasps = rate_approaches(hand, grasps, everything, [frame @ failure for failure in self._failures])
        index, _ = easiest_to_reach(scene.geometry.arm(), grasps, stages, others)
        return Hold(hand, grasps, index, frame)
