import gymnasium as gym
import numpy as np
import pytest

import vlashift
from vlashift.wrappers import MoveCamera, SceneShift, SpreadObjects


def least_pixels(env):
    scene = env.unwrapped.scene
    names = {scene.task.owner(name) for goal in scene.goals for name in (goal.object, goal.target) if name}
    return min(mask.sum() for mask in scene.masks(names=names).values())


@pytest.mark.integration
@pytest.mark.parametrize(
    ("task", "condition", "seeds"),
    [
        ("libero_10/5", "camera@1", [3, 21, 25]),
        ("libero_spatial/4", "layout@1", [1, 11, 19]),
        ("libero_spatial/4", "layout@1+region-goal", [1, 11, 19]),
    ],
)
def test_a_draw_that_hid_an_object_is_made_again(task, condition, seeds):
    env = gym.make("vlashift/Libero-v0", task=task, shifts=condition, cameras=[], renderer="fast")
    for seed in seeds:
        assert not env.reset(seed=seed)[1]["invalid"]
        assert least_pixels(env) > 25


@pytest.mark.integration
def test_a_layout_that_was_drawn_again_is_the_same_beside_other_shifts():
    layout = SpreadObjects(gym.make("vlashift/Libero-v0", task="libero_spatial/4", cameras=[]), 1)
    alone = layout.reset(seed=1)[1]["shifts"]["layout"]
    assert vlashift.wrappers.Relight(layout).reset(seed=1)[1]["shifts"]["layout"] == alone


class TurnAway(SceneShift):
    name = "turn-away"

    def __init__(self, env, share):
        super().__init__(env, share=share)
        self.share = share

    def edit(self, scene):
        self.drawn["number"] = self.rng.random()
        if self.drawn["number"] < self.share:
            scene.look.move_camera(np.eye(3), 1, np.diag([-1.0, 1, -1]))


@pytest.fixture(scope="module")
def lift():
    return gym.make("vlashift/Robosuite-v0", cameras=[])


def test_only_the_draws_that_hide_change_in_a_users_own_shift(lift):
    first_draws = [TurnAway(lift, 0).reset(seed=seed)[1]["shifts"]["turn-away"]["number"] for seed in range(6)]
    assert min(first_draws) < 0.5 < max(first_draws)
    for seed, first_draw in enumerate(first_draws):
        _, info = MoveCamera(TurnAway(lift, 0.5)).reset(seed=seed)
        number = info["shifts"]["turn-away"]["number"]
        assert number >= 0.5 and not info["invalid"]
        assert (number == first_draw) == (first_draw >= 0.5)
        assert info["shifts"]["camera"] == MoveCamera(lift).reset(seed=seed)[1]["shifts"]["camera"]


def test_an_episode_is_invalid_if_no_draw_shows_the_object(lift):
    assert TurnAway(lift, 1).reset(seed=0)[1]["invalid"] == "cube is out of sight"
