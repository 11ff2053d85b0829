"""Measures how often `explain` reads an unseen wording as it reads the original, and spots a false premise.

`count` is the number of tasks, from the first of libero_spatial on.
"""

import json
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from vlashift.core.replies import Reply, verdict_of
from vlashift.envs import catalog
from vlashift.experiments.explain import describe_scene
from vlashift.experiments.results import statistics
from vlashift.language.reader import read_instruction, read_requests
from vlashift.language.scene_description import SceneDescription
from vlashift.wrappers.wording import paraphrases, premises

COUNT = 40
FRESH_WORDINGS = Path(__file__).with_name("fresh_wordings.jsonl")
"""Wordings that a model wrote after the reader's training, with no sight of its data. Never tune the reader on them.

Each line has a `task`, a `kind` and a `text`. `asks` says whether the text asks for that task's steps, or for none.
"""


def measure(tasks: int, out: Path, assets: str | None) -> Iterator[str]:
    """Yield the share of sentences that are read rightly: the fresh wordings, and each shift's own.

    Args:
        tasks: The count.
        out: Unused.
        assets: A folder that holds LIBERO's assets.
    """
    scenes = {task: describe_scene(task, assets=assets) for task in catalog.mujoco_task_ids()[:tasks]}
    yield from _read_fresh_wordings(scenes)
    by_condition = defaultdict(list)
    for task, scene in scenes.items():
        instruction = catalog.instruction_of(task)
        for condition, is_right in (*_read_paraphrases(instruction, scene), *_read_false_premises(instruction, scene)):
            by_condition[condition].append(is_right)
    for condition, outcomes in by_condition.items():
        yield f"{condition}: {statistics.format_count(outcomes)}"


def _read_fresh_wordings(scenes: Mapping[str, SceneDescription]) -> Iterator[str]:
    """Yield how many of the fresh wordings for some tasks are read rightly or accepted wrongly, and the time taken."""
    wordings = map(json.loads, FRESH_WORDINGS.read_text(encoding="utf-8").splitlines())
    # The model is loaded before anything is timed.
    read_requests("hello")
    is_right = defaultdict(list)
    is_accepted_wrongly = []
    seconds = []
    tasks = {catalog.short_name(task): task for task in scenes}
    for wording in (wording for wording in wordings if wording["task"] in tasks):
        task = tasks[wording["task"]]
        scene = scenes[task]
        wanted = read_instruction(catalog.instruction_of(task), scene) if wording["asks"] else []
        started = time.perf_counter()
        reading = read_instruction(wording["text"], scene)
        seconds.append(time.perf_counter() - started)
        steps = [] if isinstance(reading, Reply) else reading
        is_accepted_wrongly.append(steps not in ([], wanted))
        for group in ("all", wording["kind"]):
            is_right[group].append(steps == wanted)
    for group, outcomes in is_right.items():
        yield f"Fresh wordings, {group}: {statistics.format_count(outcomes)}"
    yield f"Fresh wordings, accepted with the wrong steps: {statistics.format_count(is_accepted_wrongly)}"
    median, slow = np.percentile(seconds, [50, 99])
    yield f"On one core: {median:.2f} s an instruction, and under {slow:.2f} s for 99% of them."


def _read_paraphrases(instruction: str, scene: SceneDescription) -> Iterator[tuple[str, bool]]:
    """Yield each paraphrase's condition, and whether it is read as the same steps as the instruction."""
    original_reading = read_instruction(instruction, scene)
    is_readable = isinstance(original_reading, list)
    by_style = {
        "lexical": paraphrases.lexical(instruction, "eval"),
        "structural": paraphrases.structural(instruction, "eval"),
        "indirect": paraphrases.indirect(instruction, "eval"),
        "reference": [
            *paraphrases.by_colour(instruction, "eval", scene.things),
            *paraphrases.by_shape(instruction, "eval", scene.things),
            *paraphrases.by_neighbour(instruction, "eval", scene),
        ],
    }
    for style, sentences in by_style.items():
        for sentence in sentences:
            yield f"paraphrase:{style}", read_instruction(sentence, scene) == original_reading and is_readable


def _read_false_premises(instruction: str, scene: SceneDescription) -> Iterator[tuple[str, bool]]:
    """Yield each false premise's condition, and whether it gets the right verdict."""
    in_domain_nouns = premises.absent_nouns("in-domain", instruction, scene.things)
    out_of_domain_nouns = premises.absent_nouns("out-of-domain", instruction, scene.things)
    cases = (
        ("in-domain", "clarify", premises.replace_subject(instruction, in_domain_nouns)),
        ("out-of-domain", "refuse", premises.replace_subject(instruction, out_of_domain_nouns)),
        ("attribute", "clarify", premises.false_attribute(instruction, scene.things)),
        ("relation", "clarify", premises.false_relation(instruction, scene)),
    )
    for kind, right_verdict, sentences in cases:
        for sentence in sentences:
            yield f"false-premise:{kind}", verdict_of(read_instruction(sentence, scene)) == right_verdict
