"""On the real SmolVLM-256M, which is downloaded once."""

import numpy as np

from tests.support import PUT, small_run
from vlashift.agents.learned.vlm import Vlm
from vlashift.agents.loading import load_policy
from vlashift.core.checkpoints import weights_file
from vlashift.experiments import training
from vlashift.experiments.training.recipe import SMALL_VLM, Recipe


def test_it_learns_loads_as_it_was_saved_and_runs(demos, base, tmp_path, monkeypatch):
    model, obs = Vlm(SMALL_VLM), base.reset(seed=0)[0]
    seen = np.kron(obs["image"], np.ones((4, 4, 1), np.uint8)), obs["instruction"], obs["state"]
    untuned = model.eval().predict(*seen).actions
    monkeypatch.setattr(training, "build_model", lambda config: model)
    recipe = Recipe.of("vlm", data=[str(demos)], steps=10, stride=60, learning_rate=3e-3)
    losses = training.train(recipe, tmp_path)
    assert np.mean(losses[-3:]) < np.mean(losses[:3])
    assert all("lora" in name and name.startswith("vision") for name in model.state_dict())
    assert weights_file(tmp_path).stat().st_size < 5e6

    tuned = model.predict(*seen).actions
    assert (tuned != untuned).any()
    np.testing.assert_array_equal(load_policy(str(tmp_path)).model.predict(*seen).actions, tuned)
    (record,) = small_run(str(tmp_path), PUT, episodes=1, image_size=256, max_steps=12).records
    assert (record["outcome"], record["steps"]) == ("failure", 12)
