import shutil

import h5py
import numpy as np
import pytest

from tests.support import PUT, PUT_ID, shifted
from vlashift.core.errors import UsageError
from vlashift.experiments.cli import main
from vlashift.experiments.demos import files, playing
from vlashift.experiments.demos.recording import Recorder


def only_file(folder):
    (path,) = files.find_files([folder])
    return path


def drawn_again(source, out, *conditions, **options):
    list(Recorder(out, ["front"], 64, **options).draw_again([source], conditions))
    with h5py.File(only_file(out)) as file:
        return [{key: it[()] for key, it in demo["obs"].items()} for demo in file["data"].values()]


def test_stored_actions_lead_through_the_stored_states_to_success(demos, base):
    stored = files.read(only_file(demos))
    assert len(stored) == 3 and all(it.seed >= playing.FIRST_TRAINING_SEED for it in stored)
    assert any((it.actions != it.expert_actions).any() for it in stored)
    env = shifted(base, "layout")
    env.reset(seed=stored[0].seed)
    for state, action in zip(stored[0].states, stored[0].actions, strict=True):
        np.testing.assert_allclose(base.scene.state(), state, atol=1e-9)
        env.step(action)
    assert base.scene.is_success()


def test_drawn_again_it_shows_what_the_episode_showed(demos, base, tmp_path):
    plain, *_ = drawn_again(demos, tmp_path / "plain", "none")
    obs, _ = shifted(base, "layout").reset(seed=files.read(only_file(demos))[0].seed)
    assert np.abs(plain["agentview_rgb"][0, ::-1] - obs["image"].astype(int)).mean() < 0.5

    other, *_ = drawn_again(demos, tmp_path / "shifted", "color:1+paraphrase")
    assert np.abs(other["agentview_rgb"] - plain["agentview_rgb"].astype(int)).mean() > 10
    assert other["instruction"][0] != plain["instruction"][0]
    np.testing.assert_array_equal(other["ee_states"], plain["ee_states"])

    abstract, *_ = drawn_again(demos, tmp_path / "abstract", "none", abstract="oracle")
    assert (abstract["agentview_rgb"] == 0).mean() > 0.8 and len(set(abstract["instruction"])) == 1


def test_a_file_with_only_liberos_fields_opens(demos, base, tmp_path):
    ours = files.read(only_file(demos))[0]
    furniture = "".join(
        f'<body name="{name}_main" pos="{" ".join(map(str, it[:3]))}" quat="{" ".join(map(str, it[3:]))}"/>'
        for name, it in ours.fixtures.items()
    )
    with h5py.File(tmp_path / "theirs.hdf5", "w") as file:
        file.create_group("data").attrs["bddl_file_name"] = f"libero/libero/bddl_files/{PUT_ID}.bddl"
        file["data/demo_0/states"], file["data/demo_0/actions"] = ours.states, ours.actions
        file["data/demo_0"].attrs["model_file"] = f"<mujoco><worldbody>{furniture}</worldbody></mujoco>"
    (theirs,) = drawn_again(tmp_path / "theirs.hdf5", tmp_path / "a", "none")
    np.testing.assert_array_equal(
        theirs["agentview_rgb"], drawn_again(demos, tmp_path / "b", "none")[0]["agentview_rgb"]
    )


def test_recording_again_keeps_the_file_or_refuses(demos):
    recorder, before = Recorder(demos, cameras=[]), only_file(demos).read_bytes()
    assert "Kept" in next(recorder.record([PUT_ID], ["layout"], 3, 0, 0.5))
    with pytest.raises(UsageError, match="holds other demonstrations"):
        next(recorder.record([PUT_ID], ["layout"], 4, 0, 0.5))
    assert only_file(demos).read_bytes() == before


def test_a_spoilt_or_newer_file_is_named(demos, tmp_path):
    path = shutil.copy(only_file(demos), tmp_path / "copy.hdf5")
    with h5py.File(path, "a") as file:
        file["data"].attrs["format_version"] = 99
    with pytest.raises(UsageError, match="format 99"):
        files.read(path)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(UsageError, match=r"cannot read .*copy\.hdf5"):
        files.read(path)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--from", "nowhere"], "is no .hdf5 file"),
        (["--from", "nowhere", "--shifts", "layout"], "would not be true under layout"),
        (["--tasks", PUT, "--noise", "3"], "from 0 to 1"),
        (["--tasks", "robosuite/Door"], "expert"),
    ],
)
def test_mistakes_are_named(arguments, cause, tmp_path, capsys):
    assert main(["record", *arguments, "--out", str(tmp_path)]) == 2
    assert cause in capsys.readouterr().err
