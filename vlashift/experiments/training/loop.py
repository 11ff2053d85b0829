"""The training loop that every model shares."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from vlashift.core import checkpoints
from vlashift.core.cache import atomic_write
from vlashift.core.errors import VlashiftError, require_extra
from vlashift.core.networks import Batch
from vlashift.experiments.progress import show_progress
from vlashift.experiments.training.muon import Muon
from vlashift.experiments.training.recipe import Recipe

with require_extra("train"):
    from accelerate import Accelerator
    from torch.utils.tensorboard import SummaryWriter

SAVE_EVERY, WARM_UP = 200, 0.02


class _Scored(nn.Module):
    """Accelerate sets the precision, and joins GPUs, around `forward` alone."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: Batch) -> dict[str, torch.Tensor]:
        return self.model.losses(batch)


def fit(
    model: Any, draw: Callable[[np.random.Generator], Batch], recipe: Recipe, out: Path, **about: Any
) -> list[float]:
    """Each step's loss. A step's batch follows from its number, so a resumed run ends as an unbroken one does."""
    accelerator = Accelerator(mixed_precision="bf16" if recipe.precision == "bf16" else "no")
    scored = accelerator.prepare(_Scored(model))
    weights = [it for it in model.parameters() if it.requires_grad]
    optimizers: list[Any] = [torch.optim.AdamW(weights, weight_decay=0)]
    if recipe.base is None:
        # Muon suits networks that are trained from nothing.
        matrices, rest = [it for it in weights if it.ndim > 1], [it for it in weights if it.ndim == 1]
        optimizers = [Muon(matrices), torch.optim.AdamW(rest, weight_decay=0)]

    history, paused = list[float](), out / "paused.pt"
    if paused.exists():
        stored = torch.load(paused, map_location="cpu", weights_only=True)
        history = stored["history"]
        for part, state in zip((model, *optimizers), stored["states"], strict=True):
            part.load_state_dict(state)

    steps, leads = range(len(history), recipe.steps), accelerator.is_main_process
    with SummaryWriter(str(out / "tensorboard"), purge_step=steps.start) as board:
        for step in show_progress(steps, "steps", recipe.steps, steps.start) if leads else steps:
            batch = draw(np.random.default_rng([recipe.seed, step, accelerator.process_index]))
            losses = scored({name: it.to(accelerator.device) for name, it in batch.items()})
            model.zero_grad()
            accelerator.backward(total := torch.stack([*losses.values()]).sum())
            if not torch.isfinite(nn.utils.clip_grad_norm_(weights, 1.0)):
                raise VlashiftError(f"training diverged at step {step}; try a lower --learning-rate")
            done = (step + 1) / recipe.steps
            for optimizer in optimizers:
                optimizer.param_groups[0]["lr"] = recipe.learning_rate * min(done / WARM_UP, 1, 1.6 * (1.01 - done))
                optimizer.step()

            history.append(total.item())
            for name, loss in losses.items() if leads else ():
                board.add_scalar(f"loss/{name}", loss.item(), step)
            if leads and len(history) % SAVE_EVERY == 0:
                with atomic_write(paused) as scratch:
                    torch.save(
                        {"history": history, "states": [it.state_dict() for it in (model, *optimizers)]}, scratch
                    )
    if leads:
        # A checkpoint is passed around, and the data's paths are private.
        config = {key: value for key, value in asdict(recipe).items() if key != "data"}
        checkpoints.save(out, model.state_dict(), config | model.config | about)
        paused.unlink(missing_ok=True)
    return history
