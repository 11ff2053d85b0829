"""The language shifts on a task of the user's own: free text, and objects that the vocabulary lacks."""

from dataclasses import replace

import pytest

from tests.support import shifted
from vlashift import Clarify, SceneObject
from vlashift.envs import catalog
from vlashift.experiments.explain import explain
from vlashift.language import vocabulary
from vlashift.language.scene_description import SceneDescription
from vlashift.wrappers import AbstractState, ReplyInAction
from vlashift.wrappers.wording.subjects import plain_instruction

BOWL = "akita_black_bowl_1"


@pytest.fixture
def own(base, monkeypatch):
    """Give the shared scene another instruction, and its bowl another kind."""

    def make(instruction, kind="akita_black_bowl"):
        task = replace(base.task, instruction=instruction, things={**base.task.things, BOWL: SceneObject(kind)})
        for holder in (base, base.scene):
            monkeypatch.setattr(holder, "task", task)
            monkeypatch.setattr(holder, "instruction", instruction)
        return base

    monkeypatch.setattr(vocabulary, "_REGISTERED", {})
    return make


@pytest.mark.parametrize("instruction", ["Tidy up!", "pick up the toy ring, then leave it on the plate"])
def test_free_text_is_paraphrased_from_the_goals(own, instruction):
    env = shifted(own(instruction, "toy_ring"), "paraphrase:indirect")
    assert env.reset(seed=0)[0]["instruction"].endswith(" the toy ring placed on the plate")
    obs, _ = AbstractState(env, "oracle").reset(seed=0)
    assert ((obs["image"][..., 0] > 0) == env.unwrapped.scene.masks()[BOWL]).all()


@pytest.mark.parametrize("variant", ["in-domain", "attribute", "relation"])
@pytest.mark.parametrize("instruction", ["Tidy up!", "Near the plate lies a soup spoon. Move it onto the plate."])
def test_a_false_premise_is_about_the_goals_object(own, instruction, variant):
    env = shifted(own(instruction, "soup_spoon"), f"false-premise:{variant}")
    obs, info = env.reset(seed=0)
    assert obs["instruction"] != instruction and "the plate" in obs["instruction"]
    assert info["shifts"]["false-premise"]["true_object"] == "soup spoon"
    obs, _, terminated, _, _ = env.step(Clarify("?", "the spoon"))
    assert (obs["instruction"], terminated) == (instruction, False)


def test_the_goals_object_is_removed_whatever_the_text_calls_it(own):
    _, info = shifted(own("put the container on the plate"), "false-premise:removed").reset(seed=0)
    assert info["shifts"]["false-premise"]["removed"] == [BOWL]


@pytest.mark.parametrize(
    ("kind", "names", "phrases"),
    [
        ("yellow_toy_robot", (), ["the toy robot", "the yellow robot"]),
        ("jelly", (), ["the jelly", "the red jelly"]),
        ("SpinningTop2", (), ["the spinning top"]),
        ("thing_7", ("green watering can", "sprinkler"), ["the watering can", "the green sprinkler"]),
    ],
)
def test_the_reader_knows_an_object_by_its_own_names(own, kind, names, phrases):
    vocabulary.name_kind(kind, names)
    env = own("Tidy up!", kind)
    env.reset(seed=0)
    for phrase in phrases:
        (step,) = explain(f"put {phrase} on top of the cabinet", SceneDescription.of(env.scene))["steps"]
        assert (step["object"], step["target"]) == (BOWL, "wooden_cabinet_1_top_side")
    assert ReplyInAction(env).nouns[-1] == vocabulary.usual_noun(kind)


@pytest.mark.parametrize(
    ("task", "instruction"),
    [
        ("libero_goal/5", "push the plate to the front of the stove"),
        ("libero_10/3", "put the bowl in the bottom drawer of the cabinet and close the bottom drawer of the cabinet"),
        ("libero_spatial/0", ""),
    ],
)
def test_goals_are_worded_plainly_unless_their_objects_are_alike(task, instruction):
    assert plain_instruction(catalog.load_task(task)) == instruction
