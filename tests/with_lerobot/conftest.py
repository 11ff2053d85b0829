"""These tests run the real LeRobot, in an environment of its own: see `make test-lerobot`."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT, shell_lines

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
SMALLER = {
    "vlashift record": "--episodes 1",
    "lerobot-train": "--steps=2 --batch_size=2",
    "vlashift eval": "--episodes 1 --max-steps 12",
    "vlashift report": "--videos 1",
    "lerobot-eval": "--eval.n_episodes=2 --eval.batch_size=2 --env.episode_length=12",
}


@pytest.fixture(scope="session")
def shell(tmp_path_factory):
    """Runs one of this environment's commands in the folder where the guide runs."""
    folder = tmp_path_factory.mktemp("guide")

    def run(line):
        program, *arguments = shlex.split(line)
        done = subprocess.run([Path(sys.executable).with_name(program), *arguments], cwd=folder, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()[-3000:]
        return folder

    return run


@pytest.fixture(scope="session")
def guide(shell):
    """The folder in which the commands of docs/lerobot.md have run, in smaller amounts."""
    for line in shell_lines(ROOT / "docs/lerobot.md"):
        for start, smaller in SMALLER.items():
            if line.startswith(start):
                folder = shell(f"{line.replace('--accelerator.mixed_precision=bf16', '')} {smaller}")
    return folder


@pytest.fixture(scope="session")
def act(guide):
    return guide / "models/act/checkpoints/last/pretrained_model"


@pytest.fixture(scope="session")
def smolvla(shell, guide):
    """A cut-down SmolVLA, whose trainer also evaluates it in our environment."""
    shell(
        "lerobot-train --dataset.repo_id=local/bowl --dataset.root=data/bowl --output_dir=models/smolvla "
        "--policy.type=smolvla --policy.num_vlm_layers=2 "
        "--policy.resize_imgs_with_padding=[128,128] --policy.chunk_size=8 --policy.n_action_steps=4 "
        "--policy.push_to_hub=false --trackio.enable=false --steps=1 --batch_size=1 --num_workers=0 "
        "--env.type=vlashift --env.task=libero_goal --env.task_ids=[8] --env.shifts=noise --env.renderer=fast "
        "--env.episode_length=4 --env_eval_freq=1 --eval.n_episodes=1"
    )
    return guide / "models/smolvla/checkpoints/last/pretrained_model"
