"""What instructions mean in a task's scene."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

from vlashift import registry
from vlashift.agents.guard import Guard
from vlashift.core.replies import Refuse, Reply, verdict_of
from vlashift.core.spaces import MAX_INSTRUCTION_LENGTH
from vlashift.envs import catalog
from vlashift.language.reader import read_instruction
from vlashift.language.scene_description import SceneDescription
from vlashift.language.skills import primitive
from vlashift.wrappers.wording.paraphrase_file import read_paraphrases

Judge = Callable[[str], Reply | None]


def describe_scene(task: str, shifts: Iterable[str] = (), seed: int = 0, assets: str | None = None) -> SceneDescription:
    with closing(registry.make(task, shifts, assets, cameras=[])) as env:
        env.reset(seed=seed)
        return SceneDescription.of(env.unwrapped.scene)


def make_judge(grounder: str, task: str, shifts: Iterable[str] = (), seed: int = 0, assets: str | None = None) -> Judge:
    """The guard, looking at the episode's first frame."""
    guard = Guard(grounder)
    with closing(registry.make(task, shifts, assets, cameras=["front"], renderer="fast")) as env:
        guard.check_task(env.unwrapped.task)
        obs, _ = env.reset(seed=seed)
    return lambda instruction: guard.objection(obs | {"instruction": instruction}, 0)


def explain(instruction: str, survey: SceneDescription, judge: Judge | None = None) -> dict[str, Any]:
    too_long = Refuse(f"An instruction may have {MAX_INSTRUCTION_LENGTH} characters at most.")
    found = (
        too_long
        if len(instruction) > MAX_INSTRUCTION_LENGTH
        else (judge and judge(instruction)) or read_instruction(instruction, survey)
    )
    steps = [
        asdict(step) | {"primitive": primitive(step.skill, survey.things[survey.owner(step.object)].kind)}
        for step in (() if isinstance(found, Reply) else found)
    ]
    reply = found.text if isinstance(found, Reply) else ""
    return {"instruction": instruction, "verdict": verdict_of(found), "reply": reply, "steps": steps}


def as_line(explained: dict[str, Any], as_json: bool = False) -> str:
    if as_json:
        return json.dumps(explained)
    fields = "skill", "object", "relation", "target"
    steps = "; ".join(" ".join(filter(None, map(step.get, fields))) for step in explained["steps"])
    return f"{explained['verdict']}: {explained['reply'] or steps}"


def check_paraphrases(path: Path, survey: SceneDescription) -> Iterator[str]:
    """A line for each paraphrase whose steps are not its original's, and a count."""
    from vlashift.experiments.results.statistics import format_count

    alike = []
    for original, paraphrases in read_paraphrases(path).items():
        meant = explain(catalog.instruction_of(catalog.task_id(original)) if "/" in original else original, survey)
        for found in (explain(paraphrase, survey) for paraphrase in paraphrases):
            alike.append(bool(meant["steps"]) and found["steps"] == meant["steps"])
            if not alike[-1]:
                yield f"{found['instruction']}\n  {as_line(found)}"
    yield f"Read as their originals are: {format_count(alike)}"
