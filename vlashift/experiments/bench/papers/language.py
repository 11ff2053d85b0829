"""How often `explain` reads an unseen wording as it reads the original, and how often it spots a false premise."""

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
"""Tasks, from the first of libero_spatial on."""


def outcomes(text: str, survey: SceneDescription) -> Iterator[tuple[str, bool]]:
    meant, things = read_instruction(text, survey), survey.things
    same = {style: getattr(paraphrases, style)(text, "eval") for style in ("lexical", "structural", "indirect")}
    same["reference"] = [
        *paraphrases.by_colour(text, "eval", things),
        *paraphrases.by_shape(text, "eval", things),
        *paraphrases.by_neighbour(text, "eval", survey),
    ]
    for style, sentences in same.items():
        yield from (
            (f"paraphrase:{style}", read_instruction(it, survey) == meant and isinstance(meant, list))
            for it in sentences
        )
    false = {
        ("in-domain", "clarify"): premises.renamed(text, premises.absent_nouns("in-domain", text, things)),
        ("out-of-domain", "refuse"): premises.renamed(text, premises.absent_nouns("out-of-domain", text, things)),
        ("attribute", "clarify"): premises.false_attribute(text, things),
        ("relation", "clarify"): premises.false_relation(text, survey),
    }
    for (kind, verdict), sentences in false.items():
        yield from ((f"false-premise:{kind}", verdict_of(read_instruction(it, survey)) == verdict) for it in sentences)


def measure(tasks: int, out: Path, assets: str | None) -> Iterator[str]:
    tallies = defaultdict(list)
    for task in catalog.mujoco_ids()[:tasks]:
        for name, is_right in outcomes(catalog.instruction_of(task), describe_scene(task, assets=assets)):
            tallies[name].append(is_right)
    yield from (f"{name}: {statistics.format_count(its)}" for name, its in tallies.items())
