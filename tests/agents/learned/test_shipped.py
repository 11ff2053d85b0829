import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from tests.support import PUSH, PUT, served
from vlashift import evaluate
from vlashift.agents.loading import load_policy
from vlashift.core.storage import checkpoints


@pytest.mark.parametrize("name", [*checkpoints.SHIPPED, checkpoints.READER])
def test_a_checkpoint_is_small(name):
    assert checkpoints.weights_file(name).stat().st_size < 25e6


@pytest.mark.integration
@pytest.mark.parametrize(
    ("policy", "condition"),
    [
        ("raw", "layout"),
        ("raw-augmented", "layout+camera"),
        ("absvla", "layout+color:1+paraphrase"),
        ("absvla-vlm", "layout+color:1"),
        ("iva-vlm", "layout+false-premise:in-domain"),
    ],
)
def test_it_does_its_tasks_from_pixels(policy, condition):
    run = evaluate(policy, [PUSH, PUT], condition, episodes=2, renderer="fast")
    assert np.mean([record["score"] for record in run.records]) > 0.7 and not run.settings.privileged


@pytest.mark.integration
def test_absvla_does_several_steps_and_other_scenes_under_a_moved_camera():
    run = evaluate("absvla", ["libero_10/2", "libero_object/4"], "layout+camera", episodes=2, renderer="fast")
    assert np.mean([record["score"] for record in run.records]) > 0.6 and not run.settings.privileged


@pytest.mark.parametrize("gap", [0.001, 0.02])
def test_absvla_opens_its_fingers_after_a_missed_grasp(base, gap):
    obs = base.reset(seed=0)[0]
    shut = np.append(obs["state"][:6], [gap / 2, -gap / 2]).astype(np.float32)
    assert (load_policy("absvla").act(obs | {"state": shut})[:, -1] < 0).all()


def test_a_served_policy_answers_in_the_robots_frame(base):
    obs = base.reset(seed=0)[0]
    wanted = load_policy("absvla").act(obs)
    # This robot's x is the policy's y, and its origin is half a metre further back.
    x, y, z = np.add(obs["state"][:3], (0.5, 0, 0))
    turn = (Rotation.from_euler("z", -90, degrees=True) * Rotation.from_rotvec(obs["state"][3:6])).as_rotvec()
    wide = np.pad(obs["image"], ((0, 0), (10, 10), (0, 0)))
    with served("absvla", frame=[-0.5, 0, 0, 0, 0, 90]) as address:
        state = np.array([y, -x, z, *turn, *obs["state"][6:]], np.float32)
        given = load_policy(f"openpi://{address}").act(obs | {"image": wide, "state": state})
    np.testing.assert_allclose(given, wanted[:, [1, 0, 2, 4, 3, 5, 6]] * (1, -1, 1, 1, -1, 1, 1), atol=1e-3)
