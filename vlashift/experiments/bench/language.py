"""How often `explain` reads an unseen wording as it reads the original, and how often it spots a false premise."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from vlashift.core.replies import verdict_of
from vlashift.envs import catalog
from vlashift.experiments import statistics
from vlashift.experiments.explain import survey_of
from vlashift.grounding import premises, wordings
from vlashift.grounding.reading import read
from vlashift.grounding.survey import Survey

COUNT = 40
"""Tasks, from the first of libero_spatial on."""


def outcomes(text: str, survey: Survey) -> Iterator[tuple[str, bool]]:
    meant, things = read(text, survey), survey.things
    same = {style: getattr(wordings, style)(text, "eval") for style in ("lexical", "structural", "indirect")}
    same["reference"] = [
        *wordings.by_colour(text, "eval", things),
        *wordings.by_shape(text, "eval", things),
        *wordings.by_neighbour(text, "eval", survey),
    ]
    for style, sentences in same.items():
        yield from ((f"paraphrase:{style}", read(it, survey) == meant and isinstance(meant, list)) for it in sentences)
    false = {
        ("in-domain", "clarify"): premises.renamed(text, premises.absent_nouns("in-domain", text, things)),
        ("out-of-domain", "refuse"): premises.renamed(text, premises.absent_nouns("out-of-domain", text, things)),
        ("attribute", "clarify"): premises.false_attribute(text, things),
        ("relation", "clarify"): premises.false_relation(text, survey),
    }
    for (kind, verdict), sentences in false.items():
        yield from ((f"false-premise:{kind}", verdict_of(read(it, survey)) == verdict) for it in sentences)


def measure(tasks: int, out: Path, assets: str | None) -> Iterator[str]:
    tallies = defaultdict(list)
    for task in catalog.mujoco_ids()[:tasks]:
        for name, is_right in outcomes(catalog.instruction_of(task), survey_of(task, assets=assets)):
            tallies[name].append(is_right)
    yield from (f"{name}: {statistics.as_count(its)}" for name, its in tallies.items())
