"""The warning of an unseen scene, as a user of the wrapper or of `vlashift eval` meets it."""

import subprocess
import warnings

import gymnasium as gym
import pytest

from tests.support import LIFT, command
from vlashift.wrappers import AbstractState


def warnings_of(function, *arguments):
    with warnings.catch_warnings(record=True, action="always") as caught:
        function(*arguments)
    return [str(warning.message) for warning in caught if "saw only" in str(warning.message)]


def test_the_learned_abstract_state_warns_outside_its_scene(base):
    assert warnings_of(AbstractState, base) == []
    lift = gym.make("vlashift/Robosuite-v0")
    assert warnings_of(AbstractState, lift, "oracle") == []
    (message,) = warnings_of(AbstractState, lift)
    assert "libero_goal" in message


@pytest.mark.integration
def test_eval_shows_the_warning_once_with_workers(tmp_path):
    options = ("--episodes", 2, "--max-steps", 2, "--workers", 2, "--renderer", "fast", "--out", tmp_path)
    done = subprocess.run(command("eval", "--policy", "raw", "--tasks", LIFT, *options), capture_output=True, text=True)
    assert done.returncode == 0 and done.stderr.count("libero_goal") == 1
