"""Measures how close phrases are in meaning, with a small sentence encoder."""

import os
from functools import cache, lru_cache
from typing import Any

import numpy as np

from vlashift.core.storage.pretrained import load_pretrained

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
"""The model that is loaded unless `VLASHIFT_ENCODER` names a folder or another model."""


def phrase_similarity(phrase: str, others: tuple[str, ...]) -> float:
    """Return the cosine between a phrase's embedding and the mean embedding of other phrases.

    Args:
        phrase: A noun phrase without its article, such as "deep pan".
        others: One or more such phrases.
    """
    return float(_embed((phrase,)) @ _embed(others))


@lru_cache(10_000)
def _embed(phrases: tuple[str, ...]) -> np.ndarray:
    """Return the mean of the phrases' unit embeddings, scaled to unit length."""
    tokenizer, model = _load_encoder()
    # The article makes the encoder read a lone word, such as "range", as the name of an object.
    tokens = tokenizer([f"a {phrase}" for phrase in phrases], return_tensors="pt", padding=True, truncation=True)
    token_embeddings = model(**tokens).last_hidden_state * tokens["attention_mask"][..., None]
    embeddings = token_embeddings.sum(dim=1).numpy()
    mean = (embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)).mean(axis=0)
    return mean / np.linalg.norm(mean)


@cache
def _load_encoder() -> tuple[Any, Any]:
    """Return the tokenizer and the frozen model."""
    source = os.environ.get("VLASHIFT_ENCODER") or DEFAULT_ENCODER
    model = load_pretrained("AutoModel", source, variable="VLASHIFT_ENCODER", use_safetensors=True)
    return load_pretrained("AutoTokenizer", source), model.requires_grad_(False)
