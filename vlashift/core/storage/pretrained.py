"""Loads pretrained models through the transformers library."""

import os
from typing import Any

from vlashift.core.errors import VlashiftError


def load_pretrained(class_name: str, source: str, variable: str = "--base", **options: Any) -> Any:
    """Load a pretrained model, tokenizer or processor, with no telemetry or logs. A download shows its progress.

    Args:
        class_name: The class in `transformers`, such as "AutoModel".
        source: A folder, or an id on Hugging Face.
        variable: The flag or environment variable by which the user can name another source. The error cites it.
        **options: The arguments of `from_pretrained`.

    Raises:
        VlashiftError: If the source does not load.
    """
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import transformers
    from huggingface_hub.utils import are_progress_bars_disabled, enable_progress_bars

    transformers.logging.set_verbosity_error()
    shows_downloads = not are_progress_bars_disabled()
    # This hides the bar for reading weights that are already here, but the Hub's own too.
    transformers.logging.disable_progress_bar()
    if shows_downloads:
        enable_progress_bars()
    try:
        return getattr(transformers, class_name).from_pretrained(source, **options)
    except (OSError, ValueError) as error:
        raise VlashiftError(
            f"{source} did not load ({type(error).__name__}); allow its download from Hugging Face, or name a folder "
            f"that holds it in {variable}"
        ) from error
