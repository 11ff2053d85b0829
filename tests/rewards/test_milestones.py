import numpy as np
import pytest

from tests.support import LIFT, PUSH, PUT
from vlashift import Goal, registry
from vlashift.agents.expert import Expert
from vlashift.agents.expert.hand import CLOSED, OPEN, Hand
from vlashift.agents.expert.planning.poses import make_pose, turn_matrix
from vlashift.core.policy import HOLD_STILL
from vlashift.core.scene import HAND
from vlashift.experiments.bench.shared import record_expert_actions
from vlashift.rewards.milestones import NEAR_DISTANCE, ladder


@pytest.mark.parametrize(
    ("task", "stages"),
    [
        (PUT, ["move-to", "pick-up", "edge"]),
        (PUSH, ["move-to", "touch", "push"]),
        (LIFT, ["move-to", "grasp", "pick-up"]),
    ],
)
def test_a_success_climbs_every_rung_and_its_return_is_its_score(task, stages):
    env = registry.make(task, cameras=[])
    actions, _ = record_expert_actions(env, 0)
    env.reset(seed=0)
    steps = [env.step(action) for action in actions]
    climbed = dict.fromkeys((info["milestone"], info["stage"]) for *_, info in steps)
    assert list(climbed) == list(zip([0, 0.3, 0.5, 0.7, 1], ["start", *stages, "success"], strict=True))
    assert sum(step[1] for step in steps) == pytest.approx(1)
    assert all((info["milestone"] == 1) == info["is_success"] == terminated for _, _, terminated, _, info in steps)


def test_sparse_reward_pays_for_success_alone():
    env = registry.make(LIFT, cameras=[], reward="sparse")
    actions, _ = record_expert_actions(env, 0)
    env.reset(seed=0)
    assert [env.step(action)[1] for action in actions] == [0] * (len(actions) - 1) + [1]


def steps_to(env, point, rotation, grip):
    hand = Hand(env.scene)
    for _ in range(35):
        hand.sense()
        yield env.step(hand.toward(make_pose(rotation, point), grip))


def test_coming_near_again_earns_nothing(base):
    base.reset(seed=0)
    down = base.scene.rotation(HAND)
    over = base.scene.box("akita_black_bowl_1").centre + np.array([0, 0, 0.05])
    earned = [
        sum(step[1] for step in steps_to(base, point, down, OPEN))
        for point in (over, over + np.array([0, 0, 0.15]), over)
    ]
    assert earned == [0.3, 0, 0]


def test_touching_dropping_and_lifting_again_earn_nothing(base):
    obs, _ = base.reset(seed=0)
    bowl = "akita_black_bowl_1"
    expert = Expert()
    earned = []
    resting = base.scene.position(bowl)[2]
    expert.bind(base)
    for _ in range(3):
        expert.reset(0)
        rewards = []
        while base.scene.position(bowl)[2] < resting + 0.02:
            obs, reward, _, truncated, _ = base.step(expert.act(obs))
            assert not truncated
            rewards.append(reward)
        earned.append(sum(rewards) + base.step(np.tile(HOLD_STILL, (12, 1)))[1])
        assert base.scene.position(bowl)[2] < resting + 0.01
    assert earned == [0.5, 0, 0]


@pytest.mark.parametrize(
    ("task", "joint", "values"),
    [
        ("libero_goal/7", "flat_stove_1_button", (0.3, 1.0)),
        ("libero_goal/0", "wooden_cabinet_1_middle_level", (-0.07, -0.15)),
    ],
)
def test_a_joint_goal_has_a_ladder_too(task, joint, values):
    env = registry.make(task, cameras=[])
    env.reset(seed=0)
    scene = env.scene
    part = scene.box(scene.moving_part(scene.goals[0]))
    # Down onto the knob, or sideways into the drawer's handle.
    rotation = turn_matrix(np.array([0 if "stove" in joint else -1.3, 0, 0])) @ np.diag([-1.0, 1, -1])
    start = part.centre + ((0, 0, 0.12) if "stove" in joint else (0, part.half_size[1] + 0.08, 0))
    for point in (start + np.array([0, 0, 0.08]), start, part.centre):
        info = list(steps_to(env, point, rotation, CLOSED))[-1][4]
    assert info["milestone"] == 0.5
    scores = []
    for value in values:
        env.data.joint(joint).qpos = value
        scores.append(env.step(HOLD_STILL)[4]["milestone"])
    assert scores == [0.7, 1]


def test_one_of_two_goals_is_half_the_score_and_no_success():
    env = registry.make("libero_10/2", cameras=[])
    env.reset(seed=0)
    env.data.joint("flat_stove_1_button").qpos = 1
    info = env.step(HOLD_STILL)[4]
    assert (info["milestone"], info["is_success"]) == (0.5, False)


def test_the_quick_test_of_a_far_hand_never_changes_the_answer(base):
    base.reset(seed=0)
    scene = base.scene
    bottle = "wine_bottle_1"
    is_near = ladder(scene, Goal("lift", bottle))["move-to"]
    rng = np.random.default_rng(0)
    answers = []
    for _ in range(500):
        turn = rng.normal(size=4)
        base.data.joint(f"{bottle}_joint0").qpos[3:] = turn / np.linalg.norm(turn)
        scene.move(bottle, scene.position(HAND) - scene.position(bottle) + rng.uniform(-0.2, 0.2, 3))
        answers.append(scene.box(bottle).distance(scene.position(HAND)) < NEAR_DISTANCE)
        assert is_near() == answers[-1]
    assert 10 < sum(answers) < 490
