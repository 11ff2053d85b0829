from itertools import combinations

import numpy as np
import pytest

from tests.support import PUSH, shifted
from vlashift import registry
from vlashift.experiments.bench.shared import record_expert_actions
from vlashift.language.references import Arrangement, resolve_reference


@pytest.mark.parametrize("severity", [0.1, 0.5, 1])
def test_objects_are_apart_at_rest_upright_and_in_reach(base, severity):
    env = shifted(base, f"layout@{severity}")
    scene = base.scene
    loose = [name for name, scene_object in scene.task.things.items() if scene_object.movable]
    for seed in range(10):
        assert not env.reset(seed=seed)[1]["invalid"]
        assert not any(scene.touching(*pair) for pair in combinations([*scene.things, "hand"], 2))
        assert all(scene.rotation(name)[2, 2] > 0.99 for name in ("plate_1", "wine_bottle_1"))
        assert all(scene.workspace.distance(scene.box(name).centre) < 0.02 for name in loose)
        assert all(scene.masks()[name].sum() > 20 for name in ("plate_1", "akita_black_bowl_1"))


def test_a_spatial_phrase_still_picks_the_same_bowl():
    env = registry.make("libero_spatial/0", "layout", cameras=[])
    places = []
    for seed in range(8):
        env.reset(seed=seed)
        scene = env.unwrapped.scene
        bowl = scene.position("akita_black_bowl_1")
        plate = scene.position("plate_1")
        ramekin = scene.position("glazed_rim_porcelain_ramekin_1")
        assert resolve_reference("the bowl between the plate and the ramekin", Arrangement.of(scene)) == [
            "akita_black_bowl_1"
        ]
        assert (plate - bowl) @ (ramekin - bowl) < 0
        places.append(bowl)
    assert np.ptp(places, axis=0).max() > 0.1


def test_a_goal_area_moves_with_its_landmark():
    base = registry.make(PUSH, cameras=[])

    def places(condition, seed):
        shifted(base, condition).reset(seed=seed)
        return np.array([base.scene.position(name) for name in ("flat_stove_1", base.task.goals[0].target)])

    moves = np.array([places("layout", seed) - places("none", seed) for seed in range(4)])
    assert moves[:, 0] == pytest.approx(moves[:, 1]) and np.abs(moves).max() > 0.05


@pytest.mark.integration
def test_blind_replay_fails(base):
    actions, _ = record_expert_actions(base, 0)
    env = shifted(base, "layout")
    successes = []
    for seed in range(1, 15):
        env.reset(seed=seed)
        successes.append(env.step(actions)[4]["is_success"])
    assert np.mean(successes) < 0.15
