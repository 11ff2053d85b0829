import numpy as np
import pytest

from tests.support import LIFT, PUT, small_run
from vlashift import UsageError, registry
from vlashift.core.condition import Condition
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
