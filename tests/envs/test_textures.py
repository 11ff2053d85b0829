import subprocess
from contextlib import closing

import numpy as np
import pytest

from tests.support import LIFT, small_run
from vlashift import UsageError, registry
from vlashift.envs.mujoco.rendering.contexts import find_backend
from vlashift.experiments.report.replay import Replayer
from vlashift.experiments.results.comparison import compare
from vlashift.experiments.rollout.records import job_of

needs_opengl = pytest.mark.skipif(not find_backend(), reason="no OpenGL")

OLDER_MUJOCO = """
import mujoco, numpy as np
model = mujoco.MjModel.from_xml_path("scene.xml")
stored = np.load("scene.npz")
data = mujoco.MjData(model)
options = mujoco.MjvOption()
model.site_rgba[:] = stored["site_rgba"]
data.qpos[:] = stored["qpos"]
options.geomgroup[0] = 0
mujoco.mj_forward(model, data)
with mujoco.Renderer(model, 128, 128) as renderer:
    renderer.update_scene(data, "agentview", options)
    np.save("frame.npy", renderer.render())
"""


@pytest.mark.parametrize("renderer", ["fast", pytest.param("mujoco", marks=needs_opengl)])
@pytest.mark.parametrize(("options", "mean"), [({}, 139), ({"textures": "stock"}, 103)])
def test_the_floor_has_the_published_brightness_by_default(renderer, options, mean):
    with closing(registry.make("libero_object/0", cameras=["front"], renderer=renderer, **options)) as env:
        assert env.reset(seed=0)[0]["image"].mean() == pytest.approx(mean, abs=2)


@pytest.mark.integration
@needs_opengl
def test_the_published_look_is_an_older_mujocos(python_with, tmp_path, monkeypatch):
    with closing(registry.make("libero_object/0", cameras=["front"], renderer="mujoco", image_size=128)) as env:
        ours = env.reset(seed=0)[0]["image"]
        (tmp_path / "scene.xml").write_text(env.scene.simulator.stock.model.get_xml())
        np.savez(tmp_path / "scene.npz", qpos=env.scene.simulator.observed_qpos, site_rgba=env.model.site_rgba)
    monkeypatch.setenv("MUJOCO_GL", find_backend().name)
    subprocess.run([python_with("mujoco==3.2.7"), "-c", OLDER_MUJOCO], cwd=tmp_path, check=True)
    assert np.abs(np.load(tmp_path / "frame.npy") - ours.astype(int)).mean() < 0.01


def first_frame(run):
    return Replayer(run).moments(job_of(run.records[0]))[0].image


def test_a_run_records_its_textures_and_keeps_to_them(tmp_path):
    published = small_run("idle")
    stock = small_run("idle", textures="stock", out=tmp_path)
    assert [run.records[0]["textures"] for run in (published, stock)] == ["published", "stock"]
    assert "textures stock" in str(stock)
    assert first_frame(published).mean() > first_frame(stock).mean() + 1

    assert small_run("idle", episodes=3, out=tmp_path).records[-1]["textures"] == "stock"
    with pytest.raises(UsageError, match="textures: 'stock' against 'published'"):
        small_run("idle", episodes=3, textures="published", out=tmp_path)
    with pytest.raises(UsageError, match="textures"):
        compare(published, stock)
    with pytest.raises(UsageError, match="choose from published, stock"):
        registry.make(LIFT, textures="old")
