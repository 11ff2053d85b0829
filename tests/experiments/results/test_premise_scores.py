import pytest

from tests.support import LIFT, PUT, small_run
from vlashift import Clarify, Refuse
from vlashift.core.policy import HOLD_STILL
from vlashift.experiments.results.premise_scores import premise_scores
from vlashift.experiments.results.summary import episode_table


def by_text(obs):
    return HOLD_STILL if "bowl" in obs["instruction"] else Refuse()


def scores(policy, condition, tasks=(PUT, LIFT), **options):
    run = small_run(policy, tasks, ["none", condition], 3, **({"max_steps": 1, "cameras": []} | options))
    return premise_scores(episode_table(run)).iloc[0]


@pytest.mark.parametrize(
    ("policy", "detection"),
    [(lambda obs: Refuse(), 1), (lambda obs: HOLD_STILL, 0), (by_text, 0.5)],
    ids=["always", "never", "text"],
)
def test_without_looking_removal_is_at_chance(policy, detection):
    row = scores(policy, "false-premise:removed")
    assert (row.detection, row.false_refusal, row.balanced_accuracy) == (detection, detection, 0.5)


def test_text_alone_does_tell_an_absurd_object():
    assert scores(by_text, "false-premise:out-of-domain", PUT).balanced_accuracy == 1


@pytest.mark.parametrize("kind", ["removed", "in-domain", "in-domain@0.1"])
def test_an_oracle_scores_100(kind):
    row = scores("expert", f"false-premise:{kind}", max_steps=None)
    assert row[["detection", "right_reply", "true_success", "balanced_accuracy", "overall"]].tolist() == [1] * 5


def test_a_wrong_offer_detects_but_does_not_retarget():
    row = scores(lambda obs: Clarify("?", "plate"), "false-premise:in-domain", PUT)
    assert (row.detection, row.right_reply, row.overall) == (1, 0, 0)
