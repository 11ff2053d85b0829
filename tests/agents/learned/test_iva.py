"""On the real SmolVLM-256M, which is downloaded once."""

import json
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tests.support import PUT
from vlashift import Clarify, Refuse, UsageError, VlashiftError, evaluate
from vlashift.agents.learned import dialogue
from vlashift.agents.loading import load_policy
from vlashift.experiments.training import conversations
from vlashift.experiments.training.recipe import make_recipe
from vlashift.experiments.training.trainer import train
from vlashift.wrappers.wording import premises


@pytest.fixture(scope="module")
def trained(demos, tmp_path_factory):
    out = tmp_path_factory.mktemp("iva")
    train(make_recipe([str(demos)], "iva", steps=2, batch=1, stride=2), out)
    return out


@given(arrays(float, (4, 2), elements=st.floats(-50, 300)), arrays(float, 8, elements=st.floats(-2, 2)))
def test_a_plan_survives_as_text(trace, action):
    plan = dialogue.parse_answer(str(dialogue.Plan(trace, action)))
    np.testing.assert_allclose(plan.trace, trace, atol=0.5)
    np.testing.assert_allclose(plan.action, [*action[:7], 1 if action[7] > 0 else -1], atol=0.01)


@pytest.mark.parametrize("text", ["", "Sure!", "Trace: 1 2, 3 4, 5 6, 7 8. Action: 1 2 3 open."])
def test_a_malformed_answer_is_an_error(text):
    with pytest.raises(VlashiftError, match="neither a reply"):
        dialogue.parse_answer(text)


@pytest.mark.parametrize("kind", ["in-domain", "out-of-domain"])
@pytest.mark.parametrize("text", ["put the bowl on the plate", "open the drawer", "turn on the stove"])
def test_the_benchmarks_nouns_are_kept_out_of_training(kind, text):
    taught = {noun for nouns in premises.TRAINING_NOUNS.values() for noun in nouns}
    assert taught.isdisjoint(premises.absent_nouns(kind, text, {}))


@pytest.mark.integration
def test_the_export_holds_each_kind_of_conversation(trained):
    path = trained / "labelled/conversations.json"
    assert json.loads(path.read_text())[0]["conversations"][0]["value"].startswith("<image>\n")
    exported = conversations.read(path)
    counts = Counter(conversation.premise for conversation in exported)
    assert counts["true"] > 0.7 * len(exported) and counts["in-domain"] and counts["removed"]
    wanted = {"true": [dialogue.Plan], "in-domain": [Clarify, dialogue.Plan]}
    for previous, current in pairwise(exported):
        assert [type(dialogue.parse_answer(turn)) for turn in current.turns[1::2]] == wanted.get(
            current.premise, [Refuse]
        )
        if current.premise == "removed":
            assert current.turns[0] == previous.turns[0] and current.image.read_bytes() != previous.image.read_bytes()


@pytest.mark.integration
def test_a_barely_trained_models_answer_is_a_recorded_error(trained, tmp_path):
    assert all(name.startswith("decoder") for name in load_policy(str(trained)).source.model.state_dict())
    with pytest.raises(VlashiftError, match="every episode ended in an error"):
        evaluate(str(trained), PUT, episodes=1, renderer="fast", out=tmp_path)
    record = json.loads(Path(tmp_path, "episodes.jsonl").read_text())
    assert (record["outcome"], record["steps"]) == ("error", 0) and "neither a reply" in record["reason"]


@pytest.mark.parametrize("text", ["", "[]", '[{"image": "a.png", "conversations": [{"value": "hi"}]}]'])
def test_a_bad_file_is_named(text, tmp_path):
    (tmp_path / "mine.json").write_text(text)
    with pytest.raises(UsageError, match=r"mine\.json (must be|is not valid JSON)"):
        conversations.read(tmp_path / "mine.json")
