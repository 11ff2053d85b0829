"""The user's own task files, objects and controls, in every way of running them."""

import json
import shutil

import numpy as np
import pytest

from tests.support import LIFT, ROOT, served, small_run, timeless
from vlashift import UsageError
from vlashift.cli import main
from vlashift.envs.objects import register_object

pytestmark = pytest.mark.integration

EXAMPLE = ROOT / "examples/own_task"


def test_a_folder_of_tasks_runs_compares_replays_and_refuses_an_edit(tmp_path, capsys):
    here = shutil.copytree(EXAMPLE, tmp_path / "here")
    there = shutil.copytree(EXAMPLE, tmp_path / "there")
    task = here / "duck_on_plate.bddl"
    run = small_run("random", here, ["none", "light"], 1, out=tmp_path / "a")
    assert sorted(json.loads((tmp_path / "a/run.json").read_text())["task_digests"]) == run.settings.tasks
    moved = small_run("random", there / task.name, episodes=1, workers=2, out=tmp_path / "b")
    assert timeless(moved, "task") == timeless(run, "task")[2:3]
    replay = ["replay", str(tmp_path / "a"), "--task", "here/duck_on_plate", "--out", str(tmp_path)]
    assert main(["compare", str(tmp_path / "a"), str(tmp_path / "b")]) == main(replay) == 0
    assert main(["report", str(tmp_path / "a"), "--videos", "0"]) == 0
    assert "here/duck_in_basket" in (tmp_path / "a/report.html").read_text()

    task.write_text(task.read_text().replace("0.08 -0.03", "0.09 -0.03"))
    with pytest.raises(UsageError, match=r"duck_on_plate\.bddl has changed"):
        small_run("random", here, ["none", "light"], 1, out=tmp_path / "a")
    assert main(replay) == 2 and "duck_on_plate.bddl has changed" in capsys.readouterr().err


def test_a_registered_object_reaches_workers(tmp_path):
    register_object("bath_toy", shutil.copy(EXAMPLE / "rubber_duck.xml", tmp_path))
    (tmp_path / "rubber_duck.xml").unlink()
    task = tmp_path / "toy.bddl"
    task.write_text((EXAMPLE / "duck_on_plate.bddl").read_text().replace("rubber_duck", "bath_toy"))
    assert small_run("idle", task, episodes=1, workers=2).records[0]["outcome"] == "failure"


@pytest.mark.parametrize("control", ["hand-absolute", "joint-position"])
def test_an_absolute_control_passes_through_a_server(control):
    with served("idle", control=control) as address:
        run = small_run(f"openpi://{address}", episodes=1)
    actions = run.actions((LIFT, "none", 0))
    assert run.settings.control == control and np.abs(actions[0, :-1]).max() > 0.5
    np.testing.assert_allclose(np.abs(actions[-1]), np.abs(actions[0]), atol=0.02)
    with pytest.raises(UsageError, match="gives actions for hand control"):
        small_run("expert", control=control)
