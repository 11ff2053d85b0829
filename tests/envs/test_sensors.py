import gymnasium as gym
import numpy as np
import pytest

from tests.support import LIFT, MOVES, shifted
from vlashift import UsageError, registry

ALL = ["rgb", "depth", "segmentation"]


def to_world(env, obs, prefix, name):
    """The points that an object's pixels show, carried back through depth and the camera's matrices."""
    intrinsics, camera_to_world = env.unwrapped.camera_matrices("wrist" if prefix else "front")
    rows, columns = np.nonzero(obs[f"{prefix}segmentation"] == env.unwrapped.segmentation_names.index(name))
    pixels = np.column_stack([columns, rows, np.ones(len(rows))])
    in_camera = pixels @ np.linalg.inv(intrinsics).T * obs[f"{prefix}depth"][rows, columns, None]
    return in_camera @ camera_to_world[:3, :3].T + camera_to_world[:3, 3]


@pytest.fixture(scope="module", params=["fast", pytest.param("mujoco", marks=pytest.mark.integration)])
def lift(request):
    return registry.make(LIFT, renderer=request.param, image_size=(128, 160), modalities=ALL, chunk=None)


@pytest.mark.parametrize("condition", ["none", "camera@1+layout+noise", "robot-pose@0.2+color"])
def test_an_objects_pixels_lie_on_its_surface(lift, condition):
    env = shifted(lift, condition)
    env.reset(seed=0)
    obs = env.step(MOVES)[0]
    assert obs in env.observation_space
    half_size = lift.model.geom("cube_g0").size
    for prefix in ("", "wrist_"):
        points = to_world(env, obs, prefix, "cube")
        assert len(points) > 20 or prefix
        in_cube = (points - lift.scene.position("cube")) @ lift.scene.rotation("cube")
        np.testing.assert_allclose((np.abs(in_cube) - half_size).max(axis=1), 0, atol=0.003)


def test_the_white_area_has_an_id_and_lies_where_it_was_drawn(lift):
    env = shifted(lift, "region-goal+camera")
    obs, info = env.reset(seed=0)
    points = to_world(env, obs, "", "white_area")
    assert len(points) > 20 and np.median(obs["image"][obs["segmentation"] == 3]) > 180
    assert points.mean(axis=0)[:2] == pytest.approx(info["shifts"]["region-goal"]["centre"], abs=0.01)


def test_blind_hides_depth_and_segmentation_too(lift):
    obs, _ = shifted(lift, "blind").reset(seed=0)
    assert not any(obs[prefix + key].any() for prefix in ("", "wrist_") for key in ("image", "depth", "segmentation"))


def test_any_camera_gives_the_modalities_that_were_asked_for():
    options = {"cameras": ["birdview", "wrist"], "renderer": "fast", "image_size": 16}
    obs, _ = gym.make("vlashift/Robosuite-v0", modalities="Depth", **options).reset(seed=0)
    assert set(obs) == {"birdview_depth", "wrist_depth", "state", "joints", "instruction"}
    assert obs["birdview_depth"].dtype == np.float32
    with pytest.raises(UsageError, match="rgb, depth, segmentation"):
        gym.make("vlashift/Robosuite-v0", modalities=["normals"])
