"""`record` keeps a finished file only if it is the one that is asked for, and survives what stops it."""

import json
import signal
from functools import partial
from pathlib import Path

import h5py
import pytest

from tests.experiments import faults
from tests.experiments.faults import refusal
from vlashift.cli import main

pytestmark = pytest.mark.integration
REDRAW = "record --from demos --image-size 8 --out out"
WRITTEN = Path("out/robosuite/Lift_demo.hdf5")


@pytest.fixture(autouse=True)
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return faults.copy_demonstration(Path("demos/Lift_demo.hdf5"))


def is_kept(line, capsys):
    capsys.readouterr()
    return main(line.split()) == 0 and capsys.readouterr().out.startswith("Kept")


@pytest.mark.parametrize("options", ["", "--format openvla"])
def test_a_changed_source_or_paraphrase_file_is_named(source, capsys, options):
    words = Path("words.json")
    words.write_text('{"lift the cube": "up with it"}')
    line = f"{REDRAW} --shifts paraphrase:words.json {options}"
    assert main(line.split()) == 0 and is_kept(line, capsys)
    faults.change_an_action(source)
    assert "demos/Lift_demo.hdf5 has changed" in refusal(line, capsys)
    faults.copy_demonstration(source)
    words.write_text('{"lift the cube": "raise it"}')
    assert "words.json has changed" in refusal(line, capsys)
    words.write_text('{"lift the cube": "up with it"}')
    assert "image_size: 8 against 16" in refusal(f"{line} --image-size 16", capsys)
    source.parent.rename("moved")
    assert is_kept(line.replace("demos", "moved"), capsys)

    (written,) = Path("out").rglob("*.hdf5")
    faults.cut_short(written)
    message = refusal(line.replace("demos", "moved"), capsys)
    assert str(written) in message and "delete" in message


def test_a_file_from_release_0_1_0_is_kept_until_its_source_changes(source, capsys):
    assert main([*REDRAW.split(), "--cameras"]) == 0
    with h5py.File(WRITTEN, "a") as file:
        settings = json.loads(file["data"].attrs["settings"])
        released = {key: value for key, value in settings.items() if key not in ("files", "modalities", "textures")}
        file["data"].attrs["settings"] = json.dumps(released)
    with pytest.warns(UserWarning, match="could not be checked"):
        assert is_kept(f"{REDRAW} --cameras", capsys)
    faults.change_an_action(source)
    assert "Lift_demo.hdf5 has changed" in refusal(f"{REDRAW} --cameras", capsys)


def test_two_spellings_of_a_condition_are_one(capsys):
    assert main(f"{REDRAW} --shifts light+noise noise@0.5+light".split()) == 0
    with h5py.File(WRITTEN) as file:
        assert [demo.attrs["condition"].endswith("light+noise") for demo in file["data"].values()] == [True]
    assert is_kept(f"{REDRAW} --shifts noise+light@0.5", capsys)

    faults.overwrite_the_middle(WRITTEN)
    assert str(WRITTEN) in refusal(f"record --from {WRITTEN} --cameras --out again", capsys)


def test_a_full_disk_gets_one_line_and_the_same_command_then_works():
    message = faults.error_on_a_full_disk(REDRAW, 20_000)
    assert str(WRITTEN) in message and "again" in message
    assert not list(WRITTEN.parent.iterdir())
    assert main(REDRAW.split()) == 0


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_ends_the_workers_and_the_same_command_resumes(signal_number):
    slow = f"{REDRAW} --image-size 512 --shifts " + " ".join(f"noise@0.{number}" for number in range(1, 100))
    faults.stop_when(slow, lambda: list(WRITTEN.parent.glob(".*.hdf5")), signal_number)
    assert not WRITTEN.exists()
    assert main([*REDRAW.split(), "--cameras"]) == 0
    assert list(WRITTEN.parent.iterdir()) == [WRITTEN]


def test_a_task_that_fails_does_not_stop_the_others():
    from vlashift import VlashiftError
    from vlashift.envs import catalog
    from vlashift.experiments.datasets.task_pool import run_tasks

    lines = run_tasks({"first": partial(int, "x"), "second": partial(str, "done")}, 1, catalog.pack([]))
    assert next(lines) == "done"
    with pytest.raises(VlashiftError, match=r"1 of 2 tasks failed \(first\): ValueError"):
        next(lines)


def test_an_invalid_episode_is_neither_drawn_nor_trained_on(source, capsys):
    with h5py.File(source, "a") as file:
        file.copy("data/demo_0", "data/demo_1")
        # The cube's position follows the time, the arm's 7 joints and the 2 fingers. Here it is far to one side.
        file["data/demo_1/states"][:, 11] += 3
    assert main(REDRAW.split()) == 0
    assert "Wrote 1 demonstrations" in (line := capsys.readouterr().out) and "cube is out of sight" in line
    with pytest.warns(UserWarning, match="left out 1 as invalid"):
        assert main(["train", "--data", "demos", "--steps", "1", "--batch", "2", "--stride", "40", "--out", "m"]) == 0


def test_absolute_actions_are_not_taken_for_motions(source, capsys):
    with h5py.File(source, "a") as file:
        file["data"].attrs["env_args"] = json.dumps({"env_kwargs": {"controller_configs": {"control_delta": False}}})
    assert "another controller" in refusal(REDRAW, capsys)
