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
from vlashift.agents.learned.loading import build_model, load_learned
from vlashift.agents.learned.points import Points
from vlashift.agents.learned.policies import OraclePolicy, RawPolicy
from vlashift.agents.names import checkpoints_of, parse_checkpoint_name
from vlashift.core.condition import Condition
from vlashift.core.errors import UsageError
from vlashift.core.storage import checkpoints
from vlashift.core.storage.cache import load_or_build
from vlashift.envs import catalog
from vlashift.experiments.datasets import files, viewing
from vlashift.experiments.datasets.provenance import DIGESTS, digest_inputs
from vlashift.experiments.progress import show_progress
from vlashift.experiments.results.folders import lock_folder
from vlashift.experiments.training import clouds, conversations, corrections, imitation, segmentation
from vlashift.experiments.training.claims import claim_folder, stored_recipe
from vlashift.experiments.training.grounder_batches import GrounderBatches
from vlashift.experiments.training.loop import fit
from vlashift.experiments.training.recipe import Recipe
from vlashift.experiments.training.scenes import read_demonstrations
from vlashift.experiments.training.torch_files import explain_damage
from vlashift.language.vocabulary import usual_noun
from vlashift.perception.grounders.learned import Segmenter

CALIBRATION_SAMPLES = 2048
CORRECTION_REPEATS = 3
"""A correction is drawn this many times as often as a sample of a demonstration."""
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
        trainers = {
            "points": _train_points,
            "absvla-vlm": _train_absvla_vlm,
            "iva-vlm": _train_iva_vlm,
            "iva": _train_iva,
            "yolo": _train_yolo,
            "grounder": _train_grounder,
        }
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
    if recipe.init:
        paths += checkpoints_of(recipe.init)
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


def _train_absvla_vlm(recipe: Recipe, out: Path, assets: str | None) -> list[float]:
    """Train a VLM's action head, and then its LoRA weights with it. Return each loss of that second stage."""
    # This loads transformers, which the small models do without.
    from vlashift.experiments.training import head_first

    model = build_model(asdict(recipe))
    data = _cache_samples(imitation.render_samples(recipe, model.side, assets, head_first.STATES_PER_IMAGE), out)
    head_first.fit_head(model, data, recipe, out / "head")
    draw_batch = partial(imitation.sample_batch, model, data, recipe.batch, recipe.observe == "raw")
    return fit(model, draw_batch, recipe, out, **_taught(recipe))


def _train_iva_vlm(recipe: Recipe, out: Path, assets: str | None) -> list[float]:
    """Train a VLM's actor, and then its replies with it. Return each loss of that second stage."""
    # These load transformers, which the small models do without.
    from vlashift.experiments.training import head_first, pairs, verification

    tasks = {demonstration.task for demonstration in read_demonstrations(recipe)}
    kinds = {name: thing.kind for task in sorted(tasks) for name, thing in catalog.load_task(task).things.items()}
    objects = sorted(kinds)
    model = build_model(asdict(recipe) | {"nouns": [usual_noun(kinds[name]) for name in objects]})
    prompt_samples = pairs.render_samples(recipe, model.side, assets, objects)
    prompts = _cache_samples(verification.with_patches(model, prompt_samples), out, "pairs.npz")
    label_scene = partial(pairs.label_scene, objects, model.side)
    step_samples = imitation.render_samples(recipe, model.side, assets, head_first.STATES_PER_IMAGE, label_scene)
    steps = _cache_samples(verification.with_patches(model, step_samples), out)
    verification.fit_actor(model, steps, prompts, recipe, out / "head")
    draw_batch = partial(verification.sample_batch, model, steps, prompts, recipe)
    return fit(model, draw_batch, recipe, out, **_taught(recipe))


def _train_points(recipe: Recipe, out: Path, assets: str | None) -> list[float]:
    """Train a policy on point clouds by imitation, and return each step's loss."""
    corrected = []
    if recipe.init:
        policy = _load_initial_policy(recipe.init, recipe.observe)
        model = policy.model
        assert isinstance(model, Points)
        corrected = _cache_corrections(policy, recipe, out, assets) if recipe.corrections else []
    else:
        model = Points(_load_encoder(recipe.base or "learned") if recipe.observe == "raw" else None)
    if model.encoder:
        samples = clouds.render_raw_samples(recipe, model.encoder, assets)
    else:
        samples = clouds.render_abstract_samples(recipe, assets)
    parts = [_cache_samples(samples, out), *CORRECTION_REPEATS * corrected]
    data = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    return fit(model, partial(clouds.sample_batch, model, data, recipe.batch), recipe, out, **_taught(recipe))


def _load_encoder(name: str) -> Segmenter:
    """Load the grounder whose features a policy on raw pixels has."""
    encoder = Segmenter.load(name)
    if not encoder.relief:
        raise UsageError(f"--base {name} estimates no heights; train it again with this release")
    return encoder


def _load_initial_policy(name: str, observe: str) -> RawPolicy:
    """Load the policy whose model a training goes on from."""
    checkpoint = parse_checkpoint_name(name)
    if checkpoint is None:
        raise UsageError(f"--init {name} is no checkpoint; give absvla, or a folder from --model points")
    if (own := checkpoints.read_config(checkpoint.path, "points")["observe"]) != observe:
        raise UsageError(f"--init {name} needs --observe {own}")
    policy = load_learned(*checkpoint)
    if isinstance(policy, OraclePolicy):
        raise UsageError("--init takes no oracle, because corrections are to show a grounder's own errors")
    assert isinstance(policy, RawPolicy)
    return policy


def _cache_corrections(policy: RawPolicy, recipe: Recipe, out: Path, assets: str | None) -> list[dict[str, np.ndarray]]:
    """Return the columns of each demonstrated task's corrections, which are kept in the folder for a resume."""
    tasks = sorted({demonstration.task for demonstration in read_demonstrations(recipe)})
    parts = []
    for task in show_progress(tasks, "corrected tasks", len(tasks)):
        path = out / "corrections" / f"{catalog.storage_name(task)}.npz"
        path.parent.mkdir(parents=True, exist_ok=True)
        samples = corrections.play_corrections(policy, task, recipe, assets)
        parts.append(load_or_build(path, _read_columns, partial(_to_columns, samples), _write_columns))
    return [part for part in parts if part]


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


def _cache_samples(samples: Iterable[dict[str, Any]], out: Path, name: str = "samples.npz") -> dict[str, np.ndarray]:
    """Return the samples as columns. Drawing them takes minutes, so they are kept in the folder for a resume."""
    return load_or_build(out / name, _read_columns, partial(_to_columns, samples), _write_columns)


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
