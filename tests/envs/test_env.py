import gymnasium as gym
import mujoco
import numpy as np
import pytest

from tests.support import LIFT, MOVES, PUT, played, run_python
from vlashift import Refuse, UsageError, registry
from vlashift.core.policy import HOLD_STILL
from vlashift.core.storage.cache import cache_folder
from vlashift.envs import libero
from vlashift.experiments.bench.shared import record_expert_actions


def test_the_interface_of_the_design():
    env = gym.make("vlashift/Libero-v0", renderer="fast", image_size=48, shifts=["background:warm"])
    obs, info = env.reset(seed=0, options={"init_state": 3})
    shapes = {key: np.shape(value) for key, value in obs.items()}
    assert shapes == {
        "image": (48, 48, 3),
        "wrist_image": (48, 48, 3),
        "state": (8,),
        "joints": (7,),
        "instruction": (),
    }
    assert obs["instruction"] == "put the bowl on the plate"
    assert (info["is_success"], info["milestone"], info["premise"], info["init_state"]) == (False, 0, "true", 3)
    assert list(info["shifts"]) == ["background"]
    assert isinstance(env.unwrapped.model, mujoco.MjModel) and isinstance(env.unwrapped.data, mujoco.MjData)


def test_each_start_state_is_the_stored_one(base):
    bowls = []
    for index, stored in enumerate(libero.load_start_states(base.task.id)):
        base.reset(seed=0, options={"init_state": index})
        joint = base.model.joint("akita_black_bowl_1_joint0").qposadr[0]
        assert base.data.qpos[joint : joint + 2] == pytest.approx(stored[1 + joint : 3 + joint], abs=1e-3)
        bowls.append(tuple(base.data.qpos[joint : joint + 2]))
    assert len(set(bowls)) == 50


def test_an_episode_is_the_same_first_or_after_others(base):
    fresh = registry.make(PUT, renderer="fast", image_size=64, chunk=None)
    record_expert_actions(base, 1)
    played(base, "layout+color+camera+light+background:texture+robot-pose+false-premise:removed", 2)
    np.testing.assert_equal(played(base, "none", 5), played(fresh, "none", 5))


def test_a_chunk_is_its_steps_and_stops_at_success():
    single = registry.make(LIFT, cameras=[], chunk=1)
    chunked = registry.make(LIFT, cameras=[], chunk=8)
    actions, _ = record_expert_actions(single, 0)
    chunked.reset(seed=0)
    for chunk in np.concatenate([actions, np.zeros((-len(actions) % 8, 7))]).reshape(-1, 8, 7):
        _, _, terminated, _, info = chunked.step(chunk)
    assert terminated and info["steps"] == len(actions)
    np.testing.assert_equal(chunked.data.qpos, single.data.qpos)


def test_the_step_limit_truncates_and_a_refusal_terminates():
    env = registry.make(LIFT, cameras=[], max_steps=2)
    env.reset(seed=0)
    assert [env.step(HOLD_STILL)[2:4] for _ in range(2)] == [(False, False), (False, True)]
    env.reset(seed=0)
    _, reward, terminated, _, info = env.step(Refuse("no"))
    assert (reward, terminated, info["refused"]) == (0, True, True)


def test_an_object_in_the_air_makes_the_episode_invalid(base):
    def drop(scene):
        scene.move("plate_1", np.array([0, 0.1, 1.5]))
        scene.settle()

    assert base.reset(seed=0, options={"edits": [drop]})[1]["invalid"] == "plate_1 is not at rest"


def test_the_global_generator_is_left_alone(base):
    np.random.seed(1)
    played(base, "layout", 0)
    assert np.random.random() == np.random.RandomState(1).random()


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        (np.zeros(6), r"shape \(6,\); expected \(7,\)"),
        (MOVES * [1, 1, np.nan, 1, 1, 1, 1], "NaN"),
        (object(), "numbers"),
    ],
)
def test_a_bad_action_is_named_and_moves_nothing(base, action, cause):
    base.reset(seed=0)
    before = base.data.qpos.copy()
    with pytest.raises(UsageError, match=cause):
        base.step(action)
    np.testing.assert_equal(base.data.qpos, before)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"task": "libero_goal/put_the_bowl_on_the_plat"}, "choose from .*put_the_bowl_on_the_plate"),
        ({"task": "libero_goal/10"}, "tasks 0 to 9"),
        ({"task": "robosuite/Lift"}, "Robosuite-v0"),
        ({"shifts": ["colour"]}, "unknown shift 'colour'; choose from .*color"),
        ({"renderer": "gl"}, "auto, mujoco, fast"),
        ({"image_size": 10**6}, "8 to 2048"),
        ({"reward": "dense"}, "milestone, sparse"),
        ({"cameras": ["side"]}, "front, wrist"),
    ],
)
def test_a_bad_argument_is_named_in_one_line(options, cause):
    with pytest.raises(UsageError, match=cause) as caught:
        gym.make("vlashift/Libero-v0", **options)
    assert "\n" not in str(caught.value)


@pytest.mark.integration
def test_importing_loads_no_simulator_and_running_writes_only_to_the_cache(tmp_path):
    code = """
import os, sys, vlashift, gymnasium as gym
assert not {"torch", "mujoco", "robosuite", "libero", "numba"} & set(sys.modules)
os.chdir(os.environ["HOME"])
gym.make("vlashift/Libero-v0", cameras=[]).reset(seed=0)
assert "torch" not in sys.modules
"""
    done = run_python(code, HOME=str(tmp_path), VLASHIFT_CACHE=str(cache_folder("")))
    assert not [path for path in tmp_path.rglob("*") if path.is_file()] and not done.stdout + done.stderr
