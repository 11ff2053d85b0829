import argparse
import shlex
from pathlib import Path

import pytest
from PIL import Image

from tests import policies
from tests.support import run_python, served
from vlashift.cli import COMMANDS, main, make_parser

EVAL = "eval --tasks robosuite/Lift --shifts none light --episodes 2 --max-steps 60 --renderer fast"


@pytest.fixture
def vlashift(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return lambda line: (main(shlex.split(line)), *capsys.readouterr())


@pytest.mark.integration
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
        ("replay a --out a.gif", "unknown video format"),
        ("eval --policy idle --tasks libero_gaol/8", "libero_goal"),
        ("eval --policy idle --tasks libero_goal/8 --shifts fog", "unknown shift 'fog'"),
        ("eval --policy idle --tasks libero_goal/8 --episodes 0", "episodes must be"),
        ("eval --policy idle --tasks libero_90 --episodes 1000000", "5,000,000 episodes at most"),
        ("eval --policy idle --tasks libero_goal/8 --max-steps -1", "max_steps must be"),
        ("eval --policy idle --tasks libero_goal/8 --preset pi", "openvla, oft, openpi, lerobot"),
        ("eval --policy idle --suite absent.toml", "cannot read absent.toml"),
        ("eval --tasks libero_goal/8", "--policy"),
        ("refine --policy idle --tasks libero_goal/8 --method dqn", "sac, ppo, grpo"),
        ("demo --episodes 0", "episodes must be"),
        ("report absent", "no run.json"),
        ("show --out sheet.txt", "picture format"),
        ("list everything", "choose from tasks"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(vlashift, tmp_path, line, cause):
    status, printed, errors = vlashift(line)
    assert (status, printed, len(errors.splitlines())) == (2, "", 1) and cause in errors
    assert not list(tmp_path.iterdir())


@pytest.mark.integration
def test_the_demo_ends_in_a_paired_table_and_reports_with_videos(vlashift, tmp_path):
    status, printed, _ = vlashift("demo --episodes 1")
    assert status == 0 and "B - A" in printed and "false-premise:removed" in printed
    assert all("<video" in (tmp_path / f"runs/demo/{name}/report.html").read_text() for name in ("raw", "iva"))


@pytest.mark.integration
def test_only_a_drop_is_followed_by_the_command_that_refines_it(vlashift):
    assert "refine" not in vlashift(f"{EVAL} --policy idle --max-steps 2 --episodes 1")[1]
    Path("fussy.py").write_text(
        "from vlashift.agents.expert import Expert\n"
        "class Fussy(Expert):\n"
        "    def act(self, obs):\n"
        "        return super().act(obs) if obs['instruction'] == 'lift the cube' else [0] * 7"
    )
    options = "--renderer fast --max-steps 90"
    printed = vlashift(
        f"eval --policy fussy:Fussy --tasks robosuite/Lift --shifts none,paraphrase {options} --episodes 1"
    )[1]
    line = printed.rpartition(": vlashift ")[2].strip()
    assert line == f"refine --policy fussy:Fussy --tasks robosuite/Lift --shifts paraphrase {options}"
    assert "The refined policy is" in vlashift(f"{line} --steps 1 --validation 1 --episodes 1")[1]


def test_help_loads_nothing_heavy():
    code = "import sys, vlashift.cli; vlashift.cli.make_parser(); print(*sys.modules)"
    assert not {"torch", "mujoco", "pandas", "scipy", "numba"} & {*run_python(code).stdout.split()}


@pytest.mark.integration
def test_without_extras_a_remote_policy_runs_and_refine_names_its_install_line(tmp_path):
    with served(policies.Still) as address:
        code = f"""
import sys
sys.modules.update(dict.fromkeys(["peft", "stable_baselines3", "ultralytics", "ray", "accelerate", "tensorboard"]))
from vlashift.cli import main
options = "--policy openpi://{address} --tasks robosuite/Lift --episodes 1 --renderer fast --out {tmp_path}".split()
assert (main(["eval", *options]), main(["refine", *options])) == (0, 2)
"""
        assert "pip install 'vlashift[refine]'" in run_python(code).stderr


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("eval --policy p --task a --tasks b c --verify", {"policy": "p", "tasks": list("abc"), "verify": "learned"}),
        ("eval --policy p --cameras --seed=3 --dry-run", {"policy": "p", "cameras": [], "seed": 3, "dry_run": True}),
        ("record --from a --abstract --out b", {"sources": [Path("a")], "abstract": "oracle", "out": Path("b")}),
        ("explain --task t --json one two", {"task": "t", "as_json": True, "instructions": ["one", "two"]}),
        (
            "eval --policy p --tasks a,b c, --shifts d+e,f",
            {"policy": "p", "tasks": list("abc"), "shifts": ["d+e", "f"]},
        ),
        (
            "record --from a,b --cameras c,d --out e",
            {"sources": [Path("a"), Path("b")], "cameras": ["c", "d"], "out": Path("e")},
        ),
        ("explain --task t one,two", {"task": "t", "instructions": ["one,two"]}),
        ("explain --task t", {"task": "t"}),
        ("serve --policy p --frame 1 2 3 0 0 -90", {"policy": "p", "frame": [1, 2, 3, 0, 0, -90]}),
        ("train --data a --learning-rate 1e-3 --out b", {"data": ["a"], "learning_rate": 0.001, "out": Path("b")}),
        ("bench", {"what": "speed"}),
        ("list", {}),
    ],
)
def test_flags_give_the_function_only_what_was_typed(line, options):
    parsed = vars(make_parser().parse_args(line.split()))
    del parsed["run_command"]
    assert parsed == options


@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
def test_every_flag_has_help(command):
    subparsers = argparse.ArgumentParser().add_subparsers()
    command.add_to(subparsers)
    actions = subparsers.choices[command.name]._actions
    assert [action.dest for action in actions if not action.help[:1].strip()] == []
