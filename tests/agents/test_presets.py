import subprocess

import numpy as np
import pytest

from tests.support import LIFT, PUT, small_run
from vlashift import UsageError, registry
from vlashift.agents.expert import Expert
from vlashift.agents.presets import PRESETS
from vlashift.experiments.rollout.settings import Job

# Each gets stock's array in `image`, and does to it what that project's LIBERO evaluation does.
OPENPI = """
from openpi_client.image_tools import convert_to_uint8, resize_with_pad
image = convert_to_uint8(resize_with_pad(np.ascontiguousarray(image[::-1, ::-1]), 224, 224))
"""
OPENVLA = """
import tensorflow as tf
decoded = tf.io.decode_image(tf.image.encode_jpeg(image[::-1, ::-1]))
small = tf.saturate_cast(tf.round(tf.image.resize(decoded, (224, 224), "lanczos3", antialias=True)), tf.uint8)
margin = (1 - 0.9**0.5) / 2
floats = tf.image.convert_image_dtype(small, tf.float32)[None]
cropped = tf.image.crop_and_resize(floats, [[margin, margin, 1 - margin, 1 - margin]], [0], (224, 224))[0]
image = tf.image.convert_image_dtype(cropped, tf.uint8, saturate=True).numpy()
"""


@pytest.fixture(scope="module")
def obs():
    return registry.make(PUT, renderer="fast").reset(seed=0)[0]


def preprocess_upstream(python, steps, upright, folder):
    np.save(folder / "image.npy", upright[::-1])
    code = f"import numpy as np\nimage = np.load('image.npy')\n{steps}\nnp.save('image.npy', image)"
    subprocess.run([python, "-c", code], cwd=folder, check=True)
    return np.load(folder / "image.npy")


@pytest.mark.integration
@pytest.mark.parametrize("key", ["image", "wrist_image"])
def test_openpis_images_are_exact(obs, key, python_with, tmp_path):
    expected = preprocess_upstream(python_with("openpi-client==0.1.2"), OPENPI, obs[key], tmp_path)
    np.testing.assert_array_equal(PRESETS["openpi"].convert_observation(obs)[key], expected)


@pytest.mark.integration
@pytest.mark.slow
@pytest.mark.parametrize("key", ["image", "wrist_image"])
def test_openvlas_images_are_tensorflows_but_for_rounding(obs, key, python_with, tmp_path):
    expected = preprocess_upstream(python_with("tensorflow-cpu"), OPENVLA, obs[key], tmp_path)
    for preset in ("openvla", "oft"):
        gap = np.abs(PRESETS[preset].convert_observation(obs)[key].astype(int) - expected)
        print(f"{preset} {key}: mean {gap.mean():.2f}, largest {gap.max()}")
        assert gap.mean() < 0.25


def test_lerobot_turns_stocks_image_and_no_preset_touches_the_state(obs):
    np.testing.assert_array_equal(PRESETS["lerobot"].convert_observation(obs)["image"], np.rot90(obs["image"][::-1], 2))
    assert all(preset.convert_observation(obs)["state"] is obs["state"] for preset in PRESETS.values())


class ExpertLikeOpenVla(Expert):
    def act(self, obs):
        action = super().act(obs)
        return np.append(action[:6], action[6] < 0)


@pytest.mark.parametrize(
    ("preset", "policy", "outcome"),
    [
        ("openvla", ExpertLikeOpenVla, "success"),
        ("oft", ExpertLikeOpenVla, "success"),
        ("openpi", Expert, "success"),
        ("lerobot", Expert, "success"),
        ("openvla", "expert", "success"),
        (None, ExpertLikeOpenVla, "failure"),
    ],
)
def test_the_grippers_sign_lets_the_expert_grasp(preset, policy, outcome):
    run = small_run(policy, preset=preset, max_steps=None)
    assert {(record["outcome"], record["preset"]) for record in run.records} == {(outcome, preset)}


@pytest.mark.parametrize(
    ("preset", "run_per_query", "seed", "spatial_limit", "side"),
    [("openvla", 1, 0, 220, 256), ("oft", 8, 0, 220, 256), ("openpi", 5, 7, 220, 256), ("lerobot", 50, 1000, 280, 360)],
)
def test_actions_per_query_seed_step_limit_and_image_size(preset, run_per_query, seed, spatial_limit, side):
    numbered = np.arange(50)[:, None] / 100 * np.ones(7)
    run = small_run(lambda obs: numbered, episodes=1, preset=preset, max_steps=None, cameras=[], image_size=None)
    assert (run.settings.image_size, run.records[0]["actions_per_query"]) == (side, run_per_query)
    assert len(set(run.actions(Job(LIFT, "none", 0))[:, 0])) == run_per_query
    assert (run.settings.seed, run.settings.make_env("libero_spatial/0", None).max_steps) == (seed, spatial_limit)


@pytest.mark.parametrize("preset", [None, "openpi"])
def test_actions_per_query_outranks_the_preset_and_is_recorded(preset):
    numbered = np.arange(12)[:, None] / 100 * np.ones(7)
    run = small_run(lambda obs: numbered, episodes=1, preset=preset, max_steps=16, actions_per_query=8)
    np.testing.assert_array_equal(run.actions(Job(LIFT, "none", 0)), np.tile(numbered[:8], (2, 1)))
    assert (run.records[0]["chunk_length"], run.records[0]["actions_per_query"]) == (12, 8)
    assert "gave only 12 action(s)" in str(small_run(lambda obs: numbered, preset=preset, actions_per_query=20))
    with pytest.raises(UsageError, match="actions_per_query must be a whole number from 1"):
        small_run(lambda obs: numbered, preset=preset, actions_per_query=0)


@pytest.mark.parametrize(("value", "share"), [(1.02, 0), (-3, 0.5)])
def test_a_missing_unnormalisation_shows(value, share):
    run = small_run(lambda obs: [[0, value, 0, 0, 0, 0, 1], [0] * 7])
    assert run.records[0]["out_of_range"] == share and ("50% of the actions were out" in str(run)) == bool(share)


@pytest.mark.parametrize(("preset", "times"), [("openpi", 1), (None, 0)])
def test_the_table_says_once_that_a_preset_ran_on_other_pixels(preset, times):
    run = small_run(lambda obs: np.zeros(7), shifts=["none", "light"], preset=preset)
    assert str(run).count("not stock's") == times
