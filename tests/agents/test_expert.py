import pytest

from tests.support import LIFT, PUSH, PUT, small_run


def outcomes(run):
    return {(record["outcome"], record["score"], record["privileged"]) for record in run.records}


@pytest.mark.parametrize("task", [PUSH, PUT, LIFT, "robosuite/Stack", "robosuite/PickPlaceCan"])
def test_it_solves_its_tasks_and_is_marked_privileged(task):
    run = small_run("expert", task, ["none", "region-goal", "layout", "false-premise"], max_steps=None)
    assert outcomes(run) == {("success", 1, True)}
    assert "privileged" in str(run)


@pytest.mark.integration
@pytest.mark.parametrize("task", [*(f"libero_goal/{n}" for n in (0, 3, 7, 9)), "libero_object/0", "libero_90/87"])
def test_it_opens_turns_and_places(task):
    run = small_run("expert", task, ["none"], episodes=1, max_steps=None)
    assert [record["outcome"] for record in run.records] == ["success"]


@pytest.mark.integration
@pytest.mark.parametrize("task", [PUSH, PUT])
def test_it_works_on_other_arms(task):
    run = small_run("expert", task, ["robot:ur5e", "robot:kinova3"], max_steps=None)
    assert {record["outcome"] for record in run.records} == {"success"}


def test_idle_earns_nothing():
    run = small_run("idle", [PUSH, LIFT], ["none", "region-goal"], episodes=1, max_steps=None)
    assert outcomes(run) == {("failure", 0, False)}
