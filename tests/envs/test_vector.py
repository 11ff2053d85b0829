from contextlib import closing
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import vlashift
from tests.support import LIFT, PUSH, PUT
from vlashift import Refuse, UsageError
from vlashift.wrappers import FlattenState

EVERY_SHIFT = (
    "robot:iiwa+layout+region-goal+distractor+robot-pose+false-premise@0.5+color+background:texture+light+camera"
    "+paraphrase+background+noise"
)


def play(envs, steps):
    envs.action_space.seed(0)
    with closing(envs):
        return [envs.reset(seed=5), *(envs.step(envs.action_space.sample()) for _ in range(steps))]


def assert_like_sync(env_id, tasks, threads, steps, mode=AutoresetMode.NEXT_STEP, **options):
    makers = [partial(gym.make, env_id, task=task, **options) for task in tasks]
    expected = play(SyncVectorEnv(makers, autoreset_mode=mode), steps)
    for count in threads:
        envs = vlashift.make_vec(len(tasks), tasks, threads=count, autoreset_mode=mode, **options)
        # Arrays of objects, as `final_obs` is, are compared as lists.
        np.testing.assert_equal(plain(play(envs, steps)), plain(expected))


def plain(value):
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.dtype == object):
        return [plain(item) for item in value]
    return value


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_autoresets_are_gymnasiums(mode):
    assert_like_sync("vlashift/Robosuite-v0", [LIFT] * 2, [2], 5, mode, cameras=[], max_steps=2, shifts="layout")


@pytest.mark.integration
def test_each_sub_environment_equals_a_single_one_under_every_shift():
    options = {"renderer": "fast", "image_size": 32, "modalities": ["rgb", "depth", "segmentation"], "chunk": 2}
    assert_like_sync("vlashift/Libero-v0", [PUT, PUSH, PUT], [1, 3], 3, shifts=EVERY_SHIFT, max_steps=4, **options)


@pytest.mark.integration
def test_opengl_gives_the_same_frames_on_threads():
    options = {"renderer": "mujoco", "image_size": 32, "shifts": "color", "max_steps": 2}
    assert_like_sync("vlashift/Robosuite-v0", [LIFT] * 3, [2], 3, **options)


@pytest.fixture(scope="module")
def envs():
    with closing(vlashift.make_vec(2, LIFT, cameras=[], autoreset_mode="Disabled")) as envs:
        yield envs


def test_a_masked_reset_leaves_the_others_alone(envs):
    first, _ = envs.reset(seed=0)
    moved, _, terminated, _, _ = envs.step([Refuse("no"), np.ones(7)])
    with pytest.raises(gym.error.ResetNeeded, match=r"\[0\]"):
        envs.step(np.ones((2, 7)))
    obs, info = envs.reset(seed=0, options={"reset_mask": terminated})
    np.testing.assert_array_equal(obs["state"], [first["state"][0], moved["state"][1]])
    assert info["_steps"].tolist() == [True, False]


def test_a_group_starts_from_one_saved_moment(envs):
    envs.reset(seed=0)
    envs.step(np.ones((2, 7)))
    saved = envs.get_state()[1]
    expected = envs.step(np.ones((2, 7)))[0]["state"][1]
    envs.set_state([saved, saved])
    np.testing.assert_array_equal(envs.step(np.ones((2, 7)))[0]["state"], [expected, expected])


def test_a_bad_batch_moves_no_environment(envs):
    envs.reset(seed=0)
    with pytest.raises(UsageError, match="environment 1 holds NaN"):
        envs.step(np.ones((2, 7)) * [[1], [np.nan]])
    with pytest.raises(UsageError, match="2 actions, not 3"):
        envs.step(np.ones((3, 7)))
    assert envs.step(np.ones((2, 7)))[4]["steps"].tolist() == [1, 1]


def test_no_task_is_left_out_in_silence():
    with pytest.raises(UsageError, match="not 10"):
        vlashift.make_vec(4, "libero_goal")


def test_the_sb3_form_equals_its_own_dummy():
    from stable_baselines3.common.vec_env import DummyVecEnv

    def play_sb3(envs):
        envs.seed(3)
        first = envs.reset()
        steps = [envs.step(np.ones((2, 7))) for _ in range(3)]
        envs.close()
        return first, [step[:3] for step in steps], [info["terminal_observation"] for info in steps[1][3]]

    options = {"cameras": [], "max_steps": 2}
    theirs = DummyVecEnv([lambda: FlattenState(gym.make("vlashift/Robosuite-v0", **options))] * 2)
    ours = vlashift.make_sb3_vec(2, LIFT, wrappers=[FlattenState], **options)
    np.testing.assert_equal(play_sb3(ours), play_sb3(theirs))
