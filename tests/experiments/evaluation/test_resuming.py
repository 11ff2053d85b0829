"""A run resumes only as the same experiment."""

import json
import sys

import numpy as np
import pytest

from tests.support import LIFT, free_port, running, small_run
from vlashift import Run, UsageError
from vlashift.agents.serving import make_server
from vlashift.cli import main

CODE = """
import pathlib
import numpy as np

class Policy:
    cameras = ()
    def __init__(self):
        self.weights = np.loadtxt(pathlib.Path(__file__).with_name("weights.txt"))
    def act(self, obs):
        from own_parts.gain import GAIN
        return np.full(7, GAIN * self.weights)
"""


class Constant:
    cameras = ()

    def __init__(self, value):
        self.value = value

    def act(self, obs):
        return np.full(7, self.value)


def tiny_run(policy, out, episodes=1, shifts=None, **options):
    return small_run(policy, LIFT, shifts, episodes, out=out, max_steps=1, **options)


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "own_parts").mkdir()
    (tmp_path / "own_parts/gain.py").write_text("GAIN = 1\n")
    (tmp_path / "weights.txt").write_text("0.5")
    (tmp_path / "mine.py").write_text(CODE)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield tmp_path
    for name in ("own_parts", "own_parts.gain"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    ("file", "content", "named"),
    [
        ("mine.py", CODE + "# edited", "content of mine.py"),
        ("own_parts/gain.py", "GAIN = 1.0", "content of own_parts/gain.py"),
        ("weights.txt", "0.501", "first answer in episode 0 of robosuite/Lift"),
    ],
    ids=["file", "import", "weights"],
)
@pytest.mark.integration
def test_the_command_refuses_an_edited_policy_even_when_the_run_is_complete(project, capsys, file, content, named):
    line = f"eval --policy {project}/mine.py:Policy --tasks {LIFT} --episodes 1 --max-steps 1 --renderer fast"
    arguments = [*line.split(), "--out", str(project / "run")]
    assert main(arguments) == main(arguments) == 0
    stored = (project / "run/episodes.jsonl").read_bytes()
    assert "warning" not in capsys.readouterr().err
    (project / file).write_text(content)
    assert main(arguments) == 2
    assert named in capsys.readouterr().err and (project / "run/episodes.jsonl").read_bytes() == stored


def test_another_object_of_the_same_class_is_refused_unless_it_answers_alike(tmp_path):
    tiny_run(Constant(0.1), tmp_path)
    with pytest.raises(UsageError, match="Constant has changed"):
        tiny_run(Constant(0.2), tmp_path, episodes=2)
    assert len(tiny_run(Constant(0.1), tmp_path, episodes=2).records) == 2


@pytest.mark.integration
def test_a_new_model_at_the_same_address_is_refused(tmp_path):
    port = free_port()
    with running(make_server(Constant(0.1), port=port)):
        tiny_run(f"openpi://127.0.0.1:{port}", tmp_path)
    with running(make_server(Constant(0.2), port=port)), pytest.raises(UsageError, match="has changed"):
        tiny_run(f"openpi://127.0.0.1:{port}", tmp_path, workers=2)


def test_a_policy_that_is_not_repeatable_resumes_and_says_so(tmp_path):
    rng = np.random.default_rng(0)

    def policy(obs):
        return rng.uniform(-1, 1, 7)

    tiny_run(policy, tmp_path, cameras=[])
    with pytest.warns(UserWarning, match="could not be checked: it is not repeatable"):
        run = tiny_run(policy, tmp_path, episodes=2, cameras=[])
    assert len(run.records) == 2 and "could not be checked" in str(Run.load(tmp_path))


@pytest.mark.integration
def test_an_edited_paraphrase_file_is_refused_by_name(tmp_path):
    wordings = tmp_path / "a,b.csv"
    wordings.write_text("original,paraphrase\nlift the cube,up with it\n")
    tiny_run("idle", tmp_path / "run", shifts=f"paraphrase:{wordings}")
    wordings.write_text("original,paraphrase\nlift the cube,raise it\n")
    with pytest.raises(UsageError, match=r"the content of \S+a,b.csv has changed"):
        tiny_run("idle", tmp_path / "run", shifts=f"paraphrase:{wordings}")


@pytest.mark.integration
def test_spellings_of_a_condition_are_one_everywhere(tmp_path, capsys):
    first = ["light", "light@0.5", "noise+layout", "layout@0.5+noise"]
    run = tiny_run("idle", tmp_path / "a", shifts=first)
    assert [record["condition"] for record in run.records] == ["light", "noise+layout"]
    other = ["layout+noise", "light@.50"]
    resumed = tiny_run("idle", tmp_path / "a", shifts=other, episodes=2)
    assert resumed.records[::2] == run.records and resumed.settings.shifts == ["light", "noise+layout"]
    tiny_run("idle", tmp_path / "b", shifts=other)
    assert main(["compare", str(tmp_path / "a"), str(tmp_path / "b")]) == 0
    rows = capsys.readouterr().out.splitlines()[-2:]
    assert [row.split()[:2] for row in rows] == [["light", "1"], ["noise+layout", "1"]]
    assert main(["replay", str(tmp_path / "a"), "--shifts", ",".join(other), "--out", str(tmp_path)]) == 0


@pytest.mark.integration
def test_a_run_that_stored_two_spellings_shows_one_and_resumes(tmp_path):
    (record,) = tiny_run("idle", tmp_path, shifts="light").records
    header = json.loads((tmp_path / "run.json").read_text())
    header["settings"]["shifts"].append("light@0.5")
    (tmp_path / "run.json").write_text(json.dumps(header))
    with (tmp_path / "episodes.jsonl").open("a") as file:
        print(json.dumps(record | {"condition": "light@0.5"}), file=file)
    assert Run.load(tmp_path).summary()[["condition", "episodes"]].to_numpy().tolist() == [["light", 1]]
    run = tiny_run("idle", tmp_path, shifts=["light", "light@0.5"], episodes=2)
    assert run.summary().episodes.tolist() == [2] and "Unfinished" not in str(run)
