"""The training loop's schedule and snapshots, on a model that is small enough to train in a moment."""

import shutil
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file
from torch import nn

from vlashift.agents.learned.vlm import Vlm
from vlashift.core.storage.checkpoints import weights_file
from vlashift.experiments.training import loop
from vlashift.experiments.training.muon import Muon
from vlashift.experiments.training.recipe import SMALL_VLM, make_recipe

RECIPE = make_recipe([], "compact", steps=13, learning_rate=0.01)


class Killed(BaseException):
    pass


class Regressor(nn.Sequential):
    def __init__(self):
        torch.manual_seed(0)
        super().__init__(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Linear(4, 1))
        self.config = {}

    def losses(self, batch):
        return {"error": (self(batch["x"]) - batch["x"].sum(1, keepdim=True)).square().mean()}


def sample_batch(rng):
    return {"x": torch.from_numpy(rng.normal(size=(5, 3))).float()}


def kill(*_):
    raise Killed


def train(out, allowed_steps=RECIPE.steps):
    """Return the losses and the weights. It is killed if it needs more steps than it is allowed."""
    steps = count()

    def sample_or_kill(rng):
        return sample_batch(rng) if next(steps) < allowed_steps else kill()

    return loop.fit(Regressor(), sample_or_kill, RECIPE, out), load_file(weights_file(out))


def train_as_release_0_1_0(out, steps):
    """Take the first steps with the rate set by hand, and leave them in that release's `paused.pt`."""
    model = Regressor()
    matrices = [weight for weight in model.parameters() if weight.ndim > 1]
    vectors = [weight for weight in model.parameters() if weight.ndim == 1]
    optimizers = [Muon(matrices, 0.0), torch.optim.AdamW(vectors, weight_decay=0)]
    history = []
    for step in range(steps):
        loss = model.losses(sample_batch(np.random.default_rng([RECIPE.seed, step, 0])))["error"]
        model.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        progress = (step + 1) / RECIPE.steps
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = RECIPE.learning_rate * min(progress / 0.02, 1, 1.6 * (1.01 - progress))
            optimizer.step()
        history.append(loss.item())
    torch.save({"history": history, "states": [part.state_dict() for part in (model, *optimizers)]}, out / "paused.pt")


@pytest.fixture(autouse=True)
def frequent_snapshots(monkeypatch):
    monkeypatch.setattr(loop, "SAVE_EVERY", 2)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return train(tmp_path_factory.mktemp("unbroken"))


@pytest.mark.parametrize(
    ("owner", "function", "saved_steps"), [(torch, "save", 8), (Path, "rename", 8), (shutil, "rmtree", 10)]
)
def test_a_kill_during_a_save_loses_no_snapshot(owner, function, saved_steps, unbroken, tmp_path, monkeypatch):
    with pytest.raises(Killed):
        train(tmp_path, allowed_steps=9)
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(owner, function, kill)
        train(tmp_path)
    np.testing.assert_equal(train(tmp_path, allowed_steps=RECIPE.steps - saved_steps), unbroken)
    assert not (tmp_path / "paused").exists()


def test_a_training_that_release_0_1_0_paused_resumes(unbroken, tmp_path):
    train_as_release_0_1_0(tmp_path, steps=8)
    with pytest.raises(Killed):
        train(tmp_path, allowed_steps=3)
    np.testing.assert_equal(train(tmp_path, allowed_steps=3), unbroken)
    assert not (tmp_path / "paused.pt").exists()


def test_a_resume_unpickles_only_weights(tmp_path, monkeypatch):
    with pytest.raises(Killed):
        train(tmp_path, allowed_steps=3)
    load = torch.load
    are_weights_only = []

    def recording_load(*arguments, **options):
        are_weights_only.append(options.get("weights_only", True))
        return load(*arguments, **options)

    monkeypatch.setattr(torch, "load", recording_load)
    train(tmp_path)
    assert are_weights_only and all(are_weights_only)


@pytest.mark.integration
def test_a_vlms_snapshot_holds_only_its_lora_weights(tmp_path, monkeypatch):
    model = Vlm(SMALL_VLM)
    lora_weight = model.get_parameter(min(model.state_dict()))
    monkeypatch.setattr(model, "losses", lambda batch: {"sum": lora_weight.sum()})
    recipe = make_recipe([], "vlm", steps=2)
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(loop.Snapshots, "delete", kill)
        loop.fit(model, sample_batch, recipe, tmp_path)
    stored = load_file(weights_file(tmp_path / "paused/step-2"))
    assert stored and all("lora" in name for name in stored)
    assert sum(file.stat().st_size for file in (tmp_path / "paused/step-2").iterdir()) < 5e6

    resumed = Vlm(SMALL_VLM)
    loop.fit(resumed, kill, recipe, tmp_path)
    torch.testing.assert_close(resumed.state_dict(), model.state_dict(), rtol=0, atol=0)
