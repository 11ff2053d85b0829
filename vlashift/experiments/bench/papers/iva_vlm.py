"""Trains IVA's model on SmolVLM-256M, and questions it on layouts and nouns that it never saw."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from vlashift import registry
from vlashift.agents.learned import dialogue
from vlashift.agents.learned.iva import Iva
from vlashift.agents.loading import load_policy
from vlashift.core.errors import VlashiftError
from vlashift.core.policy import STOCK
from vlashift.core.replies import Clarify, Reply
from vlashift.envs import catalog
from vlashift.experiments.datasets import viewing
from vlashift.experiments.datasets.expert_episodes import play_expert_episode
from vlashift.experiments.datasets.recording import Recorder
from vlashift.experiments.evaluation import evaluate
from vlashift.experiments.results import statistics
from vlashift.experiments.suites import IVA_TASKS
from vlashift.experiments.training import conversations
from vlashift.experiments.training.conversations import Conversation
from vlashift.experiments.training.recipe import SMALL_VLM, make_recipe
from vlashift.experiments.training.trainer import train

COUNT = 5
"""Held-out episodes for each task."""
PROMPTS = ("true", "true", "in-domain", "out-of-domain", "removed")
"""From each episode."""
DEMONSTRATIONS, BATCH, CLOSED_LOOP_STEPS = 10, 15, 5


def held_out(episodes: int, assets: str | None) -> Iterator[Conversation]:
    rng = np.random.default_rng(0)
    for task in IVA_TASKS:
        with closing(registry.make(task, assets=assets, cameras=[])) as unseen:
            env = registry.apply_shifts(unseen, "layout")
            played = list(
                islice(
                    filter(
                        None,
                        (
                            play_expert_episode(env, registry.parse_condition("layout"), seed, noise=0)
                            for seed in count()
                        ),
                    ),
                    episodes,
                )
            )
        with closing(registry.make(task, assets=assets, cameras=["front"], renderer="fast", textures=STOCK)) as env:
            for episode in played:
                next(viewing.replay_observations(env, episode))
                for premise in PROMPTS:
                    step = int(rng.integers(len(episode.states)))
                    yield conversations.about(env, episode, step, premise, "eval", rng)


def _answers(model: Iva, prompts: list[Conversation], precision: str) -> list[Any]:
    """None for one that does not parse."""

    def parsed(text: str) -> Any:
        try:
            return dialogue.read(text)
        except VlashiftError:
            return None

    batches = [prompts[start : start + BATCH] for start in range(0, len(prompts), BATCH)]
    with torch.autocast(model.words.device.type, torch.bfloat16, enabled=precision == "bf16"):
        texts = [model.answers([it.image for it in its], [it.turns[:1] for it in its]) for its in batches]
    return [parsed(text) for its in texts for text in its]


def _scores(prompts: list[Conversation], answers: list[Any], accepts: Callable[[Any], bool]) -> dict[str, str]:
    premises, wanted = np.array([it.premise for it in prompts]), [dialogue.read(it.turns[1]) for it in prompts]
    is_right = np.array(
        [accepts(it) if kind == "true" else isinstance(it, Reply) for it, kind in zip(answers, premises, strict=True)]
    )
    scores = {"parses": statistics.format_count([it is not None for it in answers])}
    scores |= {kind: statistics.format_count(is_right[premises == kind].tolist()) for kind in dict.fromkeys(PROMPTS)}
    # Each episode has two true prompts and two false ones, so its mean is its balanced accuracy.
    scores["balanced"] = statistics.mean(is_right.reshape(-1, len(PROMPTS))[:, :4].mean(axis=1)).text(".3f")
    pairs = list(zip(answers, wanted, strict=True))
    scores["right object offered"] = statistics.format_count(
        [getattr(a, "suggestion", "") == b.suggestion for a, b in pairs if isinstance(b, Clarify)]
    )
    plans = [(a, b) for a, b in pairs if isinstance(a, dialogue.Plan) and isinstance(b, dialogue.Plan)]
    errors = [np.linalg.norm(a.trace - b.trace, axis=1).mean() for a, b in plans]
    return scores | {"trace error, px": statistics.unbounded_mean(errors).text(".0f") if errors else "-"}


def measure(episodes: int, out: Path, assets: str | None) -> Iterator[str]:
    out, tasks = out / "iva-vlm", catalog.task_ids(IVA_TASKS)
    recorder = Recorder(out / "demos", cameras=[], workers=os.cpu_count() or 1, assets=assets)
    list(recorder.record(tasks, ["layout"], DEMONSTRATIONS, seed=0, noise=0))
    precision = "bf16" if torch.cuda.is_available() or torch.cpu._is_avx512_bf16_supported() else "fp32"
    train(
        replace(make_recipe([str(out / "demos")], "iva", precision=precision), textures=STOCK),
        checkpoint := out / "model",
        assets,
    )

    prompts, taught = list(held_out(episodes, assets)), tuple(f"Task: {catalog.instruction_of(it)}." for it in tasks)
    models: dict[str, Any] = {"tuned": load_policy(str(checkpoint)).source.model, "untuned": Iva(SMALL_VLM).eval()}
    columns = {
        name: _scores(prompts, _answers(model, prompts, precision), lambda it: isinstance(it, dialogue.Plan))
        for name, model in models.items()
    }
    # It accepts the instructions that were true in training, and refuses all else.
    by_text = [True if it.turns[0].endswith(taught) else dialogue.read(dialogue.refusal("thing")) for it in prompts]
    columns["text only"] = _scores(prompts, by_text, lambda it: it is True)
    yield f"{len(prompts)} prompts. This is not the paper's 7B model.\n{pd.DataFrame(columns).to_string()}\n"

    conditions = ["layout", "layout+false-premise:in-domain", "layout+false-premise:out-of-domain"]
    options: dict[str, Any] = {"max_steps": CLOSED_LOOP_STEPS, "renderer": "fast", "textures": STOCK, "assets": assets}
    yield str(evaluate(str(checkpoint), "libero_goal/8", conditions, 2, out=out / "closed-loop", **options))
