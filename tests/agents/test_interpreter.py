"""`--python`: the policy runs in an interpreter that holds NumPy 1 and nothing of ours."""

import gc
import subprocess

import numpy as np
import psutil
import pytest
from uv import find_uv_bin

import vlashift
from tests import policies
from tests.support import LIFT, ROOT, served, small_run, timeless
from vlashift import UsageError, VlashiftError
from vlashift.agents.loading import load_policy
from vlashift.cli import main
from vlashift.core.actions import check_actions

pytestmark = pytest.mark.integration

FILE = policies.__file__


@pytest.fixture(scope="module")
def python(python_with):
    return python_with("numpy==1.26.4")


def write_policy(folder, code):
    (folder / "mine.py").write_text(code)
    return f"{folder / 'mine.py'}:policy"


@pytest.mark.parametrize(("name", "workers"), [("attentive", 1), ("Wanderer", 2)])
def test_the_episodes_are_those_of_this_interpreter(python, name, workers):
    arguments = f"{FILE}:{name}", LIFT, ["none", "light"]
    hosted = small_run(*arguments, python=python, workers=workers)
    assert timeless(hosted) == timeless(small_run(*arguments)) and hosted.settings.python == str(python)


def test_python_3_8_is_enough(python_with):
    if subprocess.run([find_uv_bin(), "python", "find", "3.8"], capture_output=True).returncode:
        pytest.skip("no Python 3.8")
    old = python_with("numpy", python="3.8")
    assert timeless(small_run(f"{FILE}:attentive", python=old)) == timeless(small_run(policies.attentive))


def test_it_may_print_and_sees_nothing_of_ours(python, tmp_path, capfd, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    code = """
import importlib.util, os, numpy
class policy:
    cameras, image_size, actions_per_query = ("wrist",), 24, 2
    def act(self, obs):
        os.write(1, b"from C\\n" * 20000)
        print(numpy.__version__, importlib.util.find_spec("vlashift"), obs["wrist_image"].shape, "image" in obs)
        obs["state"] += 1
        return {"actions": numpy.zeros((1, 5, 7), "f2"), "attention": object()}
"""
    run = small_run(write_policy(tmp_path, code), python=python.parents[1], image_size=None, episodes=1)
    assert capfd.readouterr().out.count("1.26.4 None (24, 24, 3) False") == 3
    assert (run.records[0]["outcome"], run.records[0]["chunk_length"]) == ("failure", 5)


def test_its_words_are_a_reply(python, tmp_path):
    run = small_run(write_policy(tmp_path, "policy = lambda obs: 'I cannot see a cube.'"), python=python)
    assert {record["outcome"] for record in run.records} == {"refused"}


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("def inner():\n    1 / 0\npolicy = lambda obs: inner()", "ZeroDivisionError"),
        ("def inner():\n    import flash_attn\ninner()", "No module named 'flash_attn'"),
    ],
)
def test_its_traceback_reaches_the_user(python, tmp_path, capsys, code, cause):
    options = f"--tasks {LIFT} --renderer fast --cameras --python {python} --out {tmp_path / 'run'}"
    assert main(["eval", "--policy", write_policy(tmp_path, code), *options.split()]) != 0
    traceback, _, last_line = capsys.readouterr().err.rpartition("error: ")
    assert traceback.count('mine.py", line 2, in inner') == 1 and cause in last_line


def test_a_crash_costs_one_episode(python, tmp_path, monkeypatch):
    monkeypatch.setenv("CRASH_MARK", str(tmp_path / "mark"))
    monkeypatch.setenv("CRASH_SIGNAL", "SIGKILL")
    first, second = small_run(f"{FILE}:CrashesOnce", python=python).records
    assert "exit code -9" in first["reason"] and second["outcome"] == "failure"


def test_a_batched_policy_is_loaded_once_for_all_workers(python, tmp_path, monkeypatch):
    monkeypatch.setenv("HEAVY_BYTES", "1")
    monkeypatch.setenv("HEAVY_NOTES", str(tmp_path))
    hosted = small_run(f"{FILE}:Heavy", episodes=4, python=python, workers=2)
    (process,) = (tmp_path / "loads").read_text().split()
    gc.collect()
    assert not psutil.pid_exists(int(process))
    assert timeless(hosted) == timeless(small_run(policies.Heavy, episodes=4))


def test_each_client_of_a_server_has_its_own_state(python):
    with served(f"{FILE}:Wanderer", python=python) as address:
        clients = [load_policy(f"openpi://{address}") for _ in range(2)]
        answers = [[client.act({"instruction": "x"}) for client in clients] for _ in range(2)]
    np.testing.assert_array_equal(answers[0][0], answers[0][1])
    np.testing.assert_array_equal(answers[1][0], answers[1][1])
    assert (answers[0][0] != answers[1][0]).all()


def test_an_adapter_finds_its_bases_interpreter(python, tmp_path):
    code = "import numpy\nassert numpy.__version__ < '2'\npolicy = lambda obs: numpy.zeros((6, 7))\npolicy.cameras = ()"
    options = {"steps": 1, "validation": 1, "episodes": 1, "max_steps": 6, "renderer": "fast"}
    refinement = vlashift.refine(write_policy(tmp_path, code), LIFT, python=python, out=tmp_path / "adapter", **options)
    assert timeless(small_run(str(refinement.folder), episodes=1, image_size=None)) == timeless(refinement.refined)


def test_jax_arrays_cross_over(python_with, tmp_path):
    code = "import jax.numpy as jnp\npolicy = lambda obs: jnp.full((1, 2, 7), 0.5, jnp.bfloat16)"
    answer = load_policy(write_policy(tmp_path, code), python_with("jax")).act({})
    assert check_actions(answer, None).tolist() == [[0.5] * 7] * 2


@pytest.mark.parametrize(
    ("policy", "cause"),
    [
        ("expert", "--python runs module:attr"),
        (policies.attentive, "--python runs module:attr"),
        ("missing.py:policy", "missing.py does not exist"),
        ("lerobot:models/act", "has no LeRobot"),
    ],
)
def test_mistakes_are_named(python, policy, cause):
    with pytest.raises(UsageError, match=cause):
        small_run(policy, python=python)


def test_what_is_no_interpreter_is_named():
    with pytest.raises(UsageError, match="is no interpreter"):
        small_run(f"{FILE}:attentive", python=ROOT / "README.md")
    with pytest.raises(VlashiftError, match="ended with exit code 1"):
        small_run(f"{FILE}:attentive", python="false")
