"""Trains AbsVLA's VLM and its twin on raw pixels, and repeats the paper's Tables III and IV. Each stage resumes.

`count` is the number of episodes for each task and condition, and of frames for Table III.
"""

import os
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from vlashift.agents.loading import load_policy
from vlashift.envs import catalog
from vlashift.experiments.bench.papers.absvla import PARAPHRASE, REGION_GOAL, VISUAL, Rows, compare_policies
from vlashift.experiments.bench.papers.instructions import compare_hidden_states
from vlashift.experiments.bench.papers.runs import play_run
from vlashift.experiments.datasets.recording import Recorder
from vlashift.experiments.suites import HEADLINE_TASKS
from vlashift.experiments.training.recipe import make_recipe
from vlashift.experiments.training.trainer import train

COUNT = 20
DEMONSTRATIONS_PER_TASK = 150
OBSERVATIONS = ("abstract", "raw")
CONDITIONS = [*VISUAL, PARAPHRASE, REGION_GOAL]
ROWS: Rows = {
    "visual": (HEADLINE_TASKS, VISUAL),
    "language": (HEADLINE_TASKS, [PARAPHRASE]),
    "region goal": (HEADLINE_TASKS, [REGION_GOAL]),
}
TWO_INSTRUCTIONS = ("libero_goal/8", "push the plate to the front of the stove")
"""A task, and the other trained instruction, which is compared with its own."""


def measure(episodes: int, out: Path, assets: str | None) -> Iterator[str]:
    """Yield both models' milestone scores, and the similarities of their hidden states.

    Args:
        episodes: The count.
        out: The folder in which the demonstrations, the models and the runs are stored.
        assets: A folder that holds LIBERO's assets.
    """
    out /= "absvla-vlm"
    recorder = Recorder(out / "demos", cameras=[], workers=os.cpu_count() or 1, assets=assets)
    tasks = catalog.resolve_task_ids(HEADLINE_TASKS)
    list(recorder.record(tasks, ["layout"], DEMONSTRATIONS_PER_TASK, seed=1, noise=0.5))
    runs = []
    similarities = {}
    for observe in OBSERVATIONS:
        model = out / observe
        train(make_recipe([str(out / "demos")], "absvla-vlm", observe=observe), model, assets)
        run = play_run(str(model), HEADLINE_TASKS, CONDITIONS, episodes, out / f"{observe}-run", assets)
        runs.append(run.assign(policy=observe))
        policy = load_policy(str(model)).source
        similarities[observe] = compare_hidden_states(policy, *TWO_INSTRUCTIONS, episodes, assets)
    yield "Milestone scores and their paired differences, with 95% intervals. These are not the paper's 7B models."
    yield f"\nTable IV\n{compare_policies(pd.concat(runs), 'abstract', 'raw', ROWS).to_string()}"
    yield f"\nTable III: hidden states for one frame under two instructions\n{pd.DataFrame(similarities).to_string()}"
