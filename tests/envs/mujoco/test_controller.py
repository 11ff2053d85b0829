import numpy as np
import pytest

from tests.support import LIFT, PUT, small_run
from vlashift import UsageError, registry
from vlashift.core.actions import hold_still_action, make_action_space
from vlashift.core.condition import Condition
from vlashift.core.errors import SimulationError
from vlashift.core.policy import ACTION_SIZES
from vlashift.experiments.datasets.expert_episodes import play_expert_episode


def test_an_episode_can_be_played_again_as_joint_velocities(base):
    episode = play_expert_episode(base, Condition(), 0, noise=0)
    speeds = 20 * np.diff(episode.states[:, 1:8], axis=0)
    with registry.make(PUT, cameras=[], control="joint-velocity") as env:
        env.reset(seed=0)
        for action, state in zip(np.column_stack([speeds, episode.actions[:-1, -1]]), episode.states[1:], strict=True):
            env.step(action)
            np.testing.assert_allclose(env.data.qpos[:7], state[1:8], atol=0.03)
        assert env.scene.is_success() and env.action_space.shape == (8,)


def test_eval_takes_the_mode():
    run = small_run(lambda obs: np.full(8, 0.1), LIFT, episodes=1, control="joint-velocity")
    assert run.records[0]["steps"] == 6 and run.settings.control == "joint-velocity"
    with pytest.raises(UsageError, match="7 joints"):
        registry.make(LIFT, "robot:ur5e", control="joint-velocity")


@pytest.mark.parametrize("control", ACTION_SIZES)
@pytest.mark.parametrize("shift", ["none", pytest.param("robot:iiwa", marks=pytest.mark.integration)])
def test_the_action_that_holds_still_does(control, shift):
    with registry.make(LIFT, shift, cameras=[], control=control) as env:
        start, _ = env.reset(seed=0)
        action = hold_still_action(control, start)[0]
        assert action.astype(np.float32) in env.action_space or shift != "none"
        for _ in range(5):
            obs = env.step(action)[0]
        assert obs["joints"] == pytest.approx(start["joints"], abs=0.01)


@pytest.mark.parametrize("control", ["hand-absolute", "joint-position"])
def test_an_absurd_goal_saturates_the_motors_and_leaves_no_log(control, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with registry.make(LIFT, cameras=[], control=control) as env:
        env.reset(seed=0)
        obs = env.step(np.full(ACTION_SIZES[control], 1e308))[0]
    assert np.isfinite(obs["state"]).all() and not list(tmp_path.iterdir())


def test_the_joints_ranges_are_the_models(base):
    space = make_action_space("joint-position", 3)
    assert space.shape == (3, 8)
    assert np.column_stack([space.low[2], space.high[2]])[:7] == pytest.approx(base.model.jnt_range[:7])


def test_physics_that_diverges_is_an_error_and_leaves_no_log(base, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    base.reset(seed=0)
    base.data.qvel[:] = 1e12
    with pytest.raises(SimulationError, match="diverged"):
        base.step(np.zeros(7))
    assert not list(tmp_path.iterdir())
