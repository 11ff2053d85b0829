"""What MuJoCo's renderer leaves undrawn changes no pixel."""

from contextlib import closing

import mujoco
import numpy as np
import pytest

from tests.support import LIFT, PUT
from vlashift import registry
from vlashift.envs.mujoco.rendering.contexts import find_backend
from vlashift.envs.mujoco.rendering.opengl import OpenGLRenderer
from vlashift.experiments.bench.fidelity import TASKS
from vlashift.experiments.bench.shared import reach_and_grasp

pytestmark = pytest.mark.skipif(not (find_backend() and find_backend().is_software), reason="only a CPU's OpenGL culls")

ROOM = """
<mujoco>
  <visual><headlight ambient=".3 .3 .3"/></visual>
  <asset>
    <mesh name="ring" builtin="supertorus" params="20 .3 1 1" scale=".4 .4 .4"/>
    <mesh name="ball" builtin="sphere" params="3" scale=".12 .12 .12"/>
    <material name="mirror" reflectance=".6"/>
  </asset>
  <worldbody>
    <light pos="0 0 3" castshadow="{shadow}"/>
    <camera pos="0 0 1"/>
    <geom type="box" group="1" size=".7 .7 .02" material="mirror"/>
    <geom type="box" group="1" size=".3 .02 .3" pos="0 .3 .3"/>
    <geom type="mesh" group="1" mesh="ring" pos="0 0 .1" euler="90 0 0" rgba="1 1 0 1"/>
    <geom type="mesh" group="1" mesh="ring" pos="0 0 -.4" euler="0 60 0" rgba="0 1 1 1"/>
    <body mocap="true"><geom type="mesh" group="1" mesh="ball" rgba="1 0 0 1"/></body>
    <body mocap="true"><geom type="mesh" group="1" mesh="ball" rgba="0 1 0 .4"/></body>
    <body mocap="true"><geom type="capsule" group="1" size=".05 .2" rgba="0 0 1 1"/></body>
    <body mocap="true"><site size=".1" rgba="1 0 1 .5"/><site size=".3" rgba="1 1 1 0"/></body>
  </worldbody>
</mujoco>"""


@pytest.mark.parametrize(("shadow", "viewpoints"), [("false", 25), ("true", 1)])
def test_from_any_viewpoint_among_moving_things(shadow, viewpoints):
    model = mujoco.MjModel.from_xml_string(ROOM.format(shadow=shadow))
    model.vis.quality.shadowsize = 256
    data = mujoco.MjData(model)
    rng = np.random.default_rng(0)
    with closing(OpenGLRenderer(model, 45, 70)) as culling, closing(OpenGLRenderer(model, 45, 70, False)) as plain:
        for _ in range(viewpoints):
            eye = rng.uniform([-1, -1, 0], 1) * rng.choice([0.4, 1.5])
            model.cam_pos[0] = eye
            mujoco.mju_quatZ2Vec(model.cam_quat[0], eye + rng.normal(0, 0.2, 3))
            for _ in range(4):
                data.mocap_pos[rng.integers(model.nmocap)] = rng.uniform([-0.6, -0.6, 0], 0.6)
                model.geom_rgba[rng.integers(model.ngeom), :3] = rng.random(3)
                mujoco.mj_forward(model, data)
                np.testing.assert_equal(culling.render_with_labels(data, 0), plain.render_with_labels(data, 0))


@pytest.mark.parametrize(
    ("task", "shifts"),
    [
        pytest.param(PUT, "camera@1+region-goal+background:texture+light", marks=pytest.mark.integration),
        pytest.param(LIFT, "none", marks=pytest.mark.integration),
        *(pytest.param(task, "camera@1", marks=pytest.mark.slow) for task in TASKS),
    ],
)
def test_over_a_reach_and_a_reset(task, shifts):
    with closing(registry.make(task, shifts, renderer="mujoco", image_size=128, chunk=None)) as env:
        base = env.unwrapped

        def check(obs):
            cameras = base.scene.cameras
            for camera, key in base.image_keys.items():
                np.testing.assert_array_equal(
                    obs[key], plain.render_image(cameras.render_data, cameras.camera_id(camera))
                )

        for seed, steps in ((0, 4), (1, 1)):
            obs, _ = env.reset(seed=seed)
            with closing(OpenGLRenderer(base.model, 128, 128, culls=False)) as plain:
                check(obs)
                for action in reach_and_grasp(base, steps, seed):
                    check(env.step([action] * 4)[0])
