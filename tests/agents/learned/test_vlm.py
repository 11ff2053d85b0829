"""On the real SmolVLM-256M, which is downloaded once."""

import numpy as np
import pytest
import torch

import vlashift
from tests.support import LIFT, PUT, moving, small_run, timeless
from vlashift.agents.experience import Experience
from vlashift.agents.learned.vlm import BINS, TEMPERATURE, Vlm
from vlashift.agents.loading import load_policy
from vlashift.core.storage import checkpoints
from vlashift.core.storage.checkpoints import weights_file
from vlashift.experiments.refinement import grpo
from vlashift.experiments.refinement.grpo import Grpo
from vlashift.experiments.training import imitation, trainer
from vlashift.experiments.training.recipe import SMALL_VLM, make_recipe
from vlashift.rewards import milestones


@pytest.mark.integration
def test_it_samples_from_the_distribution_that_grpo_scores():
    model = Vlm(SMALL_VLM).eval()
    model.experience = Experience(seed=3)
    model.experience.explores = True
    image = np.random.default_rng(0).integers(256, size=(model.side, model.side, 3), dtype=np.uint8)
    model.predict(image, "lift the cube", np.zeros(8))

    bins = torch.from_numpy(model.experience.decisions[0]["sampled"]["drawn"][None])
    with torch.no_grad():
        logits = model._answer_logits(model.inputs(image[None], ["lift the cube"], np.zeros((1, 8))), bins)
    noise = np.random.default_rng(3).gumbel(size=(bins.shape[1], BINS))
    np.testing.assert_array_equal((logits[0].T.numpy() / TEMPERATURE + noise).argmax(1), bins[0])


@pytest.mark.integration
def test_it_learns_loads_as_it_was_saved_and_runs(demos, base, tmp_path, monkeypatch):
    torch.manual_seed(0)
    model = Vlm(SMALL_VLM)
    obs, _ = base.reset(seed=0)
    inputs = np.kron(obs["image"], np.ones((4, 4, 1), np.uint8)), obs["instruction"], obs["state"]
    monkeypatch.setattr(trainer, "build_model", lambda config: model)
    recipe = make_recipe([str(demos)], "vlm", steps=10, stride=60, learning_rate=1e-3)
    trainer.train(recipe, tmp_path)
    # One step's loss depends more on its frame than on the training, so both are scored on the same frames.
    batch = imitation.sample_batch(model, dict(np.load(tmp_path / "samples.npz")), 4, False, np.random.default_rng(0))
    loaded = load_policy(str(tmp_path)).source.model
    with torch.no_grad():
        tuned_loss = model.eval().losses(batch)["actions"]
        assert tuned_loss < Vlm(SMALL_VLM).losses(batch)["actions"]
        torch.testing.assert_close(loaded.losses(batch)["actions"], tuned_loss)
    assert all("lora" in name and name.startswith("vision") for name in model.state_dict())
    assert weights_file(tmp_path).stat().st_size < 5e6

    np.testing.assert_array_equal(loaded.predict(*inputs).actions, model.predict(*inputs).actions)
    (record,) = small_run(str(tmp_path), PUT, episodes=1, image_size=256, max_steps=12).records
    assert (record["outcome"], record["steps"]) == ("failure", 12)


@pytest.mark.slow
def test_grpo_updates_it_and_leaves_its_own_weights_on(tmp_path, monkeypatch):
    """An untrained model only drifts, so here a milestone is any move of the hand downwards."""
    torch.manual_seed(0)
    model = Vlm(SMALL_VLM)
    learned = {name: 0.02 * torch.randn_like(weight) for name, weight in model.state_dict().items()}
    checkpoints.save(tmp_path, learned, model.config | {"observe": "raw"})
    monkeypatch.setattr(Grpo, "groups", 1)
    monkeypatch.setattr(Grpo, "group_size", 4)
    monkeypatch.setattr(grpo, "EPOCHS", 2)
    monkeypatch.setattr(milestones, "ladder", moving(2, -0.003))
    options = {"steps": 1, "validation": 1, "episodes": 1, "max_steps": 6, "renderer": "fast"}
    result = vlashift.refine(str(tmp_path), LIFT, method="grpo", out=tmp_path / "refined", **options)
    assert result.history[1]["groups_kept"] == 1 and 0 < result.history[1]["kl"] < 1
    stored = torch.load(result.folder / "paused.pt", weights_only=True)["states"][0]
    assert all(weight.any() for weight in stored.values())
    off = small_run(f"{result.folder}?adapter=off", episodes=1, image_size=256)
    assert timeless(off) == timeless(result.base)
