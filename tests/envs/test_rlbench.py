"""Each test runs against the double, and against RLBench itself wherever that is installed."""

from importlib.util import find_spec

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import vlashift
from tests.envs import rlbench_double
from tests.support import small_run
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
