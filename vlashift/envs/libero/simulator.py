"""The simulator of a LIBERO task."""

from operator import call
from pathlib import Path
from typing import Any

import numpy as np

from vlashift.core.box import Box
from vlashift.core.errors import SimulationError, UsageError
from vlashift.core.scene import Build
from vlashift.core.task import Goal
from vlashift.envs.libero.predicates import Test, joint_rule, make_burner_update, make_test
from vlashift.envs.libero.stock import bddl_file, import_envs, register_arm, suites, use_assets
from vlashift.envs.libero.stock_class import PLACEMENT_ATTEMPTS, CannotPlace, make_stock_class
from vlashift.envs.libero.tasks import LiberoTask
from vlashift.envs.mujoco.arms import ROBOSUITE_NAMES
from vlashift.envs.mujoco.simulator import Simulator
from vlashift.envs.mujoco.stock import stock_arguments
from vlashift.envs.object_models import find_extra, make_robosuite_object

AJAR = 0.01
"""A drawer within this many metres of shut is ajar. LIBERO counts even one that was never touched as not shut."""


class LiberoSimulator(Simulator):
    """The simulator of a LIBERO task.

    Args:
        task: The task, from `load_task` or `load_task_file`.
        build: The arm, and the extra objects to add.
        assets: The folder of LIBERO's meshes and textures.
    """

    # This is one earlier than robosuite's, because `set_init_state` forces an update that advances the sampling clock.
    observed_substep = 24
    reach = Box(np.array([0.40, -0.28, 0.0]), np.array([0.73, 0.28, 0.0]))
    hand_start = np.array([0.45, 0.0, 0.26])
    task: LiberoTask

    def __init__(self, task: LiberoTask, build: Build, assets: Path) -> None:
        use_assets(assets)
        super().__init__(task, build)
        self._joint_samplers = list(self.stock.object_property_initializers)
        self._tests: dict[Goal, Test] = {}
        self._success_tests = [self._test_of(goal) for goal in task.goals]
        self._burner_updates = [make_burner_update(self, stove) for stove in self.stock.visualization_sites_list]

    def set_state(self, state: np.ndarray) -> None:
        """Load a stored state, and make the stove's burner match it."""
        super().set_state(state)
        self._before_step()

    def root_body(self, name: str) -> str:
        """Return the name of an object's root body."""
        if name in self.extras:
            return self.extras[name].root_body
        return self.stock.get_object(name).root_body

    def holds(self, goal: Goal) -> bool:
        """Return whether LIBERO's predicate for a goal holds."""
        return self._test_of(goal)()

    def is_success(self) -> bool:
        """Return whether all of the task's predicates hold."""
        return all(map(call, self._success_tests))

    def goal_joint(self, goal: Goal) -> tuple[str, float]:
        """Return a goal's joint, and the nearer end of the range in which LIBERO counts the goal as met."""
        articulation = self.stock.get_object(self.task.owner(goal.object)).object_properties["articulation"]
        joints = self.stock.get_object(goal.object).joints
        if len(joints) > 1 and goal.skill == "close":
            # A whole cabinet is shut only once all its drawers are. The open ones come first, then any that is ajar.
            is_shut = joint_rule(self, goal)
            values = {joint: self.data.joint(joint).qpos[0] for joint in joints}
            joints = sorted(joints, key=lambda joint: (is_shut(values[joint]), abs(values[joint]) < AJAR))
        goal_range = articulation[f"default_{goal.skill.replace('_', '')}_ranges"]
        # Joints rest at 0 when shut or off, so every threshold is the end of its range that is nearer to 0.
        return joints[0], min(goal_range, key=abs)

    def _test_of(self, goal: Goal) -> Test:
        """Return the test of a goal, which is made at its first use."""
        test = self._tests.get(goal)
        if test is None:
            test = self._tests[goal] = make_test(self, goal)
        return test

    def _before_step(self) -> None:
        """Light or put out each stove's burner. Stock does this after rendering, so it shows one step late."""
        for update in self._burner_updates:
            update()

    def _make_stock(self) -> Any:
        """Build LIBERO's own environment for the task, with the arm and the extra objects of this build."""
        arm = ROBOSUITE_NAMES[self.build.robot]
        if arm != "Panda":
            register_arm(arm)
        env_class = self._extend_stock_class(make_stock_class(self.task))
        # LIBERO insists on parsing a file. The class then puts the task's own problem in the place of the result.
        file = bddl_file(suites()["libero_goal"][0] if self.task.digest else self.task.id)
        try:
            return env_class(str(file), initialization_noise=None, **stock_arguments(arm))
        except (ValueError, KeyError, AssertionError) as error:
            if isinstance(error, UsageError) or not self.task.digest:
                raise
            # Names such as `bowl` and `bowl_main` can clash with those that LIBERO gives to an object's parts.
            raise UsageError(f"{self.task.id}: LIBERO cannot build it: {' '.join(str(error).split())}") from error

    def _make_extra(self, kind: str, name: str) -> Any:
        """Make one of LIBERO's objects, or one of the user's, under a new name, turned as it would stand on a table."""
        own_object = find_extra(self.build, kind)
        if own_object:
            return make_robosuite_object(own_object, name)
        extra = import_envs().objects.get_object_fn(kind)(name=name)
        # Scanned objects lie on their side until LIBERO's sampler stands them up.
        sampler = import_envs().regions.TableRegionSampler(name, extra, [], [], extra.rotation, extra.rotation_axis)
        extra.get_obj().set("quat", " ".join(map(str, sampler._sample_quat())))
        return extra

    def _lay_out(self, init_state: int | None) -> None:
        """Place the furniture and the objects at random, and then load a stored start state if one is named."""
        self._reset_stock()
        if init_state is not None:
            self._load_start_state(self.task.stored_states[init_state])

    def _reset_stock(self) -> None:
        """Place the objects with the same random draws as the first reset of a fresh stock environment."""
        # Stock appends a copy of these samplers at each rebuild, and each copy draws from the generator that then
        # places the furniture. A fresh stock env has two copies at its first reset, and one more at each retry.
        for retries in range(PLACEMENT_ATTEMPTS):
            self.stock.object_property_initializers = self._joint_samplers * (2 + retries)
            try:
                self.stock.reset()
            except CannotPlace as failure:
                last_failure = failure
            else:
                return
        if self.task.digest:
            raise last_failure.located(self.task.id)
        raise SimulationError(f"LIBERO could not place the objects of {self.task.id}")
