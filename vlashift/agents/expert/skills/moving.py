"""Picks an object up, and puts it where a goal wants it."""

import numpy as np

from vlashift.agents.expert.agenda import door_of
from vlashift.agents.expert.hand import CLOSED, OPEN, Hand, obstacles_in, pose_of
from vlashift.agents.expert.planning.grasps import Grasps, find_pinches
from vlashift.agents.expert.planning.placements import Load, Placements, Target, find_placements
from vlashift.agents.expert.planning.poses import UP, angle, is_near, make_pose, moved, shifted
from vlashift.agents.expert.planning.transfer import Transfer, choose_transfer
from vlashift.agents.expert.skills.grasping import (
    FAILURE_COST,
    PATIENCE,
    REST_STEPS,
    Hold,
    easiest_to_reach,
    rate_approaches,
)
from vlashift.agents.expert.skills.operating import displacement
from vlashift.core.geometry import AXES, CENTRE, HALF_SIZE, Shapes
from vlashift.core.scene import Scene
from vlashift.core.task import Goal

GOOD_ENOUGH = 85.0
"""A plan that costs more than this is worth a thorough search for a better one."""
HOPELESS = 150.0
STAGING_DISTANCE = 0.15
"""If no plan costs less than `HOPELESS`, an object this far from the table's middle is first brought there."""
STACKING_TOLERANCE = 0.022
"""An object is on another only if their origins are nearly in line."""
ON_HEIGHT = 0.1
"""An object is on a region up to this far above it."""
ASIDE_ROOM = 0.04
"""An object that is set aside should have this much room around it."""
SETTLED_SPEED = 0.06
MAX_SETTLING_STEPS = 12
CORNERS = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])


class Move:
    """Works on a goal to put or to lift an object.

    Args:
        scene: The scene.
        hand: The hand.
        goal: The goal. If it is to put and has no target, the object is set aside on the table.
    """

    def __init__(self, scene: Scene, hand: Hand, goal: Goal) -> None:
        self._scene = scene
        self._hand = hand
        self._goal = goal
        self._hold: Hold | None = None
        self._picked_from = np.eye(4)
        self._transfer: Transfer | None = None
        self._first_transfer: Transfer | None = None
        self._is_staging = False
        self._may_stage = goal.target is not None
        self._target_position = np.zeros(3)
        self._is_carrying = False
        self._is_releasing = False
        self._waited_steps = 0
        self._failed_grasps: list[np.ndarray] = []
        self._failed_places: list[np.ndarray] = []

    def act(self) -> np.ndarray | None:
        """Return the next action, or None if the hand should only keep out of the way."""
        pose = pose_of(self._scene, self._goal.object)
        is_held = self._hand.held == self._goal.object
        if self._is_carrying and not is_held:
            if self._is_releasing and self._transfer:
                self._failed_places.append(self._transfer.release)
            self._give_up_grasp()
            self._transfer = None
            self._is_releasing = False
            if self._is_staging:
                self._is_staging = False
                self._failed_grasps.clear()
                self._failed_places.clear()
        if is_held and not self._is_carrying:
            self._transfer = None
        self._is_carrying = is_held
        return self._place(pose) if is_held else self._pick(pose)

    def _give_up_grasp(self) -> None:
        """Note that the present grasp did not work."""
        if self._hold:
            self._failed_grasps.append(self._hold.pose(np.eye(4)))
        self._hold = None
        self._waited_steps = 0

    def _pick(self, pose: np.ndarray) -> np.ndarray | None:
        """Return the next action of taking hold of the object."""
        if self._hold and self._hold.has_failed:
            self._give_up_grasp()
        if self._hold and not is_near(pose, self._picked_from, 0.04, 0.5) and not self._hold.has_arrived(pose):
            self._hold = None
        if self._hold is None:
            self._waited_steps += 1
            is_falling = self._scene.speed(self._goal.object) > SETTLED_SPEED
            if self._waited_steps < (MAX_SETTLING_STEPS if is_falling else 0):
                return None
            self._hold = self._plan_pick(pose)
            self._picked_from = pose
            self._waited_steps = 0 if self._hold else -REST_STEPS
        return self._hold.act(pose) if self._hold else None

    def _place(self, pose: np.ndarray) -> np.ndarray:
        """Return the next action of carrying the object and letting it go."""
        hand = self._hand
        if self._goal.skill == "lift":
            return hand.toward(shifted(hand.pose, 0.03 * UP), CLOSED)
        if self._transfer is None:
            self._transfer = self._plan_place(pose) or self._first_transfer
            self._first_transfer = None
            self._target_position = self._locate_target()
            hand.forget_path()
        if self._transfer is None:
            # No place suits this hold, so the object must be put down and taken afresh.
            return hand.toward(hand.pose, OPEN)
        release = shifted(self._transfer.release, self._locate_target() - self._target_position)
        looseness = 3.5 if hand.stalled_steps > 2 or self._is_releasing else 1
        self._is_releasing = is_near(pose, release, 0.007 * looseness, 0.12 * looseness)
        goal = release @ np.linalg.inv(pose) @ hand.pose
        if self._is_releasing:
            return hand.toward(shifted(hand.pose, (release - pose)[:3, 3] / 2), OPEN)
        action = hand.carry(goal, self._transfer.entries)
        if hand.stalled_steps > PATIENCE:
            self._failed_places.append(release)
            self._transfer = None
        return action

    def _plan_pick(self, pose: np.ndarray) -> Hold | None:
        """Choose a grasp with which the object can also be placed, or failing that any grasp."""
        scene = self._scene
        hand = self._hand
        name = self._goal.object
        obstacles = obstacles_in(scene, name)
        failures = [pose @ failure for failure in self._failed_grasps]
        plans: list[tuple[float, Grasps, int, Transfer | None]] = []
        for is_thorough in (False, True):
            grasps = find_pinches(scene.geometry.shapes(name), obstacles, hand.gripper, is_thorough)
            # The further the pads are from the line of the object's weight, the more it twists between them.
            levers = np.linalg.norm((grasps.poses[:, :3, 3] - scene.geometry.centre_of_mass(name))[:, :2], axis=1)
            grasps = rate_approaches(hand, grasps._replace(costs=grasps.costs + 80 * levers), obstacles, failures)
            if self._goal.skill != "lift" and (transfer := self._choose(pose, grasps, obstacles, is_thorough)):
                plans.append((transfer.cost, grasps, transfer.grasp, transfer))
            elif len(grasps.costs):
                index, cost = easiest_to_reach(scene.geometry.arm(), grasps, np.eye(4)[None], obstacles)
                plans.append((cost + 1000 * (self._goal.skill != "lift"), grasps, index, None))
            if plans and plans[-1][0] < GOOD_ENOUGH:
                break
        if not plans:
            return None
        cost, grasps, index, self._first_transfer = min(plans, key=lambda plan: plan[0])
        is_far = np.linalg.norm((pose[:3, 3] - scene.workspace.centre)[:2]) > STAGING_DISTANCE
        if cost > HOPELESS and is_far and self._may_stage:
            self._may_stage = False
            self._is_staging = True
            return self._plan_pick(pose)
        return Hold(hand, grasps, index, pose)

    def _plan_place(self, pose: np.ndarray) -> Transfer | None:
        """Choose where to let the object go, given how it really lies in the hand."""
        grasps = Grasps.taken(self._hand.pose, self._hand.gap)
        obstacles = obstacles_in(self._scene, self._goal.object)
        easy = self._choose(pose, grasps, obstacles, is_thorough=False)
        if easy and easy.cost < GOOD_ENOUGH / 2:
            return easy
        return self._choose(pose, grasps, obstacles, is_thorough=True) or easy

    def _choose(self, pose: np.ndarray, grasps: Grasps, obstacles: Shapes, is_thorough: bool) -> Transfer | None:
        """Return the best way to place the object with one of some grasps."""
        scene = self._scene
        goal = self._goal
        geometry = scene.geometry
        to_local = np.linalg.inv(pose)
        # The benchmark judges an object by its origin, and a drawn area judges it by its middle.
        is_judged_by_origin = goal.target and (goal.target in scene.things or geometry.region(goal.target) is not None)
        reference = pose[:3, 3] if is_judged_by_origin else scene.box(goal.object).centre
        points = np.array([geometry.centre_of_mass(goal.object), reference]) @ to_local[:3, :3].T + to_local[:3, 3]
        load = Load(pose, moved(geometry.shapes(goal.object), to_local), *points)
        target = self._describe_target()
        poses, headroom, costs = find_placements(load, target, obstacles, self._lid(), is_thorough)
        for failure in self._failed_places:
            offsets = np.linalg.norm((poses - failure)[:, :2, 3], axis=1)
            costs += FAILURE_COST / 2 * np.exp(-((offsets / 0.02) ** 2) - (angle(failure, poses) / 0.6) ** 2)
        placements = Placements(poses, headroom, costs)
        return choose_transfer(load, target, grasps, placements, self._hand.gripper, geometry.arm(), obstacles)

    def _locate_target(self) -> np.ndarray:
        """Return the target's position, which a nudge may change."""
        return self._scene.position(self._goal.target) if self._goal.target else np.zeros(3)

    def _describe_target(self) -> Target:
        """Turn the goal's target into the rectangle over which the object must rest."""
        scene = self._scene
        goal = self._goal
        if goal.target is None or self._is_staging:
            wanted = scene.workspace.centre if self._is_staging else scene.position(goal.object)
            frame = make_pose(np.eye(3), _free_spot(scene, goal.object, wanted) - 0.02 * UP)
            return Target(frame, np.full(2, ASIDE_ROOM), None, np.zeros((1, 2)))
        box = scene.box(goal.target)
        region = scene.geometry.region(goal.target)
        height = None
        if goal.target in scene.things:
            frame = make_pose(np.eye(3), np.append(scene.position(goal.target)[:2], box.low[2]))
            half_size = np.full(2, STACKING_TOLERANCE)
        elif region is None or goal.relation == "in":
            is_inside = goal.relation == "in"
            frame = make_pose(np.eye(3), np.append(box.centre[:2], box.low[2] - (0.005 if is_inside else 0.02)))
            half_size = box.half_size[:2]
            height = 2 * box.half_size[2] + 0.005 if is_inside else None
        else:
            # The object must end in a box that stands on the region. On a rack, that box lies on its side.
            axes = region[0, AXES]
            half_sizes = np.append(region[0, HALF_SIZE, :2], ON_HEIGHT / 2)
            order = np.roll(np.arange(3), 2 - np.abs(axes[:, 2]).argmax())
            upright = axes[order] * np.sign(axes[order[2], 2]) ** np.array([[0], [1], [1]])
            floor = region[0, CENTRE] + ON_HEIGHT / 2 * axes[2] - (half_sizes[order[2]] + 0.02) * upright[2]
            frame = make_pose(upright.T, floor)
            half_size = half_sizes[order[:2]]
        # An object that shares its target with one that is still to come leaves room for it.
        is_shared = any(
            other != goal and other.target == goal.target and not scene.holds(other) for other in scene.goals
        )
        return Target(frame, half_size, height, 0.7 * CORNERS * half_size if is_shared else np.zeros((1, 2)))

    def _lid(self) -> Shapes:
        """Return where the furniture will be, as the object sees it, once the target's drawer or door is closed."""
        scene = self._scene
        door = door_of(scene, self._goal)
        closings = [goal for goal in scene.goals if goal.skill == "close"]
        if (
            door is None
            or self._is_staging
            or not any(goal.object in (door, scene.task.owner(door)) for goal in closings)
        ):
            return np.zeros((0, 5, 3))
        joint = scene.geometry.joint(Goal("close", door))
        if joint.is_hinge:
            return moved(scene.geometry.shapes(joint.part), displacement(joint, joint.travel))
        return moved(scene.geometry.shapes(scene.task.owner(door), joint.part), displacement(joint, -joint.travel))


def _free_spot(scene: Scene, name: str, wanted: np.ndarray) -> np.ndarray:
    """Return a point of the table near a wanted one, where an object is out of the way of the others and the goals."""
    table = scene.workspace
    own = scene.box(name)
    targets = [
        goal.target for goal in scene.goals if goal.target and scene.task.owner(goal.target) not in scene.task.things
    ]
    taken = [scene.box(other) for other in (*scene.things, *targets) if other != name]

    def cost(spot: np.ndarray) -> float:
        box = own.moved(spot - own.centre)
        crowding = sum(max(ASIDE_ROOM - box.gap(other), 0) for other in taken)
        return float(np.linalg.norm((spot - wanted)[:2])) + 10 * crowding

    xs, ys = (np.linspace(table.low[axis], table.high[axis], count) for axis, count in enumerate((7, 11)))
    return min((np.array([x, y, table.low[2]]) for x in xs for y in ys), key=cost)
