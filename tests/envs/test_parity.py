"""A few of the comparisons that `vlashift bench parity` makes in full."""

from contextlib import closing

import numpy as np
import pytest

from tests.support import PUSH
from vlashift import registry
from vlashift.core.actions import hold_still_action
from vlashift.core.policy import HOLD_STILL
from vlashift.envs import libero, robosuite
from vlashift.envs.assets import find_assets
from vlashift.envs.mujoco.rendering.contexts import find_backend
from vlashift.envs.mujoco.stock import import_robosuite
from vlashift.experiments.bench.parity import STEPS, measure_control_gap, measure_gap_to_stock, switch_stock_control
from vlashift.experiments.bench.shared import reach_and_grasp, record_expert_actions, reset_stock_env


def reset_robosuite(task, seed):
    # Lift draws its cube's size as it builds the model.
    np.random.seed(0)
    stock = robosuite.make_stock_env(task)
    np.random.seed(seed)
    stock.reset()
    for _ in range(10):
        stock.step(HOLD_STILL)
    return stock


@pytest.mark.integration
@pytest.mark.parametrize("task", ["libero_spatial/4", "libero_object/7", "libero_10/3"])
def test_physics_is_stocks(task):
    gap = measure_gap_to_stock(task, seed=3, steps=STEPS, image_size=None)
    assert gap.touched and gap.qpos < 1e-6


@pytest.mark.integration
@pytest.mark.parametrize("control", ["hand-absolute", "joint-position"])
def test_absolute_controls_are_robosuites_in_a_grasp(control):
    gap = measure_control_gap("libero_goal/8", seed=3, steps=STEPS, control=control)
    assert gap.touched and gap.qpos < 1e-6


@pytest.mark.parametrize("control", ["hand-absolute", "joint-position"])
def test_absolute_controls_are_robosuites_for_goals_far_beyond_one(control):
    ours = registry.make("robosuite/Lift", cameras=[], control=control)
    obs, _ = ours.reset(seed=2)
    stock = reset_robosuite("robosuite/Lift", seed=2)
    switch_stock_control(stock, control)
    start = hold_still_action(control, obs)[0]
    actions = start + np.random.default_rng(0).uniform(-1.5, 1.5, (12, len(start)))
    # To an absolute controller, no rotation is a goal like any other.
    actions[5, 3:6] = 0
    for action in actions:
        ours.step(action)
        stock.step(action)
        assert ours.data.qpos == pytest.approx(stock.sim.data.qpos, abs=1e-9)


@pytest.mark.skipif(not find_backend(), reason="no OpenGL")
def test_frames_are_stocks():
    assert measure_gap_to_stock("libero_goal/8", seed=1, steps=4, image_size=128).pixels < 0.5


def test_a_push_has_stocks_states_and_ends_on_the_same_step():
    base = registry.make(PUSH, cameras=[])
    actions, success = record_expert_actions(base, 4)
    with closing(libero.make_stock_env(base.task.id, find_assets(), None)) as stock:
        reset_stock_env(stock, 4, libero.load_start_states(base.task.id)[4])
        steps = [stock.step(action) for action in actions]
    assert success and [step[2] for step in steps] == [False] * (len(actions) - 1) + [True]

    quat2axisangle = import_robosuite().utils.transform_utils.quat2axisangle
    base.reset(seed=4)
    for action, (theirs, *_) in zip(actions, steps, strict=True):
        state = [theirs["robot0_eef_pos"], quat2axisangle(theirs["robot0_eef_quat"]), theirs["robot0_gripper_qpos"]]
        obs = base.step(action)[0]
        assert obs["state"] == pytest.approx(np.concatenate(state), abs=1e-6)
        assert obs["joints"] == pytest.approx(theirs["robot0_joint_pos"], abs=1e-6)


@pytest.mark.parametrize("task", ["robosuite/Lift", "robosuite/Stack", "robosuite/PickPlaceCan", "robosuite/Door"])
def test_robosuites_physics_is_stocks(task):
    ours = registry.make(task, cameras=[])
    ours.reset(seed=2)
    stock = reset_robosuite(task, seed=2)
    for action in reach_and_grasp(ours, 30, seed=2):
        assert ours.step(action)[0]["state"][:3] == pytest.approx(stock.step(action)[0]["robot0_eef_pos"], abs=1e-6)
        assert ours.data.qpos == pytest.approx(stock.sim.data.qpos, abs=1e-6)
