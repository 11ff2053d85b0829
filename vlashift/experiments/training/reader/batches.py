"""Turns sentences into batches of tensors."""

from collections.abc import Iterator
from itertools import product
from random import Random

import torch
from torch import Tensor

from vlashift.experiments.training.reader.sentences import Sentence, draw_sentence
from vlashift.experiments.training.reader.things import MEANINGS
from vlashift.language.model.encoder import Encoder
from vlashift.language.model.labels import ATTRIBUTES, BEGINS, CONTINUES, GOES, LINKS, OUTSIDE, SKILLS, STANDS, VERDICTS

IGNORED = -100
"""The label that a loss skips."""

_POOL = 1500
"""This many sentences are sorted by length at a time, so that a batch has little padding."""
_BATCH_CHARACTERS = 2400
_MAX_CHARACTERS = 330


def draw_batches(encoder: Encoder, rng: Random) -> Iterator[dict[str, Tensor]]:
    """Yield batches of new sentences without end.

    Args:
        encoder: Tokenises the sentences.
        rng: Draws them.
    """
    while True:
        pool = [draw_sentence(rng) for _ in range(_POOL)]
        # The jitter keeps any one kind of sentence from filling a batch.
        pool.sort(key=lambda sentence: len(sentence.text) * rng.uniform(0.95, 1.05))
        groups: list[list[Sentence]] = [[]]
        for sentence in pool:
            if len(groups[-1]) * (len(sentence.text) + 10) > _BATCH_CHARACTERS:
                groups.append([])
            if len(sentence.text) <= _MAX_CHARACTERS:
                groups[-1].append(sentence)
        for group in rng.sample(groups, len(groups)):
            if group:
                yield make_batch(group, encoder, rng)


def make_batch(sentences: list[Sentence], encoder: Encoder, rng: Random) -> dict[str, Tensor]:
    """Return the tokens of some sentences, and a label for each of the network's outputs.

    Each sentence gets one more phrase, which is a word that names nothing. So a phrase that the network finds by
    mistake has no role.

    Args:
        sentences: The sentences.
        encoder: Tokenises them.
        rng: Picks those words.
    """
    tokens = encoder.tokenise([sentence.text for sentence in sentences])
    shape = (len(sentences), max(len(sentence.mentions) for sentence in sentences) + 1)
    batch = {
        "ids": tokens["input_ids"],
        "mask": tokens["attention_mask"],
        "tags": torch.where(tokens["attention_mask"].bool(), OUTSIDE, IGNORED),
        "verdict": torch.tensor([VERDICTS.index(sentence.verdict) for sentence in sentences]),
        "spans": torch.zeros(*shape, 2, dtype=torch.long),
        "turns": torch.zeros(*shape, len(SKILLS), dtype=torch.long),
        "meaning": torch.zeros(*shape, len(MEANINGS)),
        "links": torch.zeros(*shape, shape[1], dtype=torch.long),
    }
    batch |= {name: torch.full(shape, IGNORED) for name in ATTRIBUTES}
    for row, sentence in enumerate(sentences):
        labels = {name: tensor[row] for name, tensor in batch.items()}
        _label_phrases(sentence, tokens["offset_mapping"][row].tolist(), labels)
        _label_roles(sentence, labels)
        if outside := (labels["tags"] == OUTSIDE).nonzero()[1:-1, 0].tolist():
            labels["spans"][-1] = rng.choice(outside) + torch.arange(2)
    return batch


def _label_phrases(sentence: Sentence, offsets: list[list[int]], labels: dict[str, Tensor]) -> None:
    """Fill in where a sentence's phrases are, and each one's meanings and attributes."""
    for index, (start, end, thing) in enumerate(sentence.mentions):
        inside = [token for token, (first, last) in enumerate(offsets) if first < end and last > start]
        labels["spans"][index] = torch.tensor([inside[0], inside[-1] + 1])
        labels["tags"][inside] = CONTINUES
        labels["tags"][inside[0]] = BEGINS
        labels["meaning"][index] = meaning_vector(thing.meanings)
        for name, values in ATTRIBUTES.items():
            if (value := getattr(thing, name)) is not None:
                labels[name][index] = values.index(value)


def _label_roles(sentence: Sentence, labels: dict[str, Tensor]) -> None:
    """Fill in at which turn each skill is asked of each phrase, counting from 1, and the links between phrases."""
    things = [thing for _, _, thing in sentence.mentions]
    for (index, thing), (turn, act) in product(enumerate(things), enumerate(sentence.acts, 1)):
        if act.object is thing:
            labels["turns"][index, SKILLS.index(act.skill)] = turn
    for (index, thing), (other_index, other) in product(enumerate(things), repeat=2):
        links = [(GOES, act.relation) for act in sentence.acts if act.object is thing and act.target is other]
        if other in thing.landmarks:
            links.append((STANDS, thing.position))
        if links:
            labels["links"][index, other_index] = LINKS.index(links[0])


def meaning_vector(meanings: dict[str, float]) -> Tensor:
    """Return the chance of each of `MEANINGS`, given those that are not zero."""
    return torch.tensor([meanings.get(meaning, 0.0) for meaning in MEANINGS])
