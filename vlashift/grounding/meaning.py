"""How close a phrase is in meaning to a set of others, by a small sentence encoder."""

import os
from functools import cache, lru_cache
from typing import Any

import numpy as np

from vlashift.core.errors import VlashiftError

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def likeness(phrase: str, others: tuple[str, ...]) -> float:
    """The cosine between the phrase and the mean of the others."""
    return float(_meaning((phrase,)) @ _meaning(others))


@lru_cache(10_000)
def _meaning(phrases: tuple[str, ...]) -> np.ndarray:
    tokenizer, model = _encoder()
    # The article makes it read a lone word, such as "range", as the name of a thing.
    tokens = tokenizer([f"a {it}" for it in phrases], return_tensors="pt", padding=True, truncation=True)
    each = (model(**tokens).last_hidden_state * tokens["attention_mask"][..., None]).sum(dim=1).numpy()
    mean = (each / np.linalg.norm(each, axis=1, keepdims=True)).mean(axis=0)
    return mean / np.linalg.norm(mean)


@cache
def _encoder() -> tuple[Any, Any]:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    source = os.environ.get("VLASHIFT_ENCODER") or ENCODER
    try:
        model = transformers.AutoModel.from_pretrained(source, use_safetensors=True)
        return transformers.AutoTokenizer.from_pretrained(source), model.requires_grad_(False)
    except (OSError, ValueError) as error:
        raise VlashiftError(
            f"the sentence encoder {source} did not load ({type(error).__name__}); allow its download from "
            "Hugging Face, or name a folder that holds it in VLASHIFT_ENCODER"
        ) from error
