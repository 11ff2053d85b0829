"""Trains a VLM's action head before the VLM itself, on hidden states that are computed only once.

A pass through the VLM costs far more than one through its head, and a new head needs most of the samples.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from vlashift.agents.learned.absvla_vlm import AbsVlaVlm
from vlashift.agents.learned.regressor import encode_hand
from vlashift.core.networks import Batch
from vlashift.core.storage import checkpoints
from vlashift.core.storage.cache import load_or_build
from vlashift.experiments.progress import show_progress
from vlashift.experiments.training import imitation
from vlashift.experiments.training.loop import fit
from vlashift.experiments.training.recipe import Recipe

STATES_PER_IMAGE = 8
STEPS_PER_STEP = 8
"""The head alone takes this many steps for each of the recipe's."""
BATCH_SIZE = 32
LEARNING_RATE = 2e-3
NOISE = 0.1
"""The noise on a hidden state, in its standard deviations. It keeps the head from learning frames by heart."""
ENCODING_BATCH_SIZE = 16


def fit_head(model: AbsVlaVlm, data: dict[str, np.ndarray], recipe: Recipe, folder: Path) -> None:
    """Train a new model's head, or resume or load that training.

    Args:
        model: The model, whose LoRA weights are still zero.
        data: The samples, with `STATES_PER_IMAGE` states each.
        recipe: The settings of the whole training.
        folder: Where the hidden states and the head's own checkpoint are kept.
    """
    if checkpoints.weights_file(folder).exists():
        checkpoints.load_weights(folder, model.head)
        return
    folder.mkdir(exist_ok=True)
    hidden = load_or_build(folder / "hidden.npy", np.load, lambda: _encode_all(model, data), _write_array)
    model.head.calibrate(torch.from_numpy(hidden), encode_hand(np.concatenate(data["state"])))
    noise_scale = NOISE * model.head.scale_hidden.spread.numpy()
    labels = {key: values for key, values in data.items() if key not in ("image", "text")} | {"hidden": hidden}

    def sample_batch(rng: np.random.Generator) -> Batch:
        columns = imitation.draw_samples(labels, BATCH_SIZE, rng)
        columns["hidden"] += noise_scale * rng.standard_normal(columns["hidden"].shape, np.float32)
        proprioception = encode_hand(columns.pop("state"))
        return {key: torch.from_numpy(values) for key, values in columns.items()} | {"proprioception": proprioception}

    head_recipe = replace(recipe, steps=STEPS_PER_STEP * recipe.steps, batch=BATCH_SIZE, learning_rate=LEARNING_RATE)
    fit(model.head, sample_batch, head_recipe, folder)


@torch.no_grad()
def _encode_all(model: AbsVlaVlm, data: dict[str, np.ndarray]) -> np.ndarray:
    """Return the hidden states of every sample."""
    starts = range(0, len(data["text"]), ENCODING_BATCH_SIZE)
    parts = []
    for start in show_progress(starts, "encoded batches", len(starts)):
        rows = slice(start, start + ENCODING_BATCH_SIZE)
        parts.append(
            model.encode(model.inputs(data["image"][rows], data["text"][rows].tolist(), data["state"][rows, 0]))
        )
    return torch.cat(parts).numpy()


def _write_array(array: np.ndarray, path: Path) -> None:
    """Save an array as an `.npy` file."""
    np.save(path, array)
