"""A checkpoint is a folder with one safetensors file, which carries its own configuration."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from vlashift.core.cache import atomic_write
from vlashift.core.errors import UsageError

FORMAT_VERSION = 1
FILE_NAME = "model.safetensors"
SHIPPED = ("raw", "absvla", "learned")


def weights_file(checkpoint: str | Path) -> Path:
    """Of a shipped checkpoint's name, a folder, or the file itself."""
    path = Path(__file__).parents[1] / "checkpoints" / checkpoint if checkpoint in SHIPPED else Path(checkpoint)
    return path.expanduser() if path.suffix == ".safetensors" else path.expanduser() / FILE_NAME


@contextmanager
def _reading(checkpoint: str | Path) -> Iterator[Path]:
    try:
        yield weights_file(checkpoint)
    except (OSError, SafetensorError, RuntimeError, ValueError, KeyError, TypeError) as error:
        raise UsageError(f"cannot load {weights_file(checkpoint)}: {' '.join(str(error).split())[:300]}") from None


def read_config(checkpoint: str | Path, *models: str) -> dict[str, Any]:
    with _reading(checkpoint) as path, safe_open(path, "numpy") as file:
        config = json.loads((file.metadata() or {}).get("vlashift", "{}"))
        if (version := config.get("format_version")) != FORMAT_VERSION:
            raise ValueError(f"it has format {version}, and this vlashift reads {FORMAT_VERSION}")
        if config["model"] not in models:
            raise ValueError(f"it holds a {config['model']} model, and {' or '.join(models)} is needed here")
        return config


def load_weights(checkpoint: str | Path, module: Any) -> None:
    """A missing or unknown key is an error."""
    from safetensors.torch import load_file

    with _reading(checkpoint) as path:
        module.load_state_dict(load_file(path))


def save(folder: Path, weights: Mapping[str, Any], config: Mapping[str, Any]) -> None:
    from safetensors.torch import save as as_bytes

    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in weights.items()}
    with atomic_write(folder / FILE_NAME) as scratch:
        scratch.write_bytes(as_bytes(tensors, {"vlashift": json.dumps({"format_version": FORMAT_VERSION, **config})}))
