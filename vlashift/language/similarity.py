"""How close a phrase is in meaning to a set of others, by a small sentence encoder."""

import os
from functools import cache, lru_cache
from typing import Any

import numpy as np

from vlashift.core.pretrained import load_pretrained

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def phrase_similarity(phrase: str, others: tuple[str, ...]) -> float:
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
    source = os.environ.get("VLASHIFT_ENCODER") or ENCODER
    model = load_pretrained("AutoModel", source, variable="VLASHIFT_ENCODER", use_safetensors=True)
    return load_pretrained("AutoTokenizer", source), model.requires_grad_(False)
