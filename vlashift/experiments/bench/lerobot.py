"""Compares the ACT of docs/lerobot.md under vlashift and under LeRobot's own evaluation: actions, success and time.

`count` is the number of episodes that are timed.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from vlashift.core.errors import VlashiftError
from vlashift.envs import catalog
from vlashift.envs.assets import find_assets
from vlashift.experiments.bench.shared import PUT_TASK
from vlashift.experiments.evaluation import evaluate
from vlashift.experiments.results import statistics
from vlashift.experiments.results.run import Run
from vlashift.experiments.results.terminal import comparison_as_text
from vlashift.experiments.rollout.records import job_of

COUNT = 20
PAIRED_EPISODES = 50
"""The fewest episodes on which the two renderers are compared."""
CHECKPOINT = Path("models/act/checkpoints/last/pretrained_model")
STOCK_EVAL_MODULE = "vlashift.experiments.bench.stock_lerobot_eval"


def measure(episodes: int, out: Path, assets: str | None) -> Iterator[str]:
    """Yield the gap in the first actions, each evaluation's success and time, and a comparison of the renderers.

    Args:
        episodes: The count.
        out: The folder in which the runs are stored. Those of an earlier call are deleted.
        assets: A folder that holds LIBERO's assets.
    """
    policy = f"lerobot:{CHECKPOINT}"
    out /= "lerobot"
    shutil.rmtree(out, ignore_errors=True)
    os.environ["VLASHIFT_ASSETS"] = str(find_assets(assets))
    first_run = evaluate(policy, PUT_TASK, episodes=1, renderer="mujoco", textures="stock", out=out / "first")
    gap = measure_first_chunk_gap(first_run, CHECKPOINT, out / "chunk")
    yield f"The first chunk differs from lerobot-eval's by {gap:.1e}."
    # This fills the fast renderer's cache, as the run above filled the scene's.
    evaluate(policy, PUT_TASK, episodes=1, renderer="fast", out=out / "warm")

    stock_seconds = run_stock_eval(first_run, CHECKPOINT, episodes, first_run.settings.seed, out / "stock")
    (task_results,) = json.loads((out / "stock" / "eval_info.json").read_text())["per_task"]
    successes = task_results["metrics"]["successes"]
    yield f"lerobot-eval on stock LIBERO: {_format_successes(successes)}, in {stock_seconds:.0f} s."
    for renderer in ("mujoco", "fast"):
        seconds = _time_our_eval(policy, episodes, renderer, out / renderer)
        successes = [record["outcome"] == "success" for record in Run.load(out / renderer).records]
        speed = f"in {seconds:.0f} s, {stock_seconds / seconds:.1f} times faster"
        yield f"vlashift with {renderer}: {_format_successes(successes)}, {speed}."

    paired_episodes = max(episodes, PAIRED_EPISODES)
    mujoco_run = evaluate(policy, PUT_TASK, episodes=paired_episodes, renderer="mujoco", out=out / "mujoco")
    fast_run = evaluate(policy, PUT_TASK, episodes=paired_episodes, renderer="fast", out=out / "fast")
    yield comparison_as_text(mujoco_run, fast_run, anyway=True)


def run_stock_eval(run: Run, checkpoint: Path, episodes: int, seed: int, out: Path, *arguments: str) -> float:
    """Run `lerobot-eval` on stock LIBERO, and return the seconds that it took.

    Args:
        run: One of our runs, whose first task and image size are used.
        checkpoint: The folder of LeRobot's policy.
        episodes: The number of episodes.
        seed: The first episode's seed.
        out: The folder for LeRobot's own results, and for each episode's actions as `SEED.npy`.
        *arguments: Further arguments of `lerobot-eval`.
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
    return time_module(STOCK_EVAL_MODULE, str(out), str(find_assets()), *as_flags(options), *arguments)


def measure_first_chunk_gap(run: Run, checkpoint: Path, out: Path) -> float:
    """Return the largest difference from `lerobot-eval` in the actions of a run's first query.

    Args:
        run: Our run of the checkpoint.
        checkpoint: The folder of LeRobot's policy.
        out: The folder for the results of `lerobot-eval`.
    """
    record = run.records[0]
    steps = record["actions_per_query"]
    run_stock_eval(run, checkpoint, 1, record["seed"], out, f"--eval.max_episode_steps={steps}")
    stock_actions = np.load(out / f"{record['seed']}.npy")
    our_actions = run.actions(job_of(record))[:steps]
    return float(np.abs(stock_actions - our_actions).max())


def _time_our_eval(policy: str, episodes: int, renderer: str, out: Path) -> float:
    """Run `vlashift eval` in a new process, as `lerobot-eval` is run, and return the seconds that it took."""
    options = {
        "policy": policy,
        "tasks": PUT_TASK,
        "episodes": episodes,
        "renderer": renderer,
        "textures": "stock",
        "out": out,
    }
    return time_module("vlashift", "eval", *as_flags(options))


def time_module(module: str, *arguments: str) -> float:
    """Run `python -m module`, and return the seconds that it took."""
    started = time.perf_counter()
    process = subprocess.run([sys.executable, "-m", module, *arguments], capture_output=True, text=True, check=False)
    if process.returncode:
        raise VlashiftError(f"{module} failed: {process.stderr[-900:]}")
    return time.perf_counter() - started


def as_flags(options: Mapping[str, object]) -> list[str]:
    """Write options as `--name=value` arguments."""
    return [f"--{name}={value}" for name, value in options.items()]


def _format_successes(successes: list[bool]) -> str:
    """Write a count of successes, with its rate and interval."""
    return f"{sum(successes)} of {len(successes)}, {statistics.mean(successes).text('.0%')}"
