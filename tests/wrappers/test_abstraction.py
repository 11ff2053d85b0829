import numpy as np
import pytest

from tests.support import Foreign, shifted
from vlashift.core.errors import UsageError
from vlashift.wrappers import AbstractState


def first_observation(base, condition, grounder="oracle", **options):
    env = AbstractState(shifted(base, condition), grounder, **options)
    obs, _ = env.reset(seed=3)
    assert obs in env.observation_space
    return obs


def test_roles_take_the_place_of_looks(base):
    obs = first_observation(base, "layout")
    bowl, plate = base.scene.masks("front", ["akita_black_bowl_1", "plate_1"]).values()
    red, green, blue = obs["image"].transpose(2, 0, 1)
    assert ((red > 0) == bowl).all() and ((green > 0) == plate).all() and bowl.any() and plate.any()
    assert all(blue[int(row), int(column)] == 255 for column, row in base.scene.project(base.scene.fingertips()))
    assert (obs["image"] == 0).all(axis=2).mean() > 0.6


@pytest.mark.parametrize("condition", ["color:1", "background:texture", "light", "paraphrase"])
def test_the_state_ignores_looks_and_wording(base, condition):
    plain = first_observation(base, "layout")
    other = first_observation(base, f"layout+{condition}")
    assert other["instruction"] == plain["instruction"]
    np.testing.assert_array_equal(other["image"], plain["image"])


def test_depth_fades_what_is_further(base):
    red = first_observation(base, "layout", depth=True)["image"][..., 0]
    assert np.corrcoef(red[red > 0], base.scene.depth()[red > 0])[0, 1] < -0.9


def test_the_learned_grounder_gives_about_the_oracles_state(base):
    oracle = first_observation(base, "layout+color:2", "oracle")
    learned = first_observation(base, "layout+color:2", "learned")
    oracle_masks = oracle["image"][..., :2] > 0
    learned_masks = learned["image"][..., :2] > 0
    assert learned["instruction"] == oracle["instruction"]
    assert (oracle_masks & learned_masks).sum() / (oracle_masks | learned_masks).sum() > 0.6


def test_mistakes_are_named(base):
    with pytest.raises(UsageError, match="needs `image`"):
        AbstractState(Foreign())
    with pytest.raises(UsageError, match=r"unknown grounder 'sam'; use oracle"):
        AbstractState(base, "sam")
