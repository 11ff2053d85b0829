"""What instructions mean in a task's scene: the steps that they ask for, or why they cannot be followed."""

import json
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

from vlashift import registry
from vlashift.agents.guard import Guard
from vlashift.core.errors import UsageError
from vlashift.core.replies import Refuse, Reply, verdict_of
from vlashift.core.spaces import MAX_INSTRUCTION_LENGTH
from vlashift.envs import catalog
from vlashift.language.reader import read_instruction
from vlashift.language.scene_description import SceneDescription
from vlashift.language.skills import Step, primitive_for
from vlashift.registry import ConditionLike
from vlashift.wrappers.wording.originals import instruction_for, warn_of_unmatched
from vlashift.wrappers.wording.paraphrase_file import lookup_key, read_paraphrases

Judge = Callable[[str], Reply | None]
"""A function that returns its objection to an instruction, or None if it has none."""


def describe_scene(task: str, shifts: ConditionLike = (), seed: int = 0, assets: str | None = None) -> SceneDescription:
    """Describe a task's scene at the start of an episode, from the simulator's state.

    Args:
        task: The task, such as "libero_goal/8".
        shifts: The shifts to apply together.
        seed: The episode's seed.
        assets: A folder that holds LIBERO's assets.
    """
    with closing(registry.make(task, shifts, assets, cameras=[])) as env:
        if not hasattr(type(env.unwrapped), "scene"):
            raise UsageError(f"explain needs a task on MuJoCo, whose scene it can read, and {task} is none")
        _, info = env.reset(seed=seed)
        if info["invalid"]:
            warnings.warn(f"this episode is invalid, as {info['invalid']}; try another seed", stacklevel=1)
        return SceneDescription.of(env.unwrapped.scene)


def make_judge(grounder: str, task: str, shifts: ConditionLike = (), seed: int = 0, assets: str | None = None) -> Judge:
    """Make a judge that gives the guard's objections, which come from the pixels of an episode's first frame.

    Args:
        grounder: The guard's grounder, such as "learned".
        task: The task, such as "libero_goal/8".
        shifts: The shifts to apply together.
        seed: The episode's seed.
        assets: A folder that holds LIBERO's assets.
    """
    guard = Guard(grounder)
    with closing(registry.make(task, shifts, assets, cameras=["front"], renderer="fast")) as env:
        guard.check_task(env.unwrapped.task)
        obs, _ = env.reset(seed=seed)
    return lambda instruction: guard.objection(obs | {"instruction": instruction}, 0)


def explain(instruction: str, scene: SceneDescription, judge: Judge | None = None) -> dict[str, Any]:
    """Read an instruction against a scene.

    Args:
        instruction: The sentence to read.
        scene: The scene that it speaks of.
        judge: A judge to ask first. If it objects, its objection is the reply.

    Returns:
        A dict that JSON can hold, with the `instruction`, the `verdict`, the `reply` and the `steps`. There is either
        a reply or steps, and the other is empty.
    """
    reading = _read(instruction, scene, judge)
    explanation = {"instruction": instruction, "verdict": verdict_of(reading)}
    if isinstance(reading, Reply):
        return explanation | {"reply": reading.text, "steps": []}
    return explanation | {"reply": "", "steps": [_describe_step(step, scene) for step in reading]}


def _read(instruction: str, scene: SceneDescription, judge: Judge | None) -> list[Step] | Reply:
    """Return an instruction's steps, or the reply of the guard or the reader that objects to it."""
    if len(instruction) > MAX_INSTRUCTION_LENGTH:
        return Refuse(f"An instruction may have {MAX_INSTRUCTION_LENGTH} characters at most.")
    objection = judge(instruction) if judge else None
    if objection:
        return objection
    return read_instruction(instruction, scene)


def _describe_step(step: Step, scene: SceneDescription) -> dict[str, Any]:
    """Return a step's fields, with the primitive skill that carries it out."""
    kind = scene.things[scene.owner(step.object)].kind
    return asdict(step) | {"primitive": primitive_for(step.skill, kind)}


def format_explanation(explanation: dict[str, Any], as_json: bool = False) -> str:
    """Write an explanation on one line, as its verdict followed by its reply or its steps.

    Args:
        explanation: The result of `explain`.
        as_json: Write all of it as JSON instead.
    """
    if as_json:
        return json.dumps(explanation)
    steps = "; ".join(map(_format_step, explanation["steps"]))
    return f"{explanation['verdict']}: {explanation['reply'] or steps}"


def _format_step(step: dict[str, Any]) -> str:
    """Write a described step as its skill, object, relation and target."""
    return " ".join(step[key] for key in ("skill", "object", "relation", "target") if step.get(key))


def check_paraphrases(
    path: Path, scene: SceneDescription, judge: Judge | None = None, task_name: str | None = None
) -> Iterator[str]:
    """Check that paraphrases are read as the same steps as their originals.

    Args:
        path: A file of paraphrases. Each original in it is an instruction or a task's name.
        scene: The scene to read them against.
        judge: A judge to ask first about each paraphrase.
        task_name: The task whose scene it is, which may be the user's own.

    Yields:
        Each paraphrase that is read otherwise, with its reading; each original that asks for nothing in this scene,
        whose paraphrases are left out; and last a count of those that agree.
    """
    # SciPy's statistics are slow to import, and the rest of this module does not need them.
    from vlashift.experiments.results.statistics import format_count

    table = read_paraphrases(path)
    own_instructions = {}
    if task_name:
        task = catalog.load_task(task_name)
        names = (task.instruction, task.id, task.short_id or task.id)
        own_instructions = dict.fromkeys(map(lookup_key, names), task.instruction)
    warn_of_unmatched(str(path), table, own_instructions)
    agreements = []
    for original, paraphrases in table.items():
        reading = explain(own_instructions.get(original) or instruction_for(original), scene)
        if not reading["steps"]:
            yield f"Left out, with its {len(paraphrases)} wordings: {original}\n  {format_explanation(reading)}"
            continue
        for paraphrase in paraphrases:
            explanation = explain(paraphrase, scene, judge)
            agrees = explanation["steps"] == reading["steps"]
            agreements.append(agrees)
            if not agrees:
                yield f"{paraphrase}\n  {format_explanation(explanation)}"
    if not agreements:
        raise UsageError(f"no original in {path} can be carried out in this task's scene; choose another --task")
    yield f"Read as their originals are: {format_count(agreements)}"
