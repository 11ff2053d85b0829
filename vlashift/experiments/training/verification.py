"""The two stages of `iva-vlm`'s training: its actor alone, and then its replies and actions together.

The vision encoder is frozen, so each frame goes through it once, and both stages draw on the stored patches.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from vlashift.agents.learned.iva_vlm import ACCEPTANCE, IvaVlm
from vlashift.agents.learned.regressor import encode_hand
from vlashift.core.networks import Batch
from vlashift.core.storage import checkpoints
from vlashift.experiments.training import imitation
from vlashift.experiments.training.head_first import LEARNING_RATE
from vlashift.experiments.training.loop import fit
from vlashift.experiments.training.pairs import WITHOUT_OTHER, WITHOUT_SUBJECT
from vlashift.experiments.training.recipe import Recipe

STEPS_PER_STEP = 3
"""The actor alone takes this many steps for each of the recipe's."""
BATCH_SIZE = 48
EXTRA_FRAMES = 8
CALIBRATION_SAMPLES = 512
NOISE = 0.3
"""The noise on a patch, in its standard deviations. It keeps the resampler from learning frames by heart."""

Columns = dict[str, np.ndarray]


def with_patches(model: IvaVlm, samples: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Replace each sample's `image`, which may be several, by the vision encoder's `patches`."""
    for sample in samples:
        images = np.array(sample.pop("image"))
        patches = model.see(images.reshape(-1, *images.shape[-3:])).cpu().numpy()
        yield sample | {"patches": patches.reshape(*images.shape[:-3], *patches.shape[1:])}


def fit_actor(model: IvaVlm, steps: Columns, pairs: Columns, recipe: Recipe, folder: Path) -> None:
    """Train a new model's resampler and action head, or resume or load that training.

    Args:
        model: The model, whose LoRA weights are still zero.
        steps: The samples of the expert's actions.
        pairs: The samples of true and false prompts, of which it takes the frames alone.
        recipe: The settings of the whole training.
        folder: Where the actor's own checkpoint is kept.
    """
    if checkpoints.weights_file(folder).exists():
        checkpoints.load_weights(folder, model.actor)
        return
    folder.mkdir(exist_ok=True)
    with torch.no_grad():
        data = steps | {"text": model.read(model.tokenise(steps["text"].tolist())).numpy()}
    calibration = imitation.draw_samples(data, CALIBRATION_SAMPLES, np.random.default_rng(recipe.seed))
    model.actor.calibrate(_to_batch(calibration))

    def sample_batch(rng: np.random.Generator) -> Batch:
        return _add_noise(model, _to_batch(_draw_steps(data, pairs, rng)), rng)

    actor_recipe = replace(recipe, steps=STEPS_PER_STEP * recipe.steps, batch=BATCH_SIZE, learning_rate=LEARNING_RATE)
    fit(model.actor, sample_batch, actor_recipe, folder)


def sample_batch(model: IvaVlm, steps: Columns, pairs: Columns, recipe: Recipe, rng: np.random.Generator) -> Batch:
    """Draw a batch of the expert's actions, with all the prompts of some samples of `pairs`.

    Args:
        model: The model that the batch is for.
        steps: The samples of the expert's actions.
        pairs: The samples of true and false prompts.
        recipe: The settings, whose `batch` is the number of the latter.
        rng: The source of all randomness.
    """
    columns = _draw_steps(steps, pairs, rng)
    actions = model.tokenise(columns.pop("text").tolist()) | _add_noise(model, _to_batch(columns), rng)

    rows = rng.integers(len(pairs["text"]), size=recipe.batch)
    answers = pairs["answer"][rows]
    is_kept = answers == ACCEPTANCE if recipe.true_only else np.ones(answers.shape, bool)
    patches = pairs["patches"][rows[:, None], pairs["frame"][rows]]
    prompts = model.tokenise(pairs["text"][rows][is_kept].tolist()) | {
        "patches": torch.from_numpy(patches[is_kept]),
        "answer": model.tokenise_answers(answers[is_kept].tolist()),
    }
    return actions | {f"prompt_{key}": value for key, value in _add_noise(model, prompts, rng).items()}


def _draw_steps(steps: Columns, pairs: Columns, rng: np.random.Generator) -> Columns:
    """Draw samples of the expert's actions, and add frames from which objects are missing."""
    columns = imitation.draw_samples(steps, BATCH_SIZE, rng)
    rows = rng.integers(len(pairs["places"]), size=EXTRA_FRAMES)
    frames = rng.choice([WITHOUT_SUBJECT, WITHOUT_OTHER], EXTRA_FRAMES)
    return columns | {key: np.concatenate([columns[key], pairs[key][rows, frames]]) for key in ("patches", "places")}


def _to_batch(columns: Columns) -> Batch:
    """Convert drawn samples to tensors, with the hand's state as the head takes it."""
    proprioception = encode_hand(columns.pop("state"))
    return {key: torch.from_numpy(values) for key, values in columns.items()} | {"proprioception": proprioception}


def _add_noise(model: IvaVlm, batch: Batch, rng: np.random.Generator) -> Batch:
    """Return a batch with noise on its patches."""
    generator = torch.Generator().manual_seed(int(rng.integers(2**63)))
    noise = torch.randn(batch["patches"].shape, generator=generator)
    return batch | {"patches": noise.mul_(NOISE * model.actor.resampler.scale.spread.cpu()).add_(batch["patches"])}
