"""Measures how often `explain` reads an unseen wording as it reads the original, and spots a false premise.

`count` is the number of tasks, from the first of libero_spatial on.
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from vlashift.core.replies import verdict_of
from vlashift.envs import catalog
from vlashift.experiments.explain import describe_scene
from vlashift.experiments.results import statistics
from vlashift.language.reader import read_instruction
from vlashift.language.scene_description import SceneDescription
from vlashift.wrappers.wording import paraphrases, premises

COUNT = 40


def measure(tasks: int, out: Path, assets: str | None) -> Iterator[str]:
    """Yield the share of sentences that are read rightly, for each kind of paraphrase and of false premise.

    Args:
        tasks: The count.
        out: Unused.
        assets: A folder that holds LIBERO's assets.
    """
    by_condition = defaultdict(list)
    for task in catalog.mujoco_task_ids()[:tasks]:
        instruction = catalog.instruction_of(task)
        scene = describe_scene(task, assets=assets)
        for condition, is_right in (*_read_paraphrases(instruction, scene), *_read_false_premises(instruction, scene)):
            by_condition[condition].append(is_right)
    for condition, outcomes in by_condition.items():
        yield f"{condition}: {statistics.format_count(outcomes)}"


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
