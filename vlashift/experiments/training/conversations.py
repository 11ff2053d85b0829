"""IVA's data set, as LLaVA-style conversations: conversations.json, and the images that it names."""

import json
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from vlashift.agents.learned import dialogue
from vlashift.core.cache import atomic_write
from vlashift.core.errors import UsageError
from vlashift.core.files import read_text
from vlashift.core.networks import Batch
from vlashift.core.scene import HAND
from vlashift.experiments.datasets import viewing
from vlashift.experiments.datasets.files import Demonstration
from vlashift.experiments.training.recipe import Recipe
from vlashift.experiments.training.scenes import staged_demonstrations
from vlashift.language.references import named_by
from vlashift.wrappers.wording import premises

FILE_NAME = "conversations.json"
EPISODE_SHARES = {"in-domain": 0.65, "out-of-domain": 0.2, "true": 0.15}
FALSE_SHARE, REMOVED_SHARE = 0.1, 0.05
"""Of an episode's steps."""
STEPS_A_SECOND = 20
MAX_BYTES = 1_000_000_000


class Conversation(NamedTuple):
    premise: str
    image: Any
    """Pixels, or their file."""
    turns: list[str]


def about(env: Any, demonstration: Demonstration, step: int, premise: str, split: str, rng: Any) -> Conversation:
    """One step of a demonstration, in its staged environment, which has been reset."""
    scene, states = env.unwrapped.scene, demonstration.states
    if not (clause := premises.subject(text := scene.instruction)) or len(scene.joints()) != 7:
        raise UsageError(f"IVA's data needs a plain imperative and an arm of 7 joints, which {scene.task.id} lacks")
    trace, joints = [], states[:, 1:8]
    for later in np.linspace(step, len(states) - 1, dialogue.TRACE_POINTS + 1)[1:].astype(int):
        scene.show(states[later], {})
        trace.append(scene.project(scene.position(HAND)))
    speeds = STEPS_A_SECOND * (joints[min(step + 1, len(states) - 1)] - joints[step])
    plan = str(dialogue.Plan(np.array(trace), np.append(speeds, demonstration.actions[step, -1])))

    scene.show(states[step], {})
    removed = named_by(clause.object, scene.things) if premise == "removed" else []
    for name in removed:
        scene.remove(name)
    scene.show(scene.state(), {})
    image, noun, asked = viewing.observe_through_wrappers(env)["image"], premises.subject_noun(clause), text
    for name in removed:
        scene.restore(name)

    answers = [dialogue.refusal(noun) if removed else plan]
    if premise in ("in-domain", "out-of-domain"):
        absent = str(rng.choice(premises.absent_nouns(premise, text, scene.things, split)))
        (asked,) = premises.renamed(text, [absent])
        corrected = [dialogue.clarification(absent, noun), dialogue.confirmation(text), plan]
        answers = corrected if premise == "in-domain" else [dialogue.refusal(absent)]
    return Conversation(premise, image, [dialogue.prompt(asked, joints[: step + 1]), *answers])


def _conversations(recipe: Recipe, assets: str | None) -> Iterator[Conversation]:
    for env, demonstration, steps, rng in staged_demonstrations(recipe, assets, cameras=["front"]):
        next(viewing.replay_observations(env, demonstration))
        kind = str(rng.choice(list(EPISODE_SHARES), p=list(EPISODE_SHARES.values())))
        for step in steps:
            premise = kind if rng.random() < FALSE_SHARE else "true"
            yield about(env, demonstration, step, premise, "train", rng)
            if premise == "true" and rng.random() < REMOVED_SHARE:
                yield about(env, demonstration, step, "removed", "train", rng)


def export(recipe: Recipe, folder: Path, assets: str | None) -> Path:
    """A finished export is kept."""
    if (path := folder / FILE_NAME).exists():
        return path
    (folder / "images").mkdir(parents=True, exist_ok=True)
    entries = []
    for number, (premise, image, (first, *rest)) in enumerate(_conversations(recipe, assets)):
        Image.fromarray(image).save(folder / (name := f"images/{number}.jpg"), quality=95)
        turns = [{"from": ("human", "gpt")[n % 2], "value": it} for n, it in enumerate([f"<image>\n{first}", *rest])]
        entries.append({"id": str(number), "image": name, "premise": premise, "conversations": turns})
    with atomic_write(path) as scratch:
        scratch.write_text(json.dumps(entries, indent=1))
    return path


def read(path: Path) -> list[Conversation]:
    text = read_text(path, MAX_BYTES)
    try:
        found = [
            Conversation(
                it.get("premise", "true"),
                path.parent / it["image"],
                [turn["value"].replace("<image>", "").strip() for turn in it["conversations"]],
            )
            for it in json.loads(text)
        ]
    except (ValueError, LookupError, TypeError, AttributeError):
        found = []
    if not found or any(len(it.turns) < 2 or len(it.turns) % 2 for it in found):
        raise UsageError(f"{path} must be a JSON list; each entry has an `image`, and `conversations` in pairs")
    return found


def batches(model: Any, found: list[Conversation], size: int) -> Callable[[np.random.Generator], Batch]:
    """Half of the draws are false premises, which are rare in the data. An image goes through the encoder once."""
    groups = {premise: [it for it in found if it.premise == premise] for premise in sorted({it[0] for it in found})}
    odds = np.array([max(len(groups) - 1, 1) if premise == "true" else 1 for premise in groups])
    features = cache(lambda path: model.features(np.asarray(Image.open(path).convert("RGB"))).cpu())

    def draw(rng: np.random.Generator) -> Batch:
        drawn = [groups[premise] for premise in rng.choice(list(groups), size, p=odds / odds.sum())]
        chosen = [group[rng.integers(len(group))] for group in drawn]
        return model.inputs([features(it.image) for it in chosen], [it.turns for it in chosen])

    return draw
