"""The training loop that every model shares."""

from collections.abc import Callable, Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer
from torch.optim.lr_scheduler import LambdaLR

from vlashift.core.errors import VlashiftError, require_extra
from vlashift.core.networks import Batch
from vlashift.core.storage import checkpoints
from vlashift.experiments.progress import show_progress
from vlashift.experiments.training.logs import ScalarLog
from vlashift.experiments.training.muon import Muon
from vlashift.experiments.training.recipe import Recipe
from vlashift.experiments.training.snapshots import Snapshots

with require_extra("train"):
    from accelerate import Accelerator

SAVE_EVERY = 200
"""The number of steps between snapshots."""
WARM_UP_SHARE = 0.02
"""The share of the steps over which the learning rate rises to its peak."""
MAX_GRADIENT_NORM = 1.0


class _LossModule(nn.Module):
    """Makes a model's `losses` its `forward`, because Accelerate sets the precision and joins GPUs only around that."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """Return the terms of the model's loss on a batch."""
        return self.model.losses(batch)


def fit(
    model: Any, sample_batch: Callable[[np.random.Generator], Batch], recipe: Recipe, out: Path, **metadata: Any
) -> list[float]:
    """Train a model, or resume its training, and save its checkpoint.

    A step's batch follows from its number, so a resumed run ends exactly as an unbroken one does.

    Args:
        model: A torch module that has `losses(batch)`, which gives the loss's terms by name, and `config`.
        sample_batch: A function that draws one batch with the generator that it is given.
        recipe: The settings of the training.
        out: The folder for the checkpoint, the snapshots and TensorBoard's logs.
        **metadata: Further entries for the checkpoint's configuration.

    Returns:
        The total loss of every step, including those before a resume.
    """
    accelerator = Accelerator(mixed_precision="bf16" if recipe.precision == "bf16" else "no")
    loss_module = accelerator.prepare(_LossModule(model))
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizers = [accelerator.prepare(optimizer) for optimizer in _build_optimizers(weights, recipe)]
    snapshots = Snapshots(accelerator, model, optimizers, out)
    history = snapshots.resume()
    first_step = len(history)
    schedulers = [_build_scheduler(optimizer, first_step, recipe.steps) for optimizer in optimizers]

    steps: Iterable[int] = range(first_step, recipe.steps)
    if accelerator.is_main_process:
        steps = show_progress(steps, "steps", recipe.steps, first_step)
        log = ScalarLog(out, first_step)
    for step in steps:
        batch = sample_batch(np.random.default_rng([recipe.seed, step, accelerator.process_index]))
        losses = loss_module({name: tensor.to(accelerator.device) for name, tensor in batch.items()})
        total_loss = torch.stack(list(losses.values())).sum()

        model.zero_grad()
        accelerator.backward(total_loss)
        gradient_norm = nn.utils.clip_grad_norm_(weights, MAX_GRADIENT_NORM)
        if not torch.isfinite(gradient_norm):
            raise VlashiftError(f"training diverged at step {step}; try a lower --learning-rate")
        for optimizer, scheduler in zip(optimizers, schedulers, strict=True):
            optimizer.step()
            scheduler.step()

        history.append(total_loss.item())
        if accelerator.is_main_process:
            log.add({f"loss/{name}": loss.item() for name, loss in losses.items()}, step)
        if len(history) % SAVE_EVERY == 0:
            snapshots.save(history)

    if accelerator.is_main_process:
        # A checkpoint is passed around, and the data's paths are private.
        private = ("data", "base", "init") if recipe.model == "points" else ("data",)
        settings = {key: value for key, value in asdict(recipe).items() if key not in private}
        checkpoints.save(out, model.state_dict(), settings | model.config | metadata)
        snapshots.delete()
    return history


def _build_optimizers(weights: list[Tensor], recipe: Recipe) -> list[Optimizer]:
    """Use AdamW, but Muon for the matrices of a network or a head that starts from random weights."""
    if recipe.model in ("vlm", "iva"):
        return [AdamW(weights, recipe.learning_rate, weight_decay=0)]
    matrices = [weight for weight in weights if weight.ndim > 1]
    vectors = [weight for weight in weights if weight.ndim == 1]
    dtype = torch.bfloat16 if recipe.precision == "bf16" else torch.float32
    return [Muon(matrices, recipe.learning_rate, dtype), AdamW(vectors, recipe.learning_rate, weight_decay=0)]


def _build_scheduler(optimizer: Optimizer, first_step: int, total_steps: int) -> LambdaLR:
    """Build a trapezoid: a linear warm-up, a plateau until 38.5% of the steps, and a linear decay to almost 0.

    The rate depends on the step alone, so the scheduler begins at `first_step` and has no state to save.
    """

    def share_of_peak(steps_taken: int) -> float:
        progress = (first_step + steps_taken + 1) / total_steps
        return min(progress / WARM_UP_SHARE, 1, 1.6 * (1.01 - progress))

    return LambdaLR(optimizer, share_of_peak)
