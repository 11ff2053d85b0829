"""A policy that raises, hangs or dies costs its own episodes, and no others."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

from tests import policies
from tests.support import LIFT, ROOT, command, line_count, small_run, wait_until
from vlashift import Run, UsageError, VlashiftError
from vlashift.cli import main

FAULTY = f"{policies.__file__}:Faulty"
OPTIONS = ["--tasks", LIFT, "--max-steps", "1", "--renderer", "fast"]


@pytest.fixture(scope="module")
def seeds():
    return [record["seed"] for record in small_run("idle", episodes=16, max_steps=1).records]


@pytest.fixture
def set_fault(seeds, monkeypatch):
    def set_fault(fault, episodes):
        monkeypatch.setenv("FAULT", fault)
        monkeypatch.setenv("FAULTY_SEEDS", " ".join(str(seeds[episode]) for episode in episodes))

    return set_fault


def errors_of(run):
    return {record["episode"]: record["reason"] for record in run.records if record["outcome"] == "error"}


@pytest.mark.parametrize("bad", [range(3), range(2, 5), pytest.param(range(1, 15), marks=pytest.mark.integration)])
def test_errors_in_a_row_do_not_stop_the_rest_and_are_played_again(tmp_path, set_fault, bad):
    set_fault("raise", bad)
    for _ in range(2):
        run = small_run(FAULTY, episodes=bad[-1] + 2, max_steps=1, out=tmp_path)
        assert list(errors_of(run)) == list(bad) and len(run.records) == line_count(tmp_path) == bad[-1] + 2
    set_fault("raise", [])
    assert not errors_of(small_run(FAULTY, episodes=bad[-1] + 2, max_steps=1, out=tmp_path))


def test_a_policy_that_breaks_for_good_stops_the_run(tmp_path):
    answers = iter([np.zeros(7)] * 2)
    with pytest.raises(VlashiftError, match="3 errors in a row"):
        small_run(lambda obs: next(answers), episodes=500, max_steps=1, cameras=[], out=tmp_path)
    assert line_count(tmp_path) == 5


@pytest.mark.parametrize("in_thread", [False, True])
def test_an_object_that_never_answers_costs_its_episode(set_fault, in_thread):
    set_fault("sleep", [0])
    options = {"max_steps": 1, "timeout": 0.5}
    with ThreadPoolExecutor(1) as threads:
        call = threads.submit(small_run, policies.Faulty(), **options) if in_thread else None
        run = call.result() if call else small_run(policies.Faulty(), **options)
    assert list(errors_of(run)) == [0] and "no answer in 0.5 s" in errors_of(run)[0]


@pytest.mark.parametrize(
    ("fault", "options", "reason"),
    [
        ("sleep", ["--timeout", "1"], "no answer in 1 s"),
        ("spin", ["--timeout", "1"], "no answer in 1 s"),
        ("spin", ["--timeout", "1", "--workers", "2"], "no answer in 1 s"),
        ("sleep", ["--timeout", "1", "--python", sys.executable], "no answer in 1 s"),
        ("exit", [], "sys.exit(0)"),
        ("crash", [], "SIGSEGV"),
    ],
)
@pytest.mark.integration
def test_the_command_outlives_a_hang_an_exit_and_a_crash(tmp_path, capsys, set_fault, fault, options, reason):
    set_fault(fault, [1])
    assert main(["eval", "--policy", FAULTY, *OPTIONS, "--episodes", "3", "--out", str(tmp_path), *options]) == 0
    errors = errors_of(Run.load(tmp_path))
    assert list(errors) == [1] and reason in errors[1] and line_count(tmp_path) == 3
    assert f"episode 1 of {LIFT}" in capsys.readouterr().out


@pytest.mark.parametrize("fault", ["exit", "crash"])
@pytest.mark.integration
def test_if_nothing_ran_the_command_fails_and_names_policy_and_episode(tmp_path, set_fault, fault):
    set_fault(fault, [0])
    line = command("eval", "--policy", FAULTY, *OPTIONS, "--episodes", 1, "--out", tmp_path)
    done = subprocess.run(line, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert done.returncode == 1 and f"{FAULTY}, in episode 0 of {LIFT}" in done.stderr.splitlines()[-1]


@pytest.mark.integration
def test_a_crash_in_the_callers_own_process_names_policy_and_episode(tmp_path, set_fault):
    set_fault("crash", [1])
    code = (
        f"import vlashift; vlashift.evaluate({FAULTY!r}, {LIFT!r}, max_steps=1, renderer='fast', out={str(tmp_path)!r})"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert done.returncode == -signal.SIGSEGV and f"{FAULTY} played episode 1 of {LIFT}" in done.stderr


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGTERM, 143), (signal.SIGKILL, -9)])
@pytest.mark.integration
def test_stuck_workers_and_interpreters_end_with_the_command_which_resumes(tmp_path, set_fault, stop, status):
    set_fault("sleep", [1])
    arguments = ["eval", "--policy", FAULTY, *OPTIONS, "--episodes", "3", "--out", str(tmp_path)]
    if stop == signal.SIGKILL:
        arguments += ["--python", sys.executable]
    process = psutil.Popen(command(*arguments, "--workers", 2), cwd=ROOT, stderr=subprocess.PIPE)
    wait_until(lambda: line_count(tmp_path) == 2)
    children = process.children(recursive=True)
    try:
        process.send_signal(stop)
        # This returns only once the children, which share the pipe, have gone too.
        assert b"Traceback" not in process.communicate(timeout=30)[1] and process.returncode == status
    finally:
        for child in filter(psutil.Process.is_running, children):
            os.kill(child.pid, signal.SIGKILL)
    set_fault("sleep", [])
    assert main(arguments) == 0 and line_count(tmp_path) == 3


def test_an_exit_from_a_signals_handler_is_not_taken_for_the_policys():
    def policy(obs):
        signal.raise_signal(signal.SIGUSR1)
        time.sleep(60)

    before = signal.signal(signal.SIGUSR1, lambda *_: sys.exit(7))
    try:
        with pytest.raises(SystemExit, match="7"):
            small_run(policy, cameras=[])
    finally:
        signal.signal(signal.SIGUSR1, before)


def test_a_failure_with_no_result_leaves_no_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(VlashiftError, match="KeyError"):
        small_run(lambda obs: obs["depth"], cameras=[], episodes=1)
    assert not list(tmp_path.glob("vlashift-*"))


@pytest.mark.parametrize("timeout", [0, -1, float("nan"), "long", True])
def test_a_timeout_must_be_positive(timeout):
    with pytest.raises(UsageError, match="timeout must be"):
        small_run("idle", timeout=timeout)
