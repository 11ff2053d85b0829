"""`train` resumes only its own training, on the same data, and names whatever is damaged."""

import json
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.experiments import faults
from tests.experiments.faults import refusal
from vlashift.cli import main

pytestmark = pytest.mark.integration
TRAIN = "train --data demos --steps 2 --batch 2 --stride 40 --out model"
WEIGHTS = Path("model/model.safetensors")
RECIPE = Path("model/recipe.json")


@pytest.fixture(autouse=True)
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return faults.copy_demonstration(Path("demos/Lift_demo.hdf5"))


def test_changed_data_is_named_and_moved_data_is_the_same(source, capsys):
    line = f"{TRAIN} --shifts light"
    assert main(line.split()) == 0
    weights = WEIGHTS.read_bytes()
    faults.change_an_action(source)
    assert "demos/Lift_demo.hdf5 has changed" in refusal(line, capsys)
    more = source.rename("demos/more_demo.hdf5")
    faults.copy_demonstration(source)
    assert "more_demo.hdf5 is new" in refusal(line, capsys)
    more.unlink()
    source.parent.rename("moved")
    assert main([*line.replace("demos", "moved").split(), "light@0.5"]) == 0
    assert WEIGHTS.read_bytes() == weights


def test_a_changed_label_or_image_is_named(capsys):
    for folder in ("images", "labels"):
        Path("own", folder).mkdir(parents=True)
    Path("own/data.yaml").write_text("train: images\nnames: [cup]\n")
    Path("own/labels/a.txt").write_text("0 0.5 0.5 0.2 0.2\n")
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8)).save("own/images/a.png")
    line = "train --model yolo --data own/data.yaml --steps 1 --batch 2 --out model"
    assert main(line.split()) == 0
    Path("own/labels/a.txt").write_text("0 0.3 0.5 0.2 0.2\n")
    assert "own/labels/a.txt has changed" in refusal(line, capsys)
    faults.cut_short(Path("own/images/a.png"))
    assert "own/images/a.png" in refusal(f"{line}-2", capsys)


def test_a_damaged_file_is_made_again_or_named(capsys):
    assert main(TRAIN.split()) == 0
    weights = WEIGHTS.read_bytes()
    recipe = RECIPE.read_text()
    for damaged in ("", recipe[:50], "[]", "{}", "[" * 100_000):
        RECIPE.write_text(damaged)
        assert str(RECIPE) in refusal(TRAIN, capsys)
    RECIPE.write_text(recipe)

    faults.cut_short(WEIGHTS)
    assert f"{WEIGHTS} is missing or damaged; delete it" in refusal(TRAIN, capsys)
    WEIGHTS.unlink()
    Path("model/paused.pt").write_text("not a state")
    assert "model/paused.pt is missing or damaged; delete it" in refusal(TRAIN, capsys)
    Path("model/paused.pt").unlink()
    faults.overwrite_the_middle(Path("model/samples.npz"))
    assert main(TRAIN.split()) == 0 and WEIGHTS.read_bytes() == weights

    WEIGHTS.unlink()
    RECIPE.unlink()
    assert "samples.npz already, and no recipe.json" in refusal(TRAIN, capsys)


def test_a_training_from_release_0_1_0_resumes_and_says_what_is_unchecked(source, capsys):
    assert main(TRAIN.split()) == 0
    stored = json.loads(RECIPE.read_text())
    RECIPE.write_text(json.dumps({key: value for key, value in stored.items() if key not in ("files", "textures")}))
    WEIGHTS.unlink()
    with pytest.warns(UserWarning, match="could not be checked"):
        assert main(TRAIN.split()) == 0
    faults.change_an_action(source)
    assert "has changed" in refusal(TRAIN, capsys)


def test_a_full_disk_gets_one_line_and_the_same_command_then_works():
    message = faults.error_on_a_full_disk(TRAIN, 20_000)
    assert str(WEIGHTS) in message and "again" in message
    assert main(TRAIN.split()) == 0


def test_sigterm_leaves_a_snapshot_to_resume_from_and_a_damaged_one_is_named(capsys):
    line = "train --data demos --steps 230 --batch 2 --stride 40 --out model"
    snapshot = Path("model/paused/step-200")
    faults.stop_when(line, snapshot.exists, signal.SIGTERM)
    shutil.copytree(snapshot, "sound")
    for path in list(snapshot.iterdir()):
        faults.cut_short(path)
        assert f"{path} is missing or damaged; delete {snapshot}" in refusal(line, capsys)
        shutil.copy(Path("sound", path.name), path)
    assert main(line.split()) == 0 and WEIGHTS.exists()
