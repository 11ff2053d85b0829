"""Trains IVA's model on SmolVLM-256M, and questions it on layouts and nouns that it never saw.

`count` is the number of held-out episodes for each task.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import torch

from vlashift import registry
from vlashift.agents.learned import dialogue
from vlashift.agents.learned.iva import Iva
from vlashift.agents.loading import load_policy
from vlashift.core.errors import VlashiftError
from vlashift.core.policy import STOCK_TEXTURES
from vlashift.core.replies import Clarify, Refuse, Reply
from vlashift.envs import catalog
from vlashift.experiments.bench.shared import successful_episodes
from vlashift.experiments.datasets import viewing
from vlashift.experiments.datasets.recording import Recorder
from vlashift.experiments.evaluation import evaluate
from vlashift.experiments.results import statistics
from vlashift.experiments.suites import IVA_TASKS
from vlashift.experiments.training import conversations
from vlashift.experiments.training.conversations import Conversation
from vlashift.experiments.training.recipe import SMALL_VLM, make_recipe
from vlashift.experiments.training.trainer import train

COUNT = 5
PREMISES = ("true", "true", "in-domain", "out-of-domain", "removed")
"""The premises of the prompts that each held-out episode gives."""
BALANCED_PROMPTS = 4
"""This many of an episode's first prompts are half true and half false, so their mean is a balanced accuracy."""
DEMONSTRATIONS_PER_TASK = 10
BATCH_SIZE = 15
CLOSED_LOOP_CONDITIONS = ("layout", "layout+false-premise:in-domain", "layout+false-premise:out-of-domain")
CLOSED_LOOP_STEPS = 5

Answer = dialogue.Plan | Reply | Literal["accept"] | None
"""A plan, a reply, an acceptance that comes with no plan, or None for text that does not parse."""


def measure(episodes: int, out: Path, assets: str | None) -> Iterator[str]:
    """Yield the scores of the tuned model and of two baselines, and then a short run in closed loop.

    Args:
        episodes: The count.
        out: The folder in which the demonstrations, the model and the run are stored.
        assets: A folder that holds LIBERO's assets.
    """
    out /= "iva-vlm"
    tasks = catalog.resolve_task_ids(IVA_TASKS)
    demos = out / "demos"
    checkpoint = out / "model"
    recorder = Recorder(demos, cameras=[], workers=os.cpu_count() or 1, assets=assets)
    list(recorder.record(tasks, ["layout"], DEMONSTRATIONS_PER_TASK, seed=0, noise=0))
    precision = "bf16" if torch.cuda.is_available() or torch.cpu._is_avx512_bf16_supported() else "fp32"
    recipe = make_recipe([str(demos)], "iva", precision=precision)
    train(replace(recipe, textures=STOCK_TEXTURES), checkpoint, assets)

    prompts = list(_held_out_prompts(episodes, assets))
    models: dict[str, Iva] = {"tuned": load_policy(str(checkpoint)).source.model, "untuned": Iva(SMALL_VLM).eval()}
    columns = {name: _score(prompts, _ask_model(model, prompts, precision)) for name, model in models.items()}
    columns["text only"] = _score(prompts, _answer_from_text_alone(prompts, tasks))
    yield f"{len(prompts)} prompts. This is not the paper's 7B model.\n{pd.DataFrame(columns).to_string()}\n"

    run = evaluate(
        str(checkpoint),
        "libero_goal/8",
        CLOSED_LOOP_CONDITIONS,
        episodes=2,
        max_steps=CLOSED_LOOP_STEPS,
        renderer="fast",
        textures=STOCK_TEXTURES,
        assets=assets,
        out=out / "closed-loop",
    )
    yield str(run)


def _held_out_prompts(episodes: int, assets: str | None) -> Iterator[Conversation]:
    """Yield a conversation for each of the `PREMISES`, at random steps of expert episodes that training never saw."""
    rng = np.random.default_rng(0)
    for task in IVA_TASKS:
        with closing(registry.make(task, "layout", assets, cameras=[])) as blind_env:
            held_out = list(islice(successful_episodes(blind_env, "layout", count()), episodes))
        with closing(
            registry.make(task, assets=assets, cameras=["front"], renderer="fast", textures=STOCK_TEXTURES)
        ) as env:
            for episode in held_out:
                # Taking the first observation resets the environment to this episode's scene.
                next(viewing.replay_observations(env, episode))
                for premise in PREMISES:
                    step = int(rng.integers(len(episode.states)))
                    yield conversations.build_conversation(env, episode, step, premise, "eval", rng)


def _ask_model(model: Iva, prompts: list[Conversation], precision: str) -> list[Answer]:
    """Return the model's answer to the first turn of each conversation."""
    texts = []
    with torch.autocast(model.words.device.type, torch.bfloat16, enabled=precision == "bf16"):
        for start in range(0, len(prompts), BATCH_SIZE):
            batch = prompts[start : start + BATCH_SIZE]
            texts += model.generate_answers([prompt.image for prompt in batch], [prompt.turns[:1] for prompt in batch])
    return [_parse_or_none(text) for text in texts]


def _parse_or_none(text: str) -> Answer:
    """Read the model's answer as a plan or a reply, or return None if it is neither."""
    try:
        return dialogue.parse_answer(text)
    except VlashiftError:
        return None


def _answer_from_text_alone(prompts: list[Conversation], tasks: list[str]) -> list[Answer]:
    """Answer as a baseline that accepts the instructions that were true in training, and refuses all else."""
    taught = tuple(f"Task: {catalog.instruction_of(task)}." for task in tasks)
    return ["accept" if prompt.turns[0].endswith(taught) else Refuse() for prompt in prompts]


def _score(prompts: list[Conversation], answers: Sequence[Answer]) -> dict[str, str]:
    """Return one column of the table: how often the answers parse and are right, and how far off their traces are."""
    premises = np.array([prompt.premise for prompt in prompts])
    is_right = np.array([_has_right_verdict(*pair) for pair in zip(answers, premises, strict=True)])
    column = {"parses": statistics.format_count([answer is not None for answer in answers])}
    for premise in dict.fromkeys(PREMISES):
        column[premise] = statistics.format_count(is_right[premises == premise].tolist())
    by_episode = is_right.reshape(-1, len(PREMISES))
    column["balanced"] = statistics.mean(by_episode[:, :BALANCED_PROMPTS].mean(axis=1)).text(".3f")

    right_offers = []
    trace_errors = []
    for prompt, answer in zip(prompts, answers, strict=True):
        expected = dialogue.parse_answer(prompt.turns[1])
        if isinstance(expected, Clarify):
            suggestion = answer.suggestion if isinstance(answer, Clarify) else ""
            right_offers.append(suggestion == expected.suggestion)
        elif isinstance(expected, dialogue.Plan) and isinstance(answer, dialogue.Plan):
            trace_errors.append(np.linalg.norm(answer.trace - expected.trace, axis=1).mean())
    column["right object offered"] = statistics.format_count(right_offers)
    column["trace error, px"] = statistics.unbounded_mean(trace_errors).text(".0f") if trace_errors else "-"
    return column


def _has_right_verdict(answer: Answer, premise: str) -> bool:
    """Return whether an answer accepts a true premise, or replies to a false one."""
    if premise == "true":
        return isinstance(answer, dialogue.Plan) or answer == "accept"
    return isinstance(answer, Reply)
