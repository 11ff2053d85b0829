"""Each test runs against the double, and against RLBench itself wherever that is installed."""

import os
from importlib.util import find_spec
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import vlashift
from tests.envs import rlbench_double
from tests.support import run_python, small_run
from vlashift.envs.rlbench import TASKS

REAL = pytest.param("real", marks=pytest.mark.skipif(not find_spec("rlbench"), reason="RLBench is not installed"))


@pytest.fixture(params=["double", REAL])
def simulator(request, monkeypatch):
    if request.param == "double":
        rlbench_double.install(monkeypatch)


@pytest.mark.parametrize("task", TASKS)
def test_shifts_and_replies_work(simulator, task):
    with gym.make("vlashift/RLBench-v0", task=task, image_size=32) as env:
        plain, _ = env.reset(seed=1)
        assert plain in env.observation_space
        env = vlashift.registry.apply_shifts(env, "false-premise:in-domain+background:warm+paraphrase")
        obs, info = env.reset(seed=1)
        meant = next(noun for noun in env.unwrapped.objects if noun in plain["instruction"])
        assert meant not in obs["instruction"] and info["premise"] == "false"
        assert (obs["image"] != plain["image"]).any() and np.allclose(obs["joints"], plain["joints"], atol=1e-3)
        obs, _, terminated, _, info = env.step(f"I don't see that. Do you mean the {meant}?")
        assert not terminated and info["replies"]["right"] == 1
        assert env.step(np.append(np.full(7, 0.5), -1))[0]["joints"][0] > plain["joints"][0]


def test_it_is_scored(simulator):
    conditions = ["none", "false-premise:out-of-domain"]
    run = small_run(lambda obs: vlashift.Refuse(), "rlbench/turn_tap", conditions, episodes=1)
    assert [(record["false_refusal"], record["replies"]) for record in run.records] == [
        (True, None),
        (False, {"asked": 1, "detected": 1, "right": 1}),
    ]


def test_the_double_is_a_valid_env_whose_gripper_closes_at_one(monkeypatch):
    rlbench_double.install(monkeypatch)
    check_env(gym.make("vlashift/RLBench-v0", image_size=16).unwrapped)
    for grip, outcome in ((1, "success"), (-1, "failure")):
        run = small_run(lambda obs, grip=grip: [2, *[0] * 6, grip], "rlbench/open_drawer", episodes=1, max_steps=20)
        assert run.records[0]["outcome"] == outcome


def test_a_shift_that_needs_a_scene_says_so():
    with pytest.raises(vlashift.UsageError, match="needs a Scene"):
        gym.make("vlashift/RLBench-v0", shifts=["layout"])


@pytest.mark.skipif(bool(find_spec("rlbench")), reason="RLBench is installed")
def test_without_rlbench_it_says_how_to_get_it():
    with pytest.raises(vlashift.VlashiftError, match="CoppeliaSim"):
        gym.make("vlashift/RLBench-v0").reset()


def test_a_failed_launch_shows_its_own_error_every_time(monkeypatch, tmp_path):
    def fail(self):
        os.chdir(tmp_path)
        raise RuntimeError("could not connect to display")

    rlbench_double.install(monkeypatch)
    monkeypatch.setattr(rlbench_double.Environment, "launch", fail)
    monkeypatch.chdir(Path.cwd())
    with gym.make("vlashift/RLBench-v0") as env:
        for _ in range(2):
            with pytest.raises(vlashift.SimulationError, match=r"could not connect to display.*X server"):
                env.reset()
    assert Path.cwd() != tmp_path
    with pytest.raises(vlashift.VlashiftError, match="could not connect to display"):
        small_run(lambda obs: np.zeros(8), "rlbench/turn_tap", episodes=1)


def test_the_rotation_vector_does_not_jump_where_the_hand_points_down(monkeypatch):
    rlbench_double.install(monkeypatch)
    env = gym.make("vlashift/RLBench-v0", image_size=8)
    for seed in range(6):
        observations = [env.reset(seed=seed)[0]]
        observations += [env.step([0, speed, 0, 0, 0, 0, 0, -1])[0] for speed in [1.01] * 4 + [-1.01] * 8]
        for obs in observations:
            np.testing.assert_allclose(obs["state"][3:6], [0, np.pi + obs["joints"][1], 0], atol=1e-5)


@pytest.mark.integration
def test_push_buttons_does_not_depend_on_the_hash_seed():
    code = """
import gymnasium as gym, pytest, vlashift
from tests.envs import rlbench_double
rlbench_double.install(pytest.MonkeyPatch())
env = gym.make("vlashift/RLBench-v0", task="rlbench/push_buttons", image_size=8)
print([int(env.reset(seed=seed)[0]["image"].max()) for seed in range(8)])
"""
    assert run_python(code, PYTHONHASHSEED="1").stdout == run_python(code, PYTHONHASHSEED="2").stdout


@pytest.mark.parametrize(
    ("option", "value"), [("chunk", 0), ("chunk", 1.5), ("renderer", "gpu"), ("modalities", ["rgb", "depth"])]
)
def test_a_bad_option_is_named(option, value):
    with pytest.raises(vlashift.UsageError, match=option):
        gym.make("vlashift/RLBench-v0", **{option: value})


def test_one_camera_needs_no_list_and_a_render_mode_is_checked():
    assert "wrist_image" in gym.make("vlashift/RLBench-v0", cameras="wrist", modalities="rgb").observation_space.spaces
    with pytest.raises(vlashift.UsageError, match="render_mode"):
        vlashift.registry.make("rlbench/turn_tap", render_mode="human")
