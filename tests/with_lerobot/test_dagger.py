import numpy as np
import pytest

import vlashift
from tests.support import PUT, PUT_ID, run_python, small_run, timeless
from vlashift.cli import main
from vlashift.experiments.refinement import dagger

SMALL = {"steps": 1, "validation": 1, "episodes": 1, "max_steps": 8, "renderer": "fast", "unshifted": 0}


def run_of(policy):
    return small_run(str(policy), PUT, episodes=1, max_steps=8, image_size=None, seed=0)


# SmolVLA's weights are in bfloat16, to which the merged ones are rounded.
@pytest.mark.parametrize(("name", "tolerance"), [("act", 1e-3), pytest.param("smolvla", 0.02, marks=pytest.mark.slow)])
def test_a_corrected_policy_is_exported_as_a_plain_checkpoint(name, tolerance, request, tmp_path, monkeypatch):
    monkeypatch.setattr(dagger.Dagger, "groups", 4)
    base = f"lerobot:{request.getfixturevalue(name)}"
    result = vlashift.refine(base, PUT, method="dagger", out=tmp_path / "adapter", **SMALL)
    job = (PUT_ID, "none", 0)
    assert np.abs(result.refined.actions(job) - result.base.actions(job)).max() > 2 * tolerance
    assert timeless(run_of(f"{result.folder}?adapter=off")) == timeless(result.base)

    exported = tmp_path / "exported"
    assert main(["export", str(result.folder), "--out", str(exported)]) == 0
    first_actions = run_of(f"lerobot:{exported}").actions(job)[:4]
    np.testing.assert_allclose(first_actions, result.refined.actions(job)[:4], atol=tolerance)
    if name == "act":
        code = (
            "import sys; sys.modules['vlashift'] = None; from lerobot.policies.act.modeling_act import ACTPolicy; "
            f"print(ACTPolicy.from_pretrained('{exported}', strict=True).name)"
        )
        assert run_python(code).stdout.split()[-1] == "act"
