import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import PPO, SAC

from tests.support import LIFT, small_run
from vlashift import UsageError, wrappers
from vlashift.agents.loading import load_policy
from vlashift.cli import main

pytestmark = pytest.mark.integration


def make_lift(**options):
    return gym.make("vlashift/Robosuite-v0", renderer="fast", image_size=40, **options)


@pytest.mark.parametrize(
    ("algorithm", "kind", "wrapper", "cameras", "options"),
    [
        (PPO, "MlpPolicy", wrappers.FlattenState, [], {"n_steps": 8, "batch_size": 8}),
        (PPO, "MultiInputPolicy", wrappers.EncodeInstruction, ["front"], {"n_steps": 8, "batch_size": 8}),
        (SAC, "MlpPolicy", wrappers.FlattenState, [], {"buffer_size": 10}),
    ],
)
def test_a_checkpoint_acts_as_sb3_itself_does(tmp_path, algorithm, kind, wrapper, cameras, options):
    env = wrapper(make_lift(cameras=cameras))
    model = algorithm(kind, env, seed=0, device="cpu", **options).learn(8)
    file = tmp_path / "model.zip"
    model.save(file)
    obs = env.unwrapped.reset(seed=0)[0]
    expected = model.predict(env.observation(obs), deterministic=True)[0]
    np.testing.assert_array_equal(load_policy(f"sb3:{file}").act(obs)[0], expected)
    run = small_run(f"sb3:{file}", image_size=None)
    assert {record["outcome"] for record in run.records} == {"failure"} and run.settings.cameras == cameras


def test_a_checkpoint_that_holds_code_is_refused(tmp_path):
    env = wrappers.FlattenState(make_lift(cameras=[]))
    PPO("MlpPolicy", env, policy_kwargs={"activation_fn": lambda: __import__("torch").nn.ReLU()}).save(tmp_path / "a")
    with pytest.raises(UsageError, match="if you trust it"):
        load_policy(f"sb3:{tmp_path / 'a.zip'}")


def test_a_truncated_checkpoint_gives_no_table(tmp_path, capsys):
    file = tmp_path / "model.zip"
    PPO("MlpPolicy", wrappers.FlattenState(make_lift(cameras=[]))).save(file)
    file.write_bytes(file.read_bytes()[:5000])
    assert main(["eval", "--policy", f"sb3:{file}", "--tasks", LIFT, "--out", str(tmp_path / "run")]) == 2
    printed = capsys.readouterr()
    assert not printed.out and "did not load" in printed.err


@pytest.mark.parametrize(("control", "chunk"), [("hand-absolute", 1), ("joint-position", 7), ("joint-velocity", 1)])
def test_a_checkpoint_keeps_the_control_mode_that_it_was_trained_in(tmp_path, control, chunk):
    env = wrappers.FlattenState(make_lift(cameras=[], control=control, chunk=chunk))
    PPO("MlpPolicy", env, device="cpu").save(tmp_path / "model.zip")
    run = small_run(f"sb3:{tmp_path}/model.zip", episodes=1)
    assert (run.settings.control, run.records[0]["chunk_length"]) == (control, chunk)
