import os
from typing import Any

from vlashift.core.errors import VlashiftError


def load_pretrained(class_name: str, source: str, variable: str = "--base", **options: Any) -> Any:
    """A class of transformers, from a folder or from Hugging Face, with no telemetry and no chatter."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        return getattr(transformers, class_name).from_pretrained(source, **options)
    except (OSError, ValueError) as error:
        raise VlashiftError(
            f"{source} did not load ({type(error).__name__}); allow its download from Hugging Face, or name a folder "
            f"that holds it in {variable}"
        ) from error
