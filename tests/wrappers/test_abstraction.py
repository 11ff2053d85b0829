from contextlib import closing, suppress
from itertools import groupby

import gymnasium as gym
import numpy as np
import pytest

from tests.support import MOVES, Foreign, shifted
from vlashift import Goal, registry
from vlashift.agents.loading import load_policy
from vlashift.core.errors import UnsupportedTask, UsageError
from vlashift.envs import catalog
from vlashift.wrappers import AbstractState, ReplaceInstruction


def first_observation(base, condition, grounder="oracle", **options):
    env = AbstractState(shifted(base, condition), grounder, **options)
    obs, _ = env.reset(seed=3)
    assert obs in env.observation_space
    return obs


def test_roles_take_the_place_of_looks(base):
    obs = first_observation(base, "layout")
    bowl, plate = base.scene.masks("front", ["akita_black_bowl_1", "plate_1"]).values()
    red, green, blue = obs["image"].transpose(2, 0, 1)
    assert ((red > 0) == bowl).all() and ((green > 0) == plate).all() and bowl.any() and plate.any()
    assert all(blue[int(row), int(column)] == 255 for column, row in base.scene.project(base.scene.fingertips()))
    assert (obs["image"] == 0).all(axis=2).mean() > 0.6


@pytest.mark.parametrize("condition", ["color:1", "background:texture", "light", "paraphrase"])
def test_the_state_ignores_looks_and_wording(base, condition):
    plain = first_observation(base, "layout")
    other = first_observation(base, f"layout+{condition}")
    assert other["instruction"] == plain["instruction"]
    np.testing.assert_array_equal(other["image"], plain["image"])


def test_depth_fades_what_is_further(base):
    red = first_observation(base, "layout", depth=True)["image"][..., 0]
    assert np.corrcoef(red[red > 0], base.scene.depth()[red > 0])[0, 1] < -0.9


def test_the_learned_grounder_gives_about_the_oracles_state(base):
    oracle = first_observation(base, "layout+color:2", "oracle")
    learned = first_observation(base, "layout+color:2", "learned")
    oracle_masks = oracle["image"][..., :2] > 0
    learned_masks = learned["image"][..., :2] > 0
    assert learned["instruction"] == oracle["instruction"]
    assert (oracle_masks & learned_masks).sum() / (oracle_masks | learned_masks).sum() > 0.6


def test_mistakes_are_named(base):
    with pytest.raises(UsageError, match="needs `image`"):
        AbstractState(Foreign())
    with pytest.raises(UsageError, match=r"unknown grounder 'sam'; use oracle"):
        AbstractState(base, "sam")


def assert_roles_are_the_goals(base, condition, seed=0):
    """Check that red is what a goal handles and green its target, against the simulator's own masks."""
    obs, _ = AbstractState(shifted(base, condition), "oracle").reset(seed=seed)
    scene = base.scene
    red, green, _ = obs["image"].transpose(2, 0, 1) > 0
    goals = [goal for goal in scene.goals if not scene.holds(goal)]
    if base.task.instruction == "open the top drawer and put the bowl inside" and not scene.is_marked:
        goals = [Goal("open", goals[0].target)]
    handled = [goal.object if goal.skill in ("put", "push", "lift") else scene.moving_part(goal) for goal in goals]
    masks = scene.masks("front", handled)
    matching = [goal for goal, name in zip(goals, handled, strict=True) if (red == masks[name]).all()]
    assert matching and obs["instruction"], condition
    target = matching[0].target
    assert green.any() == bool(target), condition
    if target and base.task.owner(target) in scene.things:
        assert (green <= scene.masks()[base.task.owner(target)]).all(), condition
    elif target == "white_area":
        assert (green == scene.masks("front", [target])[target]).all(), condition
    elif target:
        column, row = scene.project(scene.box(target).centre).astype(int)
        assert green[row - 1 : row + 2, column - 1 : column + 2].any(), condition


@pytest.mark.parametrize(
    "task",
    [
        pytest.param(name, marks=pytest.mark.integration if name == "libero_spatial/0" else pytest.mark.slow)
        for name in map(catalog.short_name, catalog.mujoco_task_ids())
    ],
)
def test_the_oracle_marks_the_goals_objects_on_every_task(task):
    with closing(registry.make(task, renderer="fast", image_size=128, cameras=["front"])) as base:
        for seed, condition in enumerate(["none", "layout", "paraphrase", "layout+region-goal+paraphrase:lexical"]):
            with suppress(UnsupportedTask):
                assert_roles_are_the_goals(base, condition, seed)


def test_the_oracle_follows_the_controls_and_gives_a_false_premise_no_role(base):
    for condition in ("instruction:empty", "false-premise:attribute", "false-premise:removed+paraphrase"):
        obs = first_observation(base, condition)
        assert not obs["image"][..., :2].any() and obs["instruction"] == ""
    env = AbstractState(ReplaceInstruction(base, "swapped", others=["put the wine bottle on the rack"]), "oracle")
    assert ((env.reset(seed=0)[0]["image"][..., 0] > 0) == base.scene.masks()["wine_bottle_1"]).all()


def test_render_shows_the_abstract_state():
    env = gym.make("vlashift/Robosuite-v0", renderer="fast", image_size=32, render_mode="rgb_array")
    with closing(AbstractState(env, "oracle")) as abstract:
        np.testing.assert_array_equal(abstract.reset(seed=0)[0]["image"], abstract.render())


@pytest.mark.parametrize("grounder", ["oracle", "learned"])
def test_a_saved_state_holds_the_tracks_and_the_replies_but_no_network(base, grounder):
    env = AbstractState(shifted(base, "false-premise@0.3+paraphrase"), grounder)
    env.reset(seed=1)
    state = env.get_state()
    first = [env.step(move) for move in MOVES]
    env.set_state(state)
    np.testing.assert_equal([env.step(move) for move in MOVES], first)
    assert b"torch" not in state.data


def test_a_sentence_that_places_the_white_area_is_read(base):
    env = AbstractState(ReplaceInstruction(base, "swapped", others=["put the bowl on the white area on the left"]))
    assert env.reset(seed=0)[0]["instruction"] == "put bowl"


@pytest.mark.integration
def test_the_oracle_goes_through_the_moves_as_they_are_done():
    with closing(registry.make("libero_goal/3", renderer="fast", image_size=32, cameras=["front"], chunk=None)) as base:
        env = AbstractState(base, "oracle")
        obs, info = env.reset(seed=0)
        expert = load_policy("expert")
        expert.bind(base)
        expert.reset(0)
        skills = []
        terminated = truncated = False
        while not (terminated or truncated):
            skills.append(obs["instruction"])
            obs, _, terminated, truncated, info = env.step(expert.act(obs))
    assert info["is_success"] and [skill for skill, _ in groupby(skills)] == ["open drawer", "put bowl"]
