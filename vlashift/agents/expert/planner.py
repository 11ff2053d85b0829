"""Turns a scene's goals into actions, one step at a time."""

import numpy as np

from vlashift.agents.expert.agenda import MOVING_SKILLS, next_goal
from vlashift.agents.expert.hand import EMPTY_GAP, OPEN, STILL_FINGERS, Hand, obstacles_in
from vlashift.agents.expert.planning.poses import UP, shifted
from vlashift.agents.expert.skills.moving import Move
from vlashift.agents.expert.skills.operating import Operate
from vlashift.agents.expert.skills.pushing import Push, can_slide
from vlashift.core.scene import Scene
from vlashift.core.task import Goal

WITHDRAWN = 0.03
"""The hand has drawn back once it is this far from everything."""
MAX_WAIT = 12
"""The hand gives up on letting go, or on drawing back, once it has stalled for this many steps."""
RELEASED_GAP = 0.014
"""The fingers have let go once they have opened by this much."""


class Planner:
    """Chooses the expert's actions for one episode. It may be made at any step, in any state.

    Args:
        scene: The scene to act in.
    """

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._hand = Hand(scene)
        self._goal: Goal | None = None
        self._skill: Move | Operate | Push | None = None
        self._held_gap: float | None = None

    @property
    def is_finished(self) -> bool:
        """Whether the task is done, and the hand has let go and drawn back or is meant to keep its hold."""
        if not self._scene.is_success():
            return False
        is_lifting = any(goal.skill == "lift" for goal in self._scene.goals)
        return is_lifting or bool(self._clearances(self._hand.pose) >= WITHDRAWN) or self._hand.stalled_steps > MAX_WAIT

    def act(self) -> np.ndarray:
        """Return the action for the scene's present state."""
        hand = self._hand
        hand.sense()
        is_operating = isinstance(self._skill, Operate)
        if not (isinstance(self._skill, Operate) and self._skill.is_under_way):
            goal = next_goal(self._scene, hand.held)
            if goal != self._goal:
                if is_operating and hand.gap > EMPTY_GAP and abs(hand.gap_change) < STILL_FINGERS:
                    self._held_gap = hand.gap
                hand.forget_path()
                self._goal = goal
                self._skill = self._skill_for(goal) if goal else None
        if hand.held:
            self._held_gap = hand.gap
        elif self._is_letting_go():
            return hand.toward(hand.pose, OPEN)
        action = self._skill.act() if self._skill else None
        return self._withdraw() if action is None else action

    def _skill_for(self, goal: Goal) -> Move | Operate | Push:
        """Return a new controller for a goal. What cannot be slid to its target is carried there."""
        if goal.skill not in MOVING_SKILLS:
            return Operate(self._scene, self._hand, goal)
        if goal.skill == "push" and can_slide(self._scene, goal) and not self._hand.held:
            return Push(self._scene, self._hand, goal)
        return Move(self._scene, self._hand, goal)

    def _is_letting_go(self) -> bool:
        """Say whether the hand should wait for its fingers to come clear of what they held."""
        hand = self._hand
        if self._held_gap is not None:
            is_clear = hand.gap > min(self._held_gap + RELEASED_GAP, hand.gripper.max_gap - 0.003)
            if is_clear or hand.stalled_steps > MAX_WAIT:
                self._held_gap = None
        return self._held_gap is not None

    def _clearances(self, poses: np.ndarray) -> np.ndarray:
        """Return how far the hand would be from everything at some poses, up to `WITHDRAWN`."""
        return self._hand.body(self._hand.gap).clearance(poses, obstacles_in(self._scene), WITHDRAWN)

    def _withdraw(self) -> np.ndarray:
        """Return the action that draws the hand back or up, whichever is clearer, until it is far from everything."""
        hand = self._hand
        ways = np.array([-hand.pose[:3, 2], UP])
        clearances = self._clearances(shifted(hand.pose, np.array([0, 0.01, 0.03, 0.06])[:, None, None] * ways))
        step = 0.025 * ways[clearances.sum(axis=0).argmax()] * (clearances[0, 0] < WITHDRAWN)
        return hand.toward(shifted(hand.pose, step), hand.grip_for(hand.safe_gap(hand.gripper.max_gap)))
