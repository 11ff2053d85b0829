"""`train`: a policy or a grounder, from demonstrations."""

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
from vlashift.experiments.training.scenes import demonstrations
from vlashift.perception.grounders.learned import Segmenter

CALIBRATION = 2048


def train(recipe: Recipe, out: Path, assets: str | None = None) -> list[float]:
    """Leaves the checkpoint in `out`, and returns each step's loss. The same call again resumes."""
    recipe = replace(recipe, shifts=[viewing.check_shifts(it) for it in recipe.shifts])
    recipe = replace(recipe, textures=stored_textures(out) or recipe.textures)
    is_labelled = recipe.data[0].lower().endswith({"yolo": (".yaml", ".yml"), "iva": (".json",)}.get(recipe.model, ()))
    if not is_labelled:
        files.find_files(recipe.data)
    claim_folder(out, asdict(recipe))
    try:
        return [] if checkpoints.weights_file(out).exists() else _train(recipe, out, assets, is_labelled)
    except VlashiftError:
        release_folder(out)
        raise


def _train(recipe: Recipe, out: Path, assets: str | None, is_labelled: bool) -> list[float]:
    torch.manual_seed(recipe.seed)

    if recipe.model in ("compact", "vlm"):
        policy = build_model(asdict(recipe))
        data = _drawn(imitation.samples(recipe, policy.side, assets), out)
        draw = partial(imitation.batch_of, policy, data, is_raw=recipe.observe == "raw")
        if recipe.model == "compact":
            policy.calibrate(draw(min(CALIBRATION, len(data["text"]) + 1), rng=np.random.default_rng(recipe.seed)))
        taught = sorted({catalog.instruction_of(it.task) for it in demonstrations(recipe)})
        return fit(policy, lambda rng: draw(recipe.batch, rng=rng), recipe, out, instructions=taught)

    if recipe.model == "iva":
        with FileLock(out / ".lock"):
            path = Path(recipe.data[0]) if is_labelled else conversations.export(recipe, out / "labelled", assets)
        found, model = conversations.read(path), build_model(asdict(recipe))
        return fit(model, conversations.batches(model, found, recipe.batch), recipe, out)

    if recipe.model == "yolo":
        from vlashift.experiments.training import outlines
        from vlashift.perception.grounders.yolo import Yolo

        drawn = segmentation.samples(recipe, assets)
        path = Path(recipe.data[0]) if is_labelled else outlines.export(_drawn(drawn, out), out / "labelled")
        classes, frames = outlines.read(path)
        return fit(Yolo(classes), partial(outlines.batch_of, frames, recipe.batch), recipe, out)

    data = _drawn(segmentation.samples(recipe, assets), out)
    names = segmentation.names_in(data)
    return fit(Segmenter(names), partial(segmentation.batch_of, data, names, recipe.batch), recipe, out)


def _drawn(samples: Iterable[dict[str, Any]], out: Path) -> dict[str, np.ndarray]:
    """Drawing takes minutes, so the result is kept for a resume. With several GPUs, one process draws."""
    with FileLock(out / ".lock"):
        if not (path := out / "samples.npz").exists():
            columns: Any = defaultdict(list)
            for sample in samples:
                for key, value in sample.items():
                    columns[key].append(value)
            if not columns:
                raise UsageError("the files hold no demonstration")
            with atomic_write(path) as scratch:
                np.savez(scratch, **columns)
            del columns
    return dict(np.load(path))
