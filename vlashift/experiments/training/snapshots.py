"""Saves the state of an unfinished training, and loads it to resume."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch import nn
from torch.optim import Optimizer

from vlashift.core.errors import VlashiftError, require_extra
from vlashift.core.storage import checkpoints
from vlashift.core.storage.cache import atomic_write
from vlashift.experiments.training.torch_files import explain_damage, load_state, verify_archive

with require_extra("train"):
    from accelerate import Accelerator

LOSSES_FILE = "losses.json"


class Snapshots:
    """The states that Accelerate saves for one training, each in a folder `paused/step-N`.

    A folder gets that name only once it is complete, and the one before it is deleted after that, so a kill at any
    moment leaves a whole snapshot.

    Accelerate reads the optimisers and the random generators with `weights_only`, but it unpickles without limit
    whatever was given to `register_for_checkpointing`. Nothing may be registered, so the losses are stored as JSON.

    Args:
        accelerator: The one that has prepared the model and the optimisers.
        model: The model itself, without Accelerate's wrappers.
        optimizers: The prepared optimisers.
        out: The training's folder.
    """

    def __init__(self, accelerator: Accelerator, model: nn.Module, optimizers: Sequence[Optimizer], out: Path) -> None:
        self._accelerator = accelerator
        self._model = model
        self._optimizers = optimizers
        self._folder = out / "paused"
        self._legacy_file = out / "paused.pt"
        # Accelerate would ask the model's wrapper for the weights, but only the model knows which ones to store.
        accelerator.register_save_state_pre_hook(self._save_weights)
        accelerator.register_load_state_pre_hook(lambda models_to_load, _: models_to_load.clear())

    def save(self, losses: list[float]) -> None:
        """Save the state after the steps that had these losses. Every process must call this."""
        unfinished = self._folder / "unfinished"
        try:
            self._accelerator.save_state(str(unfinished))
        except RuntimeError as error:
            # This is how torch reports a failed write.
            raise VlashiftError(
                f"cannot write to {unfinished}; if the disk is full, free some space and run the same command again"
            ) from error
        self._accelerator.wait_for_everyone()
        if self._accelerator.is_main_process:
            with atomic_write(unfinished / LOSSES_FILE) as scratch:
                scratch.write_text(json.dumps(losses))
            older_snapshots = self._complete_snapshots()
            unfinished.rename(self._folder / f"step-{len(losses)}")
            for snapshot in older_snapshots:
                shutil.rmtree(snapshot)
        self._accelerator.wait_for_everyone()

    def resume(self) -> list[float]:
        """Load the latest state, if there is one, and return the loss of each step that led to it."""
        if snapshots := self._complete_snapshots():
            return self._resume_snapshot(snapshots[-1])
        if self._legacy_file.exists():
            with explain_damage(self._legacy_file, "delete it to train from the start"):
                return self._resume_legacy()
        return []

    def delete(self) -> None:
        """Delete every saved state."""
        shutil.rmtree(self._folder, ignore_errors=True)
        self._legacy_file.unlink(missing_ok=True)

    def _complete_snapshots(self) -> list[Path]:
        """Return the snapshots' folders, oldest first."""
        steps = {folder: folder.name.removeprefix("step-") for folder in self._folder.glob("step-*")}
        return sorted((folder for folder in steps if steps[folder].isdecimal()), key=lambda folder: int(steps[folder]))

    def _resume_snapshot(self, snapshot: Path) -> list[float]:
        """Check a snapshot's files one by one, so that an error can name the damaged one, and then load it."""
        way_out = f"delete {snapshot} to train from the start"
        for path in (*snapshot.glob("*.bin"), *snapshot.glob("*.pkl")):
            with explain_damage(path, way_out):
                verify_archive(path)
        with explain_damage(checkpoints.weights_file(snapshot), way_out):
            checkpoints.load_weights(snapshot, self._model)
        with explain_damage(snapshot / LOSSES_FILE, way_out):
            losses = [float(loss) for loss in json.loads((snapshot / LOSSES_FILE).read_text())]
            if snapshot.name != f"step-{len(losses)}":
                raise ValueError("there is not a loss for each step")
        with explain_damage(snapshot, way_out):
            self._accelerator.load_state(str(snapshot))
        return losses

    def _resume_legacy(self) -> list[float]:
        """Load the single file in which release 0.1.0 saves an unfinished training."""
        stored = load_state(self._legacy_file)
        weights, *optimizer_states = stored["states"]
        self._model.load_state_dict(weights)
        for optimizer, state in zip(self._optimizers, optimizer_states, strict=True):
            # Its parameter groups hold one step's learning rate, which a scheduler would take for the peak.
            optimizer.load_state_dict(optimizer.state_dict() | {"state": state["state"]})
        return stored["history"]

    def _save_weights(self, models: list[nn.Module], weights_to_save: list[Any], folder: str) -> None:
        """Save the model's own state dict in place of Accelerate's, so that a VLM stores only its LoRA weights."""
        weights_to_save.clear()
        if self._accelerator.is_main_process:
            checkpoints.save(Path(folder), self._model.state_dict(), {})
