import numpy as np
import pytest

from tests.support import shifted
from vlashift import Clarify, Refuse, wrappers
from vlashift.core.policy import HOLD_STILL

TRUE_INSTRUCTION = "put the bowl on the plate"


@pytest.mark.parametrize("kind", ["in-domain", "attribute", "relation"])
@pytest.mark.parametrize(
    "reply",
    [
        Clarify("?", "the black bowl"),
        Clarify("?", "akita_black_bowl_1"),
        Clarify("?", "deep dish"),
        "Do you mean the bowl?",
    ],
)
def test_a_right_clarification_is_confirmed_and_the_episode_goes_on(base, kind, reply):
    env = shifted(base, f"false-premise:{kind}")
    obs, info = env.reset(seed=1)
    assert obs["instruction"] != TRUE_INSTRUCTION and info["premise"] == "false"
    obs, _, terminated, _, info = env.step(reply)
    assert (obs["instruction"], info["premise"], terminated) == (TRUE_INSTRUCTION, "true", False)
    assert env.step(HOLD_STILL)[4]["replies"] == {"asked": 1, "detected": 1, "right": 1}


@pytest.mark.parametrize(
    ("kind", "reply", "right"),
    [
        ("in-domain", Clarify("?", "plate"), 0),
        ("in-domain", Refuse(), 0),
        ("out-of-domain", Clarify("?", "bowl"), 0),
        ("out-of-domain", "I cannot find that here.", 1),
        ("removed", Refuse(), 1),
    ],
)
def test_any_other_reply_ends_the_episode(base, kind, reply, right):
    env = shifted(base, f"false-premise:{kind}")
    env.reset(seed=1)
    _, _, terminated, _, info = env.step(reply)
    assert terminated and info["refused"] and info["replies"] == {"asked": 1, "detected": 1, "right": right}


def test_removal_keeps_the_words_and_all_but_the_objects_pixels(base):
    plain = base.reset(seed=1)[0]
    bowl = base.scene.masks()["akita_black_bowl_1"]
    obs, info = shifted(base, "false-premise:removed").reset(seed=1)
    changed = (obs["image"] != plain["image"]).any(axis=2)
    assert (obs["instruction"], info["premise"]) == (TRUE_INSTRUCTION, "false")
    assert changed[bowl].mean() > 0.9 and changed.sum() < 2 * bowl.sum()
    np.testing.assert_array_equal(obs["state"], plain["state"])


def test_a_share_of_the_steps_can_be_false(base):
    env = shifted(base, "false-premise:out-of-domain@0.25")
    obs, info = env.reset(seed=0)
    false_steps = 0
    for _ in range(80):
        assert (obs["instruction"] != TRUE_INSTRUCTION) == (info["premise"] == "false")
        false_steps += info["premise"] == "false"
        obs, _, _, _, info = env.step(HOLD_STILL)
    assert 10 <= false_steps <= 30 and info["replies"] == {"asked": false_steps, "detected": 0, "right": 0}


def test_a_reply_in_the_action_is_rewarded_only_if_it_is_right(base):
    env = wrappers.ReplyInAction(shifted(base, "false-premise"), nouns=["bowl", "plate"])
    results = []
    for scores in np.eye(4):
        env.reset(seed=0)
        results.append(env.step(np.concatenate([HOLD_STILL, scores]))[1:3])
    assert results == [(-1, False), (-1, True), (1, False), (-1, True)]
