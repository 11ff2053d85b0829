import os
import re
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import gymnasium as gym
import numpy as np

import vlashift
from vlashift import registry
from vlashift.agents.serving import make_server
from vlashift.core.scene import HAND
from vlashift.experiments.results.run import Run
from vlashift.experiments.results.storage import package_versions, rewrite
from vlashift.experiments.rollout.records import blank_record
from vlashift.experiments.rollout.settings import Job, Settings

ROOT = Path(__file__).parents[1]
PUSH = "libero_goal/5"
PUT = "libero_goal/8"
LIFT = "robosuite/Lift"
PUT_ID = "libero_goal/put_the_bowl_on_the_plate"
VISUAL = ["background:warm", "background:texture", "color:1", "color", "light", "camera", "noise", "blind"]
LANGUAGE = ["paraphrase", "instruction:empty", "instruction:swapped", "false-premise", "false-premise:relation"]
PHYSICAL = ["layout", "robot-pose", "region-goal", "false-premise:removed"]
MOVES = np.random.default_rng(0).uniform(-1, 1, (3, 7))


def shifted(env, condition):
    return registry.apply_shifts(env, condition)


def played(env, condition, seed):
    """The first and last observation and info of a short episode, and its final state."""
    wrapped = shifted(env, condition)
    first, info = wrapped.reset(seed=seed)
    return first, wrapped.step(MOVES)[0], info, env.data.qpos.copy()


def small_run(policy, tasks=LIFT, shifts=None, episodes=2, **options):
    defaults = {"renderer": "fast", "image_size": 32, "max_steps": 6}
    return vlashift.evaluate(policy, tasks, shifts, episodes, **(defaults | options))


def moving(axis, *ways):
    """In place of a task's milestones, for a problem that RL solves in seconds: the hand moves by each of these."""

    def ladder(scene, goal):
        start = scene.position(HAND)[axis]
        return {str(way): lambda way=way: (scene.position(HAND)[axis] - start) / way > 1 for way in ways}

    return ladder


def timeless(run, *also):
    return [{key: value for key, value in record.items() if key not in ("seconds", *also)} for record in run.records]


def made_up_run(folder, outcomes, policy="made-up", **fields):
    """A stored run with these outcomes, by condition. True stands for success and False for failure."""
    settings = Settings(policy, [PUT_ID], list(outcomes), max(map(len, outcomes.values())))
    records = [
        blank_record(settings, Job(PUT_ID, condition, episode))
        | {"outcome": {True: "success", False: "failure"}.get(outcome, outcome), "score": float(outcome is True)}
        | {"actions_digest": f"{condition} {episode}"}
        | fields
        for condition, listed in outcomes.items()
        for episode, outcome in enumerate(listed)
    ]
    folder.mkdir(parents=True, exist_ok=True)
    run = Run(folder, settings, package_versions(), {}, [], records)
    rewrite(run)
    return run


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def shell_lines(page):
    return "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()


def command(*arguments):
    return [sys.executable, "-m", "vlashift", *map(str, arguments)]


def run_python(code, **variables):
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=ROOT, env=os.environ | variables, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr
    return done


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


def line_count(folder):
    path = folder / "episodes.jsonl"
    return path.read_bytes().count(b"\n") if path.exists() else 0


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def running(server):
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield f"127.0.0.1:{server.socket.getsockname()[1]}"
    finally:
        server.shutdown()


def served(policy, **options):
    return running(make_server(policy, port=0, **options))


class Foreign(gym.Env):
    """Somebody else's environment, with its own names for things."""

    action_space = gym.spaces.Discrete(2)
    observation_space = gym.spaces.Dict(
        {"pixels": gym.spaces.Box(0, 255, (24, 32, 3), np.uint8), "mission": vlashift.Instruction()}
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(0)[0], {}

    def step(self, action):
        pixels = self.np_random.integers(0, 256, (24, 32, 3), np.uint8)
        return {"pixels": pixels, "mission": "put the mug on the tray"}, 0.0, False, False, {}
