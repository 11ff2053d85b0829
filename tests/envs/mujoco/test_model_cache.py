import copy
import gc
import os
import pickle
from pathlib import Path

import gymnasium as gym
import mujoco
import numpy as np
import pytest

from vlashift.envs.mujoco.model_cache import load_compiled_model
from vlashift.envs.mujoco.model_image import array_words, release_unedited_pages, view_struct

XML = """
<mujoco>
  <asset><texture name="noise" type="2d" builtin="checker" width="1024" height="1024"/>{}</asset>
  <worldbody><body pos="0 0 1"><freejoint/><geom size="0.1"/></body></worldbody>
</mujoco>
"""
TETRAHEDRON = "v 0 0 0\nv {0} 0 0\nv 0 {0} 0\nv 0 0 {0}\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache, with an empty working folder beside it."""
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("VLASHIFT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def load(assets=""):
    return load_compiled_model(XML.format(assets))


def as_bytes(model):
    buffer = np.empty(mujoco.mj_sizeModel(model), np.uint8)
    mujoco.mj_saveModel(model, None, buffer)
    return buffer.tobytes()


def mapped_files(cache):
    return Path("/proc/self/maps").read_text().count(str(cache))


def resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6


def test_a_cached_model_is_the_compiled_one_and_copies_like_it(cache):
    compiled = mujoco.MjSpec.from_string(XML.format("")).compile()
    for model in (load(), load(), copy.deepcopy(load()), pickle.loads(pickle.dumps(load()))):
        assert as_bytes(model) == as_bytes(compiled)


def test_the_structs_words_are_where_mujoco_has_them(base):
    struct = view_struct(base.model)
    arrays = {name: getattr(base.model, name) for name in array_words()}
    # MuJoCo hands out text as a copy, and an empty array with no address.
    viewed = {name: array for name, array in arrays.items() if isinstance(array, np.ndarray) and array.size}
    assert len(viewed) > 200 and all(struct[array_words()[name]] == array.ctypes.data for name, array in viewed.items())
    assert struct.view(np.uint64)[-1] == base.model.signature


def test_models_share_what_they_only_read_and_keep_their_own_edits(cache):
    original = load().tex_data.copy()
    before = resident_megabytes()
    models = [load() for _ in range(10)]
    for number, model in enumerate(models):
        model.tex_data[number * 100_000] = 7
        assert model.tex_data.max() == original.max()
        release_unedited_pages(model)
    assert resident_megabytes() - before < 3 * original.nbytes / 1e6
    for number, model in enumerate(models):
        assert np.flatnonzero(model.tex_data != original).tolist() == [number * 100_000]


def test_memory_lasts_as_long_as_any_view_of_it_and_no_longer(cache):
    view = load().tex_data[-100:]
    expected = view.copy()
    for _ in range(5):
        gc.collect(0)
        load()
    assert np.array_equal(view, expected) and mapped_files(cache) == 2


def test_a_mesh_that_changes_behind_its_path_is_compiled_again(cache, tmp_path):
    mesh = tmp_path / "mesh.obj"
    sizes = []
    for side in (1, 10):
        mesh.write_text(TETRAHEDRON.format(side))
        sizes.append(np.abs(load(f'<mesh file="{mesh}"/>').mesh_vert).max())
    assert sizes[1] == pytest.approx(10 * sizes[0], rel=0.3)


def truncate(content):
    return content[: len(content) // 2]


def flip_struct(content):
    return bytes(255 - byte for byte in content[:3000]) + content[3000:]


def flip_arrays(content):
    return content[:-999_999] + (255 - np.frombuffer(content[-999_999:], np.uint8)).tobytes()


def damage_model(cache, damage):
    (path,) = cache.glob("models/*.mjb")
    path.write_bytes(damage(path.read_bytes()))
    return path


@pytest.mark.parametrize("damage", [truncate, flip_struct, flip_arrays])
@pytest.mark.parametrize("keeps_checksum", [True, False])
def test_a_damaged_model_is_rebuilt(cache, damage, keeps_checksum):
    expected = as_bytes(load())
    path = damage_model(cache, damage)
    if not keeps_checksum:
        Path(f"{path}.crc32").unlink()
    assert as_bytes(load()) == expected


@pytest.mark.integration
@pytest.mark.parametrize("damage", [truncate, flip_arrays])
def test_an_env_comes_through_a_damaged_model_and_leaves_no_log(cache, damage):
    def play():
        with gym.make("vlashift:vlashift/Robosuite-v0", task="robosuite/Lift", cameras=[]) as env:
            env.reset(seed=0)
            return env.step(np.full(7, 0.5))[0]["state"].tolist(), hash(as_bytes(env.unwrapped.model))

    expected = play()
    damage_model(cache, damage)
    assert play() == expected
    assert not list(Path().iterdir())


def test_a_model_that_cannot_be_stored_is_done_without(cache):
    expected = as_bytes(load())
    (path,) = cache.glob("models/*.mjb")
    path.unlink()
    # Nothing can replace a folder that has a file in it.
    (path / "blocked").mkdir(parents=True)
    assert as_bytes(load()) == expected


@pytest.mark.filterwarnings("ignore:cannot write to the cache")
def test_a_cache_that_cannot_be_written_is_done_without(cache, monkeypatch):
    monkeypatch.setenv("VLASHIFT_TEMPORARY_CACHE", "")
    cache.write_text("a file is in the way")
    assert load().nq == 7
