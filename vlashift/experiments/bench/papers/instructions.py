"""Whether a policy heeds its instruction: in what it does, and in its hidden states (AbsVLA's Table III)."""

from collections.abc import Iterator
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from vlashift import registry
from vlashift.agents.learned.policies import RawPolicy, build_model
from vlashift.agents.loading import load_policy
from vlashift.core.policy import STOCK
from vlashift.envs import catalog
from vlashift.experiments.results import statistics
from vlashift.experiments.suites import HEADLINE_TASKS
from vlashift.experiments.training.recipe import SMALL_VLM

COUNT = 50
"""Episodes for each task."""
ON_THE_CABINET = ("libero_goal/4", "put the wine bottle on top of the cabinet")
BOOKS = ("libero_90/86", "pick up the book on the right and place it on the cabinet shelf")
VLM_FRAMES = 5


def follows(policy: Any, env: Any, seed: int) -> tuple[bool, bool]:
    """Whether it meets the goal of the instruction that it is given, and whether it meets the scene's own first."""
    obs, _ = env.reset(seed=seed)
    (goal,), over = catalog.load_task(f"libero_goal/{obs['instruction'].replace(' ', '_')}").goals, False
    policy.reset(seed)
    while not over and not env.unwrapped.scene.holds(goal):
        obs, _, is_own_met, truncated, _ = env.step(policy.act(obs))
        over = is_own_met or truncated
    return env.unwrapped.scene.holds(goal), env.unwrapped.scene.is_success()


def similarity(first: np.ndarray, second: np.ndarray) -> dict[str, float]:
    a, b = (it / np.linalg.norm(it) for it in (first.mean(axis=0), second.mean(axis=0)))
    each = (first * second).sum(axis=1) / np.linalg.norm(first, axis=1) / np.linalg.norm(second, axis=1)
    whole = {"cosine": a @ b, "Pearson": np.corrcoef(a, b)[0, 1], "normalised L2": np.linalg.norm(a - b) / 2}
    return whole | {"token mean": each.mean(), "token min": each.min(), "token max": each.max()}


def _similarities(policy: Any, task: str, other: str, frames: int, assets: str | None) -> dict[str, Any]:
    rows = []
    with closing(registry.make(task, "layout", assets, cameras=["front"], renderer="fast", textures=STOCK)) as env:
        for obs, _ in (env.reset(seed=seed) for seed in range(frames)):
            policy.reset(0)
            rows.append(similarity(*(policy.predict(it).tokens for it in (obs, obs | {"instruction": other}))))
    return {"frames": frames} | {
        name: statistics.unbounded_mean(its).text(".3f") for name, its in pd.DataFrame(rows).items()
    }


def measure(episodes: int, out: Path, assets: str | None) -> Iterator[str]:
    policy, outcomes = load_policy("absvla"), []
    for task in HEADLINE_TASKS:
        options: Any = {"cameras": ["front"], "renderer": "fast", "textures": STOCK, "chunk": None}
        with closing(registry.make(task, "layout+instruction:swapped", assets, **options)) as env:
            outcomes += [follows(policy, env, seed) for seed in range(episodes)]
    given, own = map(statistics.format_count, zip(*outcomes, strict=True))
    yield f"Given another task's instruction, absvla does that task in {given}, and the scene's own in {own}."

    columns = {
        name: _similarities(load_policy(name).source, *ON_THE_CABINET, episodes, assets) for name in ("raw", "absvla")
    }
    if find_spec("peft"):
        untuned = RawPolicy(build_model({"model": "vlm", "base": SMALL_VLM}).eval(), 1)
        columns["untuned VLM, books"] = _similarities(untuned, *BOOKS, min(episodes, VLM_FRAMES), assets)
    yield f"\nTable III: hidden states for one frame under two instructions\n{pd.DataFrame(columns).to_string()}"
