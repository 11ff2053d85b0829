import numpy as np
import pytest

from tests import policies
from vlashift import UsageError
from vlashift.agents.loading import load_policy


@pytest.mark.parametrize(
    "policy",
    ["random", "tests.policies:Wanderer", f"{policies.__file__}:Wanderer", policies.Wanderer, policies.Wanderer()],
)
def test_each_form_gives_a_policy_that_follows_its_seed(policy):
    loaded = load_policy(policy)
    loaded.reset(3)
    np.testing.assert_array_equal(loaded.act({}), np.random.default_rng(3).uniform(-1, 1, 7))


def test_a_plain_callable_is_a_policy():
    loaded = load_policy(lambda obs: obs["state"])
    loaded.reset(0)
    assert loaded.act({"state": 5}) == 5


@pytest.mark.parametrize(
    ("policy", "cause"),
    [
        ("export", "use expert, idle, random"),
        ("absent.py:Policy", "does not exist"),
        ("absent_module:Policy", "No module named"),
        ("tests.policies:Absent", "no attribute 'Absent'"),
        ("math:pi", "no act"),
        ("openpi://127.0.0.1:port", "SCHEME://HOST:PORT"),
        ("sb3:absent.zip", "absent.zip"),
    ],
)
def test_what_does_not_load_names_the_cause(policy, cause):
    with pytest.raises(UsageError, match=cause):
        load_policy(policy)
