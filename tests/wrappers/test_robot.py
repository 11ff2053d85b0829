import numpy as np
import pytest

from tests.support import PUT, shifted
from vlashift import registry


@pytest.mark.parametrize(("arm", "joints"), [("ur5e", 6), ("sawyer", 7), ("jaco", 7)])
def test_another_arm_starts_where_the_panda_does_in_the_same_scene(base, arm, joints):
    env = registry.make(PUT, f"robot:{arm}", cameras=[])
    obs = env.reset(seed=2)[0]
    panda = base.reset(seed=2)[0]
    assert obs["joints"].shape == (joints,) and obs in env.observation_space
    np.testing.assert_allclose(obs["state"][:3], panda["state"][:3], atol=0.04)
    np.testing.assert_allclose(obs["state"][3:6], panda["state"][3:6], atol=0.25)
    for name in base.scene.things:
        np.testing.assert_allclose(env.unwrapped.scene.position(name), base.scene.position(name), atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("arm", ["kinova3", "iiwa", "jaco", "sawyer"])
@pytest.mark.parametrize(
    "task", ["libero_spatial/0", "libero_object/0", "libero_10/0", "libero_90/86", "robosuite/Lift"]
)
def test_every_arm_starts_clear_in_every_arena(task, arm):
    env = registry.make(task, f"robot:{arm}", cameras=[])
    obs, info = env.reset(seed=0)
    assert not info["invalid"]
    np.testing.assert_allclose(env.step(np.array([0, 0, 0, 0, 0, 0, -1]))[0]["state"][:3], obs["state"][:3], atol=0.005)


def test_severity_0_keeps_the_panda(base):
    np.testing.assert_equal(shifted(base, "robot:ur5e@0").reset(seed=0)[0], base.reset(seed=0)[0])


def test_a_bent_arm_holds_its_pose(base):
    usual = base.reset(seed=0)[0]["joints"]
    env = shifted(base, "robot-pose")
    bent = env.reset(seed=0)[0]["joints"]
    assert np.linalg.norm(bent - usual) == pytest.approx(0.3, abs=0.02)
    np.testing.assert_allclose(env.step(np.zeros((10, 7)))[0]["joints"], bent, atol=0.02)
