"""The ACT of docs/lerobot.md under vlashift and under LeRobot's own evaluation: actions, success and wall time."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from vlashift.core.errors import VlashiftError
from vlashift.envs import catalog
from vlashift.envs.assets import find_assets
from vlashift.experiments.bench.shared import PUT
from vlashift.experiments.evaluation import evaluate
from vlashift.experiments.results import statistics
from vlashift.experiments.results.run import Run
from vlashift.experiments.results.terminal import comparison_as_text
from vlashift.experiments.rollout.records import job_of

COUNT = 20
"""Episodes that are timed."""
PAIRED_EPISODES = 50
CHECKPOINT = Path("models/act/checkpoints/last/pretrained_model")


def stock_eval(run: Run, checkpoint: Path, episodes: int, seed: int, out: Path, *arguments: str) -> float:
    """Run `lerobot-eval` on stock LIBERO, with the task and image size of one of our runs, and return its seconds.

    `out` gets LeRobot's own results, and each episode's actions as `SEED.npy`.
    """
    family, number = catalog.short_name(run.settings.tasks[0]).split("/")
    options = {
        "policy.path": checkpoint,
        "env.type": "libero",
        "env.task": family,
        "env.task_ids": f"[{number}]",
        "env.observation_height": run.settings.image_size,
        "env.observation_width": run.settings.image_size,
        "eval.n_episodes": episodes,
        "eval.batch_size": 1,
        "seed": seed,
        "output_dir": out,
    }
    flags = [f"--{name}={value}" for name, value in options.items()]
    return _timed("vlashift.experiments.bench.stock_lerobot_eval", str(out), str(find_assets()), *flags, *arguments)


def first_chunk_gap(run: Run, checkpoint: Path, out: Path) -> float:
    """Return the largest difference from `lerobot-eval` in the actions of the run's first query."""
    record = run.records[0]
    steps = record["actions_per_query"]
    stock_eval(run, checkpoint, 1, record["seed"], out, f"--eval.max_episode_steps={steps}")
    return float(np.abs(np.load(out / f"{record['seed']}.npy") - run.actions(job_of(record))[:steps]).max())


def _timed(module: str, *arguments: str) -> float:
    started = time.perf_counter()
    done = subprocess.run([sys.executable, "-m", module, *arguments], capture_output=True, text=True, check=False)
    if done.returncode:
        raise VlashiftError(f"{module} failed: {done.stderr[-900:]}")
    return time.perf_counter() - started


def _success(outcomes: list[bool]) -> str:
    return f"{sum(outcomes)} of {len(outcomes)}, {statistics.mean(outcomes).text('.0%')}"


def measure(episodes: int, out: Path, assets: str | None) -> Iterator[str]:
    policy = f"lerobot:{CHECKPOINT}"
    out /= "lerobot"
    shutil.rmtree(out, ignore_errors=True)
    os.environ["VLASHIFT_ASSETS"] = str(find_assets(assets))
    first = evaluate(policy, PUT, episodes=1, renderer="mujoco", textures="stock", out=out / "first")
    yield f"The first chunk differs from lerobot-eval's by {first_chunk_gap(first, CHECKPOINT, out / 'chunk'):.1e}."
    # This fills the fast renderer's cache, as the run above filled the scene's.
    evaluate(policy, PUT, episodes=1, renderer="fast", out=out / "warm")

    stock_seconds = stock_eval(first, CHECKPOINT, episodes, first.settings.seed, out / "stock")
    (task,) = json.loads((out / "stock" / "eval_info.json").read_text())["per_task"]
    yield f"lerobot-eval on stock LIBERO: {_success(task['metrics']['successes'])}, in {stock_seconds:.0f} s."
    for renderer in ("mujoco", "fast"):
        options = {"policy": policy, "tasks": PUT, "episodes": episodes, "renderer": renderer, "textures": "stock"}
        flags = [f"--{name}={value}" for name, value in (options | {"out": out / renderer}).items()]
        seconds = _timed("vlashift", "eval", *flags)
        outcomes = [record["outcome"] == "success" for record in Run.load(out / renderer).records]
        speed = f"in {seconds:.0f} s, {stock_seconds / seconds:.1f} times faster"
        yield f"vlashift with {renderer}: {_success(outcomes)}, {speed}."

    exact, fast = (
        evaluate(policy, PUT, episodes=max(episodes, PAIRED_EPISODES), renderer=renderer, out=out / renderer)
        for renderer in ("mujoco", "fast")
    )
    yield comparison_as_text(exact, fast, anyway=True)
