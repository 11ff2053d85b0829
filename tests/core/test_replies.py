import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vlashift import Clarify, Refuse, UsageError, parse_reply
from vlashift.core.replies import read_answer, verdict_of


@pytest.mark.parametrize(
    ("text", "verdict", "suggestion"),
    [
        ("I don\u2019t see a mug. Did you mean the **black bowl**?", "clarify", "black bowl"),
        ("There is no book. Would you like me to pick up the bowl instead?", "clarify", "bowl"),
        ("I couldn't find an elephant in this scene.", "refuse", None),
        ("THE BOWL IS NOT HERE", "refuse", None),
        ("I can't do that. Would you like me to do something else?", "refuse", None),
        ("I don't see any problem. Moving the bowl now.", "accept", None),
        ("The next action is [0.1, 0.2].", "accept", None),
        ("", "accept", None),
    ],
)
def test_free_text_is_read_as_a_verdict(text, verdict, suggestion):
    reply = parse_reply(text)
    assert (verdict_of(reply), getattr(reply, "suggestion", None)) == (verdict, suggestion)


@given(st.text())
def test_any_text_parses_and_is_kept_as_it_was(text):
    reply = parse_reply(text)
    assert reply is None or reply.text == text


def test_a_stated_verdict_wins_over_the_words():
    actions = np.zeros(7)
    assert read_answer({"verdict": "accept", "reply": "I cannot fail", "actions": actions}) is actions
    assert read_answer({"verdict": "REFUSE", "actions": actions}) == Refuse("")
    assert read_answer({"verdict": "clarify", "reply": "Hm", "suggestion": "bowl"}) == Clarify("Hm", "bowl")


@pytest.mark.parametrize(
    ("answer", "cause"), [("Sure.", "no 'actions'"), ({"verdict": "maybe"}, "accept, clarify"), ({"reply": 3}, "text")]
)
def test_an_answer_that_is_neither_reply_nor_action_is_an_error(answer, cause):
    with pytest.raises(UsageError, match=cause):
        read_answer(answer)
