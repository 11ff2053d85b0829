"""The residual that sees."""

import numpy as np
import pytest

import vlashift
from tests.support import PUT, served, shifted, small_run, timeless
from vlashift import UsageError, registry
from vlashift.agents.presets import PRESETS, Preset
from vlashift.agents.refined.sight import SCALES, Sight


@pytest.fixture(scope="module")
def base():
    with registry.make(PUT, renderer="fast", cameras=["front"]) as env:
        yield env


@pytest.mark.parametrize("preset", [None, "openpi"])
@pytest.mark.parametrize("seed", [0, 1])
def test_it_sees_the_way_to_the_object_and_the_target_under_a_moved_camera(base, preset, seed):
    obs, _ = shifted(base, "layout+camera").reset(seed=seed)
    sight = Sight("learned", is_mirrored=bool(preset))
    first_move, second_move = sight.look(PRESETS.get(preset, Preset()).convert_observation(obs)).reshape(2, 2, -1)
    truth = [base.scene.box(name).centre - obs["state"][:3] for name in ("akita_black_bowl_1", "plate_1")]
    np.testing.assert_allclose(SCALES[1] * np.arctanh(first_move[:, 3:6]), truth, atol=0.05)
    assert first_move[:, -1].all() and not second_move.any()


@pytest.mark.integration
def test_it_trains_on_a_server_loads_again_and_is_no_blind_ones_resume(tmp_path):
    small = {"method": "ppo", "steps": 1, "validation": 1, "episodes": 1, "max_steps": 26, "renderer": "fast"}
    small |= {"unshifted": 0, "out": tmp_path}
    with served("raw") as address:
        result = vlashift.refine(f"openpi://{address}", PUT, grounder="learned", **small)
        assert timeless(result.refined) != timeless(result.base)
        assert timeless(small_run(str(tmp_path), PUT, episodes=1, max_steps=26, image_size=None)) == timeless(
            result.refined
        )
        off = small_run(f"{tmp_path}?adapter=off", PUT, episodes=1, max_steps=26, image_size=None)
        assert timeless(off) == timeless(result.base) and off.settings.image_size < result.refined.settings.image_size
        with pytest.raises(UsageError, match="grounder: 'learned' against None"):
            vlashift.refine(f"openpi://{address}", PUT, **small)
