import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from tests.support import LIFT, PUSH, PUT, small_run
from vlashift import Goal, UsageError, registry
from vlashift.agents.expert import Expert
from vlashift.agents.expert.agenda import next_goal
from vlashift.agents.expert.planner import Planner
from vlashift.envs import catalog

BOWL = "akita_black_bowl_1"
CHEESE = "cream_cheese_1"
TOP = "wooden_cabinet_1_top_region"
MIDDLE = "wooden_cabinet_1_middle_region"


def outcomes(run):
    return {(record["outcome"], record["score"], record["privileged"]) for record in run.records}


def play(env, until=lambda: False, forgets=False):
    """Let a new expert act until the episode ends or a condition holds, and return whether the task is done."""
    expert = Expert()
    expert.bind(env)
    expert.reset(0)
    is_over = False
    while not (is_over or until()):
        if forgets:
            expert.reset(0)
        _, _, terminated, truncated, _ = env.step(expert.act({}))
        is_over = terminated or truncated
    return env.scene.is_success()


def pick_up(env, name):
    scene = env.scene
    goals = scene.goals
    height = scene.position(name)[2]
    scene.goals = (Goal("put", name, "flat_stove_1_cook_region"),)
    play(env, until=lambda: scene.position(name)[2] > height + 0.02)
    scene.goals = goals
    assert scene.grasping(name)


def topple(env, name):
    scene = env.scene
    pose = env.data.joint(f"{name}_joint0").qpos
    turn = Rotation.from_rotvec([np.pi / 2, 0, 0]) * Rotation.from_matrix(scene.rotation(name))
    pose[3:] = np.roll(turn.as_quat(), 1)
    scene.move(name, np.array([0, 0, 0.04]))
    scene.settle()


@pytest.mark.parametrize("task", [PUSH, PUT, LIFT, "robosuite/Stack", "robosuite/PickPlaceCan"])
def test_it_solves_its_tasks_and_is_marked_privileged(task):
    run = small_run("expert", task, ["none", "region-goal", "layout", "false-premise"], episodes=1, max_steps=None)
    assert outcomes(run) == {("success", 1, True)}
    assert "privileged" in str(run)


@pytest.mark.integration
@pytest.mark.parametrize(
    "task", ["libero_goal/0", "libero_goal/3", "libero_goal/9", "libero_10/9", "libero_90/21", "libero_90/63"]
)
def test_it_opens_turns_stacks_and_closes(task):
    run = small_run("expert", task, ["none"], episodes=1, max_steps=None)
    assert [record["outcome"] for record in run.records] == ["success"]


@pytest.mark.integration
@pytest.mark.parametrize("task", [PUSH, PUT])
def test_it_works_on_other_arms(task):
    run = small_run("expert", task, ["robot:ur5e", "robot:kinova3"], episodes=1, max_steps=None)
    assert {record["outcome"] for record in run.records} == {"success"}


def test_it_sets_aside_the_wrong_object(base):
    base.reset(seed=0)
    pick_up(base, CHEESE)
    assert play(base)
    assert base.scene.touching(CHEESE, "backdrop")


def test_it_carries_on_with_the_right_object(base):
    base.reset(seed=0)
    pick_up(base, BOWL)
    assert play(base, until=lambda: base.scene.touching(BOWL, "backdrop"))


def test_it_clears_the_target(base):
    base.reset(seed=0)
    scene = base.scene
    scene.move(CHEESE, scene.position("plate_1") - scene.position(CHEESE) + (0, 0, 0.03))
    scene.settle()
    assert play(base)
    assert not scene.touching(CHEESE, "plate_1")


@pytest.mark.integration
def test_it_needs_no_memory(base):
    base.reset(seed=0)
    assert play(base, forgets=True)


@pytest.mark.integration
@pytest.mark.parametrize(("task", "name"), [(PUT, BOWL), ("libero_goal/2", "wine_bottle_1")])
def test_it_picks_up_what_has_toppled(task, name):
    env = registry.make(task, cameras=[])
    env.reset(seed=0)
    topple(env, name)
    assert play(env)


@pytest.mark.integration
def test_it_goes_on_from_a_half_open_drawer():
    env = registry.make("libero_goal/3", cameras=[])
    env.reset(seed=0)
    env.data.joint("wooden_cabinet_1_top_level").qpos = -0.07
    env.scene.settle()
    assert play(env)


def test_goals_are_put_in_order(base):
    base.reset(seed=0)
    scene = base.scene
    stack = Goal("put", CHEESE, BOWL)
    fill = Goal("put", BOWL, MIDDLE, "in")
    scene.goals = (stack, Goal("close", MIDDLE), fill)
    order = [next_goal(scene, None)]
    for drawer, position in (("middle", -0.15), ("top", -0.15), ("top", 0)):
        base.data.joint(f"wooden_cabinet_1_{drawer}_level").qpos = position
        scene.move(BOWL, np.zeros(3))
        order.append(next_goal(scene, None))
    assert order == [Goal("open", MIDDLE), fill, Goal("close", TOP), fill]


def test_it_waits_if_its_object_is_gone(base):
    base.reset(seed=0)
    base.scene.remove(BOWL)
    np.testing.assert_allclose(Planner(base.scene).act(), [0, 0, 0, 0, 0, 0, -1], atol=1e-9)


def test_idle_earns_nothing():
    run = small_run("idle", [PUSH, LIFT], ["none", "region-goal"], episodes=1, max_steps=None)
    assert outcomes(run) == {("failure", 0, False)}


def test_a_task_with_no_goals_is_refused():
    with pytest.raises(UsageError, match="cannot read the goals of rlbench/"):
        Expert().check_task(catalog.load_task("rlbench/close_jar"))
