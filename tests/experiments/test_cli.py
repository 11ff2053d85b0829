import shlex

import pytest
from PIL import Image

from vlashift.experiments.cli import main

EVAL = "eval --tasks robosuite/Lift --shifts none light --episodes 2 --max-steps 60 --renderer fast"


@pytest.fixture
def vlashift(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return lambda line: (main(shlex.split(line)), *capsys.readouterr())


def test_eval_compare_report_and_replay(vlashift, tmp_path):
    status, table, _ = vlashift(f"{EVAL} --policy expert --out a")
    assert status == 0 and "100 [34, 100]" in table
    assert vlashift(f"{EVAL} --policy expert --out a")[1] == table
    vlashift(f"{EVAL} --policy idle --out b")
    assert "-100 [" in vlashift("compare a b")[1]
    assert vlashift("report a --videos 1")[0] == vlashift("replay a --shifts none light --episode 1")[0] == 0
    assert (tmp_path / "a/report.html").exists() and (tmp_path / "replay.mp4").exists()


def test_list_show_and_doctor(vlashift, tmp_path):
    assert len(vlashift("list tasks")[1].splitlines()) == 130 + 4 + 9
    assert "region-goal" in vlashift("list")[1]
    vlashift("show --task robosuite/Lift robosuite/Door --shifts none region-goal color:2")
    assert Image.open(tmp_path / "contact-sheet.png").size == (800, 672)
    status, findings, _ = vlashift("doctor")
    assert status == 0 and "ok       renderer fast" in findings


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("eval --policy idle", "no task is named"),
        ("eval --policy idle --tasks libero_gaol/8", "libero_goal"),
        ("eval --policy idle --tasks libero_goal/8 --shifts fog", "unknown shift 'fog'"),
        ("eval --policy idle --tasks libero_goal/8 --episodes 0", "episodes must be"),
        ("eval --policy idle --tasks libero_90 --episodes 1000000", "5,000,000 episodes at most"),
        ("eval --policy idle --tasks libero_goal/8 --max-steps -1", "max_steps must be"),
        ("eval --policy idle --tasks libero_goal/8 --preset pi", "openvla, oft, openpi, lerobot"),
        ("eval --policy idle --suite absent.toml", "cannot read absent.toml"),
        ("eval --tasks libero_goal/8", "--policy"),
        ("report absent", "no run.json"),
        ("show --out sheet.txt", "picture format"),
        ("list everything", "choose from tasks"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(vlashift, tmp_path, line, cause):
    status, printed, errors = vlashift(line)
    assert (status, printed, len(errors.splitlines())) == (2, "", 1) and cause in errors
    assert not list(tmp_path.iterdir())
