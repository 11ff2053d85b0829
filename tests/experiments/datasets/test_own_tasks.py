"""The user's own task files in each command that stores something, and recordings with depth and segmentation."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

from tests.experiments import faults
from tests.experiments.faults import refusal
from tests.support import PUT_ID
from vlashift.cli import main
from vlashift.envs.upstream import package_folder
from vlashift.experiments.datasets import files
from vlashift.experiments.rollout.selection import select_episodes

WORDS = "serve the bowl for supper"
TASK = Path("suite/tasks/supper.bddl")
RECORD = "record --tasks suite/mine.toml --cameras --out demos"


@pytest.fixture(autouse=True)
def suite(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TASK.parent.mkdir(parents=True)
    stock = (package_folder("libero") / f"libero/bddl_files/{PUT_ID}.bddl").read_text()
    TASK.write_text(stock.replace("Put the bowl on the plate", WORDS))
    Path("suite/mine.toml").write_text('tasks = ["tasks"]\nepisodes = 1\n')


def reword():
    TASK.write_text(TASK.read_text().replace("supper", "lunch"))


def test_a_suite_finds_task_files_from_its_own_folder():
    Path("suite/robosuite").mkdir()
    Path("suite/more.yaml").write_text("tasks: [tasks/supper.bddl, ../suite/tasks, robosuite/Lift, robosuite]")
    tasks = select_episodes(None, None, None, "suite/more.yaml").tasks
    assert tasks[:2] == [str(TASK.resolve()), "robosuite/Lift"] and "robosuite/Stack" in tasks


@pytest.mark.integration
def test_a_task_file_is_recorded_drawn_again_exported_and_trained_on(capsys):
    assert main(RECORD.split()) == 0
    (recorded,) = Path("demos").rglob("*.hdf5")
    assert len(files.read(recorded)) == 1
    export = "record --from demos --image-size 8 --format openvla --out export"
    assert main(export.split()) == 0
    assert [path.name for path in Path("export").glob("*.hdf5")] == ["SCENE1_serve_the_bowl_for_supper_demo.hdf5"]
    train = "train --data demos --steps 1 --batch 2 --stride 60 --out"
    assert main(f"{train} abstract".split()) == 0 and main(f"{train} raw --observe raw".split()) == 0

    shutil.copy(TASK, "original.bddl")
    reword()
    for line in (RECORD, export, f"{train} other"):
        assert f"{TASK} has changed" in refusal(line, capsys)
    TASK.unlink()
    assert f"put a copy in {recorded.parent}" in refusal(f"{train} other", capsys)
    shutil.copy("original.bddl", recorded.with_name(TASK.name))
    assert main(f"{train} abstract".split()) == 0


@pytest.mark.integration
def test_a_task_file_is_shown_and_refined_on(capsys):
    assert main(["show", "--tasks", "suite/tasks", "--shifts", "light", "light@0.5"]) == 0
    assert Image.open("contact-sheet.png").width < 300
    line = f"refine --policy idle --tasks {TASK} --steps 1 --validation 1 --episodes 1 --max-steps 2 --renderer fast"
    assert main([*line.split(), "--out", "out"]) == 0
    reword()
    assert f"{TASK} has changed" in refusal(f"{line} --out out", capsys)


@pytest.mark.integration
def test_stored_depth_masks_and_matrices_put_an_objects_pixels_on_it():
    faults.copy_demonstration(Path("demos/Lift_demo.hdf5"))
    line = "record --from demos --shifts camera@1+noise --modalities rgb depth segmentation --image-size 96 --out out"
    assert main(line.split()) == 0
    with h5py.File("out/robosuite/Lift_demo.hdf5") as file:
        demo = file["data/demo_0"]
        cube = json.loads(demo.attrs["segmentation_names"]).index("cube")
        for camera, step in (("agentview", 0), ("eye_in_hand", 0), ("eye_in_hand", 15)):
            depth, ids = (demo[f"obs/{camera}_{kind}"][step][::-1] for kind in ("depth", "segmentation"))
            rows, columns = np.nonzero(ids == cube)
            rays = np.linalg.solve(demo[f"obs/{camera}_intrinsics"][step], [columns, rows, np.ones(len(rows))])
            pose = demo[f"obs/{camera}_camera_to_world"][step]
            points = (pose[:3, :3] @ (rays * depth[rows, columns])).T + pose[:3, 3]
            # The cube's position follows the time, the arm and the fingers. Its half side is about 21 mm.
            distances = np.linalg.norm(points - demo["states"][step, 10:13], axis=1)
            assert len(rows) > 3 and distances.min() > 0.018 and distances.max() < 0.04
    assert main(["record", "--from", "out", "--cameras", "--out", "states"]) == 0


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--modalities heat", "choose from rgb, depth, segmentation"),
        ("--modalities depth --cameras", "needs a camera"),
        ("--modalities rgb depth --format openvla", "use --format hdf5"),
    ],
)
def test_a_modality_that_cannot_be_stored_is_refused(options, cause, capsys):
    assert cause in refusal(f"record --from {faults.STORED_DEMONSTRATION} {options} --out out", capsys)
