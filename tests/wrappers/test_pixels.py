import gymnasium as gym
import numpy as np
import pytest

from vlashift import wrappers


@pytest.fixture(scope="module")
def rendering():
    return gym.make("vlashift/Robosuite-v0", renderer="fast", image_size=32, render_mode="rgb_array")


@pytest.mark.parametrize(
    "wrap",
    [
        wrappers.TintBackground,
        wrappers.BlankImages,
        lambda env: wrappers.AddNoise(wrappers.TintBackground(env), "sensor"),
        lambda env: wrappers.AddNoise(env, "sensor", image_key="wrist_image"),
    ],
)
def test_render_shows_what_the_policy_sees_and_changes_no_later_frame(rendering, wrap):
    env = wrap(rendering)
    env.reset(seed=0)
    unrendered = env.step(np.ones(7))[0]
    obs, _ = env.reset(seed=0)
    np.testing.assert_array_equal(env.render(), obs["image"])
    np.testing.assert_equal(env.step(np.ones(7))[0], unrendered)
    np.testing.assert_array_equal(env.render(), unrendered["image"])


def test_render_is_shifted_where_the_policy_has_no_front_camera():
    options = {"cameras": ["wrist"], "renderer": "fast", "image_size": 32, "render_mode": "rgb_array"}
    env = gym.make("vlashift/Robosuite-v0", shifts=["noise:sensor"], **options)
    env.reset(seed=0)
    unrendered = env.step(np.ones(7))[0]
    env.reset(seed=0)
    assert (env.render() != env.unwrapped.render()).mean() > 0.5
    np.testing.assert_equal(env.step(np.ones(7))[0], unrendered)
