import io
import pickle
import shutil
from zipfile import ZipFile

import gymnasium as gym
import numpy as np
import pytest

from tests.support import PUT_ID
from vlashift import UsageError
from vlashift.envs import libero
from vlashift.envs.libero import stock

STATES = libero.load_start_states(PUT_ID)[:3]


def as_torch(content, protocol=2):
    file = io.BytesIO()
    with ZipFile(file, "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps(content, protocol))
    return file.getvalue()


def as_npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def load_with(folder, name, content):
    for relative, data in (("bddl_files/suite/task.bddl", stock.bddl_file(PUT_ID).read_bytes()), (name, content)):
        (folder / relative).parent.mkdir(parents=True, exist_ok=True)
        (folder / relative).write_bytes(data)
    return gym.make("vlashift/Libero-v0", task=folder / "bddl_files/suite/task.bddl").unwrapped.task


@pytest.mark.parametrize(
    ("name", "content", "count"),
    [
        ("bddl_files/suite/task.npy", as_npy(STATES), 3),
        ("bddl_files/suite/task.npy", as_npy(STATES[0]), 1),
        ("bddl_files/suite/task.init", as_torch(list(STATES)), 3),
        ("bddl_files/suite/task.init", pickle.dumps(np.array(STATES), 5), 3),
        ("init_files/suite/task.pruned_init", as_torch(np.asfortranarray(STATES), 4), 3),
        ("init_files/libero_newobj/suite/task.pruned_init", as_torch(STATES[0].astype(">f8")), 1),
        ("init_files/other/task.pruned_init", as_torch(STATES), 0),
    ],
    ids=range(7),
)
def test_start_states_are_found_and_read(name, content, count, tmp_path):
    task = load_with(tmp_path, name, content)
    assert task.start_states == count
    np.testing.assert_array_equal(task.stored_states, STATES[:count])


@pytest.mark.parametrize(
    ("suffix", "content", "cause"),
    [
        ("npy", as_npy(STATES[:, :-2]), r"\(3, 77\).* 79 numbers"),
        ("npy", as_npy(STATES[:0]), "one row or more"),
        ("npy", as_npy(STATES * [[1], [np.nan], [1]]), "state 1 holds NaN"),
        ("npy", as_npy(STATES.astype(str)), "cannot read"),
        ("npy", as_npy(STATES.astype(object)), "cannot read"),
        ("npy", as_npy(STATES)[:200], "cannot read"),
        ("init", b"", "cannot read"),
        ("init", as_torch(STATES)[:500], "cannot read"),
        ("init", as_torch({"states": STATES}), "other than NumPy"),
        ("init", as_torch(STATES.astype(object)), "other than floats"),
        ("init", as_torch([np.zeros(10**4)] * 10**3), "limit"),
    ],
    ids=range(11),
)
def test_bad_start_states_are_named(suffix, content, cause, tmp_path):
    with pytest.raises(UsageError, match=cause) as error:
        load_with(tmp_path, f"bddl_files/suite/task.{suffix}", content)
    assert f"task.{suffix}" in str(error.value)


def test_a_pickle_runs_no_code(tmp_path):
    class Copier:
        def __reduce__(self):
            return shutil.copy, (__file__, str(tmp_path / "ran"))

    with pytest.raises(UsageError, match=r"asks for shutil\.copy"):
        load_with(tmp_path, "bddl_files/suite/task.init", as_torch(Copier()))
    assert not (tmp_path / "ran").exists()
