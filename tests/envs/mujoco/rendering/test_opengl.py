import subprocess
import sys

import numpy as np
import pytest

from tests.support import LIFT, run_python
from vlashift import registry
from vlashift.envs.mujoco.rendering.contexts import find_backend

needs_opengl = pytest.mark.skipif(not find_backend(), reason="no OpenGL")


@needs_opengl
def test_environments_in_one_process_do_not_spoil_each_others_frames():
    first = registry.make(LIFT, renderer="mujoco", image_size=64)
    second = registry.make("robosuite/Door", renderer="mujoco", image_size=64)
    alone = first.reset(seed=0)[0]
    second.reset(seed=0)
    np.testing.assert_equal(first.reset(seed=0)[0], alone)
    second.close()
    np.testing.assert_equal(first.reset(seed=0)[0], alone)


@pytest.mark.integration
@pytest.mark.skipif(not (find_backend() and find_backend().is_software), reason="a GPU's OpenGL cannot fork")
def test_workers_forked_after_a_render_give_valid_frames():
    run_python("""
import gymnasium as gym, vlashift
options = {"renderer": "mujoco", "image_size": 32, "cameras": ["front"]}
alone = gym.make("vlashift/Robosuite-v0", **options)
expected = [alone.reset(seed=seed)[0]["image"] for seed in range(2)]
envs = gym.make_vec("vlashift/Robosuite-v0", 2, "async", {"context": "fork"}, **options)
assert (envs.reset(seed=0)[0]["image"] == expected).all()
envs.close()
""")


@pytest.mark.integration
def test_without_opengl_auto_warns_once_and_mujoco_names_the_fix():
    code = """
import gymnasium as gym, vlashift
for _ in range(2):
    env = gym.make("vlashift/Robosuite-v0", image_size=32)
    env.reset(seed=0)
    print(env.unwrapped.renderer)
try:
    gym.make("vlashift/Robosuite-v0", renderer="mujoco").reset(seed=0)
except vlashift.SimulationError as error:
    print(error)
"""
    done = run_python(code, MUJOCO_GL="disable")
    assert done.stdout.split()[:2] == ["fast", "fast"] and "libosmesa6" in done.stdout
    assert done.stderr.count("no OpenGL, so") == 1


@pytest.mark.integration
@needs_opengl
def test_torchs_compiler_loads_after_opengl():
    code = "from vlashift.envs.mujoco.rendering.contexts import make_context; make_context(8, 8); import torch._dynamo"
    subprocess.run([sys.executable, "-c", code], check=True)
