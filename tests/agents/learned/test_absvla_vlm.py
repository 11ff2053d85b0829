"""On the real SmolVLM-256M, cut to its first layers."""

import shutil

import numpy as np
import pytest
import torch

import vlashift
from tests.support import PUT
from vlashift import UsageError
from vlashift.agents.experience import Experience
from vlashift.agents.learned.absvla_vlm import AbsVlaVlm
from vlashift.agents.learned.action_head import BIN_WIDTH, BINS, median_actions, sample_bins
from vlashift.agents.loading import load_policy
from vlashift.core.storage.checkpoints import weights_file
from vlashift.experiments.training import imitation
from vlashift.experiments.training.recipe import SMALL_VLM, make_recipe
from vlashift.experiments.training.trainer import train

DEPTH = 0.05


def small_recipe(demos):
    return make_recipe([str(demos)], "absvla-vlm", steps=4, batch=2, stride=40, depth=DEPTH)


@pytest.fixture(scope="module")
def trained(demos, tmp_path_factory):
    out = tmp_path_factory.mktemp("absvla-vlm")
    train(small_recipe(demos), out)
    return out


def test_the_median_finds_a_value_between_bins_and_ignores_a_lesser_mode():
    values = torch.from_numpy(np.random.default_rng(0).uniform(-0.9, 0.9, 100))
    logits = -(((values[:, None] - torch.linspace(-1, 1, BINS)) / BIN_WIDTH) ** 2)
    np.testing.assert_allclose(median_actions(logits), values, atol=BIN_WIDTH / 10)
    gripper = torch.tensor([0.3] + [0] * (BINS - 2) + [0.7]).log()
    assert median_actions(gripper) > 0.98


def test_bins_are_drawn_by_their_probabilities():
    bins = sample_bins(torch.tensor([0.2, 0.8]).log().expand(5000, 2), np.random.default_rng(0))
    assert bins.mean() == pytest.approx(0.8, abs=0.02)


def test_each_state_keeps_its_own_actions_and_its_images_positions():
    steps = np.arange(12.0).reshape(4, 3)
    data = {
        "state": np.tile(steps[..., None], 8),
        "actions": steps,
        "known": steps,
        "is_done": np.zeros(4),
        "positions": np.arange(4),
        "image": np.arange(4),
    }
    drawn = imitation.draw_samples(data, 5, np.random.default_rng(0))
    np.testing.assert_array_equal(drawn["state"][:, 0], drawn["actions"])
    np.testing.assert_array_equal(drawn["positions"], drawn["actions"] // 3)
    np.testing.assert_array_equal(drawn["positions"], drawn["image"].repeat(3))


@pytest.mark.parametrize(("model", "depth"), [("compact", 0.5), ("absvla-vlm", 0), ("absvla-vlm", 2)])
def test_a_wrong_depth_is_refused(model, depth):
    with pytest.raises(UsageError, match="--depth is for"):
        make_recipe([], model, depth=depth)


@pytest.mark.integration
def test_it_learns_in_its_head_and_its_vision_attention_alone(trained):
    model = load_policy(str(trained)).source.model
    lora = {name: weight for name, weight in model.state_dict().items() if not name.startswith("head.")}
    assert lora and all(name.startswith("vision") and "attn" in name and lora[name].any() for name in lora)
    batch = imitation.sample_batch(model, dict(np.load(trained / "samples.npz")), 4, False, np.random.default_rng(0))
    with torch.no_grad():
        assert model.losses(batch)["actions"] < AbsVlaVlm(SMALL_VLM, DEPTH).losses(batch)["actions"] - 0.1


@pytest.mark.integration
def test_a_training_that_stopped_after_its_head_ends_as_an_unbroken_one(trained, demos, tmp_path):
    shutil.copytree(trained, tmp_path, dirs_exist_ok=True)
    weights_file(tmp_path).unlink()
    train(small_recipe(demos), tmp_path)
    assert weights_file(tmp_path).read_bytes() == weights_file(trained).read_bytes()


@pytest.mark.integration
def test_an_answer_does_not_depend_on_the_batch_and_grpo_scores_the_bins_that_were_run():
    model = AbsVlaVlm(SMALL_VLM, DEPTH).eval()
    images = np.random.default_rng(0).integers(256, size=(2, 128, 128, 3), dtype=np.uint8)
    with torch.no_grad():
        hidden = model.encode(model.inputs(images, ["", "put the bowl on the plate"], np.zeros((2, 8))))
    np.testing.assert_allclose(model.predict(images[0], "", np.zeros(8)).hidden_states, hidden[0], atol=1e-3)

    model.experience = Experience(seed=3)
    model.experience.explores = True
    actions = model.predict(images[0], "push", np.zeros(8)).actions
    drawn = model.experience.decisions[0]["sampled"]["drawn"]
    np.testing.assert_allclose(actions, np.linspace(-1, 1, BINS)[drawn])
    batch = model.inputs(images[:1], ["push"], np.zeros((1, 8))) | {"drawn": torch.from_numpy(drawn[None])}
    logits = model.head(model.encode(batch), batch["proprioception"]).logits
    expected = torch.distributions.Categorical(logits=logits).log_prob(batch["drawn"])
    torch.testing.assert_close(model.log_probabilities(batch), expected.flatten(1))


@pytest.mark.integration
def test_dagger_corrects_it(trained):
    options = {"steps": 1, "validation": 1, "episodes": 1, "max_steps": 6, "renderer": "fast", "workers": 1}
    result = vlashift.refine(str(trained), PUT, "color:1", method="dagger", **options)
    assert result.history[1]["examples"] > 0 and np.isfinite(result.history[1]["loss"])
