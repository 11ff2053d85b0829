"""The environment variables that real machines set."""

import os
import subprocess

import pytest

from tests.support import LIFT, command, run_python
from vlashift import UsageError
from vlashift.envs.mujoco.rendering import egl_devices
from vlashift.envs.mujoco.rendering.contexts import probe_backend
from vlashift.envs.mujoco.rendering.egl_devices import Device, choose_device

needs_osmesa = pytest.mark.skipif(not probe_backend("osmesa"), reason="no OSMesa")
needs_egl = pytest.mark.skipif(not probe_backend("egl"), reason="no EGL")
FRAME = """
import gymnasium as gym, vlashift
env = gym.make("vlashift/Robosuite-v0", renderer={!r}, image_size=32)
assert env.reset(seed=0)[0]["image"].std()
"""


@pytest.fixture(autouse=True)
def no_backend_is_chosen(monkeypatch):
    # A test that rendered in this process has left this behind.
    monkeypatch.delenv("PYOPENGL_PLATFORM", raising=False)


def run_eval_command(folder, **variables):
    arguments = "eval", "--policy", "tests.policies:attentive", "--tasks", LIFT, "--episodes", 1, "--max-steps", 2
    line = command(*arguments, "--image-size", 32, "--out", folder)
    return subprocess.run(line, env=os.environ | variables, capture_output=True, text=True)


@pytest.mark.integration
@needs_osmesa
@pytest.mark.parametrize(("before", "renderer"), [("", "mujoco"), ("", "fast"), ("import mujoco", "mujoco")])
def test_osmesa_and_torchs_compiler_live_together(before, renderer):
    run_python(f"{before}\n{FRAME.format(renderer)}\nimport torch._dynamo", MUJOCO_GL="osmesa")


@pytest.mark.integration
@needs_osmesa
def test_the_command_line_draws_with_osmesa(tmp_path):
    done = run_eval_command(tmp_path, MUJOCO_GL="osmesa")
    assert done.returncode == 0 and "renderer mujoco" in done.stdout


@pytest.mark.integration
@pytest.mark.parametrize("renderer", ["fast", pytest.param("mujoco", marks=needs_egl)])
def test_egl_need_not_number_its_devices_as_cuda_does(renderer):
    run_python(FRAME.format(renderer), MUJOCO_GL="egl", CUDA_VISIBLE_DEVICES="2", MUJOCO_EGL_DEVICE_ID="0")


@pytest.mark.integration
@needs_egl
def test_a_wrong_device_lists_the_right_ones(tmp_path):
    done = run_eval_command(tmp_path, MUJOCO_EGL_DEVICE_ID="99")
    assert done.returncode == 2 and f"choose from 0 ({egl_devices.list_devices()[0]})" in done.stderr


def test_egl_draws_on_the_gpu_that_cuda_was_given():
    devices = [Device(None, False), Device(1, False), Device(0, False), Device(None, True)]
    assert [choose_device(devices, requested) for requested in (None, "", "1")] == ["2", "2", "1"]
    assert choose_device(devices[3:], None) is None
    with pytest.raises(UsageError, match=r"does not see\), 1 \(cuda:1\), 2 \(cuda:0\), 3 \(software\)"):
        choose_device(devices, "cuda:0")
