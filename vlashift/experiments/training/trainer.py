"""`train`: prepares the data and the model that a recipe names, and fits the one to the other."""

import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock

from vlashift import registry
from vlashift.agents.learned.points import Points
from vlashift.agents.learned.policies import build_model
from vlashift.core.condition import Condition
from vlashift.core.errors import UsageError
from vlashift.core.storage import checkpoints
from vlashift.core.storage.cache import load_or_build
from vlashift.envs import catalog
from vlashift.experiments.datasets import files, viewing
from vlashift.experiments.datasets.provenance import DIGESTS, digest_inputs
from vlashift.experiments.results.folders import lock_folder
from vlashift.experiments.training import clouds, conversations, imitation, segmentation
from vlashift.experiments.training.claims import claim_folder, stored_recipe
from vlashift.experiments.training.grounder_batches import GrounderBatches
from vlashift.experiments.training.loop import fit
from vlashift.experiments.training.recipe import Recipe
from vlashift.experiments.training.scenes import read_demonstrations
from vlashift.experiments.training.torch_files import explain_damage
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

    Raises:
        UsageError: If the folder holds a training with other options, or one whose data has changed since.
    """
    conditions = dict.fromkeys(map(viewing.parse_redrawing_condition, recipe.shifts))
    recipe = replace(recipe, shifts=list(map(str, conditions)))
    # Reading the data refuses a wrong path before the folder is made.
    digests = _digest_inputs(recipe)
    # With several GPUs, the first process holds the lock for all.
    is_first_process = os.environ.get("RANK", "0") == "0"
    out.mkdir(parents=True, exist_ok=True)
    with lock_folder(out) if is_first_process else nullcontext():
        stored = stored_recipe(out)
        recipe = replace(recipe, textures=stored.get("textures", recipe.textures))
        # Data whose digests are the same may have moved.
        claim_folder(out, asdict(recipe) | {DIGESTS: digests}, ignoring=["data"] if DIGESTS in stored else [])
        recipe = replace(recipe, shifts=stored.get("shifts", recipe.shifts))
        if checkpoints.weights_file(out).exists():
            with explain_damage(checkpoints.weights_file(out), "delete it to train again"):
                checkpoints.read_config(checkpoints.weights_file(out), recipe.model)
            return []
        trainers = {"points": _train_points, "iva": _train_iva, "yolo": _train_yolo, "grounder": _train_grounder}
        torch.manual_seed(recipe.seed)
        return trainers.get(recipe.model, _train_policy)(recipe, out, assets)


def _digest_inputs(recipe: Recipe) -> dict[str, str]:
    """Return the digest of every file whose content decides a training's result."""
    paths: list[str | Path] = []
    tasks = []
    conditions: list[Condition] = []
    if not _has_labelled_data(recipe):
        paths += files.find_files(recipe.data)
        conditions += map(registry.parse_condition, recipe.shifts)
        for demonstration in read_demonstrations(recipe):
            tasks.append(demonstration.task)
            conditions.append(demonstration.condition)
    elif len(recipe.data) > 1:
        raise UsageError(f"--data takes one labelled file, and nothing beside {recipe.data[0]}")
    elif recipe.model == "iva":
        paths += [recipe.data[0], *(conversation.image for conversation in conversations.read(Path(recipe.data[0])))]
    else:
        # This needs the yolo extra.
        from vlashift.experiments.training import outlines

        paths += outlines.list_files(Path(recipe.data[0]))
    if recipe.base:
        paths += sorted(path for path in Path(recipe.base).glob("[!.]*") if path.is_file())
    return digest_inputs(paths, tasks, conditions)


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
    return fit(policy, lambda rng: draw_batch(recipe.batch, rng=rng), recipe, out, **_taught(recipe))


def _train_points(recipe: Recipe, out: Path, assets: str | None) -> list[float]:
    """Train a policy on point clouds by imitation, and return each step's loss."""
    if recipe.observe == "raw":
        assert recipe.base
        encoder = Segmenter.load(recipe.base)
        if not encoder.relief:
            raise UsageError(f"--base {recipe.base} estimates no heights; train one with --model grounder")
        samples = clouds.render_raw_samples(recipe, encoder, assets)
    else:
        encoder = None
        samples = clouds.render_abstract_samples(recipe, assets)
    policy = Points(encoder)
    data = _cache_samples(samples, out)
    return fit(policy, partial(clouds.sample_batch, policy, data, recipe.batch), recipe, out, **_taught(recipe))


def _train_iva(recipe: Recipe, out: Path, assets: str | None) -> list[float]:
    """Train IVA's model on conversations, and return each step's loss."""
    if _has_labelled_data(recipe):
        data = conversations.read(Path(recipe.data[0]))
    else:
        with FileLock(out / "labelled.lock"):
            data = conversations.read(conversations.export(recipe, out / "labelled", assets))
    model = build_model(asdict(recipe))
    return fit(model, conversations.make_batch_sampler(model, data, recipe.batch), recipe, out, **_seen(recipe))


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
    return fit(Yolo(classes), partial(outlines.sample_batch, frames, recipe.batch), recipe, out, **_seen(recipe))


def _train_grounder(recipe: Recipe, out: Path, assets: str | None) -> list[float]:
    """Train the small segmentation network, and return each step's loss."""
    batches = GrounderBatches(_cache_samples(segmentation.render_samples(recipe, assets), out))
    model = Segmenter(batches.class_names, recipe.width, batches.surfaces)
    return fit(model, partial(batches.sample, recipe.batch), recipe, out, **_seen(recipe))


def _taught(recipe: Recipe) -> dict[str, Any]:
    """Return a policy's checkpoint entries for the instructions that it was taught and the scenes that it saw."""
    instructions = {catalog.instruction_of(demonstration.task) for demonstration in read_demonstrations(recipe)}
    return {"instructions": sorted(instructions), **_seen(recipe)}


def _seen(recipe: Recipe) -> dict[str, Any]:
    """Return a checkpoint's entry for the scenes that it saw: the kinds of object in each demonstrated task."""
    if _has_labelled_data(recipe):
        return {}
    tasks = map(catalog.load_task, sorted({demonstration.task for demonstration in read_demonstrations(recipe)}))
    kinds = {task.id: sorted(scene_object.kind for scene_object in task.things.values()) for task in tasks}
    return {"scenes": {catalog.short_name(task): task_kinds for task, task_kinds in kinds.items()}}


def _cache_samples(samples: Iterable[dict[str, Any]], out: Path) -> dict[str, np.ndarray]:
    """Return the samples as columns. Drawing them takes minutes, so they are kept in the folder for a resume."""
    return load_or_build(out / "samples.npz", _read_columns, partial(_to_columns, samples), _write_columns)


def _to_columns(samples: Iterable[dict[str, Any]]) -> dict[str, np.ndarray]:
    """Stack samples into an array for each of their keys."""
    columns = defaultdict(list)
    for sample in samples:
        for key, value in sample.items():
            columns[key].append(value)
    return {key: np.array(columns.pop(key)) for key in list(columns)}


def _read_columns(path: Path) -> dict[str, np.ndarray]:
    """Read the arrays of an `.npz` file."""
    with np.load(path) as stored:
        return dict(stored)


def _write_columns(columns: dict[str, Any], path: Path) -> None:
    """Save arrays as an `.npz` file."""
    np.savez(path, **columns)
