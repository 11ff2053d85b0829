"""Geom ids and depth, from both renderers."""

from contextlib import closing

import mujoco
import numpy as np
import pytest

from tests.support import MOVES, PUT
from vlashift import registry
from vlashift.envs.mujoco.rendering import make_renderer
from vlashift.envs.mujoco.rendering.contexts import find_backend
from vlashift.experiments.bench.surface_error import surface_error

needs_opengl = pytest.mark.skipif(not find_backend(), reason="no OpenGL")
both_renderers = pytest.mark.parametrize("renderer", ["fast", pytest.param("mujoco", marks=needs_opengl)])


def render_world(renderer, world, height, width):
    model = mujoco.MjModel.from_xml_string(f"<mujoco><worldbody>{world}</worldbody></mujoco>")
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    with closing(make_renderer(renderer, model, height, width)) as drawing:
        image, ids, depth = drawing.render_with_labels(data, 0)
        np.testing.assert_array_equal(image, drawing.render_image(data, 0))
        np.testing.assert_equal((ids, depth), drawing.render_labels(data, 0))
    assert (ids.dtype, depth.dtype) == (np.int32, np.float32)
    return image, ids, depth


@both_renderers
def test_ids_are_exact_beyond_a_byte(renderer):
    places = [(x, y) for y in np.linspace(0.9, -0.9, 18) for x in np.linspace(-0.9, 0.9, 18)]
    geoms = "".join(f'<geom type="box" group="1" size=".03 .03 .001" pos="{x} {y} 0"/>' for x, y in places)
    _, ids, depth = render_world(renderer, f'<camera pos="0 0 1.001" fovy="90"/>{geoms}', 200, 200)
    for geom, (x, y) in enumerate(places):
        row = int(100 - 100 * y)
        column = int(100 + 100 * x)
        assert set(ids[row - 5 : row + 6, column - 5 : column + 6].ravel()) == {-1, geom}
        assert depth[row, column] == pytest.approx(1, abs=1e-3)


@both_renderers
@pytest.mark.parametrize("alpha", [0.3, 1])
def test_sites_show_in_the_image_alone(renderer, alpha):
    world = '<camera pos="0 0 1"/><geom type="box" group="1" size=".2 .2 .1"/>'
    site = f'<site size=".1" pos=".1 0 .5" rgba="1 0 0 {alpha}"/>'
    plain_image, *plain_labels = render_world(renderer, world, 32, 32)
    image, *labels = render_world(renderer, world + site, 32, 32)
    assert (image != plain_image).any()
    np.testing.assert_array_equal(labels[0], plain_labels[0])
    np.testing.assert_allclose(labels[1][labels[0] == 0], 0.9, atol=1e-4)


@both_renderers
def test_depth_is_taken_at_pixel_centres_at_a_grazing_angle(renderer):
    world = '<camera pos="0 0 .1" xyaxes="1 0 0 0 0 1" fovy="90"/><geom type="plane" group="1" size="9 9 1"/>'
    _, ids, depth = render_world(renderer, world, 38, 51)
    assert (ids[:19] == -1).all() and (ids[19:] == 0).all()
    slopes = (np.arange(19)[:, None] + 0.5) / 19
    np.testing.assert_allclose(depth[19:] * slopes, 0.1, atol=2e-4)


@pytest.mark.integration
@both_renderers
@pytest.mark.parametrize(("shifts", "side"), [("none", 48), ("camera@1+region-goal", 128)])
def test_every_pixel_lies_within_5_mm_of_its_geom(renderer, shifts, side):
    with closing(registry.make(PUT, shifts, renderer=renderer, image_size=side, chunk=None)) as env:
        env.reset(seed=1)
        env.step(MOVES)
        cameras = env.unwrapped.scene.cameras
        for camera in ("front", "wrist"):
            _, ids, depth = cameras.image_with_labels(camera)
            assert len(np.unique(ids)) > 5
            assert surface_error(env.unwrapped.model, cameras, camera, ids, depth) < 0.005
        some_ids = np.where(np.arange(ids.size).reshape(ids.shape) % 99, -1, ids)
        assert surface_error(env.unwrapped.model, cameras, "wrist", some_ids, depth - 0.01) > 0.005


@both_renderers
def test_a_camera_may_see_nothing(renderer):
    image, ids, depth = render_world(renderer, '<camera pos="0 0 1"/><geom size=".1" group="0"/>', 9, 8)
    assert image.shape == (9, 8, 3) and not image.any() and (ids == -1).all() and (depth > 1).all()
