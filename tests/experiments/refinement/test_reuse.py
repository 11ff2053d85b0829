"""`refine` leaves its base alone, resumes only its own training, and names whatever is damaged."""

import signal
from pathlib import Path

import numpy as np
import pytest
import torch

import vlashift
from tests.experiments import faults
from tests.experiments.faults import refusal
from vlashift.agents.loading import load_policy
from vlashift.cli import main

pytestmark = pytest.mark.integration
SMALL = {"steps": 1, "validation": 1, "episodes": 1, "max_steps": 3, "renderer": "fast"}
REFINE = (
    "refine --policy mine.py:Mine --tasks robosuite/Lift --steps 1 --validation 1 --episodes 1 --max-steps 3 "
    "--renderer fast --out out"
)
POLICY = """
import pathlib, sys, time

class Mine:
    cameras = ()

    def act(self, obs):
        {}
"""


@pytest.fixture(autouse=True)
def policy_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("weight.txt").write_text("0.1")
    write_policy("return [float(pathlib.Path('weight.txt').read_text())] * 7")


def write_policy(body):
    Path("mine.py").write_text(POLICY.format(body))


@pytest.mark.parametrize(("name", "method"), [("raw", "grpo"), ("absvla?grounder=oracle", "grpo"), ("raw", "sac")])
def test_the_callers_object_is_left_alone(name, method):
    loaded = load_policy(name)
    policy = getattr(loaded, "source", loaded)
    weights = {key: weight.clone() for key, weight in policy.model.state_dict().items()}
    result = vlashift.refine(policy, "robosuite/Lift", method=method, **SMALL)
    torch.testing.assert_close(dict(policy.model.state_dict()), weights, rtol=0, atol=0)
    assert all(weight.requires_grad for weight in policy.model.parameters())
    assert "experience" not in vars(policy.model)
    assert [record["outcome"] for record in result.refined.records] == ["failure"]


def test_a_changed_policy_or_paraphrase_file_is_refused_before_any_training(capsys):
    Path("words.json").write_text('{"lift the cube": "up with it"}')
    line = f"{REFINE} --shifts light+paraphrase:words.json"
    assert main(line.split()) == 0
    history = Path("out/history.jsonl").read_text()
    changes = {
        "words.json": ("up with", "raise", "words.json has changed"),
        "mine.py": ("* 7", "* 6 + [1]", "mine.py has changed"),
        "weight.txt": ("0.1", "0.2", "answer"),
    }
    for name, (old, new, cause) in changes.items():
        original = Path(name).read_text()
        Path(name).write_text(original.replace(old, new))
        assert cause in refusal(f"{line} --steps 20", capsys)
        Path(name).write_text(original)
    assert Path("out/history.jsonl").read_text() == history
    assert main(f"{REFINE} --shifts paraphrase:words.json+light@0.5 --steps 20".split()) == 0
    assert Path("out/history.jsonl").read_text().startswith(history)


def test_another_object_of_the_same_class_is_refused():
    class Constant:
        cameras = ()

        def __init__(self, value):
            self.value = value

        def act(self, obs):
            return np.full(7, self.value)

    vlashift.refine(Constant(0.1), "robosuite/Lift", out="out", **SMALL)
    with pytest.raises(vlashift.UsageError, match="answer"):
        vlashift.refine(Constant(0.2), "robosuite/Lift", out="out", **SMALL | {"steps": 20})
    assert len(vlashift.refine(Constant(0.1), "robosuite/Lift", out="out", **SMALL).history) == 2


def test_a_damaged_file_is_named_with_the_way_out(capsys):
    assert main(REFINE.split()) == 0
    damages = {
        "paused.pt": (faults.cut_short, faults.overwrite_the_middle, lambda path: torch.save({}, path)),
        "recipe.json": (faults.cut_short,),
        "model.safetensors": (faults.cut_short, Path.unlink),
    }
    for name, kinds in damages.items():
        path = Path("out", name)
        sound = path.read_bytes()
        for damage in kinds:
            damage(path)
            message = refusal(REFINE, capsys)
            assert str(path) in message and ("delete" in message or "restore" in message)
            path.write_bytes(sound)
    Path("out/paused.pt").unlink()
    assert main(REFINE.split()) == 0


def test_a_full_disk_gets_one_line_and_the_same_command_then_works():
    message = faults.error_on_a_full_disk(REFINE, 300_000)
    assert "out/paused.pt" in message and "again" in message
    assert main(REFINE.split()) == 0


@pytest.mark.parametrize(
    ("body", "cause"),
    [("sys.exit(0)", "exit"), ("time.sleep(1000)", "timeout"), ("__import__('os').abort()", "sigabrt")],
)
def test_a_base_that_exits_hangs_or_crashes_is_named_and_leaves_the_folder_to_the_mended_one(body, cause, capsys):
    write_policy(body)
    timeout = ["--timeout", "1"] if cause == "timeout" else []
    assert main([*REFINE.split(), *timeout]) == 1
    assert cause in capsys.readouterr().err.splitlines()[-1].lower()
    write_policy("return [0.0] * 7")
    assert main(REFINE.split()) == 0


def test_a_round_of_errors_does_not_stop_the_training():
    class Unlucky:
        cameras = ()
        episodes = 0

        def reset(self, seed):
            self.episodes += 1

        def act(self, obs):
            # The probe and the first validation come before these.
            assert self.episodes not in (3, 4, 5)
            return np.zeros(7)

    history = vlashift.refine(Unlucky(), "robosuite/Lift", **SMALL | {"steps": 12}).history
    assert [row["training/left_out"] for row in history[1:]] == [3, 0]


def test_sigterm_ends_busy_workers_and_the_same_command_resumes():
    write_policy(
        "if pathlib.Path('out/paused.pt').exists() and pathlib.Path('slow').exists():\n"
        "            pathlib.Path('busy').touch()\n"
        "            time.sleep(100)\n"
        "        return [0.0] * 7"
    )
    Path("slow").touch()
    faults.stop_when(f"{REFINE} --workers 2", Path("busy").exists, signal.SIGTERM)
    Path("slow").unlink()
    first_round = Path("out/history.jsonl").read_text()
    assert main(REFINE.split()) == 0 and Path("out/history.jsonl").read_text().startswith(first_round)


@pytest.mark.parametrize("control", ["hand-absolute", "joint-position"])
def test_a_residual_moves_an_absolute_policys_goal_only_a_little(control):
    from vlashift.core.actions import hold_still_action

    def hold(obs):
        return hold_still_action(control, obs)

    hold.control = control
    hold.cameras = ()
    result = vlashift.refine(hold, "robosuite/Lift", method="ppo", unshifted=0, **SMALL | {"max_steps": 60})
    job = ("robosuite/Lift", "none", 0)
    offset = result.refined.actions(job)[0] - result.base.actions(job)[0]
    assert result.refined.settings.control == control and 0 < np.abs(offset[:-1]).max() < 0.05
