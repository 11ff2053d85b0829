"""What the tests of stale, damaged and interrupted work share."""

import os
import resource
import shutil
import subprocess

import h5py
import psutil

from tests.support import ROOT, command, wait_until
from vlashift.cli import main

STORED_DEMONSTRATION = ROOT / "tests/stored/format-1/demos/robosuite/Lift_demo.hdf5"


def copy_demonstration(path):
    path.parent.mkdir(exist_ok=True)
    return shutil.copyfile(STORED_DEMONSTRATION, path)


def change_an_action(path):
    with h5py.File(path, "a") as file:
        file["data/demo_0/actions"][0, 0] += 0.125


def cut_short(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def overwrite_the_middle(path):
    content = bytearray(path.read_bytes())
    third = len(content) // 3
    content[third : 2 * third] = b"\x01" * third
    path.write_bytes(content)


def refusal(line, capsys):
    """The one line with which a command is refused."""
    capsys.readouterr()
    assert main(line.split()) == 2
    (message,) = capsys.readouterr().err.splitlines()
    return message


def error_on_a_full_disk(line, max_bytes):
    """The last line of a command that cannot make a file larger than this. It must end with no traceback."""

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, max_bytes))

    variables = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run(command(*line.split()), preexec_fn=limit, env=variables, capture_output=True, text=True)
    assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
    return done.stderr.splitlines()[-1]


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def stop_when(line, has_begun, signal_number):
    """Signal a command's own process once it has begun, and wait for all its workers to end."""
    with subprocess.Popen(command(*line.split())) as process:
        try:
            wait_until(lambda: process.poll() is not None or has_begun())
            workers = psutil.Process(process.pid).children(recursive=True)
        finally:
            process.send_signal(signal_number)
    try:
        assert process.returncode != 0
        wait_until(lambda: not any(map(is_alive, workers)), seconds=20)
    finally:
        for worker in filter(is_alive, workers):
            worker.kill()
