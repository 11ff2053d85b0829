import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import LIFT, PHYSICAL, PUT, VISUAL, run_python, shifted
from vlashift import registry
from vlashift.envs.mujoco.rendering import make_renderer
from vlashift.envs.mujoco.rendering.contexts import find_backend
from vlashift.experiments.bench.fidelity import compare_renderers

needs_opengl = pytest.mark.skipif(not find_backend(), reason="no OpenGL")
ON_THE_MODEL = [shift for shift in VISUAL + PHYSICAL if shift not in ("background:warm", "noise", "blind")]
RESETS = st.tuples(st.sampled_from(["none", *ON_THE_MODEL]), st.integers(0, 3))
STEPS = st.lists(st.sampled_from([-1.0, 0.0, 1.0]), min_size=7, max_size=7)


@settings(max_examples=12)
@given(RESETS, st.lists(RESETS | STEPS, min_size=4, max_size=8))
def test_a_partly_redrawn_frame_equals_a_fresh_one(base, first, events):
    for event in [first, *events]:
        if len(event) == 2:
            shift, seed = event
            obs = shifted(base, shift).reset(seed=seed)[0]
        else:
            obs = base.step([event] * 2)[0]
        base.scene.cameras.image_with_labels("front")
    cameras = base.scene.cameras
    fresh = make_renderer("fast", base.model, 64, 64)
    for camera, key in base.image_keys.items():
        expected = fresh.render_with_labels(cameras.render_data, cameras.camera_id(camera))
        np.testing.assert_array_equal(obs[key], expected[0])
        np.testing.assert_equal(cameras.image_with_labels(camera), expected)


@needs_opengl
@pytest.mark.parametrize(
    ("task", "shifts"), [(PUT, "region-goal+background:texture+color+light+camera"), (LIFT, "none")]
)
def test_frames_masks_and_depth_are_mujocos(task, shifts):
    for match in compare_renderers(task, 1, shifts):
        assert match.psnr > 28 and match.lowest_iou > 0.98 and match.depth_error < 0.001
        assert match.surface_error < 0.005


def test_any_camera_and_size_and_a_projected_centre_falls_in_its_mask():
    env = registry.make(PUT, renderer="fast", cameras=["front", "frontview"], image_size=(150, 203))
    obs, _ = env.reset(seed=0)
    assert obs["image"].shape == obs["frontview_image"].shape == (150, 203, 3)
    places = {}
    for name in ("plate_1", "cream_cheese_1", "wooden_cabinet_1"):
        places[name] = env.scene.project(env.scene.box(name).centre).astype(int)
        column, row = places[name]
        assert env.scene.masks()[name][row, column]
    # LIBERO's own instructions call -y the left, and the cabinet stands there.
    assert env.scene.position("wooden_cabinet_1")[1] < 0 and places["wooden_cabinet_1"][0] < places["plate_1"][0]


def test_it_loads_no_opengl_library():
    run_python("""
import gymnasium as gym, psutil, vlashift
assert gym.make("vlashift/Libero-v0", renderer="fast", image_size=32).reset(seed=0)[0]["image"].std() > 10
loaded = [mapping.path for mapping in psutil.Process().memory_maps()]
assert not [path for path in loaded if any(name in path for name in ("libGL", "libEGL", "OSMesa"))], loaded
""")
