"""What fast renderers share within a process, and what they keep apart."""

import copy
import gc
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import mujoco
import numpy as np
import pytest

from vlashift.envs.mujoco.rendering import make_renderer

TEXTURE_BYTES = 4 * 512 * 512


def build(colour="1 0 0", extra=""):
    model = mujoco.MjModel.from_xml_string(f"""
        <mujoco>
          <asset>
            <texture name="checks" type="2d" builtin="checker" width="512" height="512" rgb1="{colour}"/>
            <material name="checks" texture="checks"/>
            <mesh name="wedge" vertex="0 0 0  .3 0 0  0 .3 0  0 0 .3"/>
          </asset>
          <worldbody>
            <camera pos="0 0 1"/>{extra}
            <geom type="plane" group="1" size=".3 .3 .1" material="checks"/>
            <body><freejoint/><geom type="mesh" mesh="wedge" group="1"/></body>
          </worldbody>
        </mujoco>""")
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    return model, data


@pytest.fixture
def allocated():
    """A function that gives the bytes that have been allocated since the test began, and not freed."""
    model, data = build("0 0 0")
    make_renderer("fast", model, 32, 32).render_image(data, 0)
    tracemalloc.start()
    yield lambda: tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()


def test_a_texture_is_held_once_and_copied_only_while_it_is_rewritten(allocated):
    model, data = build()
    other_model, other_data = build(extra='<geom size=".01" group="1" pos="0 0 -1"/>')
    first = make_renderer("fast", model, 32, 32)
    second = make_renderer("fast", other_model, 32, 32)
    image = first.render_image(data, 0)
    alone = allocated()
    assert alone > TEXTURE_BYTES
    np.testing.assert_array_equal(second.render_image(other_data, 0), image)
    assert allocated() - alone < TEXTURE_BYTES / 2

    for is_rewritten in (True, False):
        other_model.tex_data[:] = 255 - other_model.tex_data
        second.reload_texture(0)
        assert (second.render_image(other_data, 0) != image).any() == is_rewritten
        assert (allocated() - alone > TEXTURE_BYTES) == is_rewritten
        np.testing.assert_array_equal(make_renderer("fast", model, 32, 32).render_image(data, 0), image)

    first.close()
    second.close()
    assert allocated() < TEXTURE_BYTES


def test_a_copy_outlives_the_original():
    model, data = build("0 1 0")
    original = make_renderer("fast", model, 32, 32)
    image = original.render_image(data, 0)
    copied = copy.deepcopy(original)
    del original
    gc.collect()
    np.testing.assert_array_equal(copied.render_image(data, 0), image)


def test_renderers_that_change_threads_do_not_disturb_each_other():
    scenes = [(*build(f"{index / 4} 0 1"), 61 + 50 * index) for index in range(4)]
    renderers = [make_renderer("fast", model, side, side) for model, _, side in scenes]

    def draw(index):
        return renderers[index].render_with_labels(scenes[index][1], 0)

    with ThreadPoolExecutor(3) as pool:
        for step in range(12):
            for model, data, _ in scenes:
                data.qpos[0] = -0.03 * step
                mujoco.mj_kinematics(model, data)
            frames = list(pool.map(draw, range(len(scenes))))
            for frame, (model, data, side) in zip(frames, scenes, strict=True):
                np.testing.assert_equal(frame, make_renderer("fast", model, side, side).render_with_labels(data, 0))


@pytest.mark.parametrize("damage", [lambda old: b"", lambda old: old[:-99], lambda old: old[:200] + b"?" + old[201:]])
def test_a_damaged_mesh_in_the_cache_is_built_again(damage, tmp_path, monkeypatch):
    monkeypatch.setenv("VLASHIFT_CACHE", str(tmp_path))
    model, data = build()
    # No other test holds this mesh.
    model.mesh_vert[:] *= 1.25
    image = make_renderer("fast", model, 32, 32).render_image(data, 0)
    gc.collect()
    (path,) = tmp_path.glob("meshes-*/*.npz")
    size = path.stat().st_size
    damaged = damage(path.read_bytes())
    path.write_bytes(damaged)
    np.testing.assert_array_equal(make_renderer("fast", model, 32, 32).render_image(data, 0), image)
    assert path.read_bytes() != damaged and path.stat().st_size == size
