import re
from random import Random

import pytest

from vlashift.core.storage import checkpoints
from vlashift.experiments.training.reader import tuning
from vlashift.experiments.training.reader.exclusion import is_held_out
from vlashift.experiments.training.reader.grammar import MATERIAL
from vlashift.experiments.training.reader.sentences import draw_sentence
from vlashift.language.model.labels import REFUSALS
from vlashift.wrappers.wording.synonyms import EVALUATION_SYNONYMS

HELD_OUT = [synonym for synonyms in EVALUATION_SYNONYMS.values() for synonym in synonyms]


@pytest.fixture(scope="module")
def sentences():
    rng = Random(0)
    return [draw_sentence(rng) for _ in range(2000)]


def test_every_held_out_phrase_is_kept_from_arising_by_chance():
    assert [synonym for synonym in HELD_OUT if " " in synonym and not is_held_out(f"take the {synonym}, please")] == []


def test_no_held_out_word_is_in_the_material():
    material = " ".join(path.read_text() for path in MATERIAL.glob("*.txt"))
    # "Wine" is a part of the wine bottle's own name.
    assert set(HELD_OUT) & set(re.findall(r"\w+", material)) == {"wine"}


def test_no_phrase_is_a_held_out_synonym(sentences):
    phrases = {sentence.text[start:end] for sentence in sentences for start, end, _ in sentence.mentions}
    assert len(phrases) > 500 and phrases.isdisjoint(HELD_OUT)


def test_a_sentence_mentions_what_it_asks_for(sentences):
    for sentence in sentences:
        assert bool(sentence.acts) == (sentence.verdict not in REFUSALS)
        assert all(sentence.text[start:end].strip() for start, end, _ in sentence.mentions)


@pytest.mark.integration
def test_a_stopped_training_goes_on_from_its_last_save(tmp_path, monkeypatch):
    monkeypatch.setattr(tuning, "_SAVE_EVERY", 1)
    assert next(tuning.train_reader(tmp_path, steps=2)).startswith("Step 1:")
    resumed, *_ = tuning.train_reader(tmp_path, steps=2)
    assert resumed.startswith("Step 2:")
    assert checkpoints.read_config(tmp_path, "reader")["steps"] == 2
