"""`train`: prepares the data and the model that a recipe names, and fits the one to the other."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock

from vlashift.agents.learned.policies import build_model
from vlashift.core import checkpoints
from vlashift.core.cache import atomic_write
from vlashift.core.errors import UsageError, VlashiftError
from vlashift.envs import catalog
from vlashift.experiments.datasets import files, viewing
from vlashift.experiments.results.folders import claim_folder, release_folder, stored_textures
from vlashift.experiments.training import conversations, imitation, segmentation
from vlashift.experiments.training.loop import fit
from vlashift.experiments.training.recipe import Recipe
from vlashift.experiments.training.scenes import read_demonstrations
from vlashift.perception.grounders.learned import Segmenter

CALIBRATION_SAMPLES = 2048
_LABELLED_SUFFIXES = {"yolo": (".yaml", ".yml"), "iva": (".json",)}
"""These models also train on a user's own labelled data, in place of demonstrations."""


def train(recipe: Recipe, out: Path, assets: str | None = None) -> list[float]:
    """Train a model, and leave its checkpoint in a folder. The same call again resumes.

    Args:
        recipe: What to train, and how.
        out: The folder.
        assets: A folder that holds LIBERO's assets.

    Returns:
        Each step's loss, or an empty list if the checkpoint was finished already.
    """
    shifts = [str(viewing.parse_redrawing_condition(text)) for text in recipe.shifts]
    recipe = replace(recipe, shifts=shifts, textures=stored_textures(out) or recipe.textures)
    if not _has_labelled_data(recipe):
        # A wrong path should be refused before the folder is claimed.
        files.find_files(recipe.data)
    claim_folder(out, asdict(recipe))
    if checkpoints.weights_file(out).exists():
        return []
    trainers = {"iva": _train_iva, "yolo": _train_yolo, "grounder": _train_grounder}
    torch.manual_seed(recipe.seed)
    try:
        return trainers.get(recipe.model, _train_policy)(recipe, out, assets)
    except VlashiftError:
        release_folder(out)
        raise


def _has_labelled_data(recipe: Recipe) -> bool:
    """Say whether a recipe's data is the user's own labelled file, and not demonstrations."""
    return recipe.data[0].lower().endswith(_LABELLED_SUFFIXES.get(recipe.model, ()))


def _train_policy(recipe: Recipe, out: Path, assets: str | None) -> list[float]:
    """Train a compact or VLM policy by imitation, and return each step's loss."""
    policy = build_model(asdict(recipe))
    data = _cache_samples(imitation.render_samples(recipe, policy.side, assets), out)
    draw_batch = partial(imitation.sample_batch, policy, data, is_raw=recipe.observe == "raw")
    if recipe.model == "compact":
        size = min(CALIBRATION_SAMPLES, len(data["text"]) + 1)
        policy.calibrate(draw_batch(size, rng=np.random.default_rng(recipe.seed)))
    taught = sorted({catalog.instruction_of(demonstration.task) for demonstration in read_demonstrations(recipe)})
    return fit(policy, lambda rng: draw_batch(recipe.batch, rng=rng), recipe, out, instructions=taught)


def _train_iva(recipe: Recipe, out: Path, assets: str | None) -> list[float]:
    """Train IVA's model on conversations, and return each step's loss."""
    if _has_labelled_data(recipe):
        path = Path(recipe.data[0])
    else:
        with FileLock(out / ".lock"):
            path = conversations.export(recipe, out / "labelled", assets)
    data = conversations.read(path)
    model = build_model(asdict(recipe))
    return fit(model, conversations.make_batch_sampler(model, data, recipe.batch), recipe, out)


def _train_yolo(recipe: Recipe, out: Path, assets: str | None) -> list[float]:
    """Train a YOLO grounder on outlines, and return each step's loss."""
    # These need the yolo extra.
    from vlashift.experiments.training import outlines
    from vlashift.perception.grounders.yolo import Yolo

    if _has_labelled_data(recipe):
        path = Path(recipe.data[0])
    else:
        path = outlines.export(_cache_samples(segmentation.render_samples(recipe, assets), out), out / "labelled")
    classes, frames = outlines.read(path)
    return fit(Yolo(classes), partial(outlines.sample_batch, frames, recipe.batch), recipe, out)


def _train_grounder(recipe: Recipe, out: Path, assets: str | None) -> list[float]:
    """Train the small segmentation network, and return each step's loss."""
    data = _cache_samples(segmentation.render_samples(recipe, assets), out)
    names = segmentation.list_classes(data)
    return fit(Segmenter(names), partial(segmentation.sample_batch, data, names, recipe.batch), recipe, out)


def _cache_samples(samples: Iterable[dict[str, Any]], out: Path) -> dict[str, np.ndarray]:
    """Return the samples as columns. Drawing them takes minutes, so they are kept in the folder for a resume."""
    path = out / "samples.npz"
    # With several GPUs, one process draws and the others wait.
    with FileLock(out / ".lock"):
        if not path.exists():
            _write_columns(samples, path)
    return dict(np.load(path))


def _write_columns(samples: Iterable[dict[str, Any]], path: Path) -> None:
    """Save samples as an `.npz` file with an array for each of their keys."""
    columns: Any = defaultdict(list)
    for sample in samples:
        for key, value in sample.items():
            columns[key].append(value)
    if not columns:
        raise UsageError("the files hold no demonstration")
    with atomic_write(path) as scratch:
        np.savez(scratch, **columns)
