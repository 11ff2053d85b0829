"""The pretrained sentence encoder on which the reader is built."""

import os
import threading
from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from vlashift.core.storage.pretrained import load_pretrained

BASE = "sentence-transformers/all-mpnet-base-v2"
"""The model that the shipped reader was tuned from."""
VARIABLE = "VLASHIFT_ENCODER"
"""The environment variable that names a folder or another model in its place."""

LOCK = threading.RLock()
"""Held while a model loads or runs, as a tokenizer must not be used by two threads at once."""


class Encoder:
    """A frozen transformer with its tokenizer.

    Args:
        source: A folder, or an id on Hugging Face.

    Attributes:
        vocabulary: The words and the pieces of words that are one token each.
    """

    def __init__(self, source: str) -> None:
        # Loading may draw random numbers, and must not disturb the caller's.
        with torch.random.fork_rng(devices=[]):
            self.model = load_pretrained("AutoModel", source, VARIABLE, use_safetensors=True).requires_grad_(False)
        self._tokenizer = load_pretrained("AutoTokenizer", source, VARIABLE)
        self.vocabulary = frozenset(self._tokenizer.get_vocab())

    @property
    def fingerprint(self) -> float:
        """A number that tells this model's weights from another's."""
        return float(self.model.get_input_embeddings().weight[:2000].double().abs().sum())

    def tokenise(self, texts: Sequence[str]) -> Any:
        """Return the padded tokens of some texts, with each token's range of characters."""
        with LOCK:
            return self._tokenizer(list(texts), padding=True, return_offsets_mapping=True, return_tensors="pt")

    @torch.no_grad()
    def embed(self, phrases: Sequence[str]) -> Tensor:
        """Return a unit vector for each noun phrase, which is given without its article."""
        # The article makes the encoder read a lone word, such as "range", as the name of an object.
        tokens = self.tokenise([f"the {phrase}" for phrase in phrases])
        states = self.model(tokens["input_ids"], attention_mask=tokens["attention_mask"]).last_hidden_state
        return normalize((states * tokens["attention_mask"][..., None]).sum(dim=1).float())


def load_encoder(source: str | None = None) -> Encoder:
    """Return an encoder, which is loaded once and then shared.

    Args:
        source: A folder, or an id on Hugging Face. The default is what `VLASHIFT_ENCODER` names, or else `BASE`.

    Raises:
        VlashiftError: If it does not load.
    """
    with LOCK:
        return _load(source or os.environ.get(VARIABLE) or BASE)


_load = cache(Encoder)
