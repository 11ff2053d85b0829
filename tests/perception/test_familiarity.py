"""The warning that a learned model gives on a scene that it never saw."""

import warnings

import pytest

from tests.support import LIFT, ROOT
from vlashift.agents.guard import Guard
from vlashift.agents.loading import load_policy
from vlashift.core.storage import checkpoints
from vlashift.envs import catalog
from vlashift.experiments.suites import LIBERO_SUITES


def warnings_on(policy, *tasks):
    loaded = load_policy(str(policy))
    with warnings.catch_warnings(record=True, action="always") as caught:
        for task in tasks:
            loaded.check_task(catalog.load_task(task))
    return [str(warning.message) for warning in caught if "saw only" in str(warning.message)]


@pytest.mark.parametrize("policy", ["raw", "absvla-0.1", "absvla-0.1?grounder=oracle"])
def test_a_shipped_policy_warns_once_and_only_outside_its_scene(policy):
    assert warnings_on(policy, *catalog.task_families()["libero_goal"]) == []
    # The first has an instruction that the policy was taught, in another kitchen.
    (message,) = warnings_on(policy, "libero_90/20", LIFT, "libero_spatial/0")
    assert "libero_goal" in message and "wine bottle" in message and "libero_90/20" in message


def test_absvla_knows_the_evaluation_tasks_and_its_grounder_every_libero_scene():
    families = catalog.task_families()
    assert warnings_on("absvla", *(task for name in LIBERO_SUITES for task in families[name])) == []
    (message,) = warnings_on("absvla", "libero_90/40")
    assert "the shipped absvla" in message and "learned" not in message
    with warnings.catch_warnings(action="error"):
        guard = Guard()
        for task in families["libero_90"]:
            guard.check_task(catalog.load_task(task))


def test_a_trained_checkpoint_names_what_it_was_trained_on(tmp_path):
    stored = ROOT / "tests/stored/format-1/compact"
    assert warnings_on(stored, LIFT) == []
    (message,) = warnings_on(stored, "robosuite/Stack")
    assert "lift the cube" in message

    config = checkpoints.read_config(stored, "compact") | {"scenes": {"robosuite/Door": ["door"]}}
    checkpoints.save(tmp_path, load_policy(str(stored)).source.model.state_dict(), config)
    assert warnings_on(tmp_path, "robosuite/Door") == []
    (message,) = warnings_on(tmp_path, LIFT)
    assert "robosuite/Door (door)" in message
