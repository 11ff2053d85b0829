"""No fault loses a finished episode, or repeats one."""

import json
import os
import resource
import signal
import subprocess

import pytest
from filelock import FileLock

from tests.support import LIFT, ROOT, command, line_count, small_run, timeless, wait_until
from vlashift import UsageError
from vlashift.experiments.results.run import Run

POLICY = "tests.policies:SlowWanderer"
EPISODES = 20


@pytest.fixture(scope="module")
def expected():
    return timeless(small_run(POLICY, episodes=EPISODES))


def start(folder, workers, **options):
    arguments = ["--episodes", EPISODES, "--max-steps", 6, "--image-size", 32, "--renderer", "fast", "--out", folder]
    return subprocess.Popen(
        command("eval", "--policy", POLICY, "--tasks", LIFT, "--workers", workers, *arguments),
        cwd=ROOT, stderr=subprocess.PIPE, text=True, start_new_session=True, **options,
    )  # fmt: skip


def assert_resumes(folder, expected):
    kept = Run.load(folder).records
    assert 0 < len(kept) < EPISODES
    run = small_run(POLICY, episodes=EPISODES, out=folder)
    # A repeated episode would have another timing.
    assert all(record in run.records for record in kept)
    assert timeless(Run.load(folder)) == expected


@pytest.mark.integration
def test_killed_three_times(tmp_path, expected):
    for workers in (1, 2, 1):
        before = line_count(tmp_path)
        process = start(tmp_path, workers)
        wait_until(lambda before=before: line_count(tmp_path) >= before + 2)
        process.kill()
        # This returns only once the workers, which share the pipe, have gone too.
        process.communicate(timeout=60)
    assert_resumes(tmp_path, expected)


@pytest.mark.integration
def test_ctrl_c(tmp_path, expected):
    process = start(tmp_path, 2, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    wait_until(lambda: line_count(tmp_path) >= 2)
    os.killpg(process.pid, signal.SIGINT)
    errors = process.communicate(timeout=60)[1]
    assert process.returncode == 130 and "Traceback" not in errors
    assert_resumes(tmp_path, expected)


@pytest.mark.integration
def test_a_full_disk_leaves_half_a_line(tmp_path, expected):
    process = start(tmp_path, 1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000)))
    errors = process.communicate(timeout=180)[1]
    assert process.returncode == 1 and "finished episodes are kept" in errors and "Traceback" not in errors
    assert not (tmp_path / "episodes.jsonl").read_bytes().endswith(b"\n")
    assert_resumes(tmp_path, expected)


@pytest.mark.parametrize("name", ["SIGKILL", "SIGSEGV"])
@pytest.mark.integration
def test_a_killed_or_crashed_worker_is_replaced(tmp_path, monkeypatch, expected, name):
    monkeypatch.setenv("CRASH_MARK", str(tmp_path / "crashed"))
    monkeypatch.setenv("CRASH_SIGNAL", name)
    assert timeless(small_run("tests.policies:CrashesOnce", episodes=EPISODES, workers=2)) == expected
    assert (tmp_path / "crashed").exists()


@pytest.mark.integration
def test_two_runs_cannot_write_one_folder(tmp_path):
    with FileLock(tmp_path / ".lock"):
        process = start(tmp_path, 1)
        assert "another run is writing" in process.communicate(timeout=180)[1]


def test_more_episodes_extend_a_run(tmp_path, expected):
    small_run(POLICY, episodes=3, out=tmp_path)
    assert_resumes(tmp_path, expected)


@pytest.mark.parametrize(
    ("change", "named"),
    [({"seed": 1}, "seed: 0 against 1"), ({"episodes": 1}, "episodes: 2 against 1"), ({"shifts": "light"}, "shifts")],
)
def test_other_settings_are_refused_by_name(tmp_path, change, named):
    kept = small_run("idle", out=tmp_path).records
    with pytest.raises(UsageError, match=named):
        small_run("idle", out=tmp_path, **change)
    assert Run.load(tmp_path).records == kept


def test_another_version_or_renderer_is_refused_by_name(tmp_path):
    small_run("idle", out=tmp_path)
    header = json.loads((tmp_path / "run.json").read_text())
    header["versions"]["mujoco"] = "3.2.0"
    header["settings"]["renderer"] = "mujoco"
    (tmp_path / "run.json").write_text(json.dumps(header))
    with pytest.raises(UsageError, match=r"renderer: 'mujoco' against 'fast'; mujoco version: '3.2.0'"):
        small_run("idle", out=tmp_path)
