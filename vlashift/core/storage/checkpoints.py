"""Reads and writes checkpoints. A checkpoint is a folder with one safetensors file, which holds its configuration."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from vlashift.core.errors import UsageError
from vlashift.core.storage.cache import atomic_write

FORMAT_VERSION = 1
FILE_NAME = "model.safetensors"
SHIPPED = ("raw", "raw-augmented", "absvla", "absvla-vlm", "iva-vlm", "learned", "absvla-0.1", "learned-0.1")
"""The names of the checkpoints that come with the package. The last two are 0.1.0's, which its adapters need."""
POLICY_MODELS = ("compact", "points", "absvla-vlm", "iva-vlm", "vlm", "iva")
"""The kinds of model that are a whole policy."""

_SHIPPED_FOLDER = Path(__file__).parents[2] / "checkpoints"
READER = _SHIPPED_FOLDER / "reader"
"""The folder of the reader's checkpoint, which is no policy or grounder and so has no name of its own."""


def weights_file(checkpoint: str | Path) -> Path:
    """Return the path of the safetensors file, given a shipped checkpoint's name, a folder or the file itself."""
    path = _SHIPPED_FOLDER / checkpoint if checkpoint in SHIPPED else Path(checkpoint)
    if path.suffix == ".safetensors":
        return path.expanduser()
    return path.expanduser() / FILE_NAME


@contextmanager
def _explain_load_errors(checkpoint: str | Path) -> Iterator[Path]:
    """Yield the checkpoint's file, and turn any failure to load it into a one-line `UsageError`."""
    try:
        yield weights_file(checkpoint)
    except (OSError, SafetensorError, RuntimeError, ValueError, KeyError, TypeError, AttributeError) as error:
        reason = " ".join(str(error).split())[:300]
        way_out = "" if isinstance(error, UsageError) else "; restore the file, or train it again"
        raise UsageError(f"cannot load {weights_file(checkpoint)}: {reason}{way_out}") from None


def read_config(checkpoint: str | Path, *models: str) -> dict[str, Any]:
    """Return a checkpoint's configuration, without loading its weights.

    Args:
        checkpoint: A shipped checkpoint's name, a folder or a safetensors file.
        *models: The kinds of model that the caller can use, such as "compact".

    Raises:
        UsageError: If the file is unreadable, has another format or holds another kind of model.
    """
    with _explain_load_errors(checkpoint) as path, safe_open(path, "numpy") as file:
        metadata = file.metadata() or {}
        config = json.loads(metadata.get("vlashift", "{}"))
        version = config.get("format_version")
        if version != FORMAT_VERSION:
            raise UsageError(f"it has format {version}, and this vlashift reads {FORMAT_VERSION}")
        if config["model"] not in models:
            raise UsageError(f"it holds a {config['model']} model, and {' or '.join(models)} is needed here")
        return config


def load_weights(checkpoint: str | Path, module: Any) -> None:
    """Load a checkpoint's weights into a torch module.

    Args:
        checkpoint: A shipped checkpoint's name, a folder or a safetensors file.
        module: The module to fill.

    Raises:
        UsageError: If the file is unreadable, or a key is missing or unknown.
    """
    from safetensors.torch import load_file

    with _explain_load_errors(checkpoint) as path:
        module.load_state_dict(load_file(path))


def save(folder: Path, weights: Mapping[str, Any], config: Mapping[str, Any]) -> None:
    """Write a checkpoint atomically.

    Args:
        folder: An existing folder.
        weights: A torch state dict, on any device.
        config: Plain JSON, whose "model" names the kind of model.
    """
    from safetensors.torch import save as serialise

    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in weights.items()}
    metadata = {"vlashift": json.dumps({"format_version": FORMAT_VERSION, **config})}
    with atomic_write(folder / FILE_NAME) as scratch:
        scratch.write_bytes(serialise(tensors, metadata))
