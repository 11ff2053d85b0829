"""Tells whether a base is still the one that a training began with, since weights may change behind any name."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from vlashift.core.condition import BASELINE
from vlashift.core.errors import UsageError, VlashiftError
from vlashift.experiments.refinement.loop import HISTORY_FILE, STATE_FILE

PROBE_FOLDER = "probe"
PROBE_STEPS = 8


def check_base(evaluate_base: Callable[..., Any], folder: Path) -> None:
    """Keep a run of the base's first few steps. Resuming that run refuses a changed policy, as it does in `eval`.

    Args:
        evaluate_base: `evaluate`, with the base, one task and the training's settings filled in.
        folder: The adapter's folder.

    Raises:
        UsageError: If the base's code or its first answer has changed.
    """
    probe = folder / PROBE_FOLDER
    if not (folder / STATE_FILE).exists() and not (folder / HISTORY_FILE).exists():
        shutil.rmtree(probe, ignore_errors=True)
    try:
        evaluate_base(BASELINE, 1, max_steps=PROBE_STEPS, out=probe)
    except UsageError as error:
        raise UsageError(str(error).replace(f"episodes in {probe}", f"episodes in {folder}")) from None
    except VlashiftError:
        # One failed episode must not stop a training, which reports a base that fails in most.
        return
