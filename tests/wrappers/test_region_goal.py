import gymnasium as gym
import numpy as np
import pytest

from tests.support import ROOT, shifted
from vlashift import UsageError, registry
from vlashift.experiments.bench.shared import record_expert_actions
from vlashift.wrappers import region_goal

BOWL = "akita_black_bowl_1"
AREA = "white_area"


def test_the_area_is_white_visible_and_somewhere_new_each_episode(base):
    env = shifted(base, "region-goal")
    centres = set()
    for seed in range(5):
        obs, info = env.reset(seed=seed)
        column, row = base.scene.project(base.scene.position(AREA)).astype(int)
        assert obs["image"][row, column].min() > 180 and np.ptp(obs["image"][row, column]) < 8
        assert obs["instruction"] == "put the bowl on the white rectangular area"
        centres.add(tuple(info["shifts"]["region-goal"]["centre"]))
    assert len(centres) == 5


def test_success_waits_until_the_object_is_let_go_and_still(base):
    env = shifted(base, "region-goal")
    scene = base.scene
    actions, success = record_expert_actions(env, 0)
    assert success and not scene.touching("hand", BOWL) and scene.speed(BOWL) < 0.02
    env.reset(seed=0)
    steps_held_over_area = 0
    for action in actions[:-1]:
        assert not env.step(action)[4]["is_success"]
        steps_held_over_area += scene.grasping(BOWL) and scene.box(AREA).covers(scene.position(BOWL))
    assert steps_held_over_area > 5


def test_the_old_goal_no_longer_counts(base):
    actions, _ = record_expert_actions(base, 0)
    env = shifted(base, "region-goal")
    env.reset(seed=0)
    assert not env.step(actions)[4]["is_success"] and base.scene.simulator.is_success()


def test_a_task_with_nothing_to_carry_is_refused():
    with pytest.raises(UsageError, match="no object to carry or push"):
        registry.make("libero_goal/7", "region-goal")


@pytest.mark.parametrize("is_upright", [True, False])
def test_a_can_that_is_knocked_over_into_the_area_is_not_placed(is_upright, monkeypatch):
    # A can on its side never quite stops rocking, and that must not be what decides.
    monkeypatch.setattr(region_goal, "STILL_SPEED", 1)
    env = gym.make("vlashift/Robosuite-v0", task="robosuite/PickPlaceCan", shifts="region-goal", cameras=[], chunk=None)
    scene = env.unwrapped.scene
    env.reset(seed=33)
    if not is_upright:
        scene._free_joint_qpos("Can")[3:] = np.sqrt([0.5, 0.5, 0, 0])
    scene.move("Can", (scene.position(AREA) - scene.position("Can")) * [1, 1, 0])
    env.step(np.zeros((10, 7)))
    assert scene.box(AREA).covers(scene.position("Can"))
    assert scene.is_success() == is_upright


@pytest.mark.integration
def test_a_task_file_in_free_words_gets_its_object_from_its_goal(tmp_path):
    example = ROOT / "examples/own_task"
    text = (example / "duck_on_plate.bddl").read_text()
    (tmp_path / "tidy.bddl").write_text(text.replace("put the rubber duck on the plate", "Tidy up"))
    (tmp_path / "rubber_duck.xml").write_bytes((example / "rubber_duck.xml").read_bytes())
    obs, info = registry.make(tmp_path / "tidy.bddl", "region-goal", cameras=[]).reset(seed=0)
    assert (obs["instruction"], info["invalid"]) == ("put the rubber duck on the white rectangular area", "")
