"""The reader's network: low-rank updates to a frozen encoder, and heads that label tokens, phrases and their pairs."""

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, linear

from vlashift.language.model.labels import ATTRIBUTES, LINKS, SKILLS, VERDICTS

_TUNED_LAYERS = range(2, 10)
"""The encoder's layers that get updates. Those above them serve only its sentence embedding, and are left out."""
_TUNED_MAPS = ("attention.attn.q", "attention.attn.v", "intermediate.dense", "output.dense")
_RANK = 32
_HIDDEN = 384
_DISTANCE_EDGES = (-16, -8, -4, -1, 0, 3, 7, 15)
"""The edges of the buckets for how many tokens one phrase begins after another."""
_TEXT_ORDER_WEIGHT = 1.5


class LowRankUpdate(nn.Module):
    """A frozen linear map with a learned update of low rank (LoRA).

    Args:
        frozen: The map.
    """

    def __init__(self, frozen: nn.Linear) -> None:
        super().__init__()
        self.frozen = frozen
        self.down = nn.Parameter(torch.randn(_RANK, frozen.in_features) / frozen.in_features**0.5)
        self.up = nn.Parameter(torch.zeros(frozen.out_features, _RANK))

    def forward(self, inputs: Tensor) -> Tensor:
        """Apply the map and its update."""
        rows = inputs.flatten(0, -2)
        return torch.addmm(self.frozen(rows), linear(rows, self.down), self.up.T).unflatten(0, inputs.shape[:-1])


class ReaderNetwork(nn.Module):
    """Finds a sentence's noun phrases, and what is asked of each.

    Args:
        base: A frozen MPNet. Its weights are shared, and it is left as it is.
        meanings: The number of meanings that a phrase can have.

    Attributes:
        naming: Gives the logits of a phrase's meanings from the frozen encoder's embedding of that phrase alone.
    """

    def __init__(self, base: Any, meanings: int) -> None:
        super().__init__()
        self.tuned = deepcopy(base, {id(weight): weight for weight in base.parameters()})
        self.tuned.encoder.layer = self.tuned.encoder.layer[: _TUNED_LAYERS.stop]
        for layer in self.tuned.encoder.layer[_TUNED_LAYERS.start :]:
            for path in _TUNED_MAPS:
                layer.set_submodule(path, LowRankUpdate(layer.get_submodule(path)))

        width = base.config.hidden_size
        self.norm = nn.LayerNorm(width)
        self.tags = nn.Linear(width, 3)
        self.verdict = _perceptron(2 * width, len(VERDICTS))
        self._sizes = {"skills": len(SKILLS), "delays": len(SKILLS)}
        self._sizes |= {name: len(values) for name, values in ATTRIBUTES.items()}
        self.phrase = _perceptron(width, sum(self._sizes.values()))
        self.meaning = nn.Linear(width, meanings)
        self.ends = nn.Linear(width, 4 * _HIDDEN)
        self.distance = nn.Embedding(len(_DISTANCE_EDGES) + 1, _HIDDEN)
        self.link = nn.Linear(_HIDDEN, len(LINKS))
        self.naming = nn.Sequential(nn.LayerNorm(width), nn.Dropout(0.3), _perceptron(width, meanings))

    def learned_weights(self) -> nn.ParameterDict:
        """Return the weights that training changes, which are all that a checkpoint holds."""
        learned = {name: weight for name, weight in self.named_parameters() if weight.requires_grad}
        return nn.ParameterDict({name.replace(".", "/"): weight for name, weight in learned.items()})

    def read_tokens(self, ids: Tensor, mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Encode sentences.

        Args:
            ids: The tokens, of shape (sentences, tokens).
            mask: 1 for a token and 0 for padding, of the same shape.

        Returns:
            Each token's state, the logits of its tag, and the logits of each sentence's verdict.
        """
        states = self.norm(self.tuned(ids, attention_mask=mask).last_hidden_state)
        mean = (states * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True)
        return states, self.tags(states), self.verdict(torch.cat([states[:, 0], mean], dim=-1))

    def read_phrases(self, states: Tensor, spans: Tensor) -> dict[str, Tensor]:
        """Label noun phrases.

        Args:
            states: The tokens' states, from `read_tokens`.
            spans: Each phrase's first token and the one after its last, of shape (sentences, phrases, 2).

        Returns:
            For each phrase, the logits of its `skills`, its `meaning` and each of its attributes, and the `delays` that
            `order_keys` takes. `links` has the logits for each phrase with each other.
        """
        positions = torch.arange(states.shape[1])
        inside = ((positions >= spans[..., :1]) & (positions < spans[..., 1:])).to(states.dtype)
        phrases = inside @ states / inside.sum(dim=-1, keepdim=True).clamp(min=1)
        outputs = dict(zip(self._sizes, self.phrase(phrases).split(list(self._sizes.values()), dim=-1), strict=True))

        source, source_factor, end, end_factor = self.ends(phrases).chunk(4, dim=-1)
        offsets = spans[:, None, :, 0] - spans[:, :, None, 0]
        pairs = source[:, :, None] + end[:, None] + source_factor[:, :, None] * end_factor[:, None]
        pairs = pairs + self.distance(torch.bucketize(offsets, torch.tensor(_DISTANCE_EDGES)))
        return outputs | {"meaning": self.meaning(phrases), "links": self.link(gelu(pairs))}


def order_keys(delays: Tensor, is_asked: Tensor) -> Tensor:
    """Return the keys by which steps are sorted: the order of their phrases in the text, shifted by learned delays.

    Args:
        delays: The network's delay for each phrase and skill, of shape (..., phrases, skills).
        is_asked: Whether each skill is asked of each phrase, of the same shape.
    """
    return delays + _TEXT_ORDER_WEIGHT * is_asked.any(dim=-1, keepdim=True).cumsum(dim=-2)


def _perceptron(inputs: int, outputs: int) -> nn.Module:
    """Build a network with one hidden layer."""
    return nn.Sequential(nn.Linear(inputs, _HIDDEN), nn.GELU(), nn.Linear(_HIDDEN, outputs))
