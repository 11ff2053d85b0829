import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest

from tests.support import LIFT, PUT, played, shifted
from vlashift import Goal, UsageError, registry
from vlashift.envs import libero
from vlashift.experiments.bench.shared import record_expert_actions
from vlashift.wrappers import SceneShift

MANY_SHIFTS = "layout+region-goal+distractor+color+background:texture+light+camera+paraphrase+noise:sensor"


def play(env, actions):
    return [env.step(action) for action in actions]


def through_pickle(value):
    return pickle.loads(pickle.dumps(value))


def in_mid_grasp(env, seed):
    """Play the expert's actions until it holds its object, and return 50 or more that end in success."""
    actions, _ = record_expert_actions(env, seed)
    env.reset(seed=seed)
    scene = env.unwrapped.scene
    remaining = list(actions)
    while not scene.grasping(scene.goals[0].object):
        env.step(remaining.pop(0))
    return remaining + [actions[-1]] * (50 - len(remaining))


@pytest.mark.integration
@pytest.mark.parametrize("condition", ["none", MANY_SHIFTS])
def test_a_restored_copied_or_pickled_episode_goes_on_alike(condition):
    env = gym.make("vlashift/Libero-v0", task=PUT, shifts=condition, renderer="fast", image_size=32)
    actions = in_mid_grasp(env, 1)
    state = env.get_wrapper_attr("get_state")()
    copies = [copy.deepcopy(env), through_pickle(env)]
    expected = play(env, actions)
    assert any(terminated for _, _, terminated, _, _ in expected)
    next_episode = env.reset()

    # The original is in another episode by now, so a copy that still looked at it would go wrong.
    for other in copies:
        np.testing.assert_equal(play(other, actions), expected)
        np.testing.assert_equal(other.reset(), next_episode)
    for other in (env, env, copies[0]):
        other.get_wrapper_attr("set_state")(through_pickle(state))
        np.testing.assert_equal(play(other, actions), expected)


def test_a_reset_undoes_the_edits_that_a_state_brought(base):
    baseline = played(base, "none", 3)
    env = shifted(base, "color+light+camera+region-goal+noise:sensor")
    env.reset(seed=0)
    state = env.get_state()
    expected = env.step(np.ones(7))
    base.reset(seed=1)
    env.set_state(state)
    np.testing.assert_equal(env.step(np.ones(7)), expected)
    np.testing.assert_equal(played(base, "none", 3), baseline)


class RaiseHand(SceneShift):
    name = "raise-hand"

    def edit(self, scene):
        height = scene.position("hand")[2] + 0.01
        scene.set_goal(Goal("lift", "cube"), "raise the hand", lambda: bool(scene.position("hand")[2] > height))


def test_a_copy_runs_a_users_test_of_success_on_its_own_scene():
    env = RaiseHand(registry.make(LIFT, cameras=[], chunk=5))
    env.reset(seed=0)
    other = copy.deepcopy(env)
    assert other.step(np.tile([0, 0, 1, 0, 0, 0, 0], (5, 1)))[2]
    assert not env.unwrapped.scene.is_success()


def test_an_env_that_was_never_reset_is_copied_with_no_scene():
    env = through_pickle(gym.make("vlashift/Robosuite-v0", cameras=[], shifts="light"))
    with pytest.raises(gym.error.ResetNeeded):
        env.get_wrapper_attr("get_state")()


def test_a_state_of_another_kind_is_refused(base):
    base.reset(seed=0)
    with pytest.raises(UsageError, match=r"Relight\(0.5\)"):
        shifted(base, "light").set_state(base.get_state())
    with pytest.raises(UsageError, match="init_state"):
        base.set_state(base.scene.state())


def test_a_state_vector_starts_the_episode_of_its_number(base):
    obs, _ = base.reset(seed=0, options={"init_state": 7})
    vector = libero.load_start_states(base.task.id)[7]
    for given in (vector, vector.tolist()):
        again, info = base.reset(seed=0, options={"init_state": given})
        np.testing.assert_equal(again, obs)
        assert info["init_state"] == -1
    with pytest.raises(UsageError, match=str(len(vector))):
        base.reset(seed=0, options={"init_state": vector[:-1]})
