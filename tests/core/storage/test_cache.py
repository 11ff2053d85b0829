"""The cache only saves time: whatever is wrong with it, a program gets its result."""

import errno
import os

import pytest

from tests.support import run_python
from vlashift.core.storage.cache import atomic_write, cache_folder, load_or_build, remove_scratch_files

STEP = """
import gymnasium as gym, vlashift
env = gym.make("vlashift/Robosuite-v0", cameras=[])
env.reset(seed=0)
print(env.step([0.5] * 7)[0]["state"].tolist())
"""
KERNEL = """
import sys, vlashift.envs, numba
sys.path.insert(0, {folder!r})
import kernel
print(kernel.double(21), sum(kernel.double.stats.cache_hits.values()))
"""


def fill_the_disk(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def flip_a_byte(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@pytest.mark.parametrize("damage", [lambda content: b"", lambda content: content[:-1], flip_a_byte])
def test_a_damaged_entry_is_built_again_once(tmp_path, damage):
    path = tmp_path / "entry.bin"
    builds = []

    def build():
        builds.append(1)
        return b"the entry"

    def entry():
        return load_or_build(path, type(path).read_bytes, build, lambda content, file: file.write_bytes(content))

    assert entry() == entry() == b"the entry" and len(builds) == 1
    path.write_bytes(damage(path.read_bytes()))
    assert entry() == entry() == b"the entry" and len(builds) == 2


def test_an_entry_that_cannot_be_stored_is_done_without(tmp_path):
    assert load_or_build(tmp_path / "entry.bin", fill_the_disk, lambda: 7, fill_the_disk) == 7
    assert not list(tmp_path.glob("*.bin"))


def test_a_temporary_folder_stands_in_for_a_cache_that_cannot_be_made(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("VLASHIFT_CACHE", str(tmp_path / "file/cache"))
    monkeypatch.setenv("VLASHIFT_TEMPORARY_CACHE", "")
    with pytest.warns(UserWarning, match="set VLASHIFT_CACHE") as warned:
        assert cache_folder("a").is_dir() and cache_folder("b").parent == cache_folder("a").parent
    assert len(warned) == 1


def test_a_failed_write_names_its_file_and_keeps_the_old_one(tmp_path):
    path = tmp_path / "result.json"
    path.write_text("old")
    with pytest.raises(OSError, match=r"result\.json"), atomic_write(path) as scratch:
        scratch.write_text("half")
        fill_the_disk()
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_only_a_files_own_scratch_files_are_removed(tmp_path):
    with atomic_write(tmp_path / "a") as of_a, atomic_write(tmp_path / "b") as of_b:
        of_a.touch()
        of_b.touch()
        remove_scratch_files(tmp_path / "a")
        assert list(tmp_path.iterdir()) == [of_b]
        of_a.touch()


@pytest.mark.integration
def test_an_environment_works_where_the_cache_cannot_be_made(tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "tmp").mkdir()
    done = run_python(STEP, VLASHIFT_CACHE=str(tmp_path / "file/cache"), TMPDIR=str(tmp_path / "tmp"))
    assert done.stdout == run_python(STEP).stdout and "VLASHIFT_CACHE" in done.stderr
    assert not list((tmp_path / "tmp").glob("vlashift*"))


@pytest.mark.integration
def test_damaged_compiled_code_is_compiled_again(tmp_path):
    (tmp_path / "kernel.py").write_text("import numba\n@numba.njit(cache=True)\ndef double(x):\n    return 2 * x\n")

    def run(prefix=""):
        return run_python(prefix + KERNEL.format(folder=str(tmp_path)), NUMBA_CACHE_DIR=str(tmp_path)).stdout.split()

    assert run("import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))") == ["42", "0"]
    assert run() == ["42", "0"]
    for pattern, damage in (("*.nbi", lambda content: content[:20]), ("*.nbc", flip_a_byte)):
        (path,) = tmp_path.rglob(pattern)
        path.write_bytes(damage(path.read_bytes()))
        assert run() == ["42", "0"]
    assert run() == ["42", "1"]
