"""Runs the shipped network: on a sentence for its requests, and on a lone phrase for what it names."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache, lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from vlashift.core.networks import single_thread_inference
from vlashift.core.storage import checkpoints
from vlashift.language.model import labels
from vlashift.language.model.encoder import LOCK, Encoder, load_encoder
from vlashift.language.model.labels import ATTRIBUTES, GOES, LINKS, SKILLS, STANDS, VERDICTS
from vlashift.language.model.network import ReaderNetwork, order_keys
from vlashift.language.model.spelling import mend_spelling
from vlashift.language.requests import Phrase, Request

MIN_CONFIDENCE = 0.7
"""A sentence is not understood if any decision that its requests rest on is less likely than this."""

_MAX_PHRASES = 24
_MOVING_SKILLS = [SKILLS.index("put"), SKILLS.index("push")]


class _Loaded(NamedTuple):
    """The shipped network, with the encoder that it was tuned from and the meanings that it tells apart."""

    network: ReaderNetwork
    encoder: Encoder
    meanings: list[str]


class _Unsure(Exception):
    """Stops the reading of a sentence about which the network is in doubt."""


@cache
def _load(encoder: Encoder) -> _Loaded:
    """Load the shipped network on an encoder, or on its own base if the encoder is another model."""
    config = checkpoints.read_config(checkpoints.READER, "reader")
    if abs(encoder.fingerprint / config["fingerprint"] - 1) > 1e-3:
        encoder = load_encoder(config["base"])
    with torch.random.fork_rng(devices=[]):
        network = ReaderNetwork(encoder.model, len(config["meanings"]))
    checkpoints.load_weights(checkpoints.READER, network.learned_weights())
    return _Loaded(network.eval(), encoder, config["meanings"])


@lru_cache(4096)
def parse(sentence: str) -> tuple[Request, ...] | str:
    """Return a sentence's requests in order, or else the reason that there are none, which `labels` lists.

    Args:
        sentence: Any text in lower case.
    """
    with LOCK, single_thread_inference():
        network, encoder, meanings = _load(load_encoder())
        sentence = mend_spelling(sentence, encoder.vocabulary)
        tokens = encoder.tokenise([sentence])
        if tokens["input_ids"].shape[1] > labels.MAX_TOKENS:
            return labels.TOO_LONG
        states, tags, verdicts = network.read_tokens(tokens["input_ids"], tokens["attention_mask"])
        chances = verdicts[0].softmax(dim=0)
        refusals, counts = chances.tensor_split([len(labels.REFUSALS)])
        if refusals.sum() > 1 - MIN_CONFIDENCE:
            return VERDICTS[refusals.argmax()] if refusals.max() > MIN_CONFIDENCE else labels.UNSURE
        spans = _find_spans(tags[0], tokens.word_ids())
        if not 0 < len(spans) <= _MAX_PHRASES:
            return labels.UNSURE
        outputs = {name: logits[0] for name, logits in network.read_phrases(states, torch.tensor([spans])).items()}

    offsets = tokens["offset_mapping"][0]
    words = [sentence[offsets[start, 0] : offsets[end - 1, 1]] for start, end in spans]
    try:
        requests = _Decoder(words, outputs, meanings).decode()
    except _Unsure:
        return labels.UNSURE
    # The steps are counted apart from the phrases, so that a phrase which was missed drops no step unnoticed.
    if not requests or counts[: len(requests)].sum() < MIN_CONFIDENCE:
        return labels.UNSURE
    return requests


def _find_spans(tags: Tensor, word_ids: list[int | None]) -> list[list[int]]:
    """Return each noun phrase's first token and the one after its last. A word goes by its first token's tag."""
    spans: list[list[int]] = []
    for index, (chances, word) in enumerate(zip(tags.softmax(dim=-1).tolist(), word_ids, strict=True)):
        follows_phrase = bool(spans) and spans[-1][1] == index
        begins_word = word is None or word != word_ids[index - 1]
        if word is None or (chances[labels.OUTSIDE] > 0.5 if begins_word else not follows_phrase):
            continue
        if follows_phrase and (not begins_word or chances[labels.CONTINUES] > chances[labels.BEGINS]):
            spans[-1][1] += 1
        else:
            spans.append([index, index + 1])
    return spans


class _Decoder:
    """Turns the network's outputs for one sentence's phrases into requests, or raises `_Unsure`."""

    def __init__(self, words: list[str], outputs: dict[str, Tensor], meanings: list[str]) -> None:
        self._words = words
        self._outputs = outputs
        self._meanings = meanings
        self._links = outputs["links"].softmax(dim=-1)

    def decode(self) -> tuple[Request, ...]:
        """Return the requests in the order in which they are to be done."""
        chances = self._outputs["skills"].sigmoid()
        # To doubt between putting and pushing is not to doubt that the object moves.
        moving = chances[:, _MOVING_SKILLS]
        is_likelier = torch.eye(2)[moving.argmax(dim=1)]
        chances[:, _MOVING_SKILLS] = is_likelier * moving.sum(dim=1, keepdim=True)
        is_asked = _decide(chances)
        keys = order_keys(self._outputs["delays"], is_asked)
        asked = sorted(is_asked.nonzero().tolist(), key=lambda pair: float(keys[pair[0], pair[1]]))

        requests = []
        for index, skill in asked:
            phrase = self._build_phrase(index)
            if skill not in _MOVING_SKILLS:
                requests.append(Request(SKILLS[skill], phrase))
                continue
            targets = self._find_links(index, GOES)
            if not targets:
                raise _Unsure
            requests += [Request(SKILLS[skill], phrase, self._build_phrase(end), link) for end, link in targets]
        return tuple(dict.fromkeys(requests))

    def _find_links(self, index: int, group: str) -> list[tuple[int, str]]:
        """Return the phrases to which a phrase's object goes, or by which it stands, each with the relation."""
        chances = self._links[index] * torch.tensor([kind == group for kind, _ in LINKS])
        chances[index] = 0
        ends = _decide(chances.sum(dim=1)).nonzero()[:, 0].tolist()
        return [(end, LINKS[chances[end].argmax()][1]) for end in ends]

    def _build_phrase(self, index: int, is_landmark: bool = False) -> Phrase:
        """Build a phrase with its attributes, and with its landmarks unless it is one itself."""
        meanings = dict(zip(self._meanings, self._outputs["meaning"][index].softmax(dim=0).tolist(), strict=True))
        chosen = {name: values[self._outputs[name][index].argmax()] for name, values in ATTRIBUTES.items()}
        if not is_landmark and self._outputs["side"][index].softmax(dim=0).max() < MIN_CONFIDENCE:
            raise _Unsure
        phrase = Phrase(self._words[index], chosen["colour"], chosen["side"], chosen["number"], meanings=meanings)
        links = [] if is_landmark else self._find_links(index, STANDS)
        if not links:
            return phrase
        positions = {position for _, position in links}
        landmarks = tuple(dict.fromkeys(self._build_phrase(end, is_landmark=True) for end, _ in links))
        if len(positions) > 1 or (positions == {"between"} and len(landmarks) != 2):
            raise _Unsure
        return replace(phrase, position=positions.pop(), landmarks=landmarks)


def _decide(chances: Tensor) -> Tensor:
    """Return which chances are high, and raise `_Unsure` if any is neither high nor low."""
    if ((chances > 1 - MIN_CONFIDENCE) & (chances < MIN_CONFIDENCE)).any():
        raise _Unsure
    return chances >= MIN_CONFIDENCE


@lru_cache(4096)
def name_alone(words: str) -> Mapping[str, float]:
    """Return the chance of each meaning for a noun phrase, with no regard to its sentence."""
    with LOCK, single_thread_inference():
        network, encoder, meanings = _load(load_encoder())
        return dict(zip(meanings, network.naming(encoder.embed([words]))[0].softmax(dim=0).tolist(), strict=True))


@lru_cache(4096)
def similarity(words: str, names: tuple[str, ...]) -> float:
    """Return the highest cosine between a noun phrase and some names, by the encoder that `VLASHIFT_ENCODER` names.

    Args:
        words: The phrase, without its article.
        names: One or more such phrases.
    """
    with LOCK, single_thread_inference():
        embeddings = load_encoder().embed([words, *names])
    return float((embeddings[1:] @ embeddings[0]).max())
