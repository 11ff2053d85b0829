"""IVA's data set, as LLaVA-style conversations: conversations.json, and the images that it names."""

import io
import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from torch import Tensor

from vlashift.agents.learned import dialogue
from vlashift.core.errors import UsageError
from vlashift.core.networks import Batch
from vlashift.core.policy import CONTROL_RATE
from vlashift.core.scene import HAND, Scene
from vlashift.core.storage.cache import atomic_write
from vlashift.core.storage.files import read_image, read_json
from vlashift.experiments.datasets import viewing
from vlashift.experiments.datasets.files import Demonstration
from vlashift.experiments.training.recipe import Recipe
from vlashift.experiments.training.scenes import stage_demonstrations
from vlashift.language.references import objects_named_by
from vlashift.wrappers.wording import premises

FILE_NAME = "conversations.json"
MAX_FILE_BYTES = 1_000_000_000
EPISODE_SHARES = {"in-domain": 0.65, "out-of-domain": 0.2, "true": 0.15}
"""The share of the episodes that gets each kind of premise."""
FALSE_STEP_SHARE = 0.1
"""The share of an episode's steps that get its premise. The others get the true instruction."""
REMOVED_SHARE = 0.05
"""The share of the true prompts that have a twin in which the object is removed."""
ARM_JOINTS = slice(1, 8)
"""The place of the arm's joint angles in a simulator state, which begins with the time."""


class Conversation(NamedTuple):
    """One sample of IVA's data.

    Attributes:
        premise: "true", "in-domain", "out-of-domain" or "removed".
        image: The front camera's frame, or the path of its file.
        turns: What the user and the model say, in turn.
    """

    premise: str
    image: Any
    turns: list[str]


def build_conversation(
    env: Any, demonstration: Demonstration, step: int, premise: str, rng: np.random.Generator
) -> Conversation:
    """Build the conversation for one step of a demonstration.

    Args:
        env: The demonstration's own environment, which has been reset.
        demonstration: The stored episode.
        step: The step at which the model is asked.
        premise: "true" keeps the instruction. "in-domain" and "out-of-domain" make it name an absent object, which
            is plausible or absurd. "removed" takes its object out of the image.
        rng: The generator that chooses the absent noun.
    """
    scene = env.unwrapped.scene
    instruction = scene.instruction
    clause = premises.subject(instruction)
    if not clause or len(scene.joints()) != 7:
        raise UsageError(f"IVA's data needs a plain imperative and an arm of 7 joints, which {scene.task.id} lacks")
    plan = str(_expert_plan(scene, demonstration, step))

    scene.show(demonstration.states[step], {})
    removed_names = objects_named_by(clause.object, scene.things) if premise == "removed" else []
    for name in removed_names:
        scene.remove(name)
    scene.show(scene.state(), {})
    image = viewing.observe_through_wrappers(env)["image"]
    for name in removed_names:
        scene.restore(name)

    noun = premises.subject_noun(clause)
    if premise in ("in-domain", "out-of-domain"):
        absent_noun = str(rng.choice(premises.absent_nouns(premise, instruction, scene.things, "train")))
        (given_instruction,) = premises.replace_subject(instruction, [absent_noun], scene.things)
        if premise == "in-domain":
            later_turns = [dialogue.clarification(absent_noun, noun), dialogue.confirmation(instruction), plan]
        else:
            later_turns = [dialogue.refusal(absent_noun)]
    else:
        given_instruction = instruction
        later_turns = [dialogue.refusal(noun) if removed_names else plan]
    prompt = dialogue.prompt(given_instruction, demonstration.states[: step + 1, ARM_JOINTS])
    return Conversation(premise, image, [prompt, *later_turns])


def export(recipe: Recipe, folder: Path, assets: str | None) -> Path:
    """Write the conversations of a recipe's demonstrations, unless a sound export is there already.

    Args:
        recipe: The settings that name the demonstrations.
        folder: Where the JSON file and `images/` go.
        assets: The folder of LIBERO's assets, or None for the default.

    Returns:
        The path of the JSON file.
    """
    path = folder / FILE_NAME
    with suppress(UsageError):
        for conversation in read(path):
            read_image(conversation.image)
        return path
    (folder / "images").mkdir(parents=True, exist_ok=True)
    entries = []
    for index, conversation in enumerate(_generate_conversations(recipe, assets)):
        image_name = f"images/{index}.jpg"
        with atomic_write(folder / image_name) as scratch:
            # Pillow would write to the file itself, and not notice a write that a full disk cut short.
            encoded = io.BytesIO()
            Image.fromarray(conversation.image).save(encoded, "JPEG", quality=95)
            scratch.write_bytes(encoded.getvalue())
        prompt, *later_turns = conversation.turns
        texts = [f"<image>\n{prompt}", *later_turns]
        turns = [{"from": speaker, "value": text} for speaker, text in zip(cycle(["human", "gpt"]), texts)]
        entries.append({"id": str(index), "image": image_name, "premise": conversation.premise, "conversations": turns})
    with atomic_write(path) as scratch:
        scratch.write_text(json.dumps(entries, indent=1))
    return path


def read(path: Path) -> list[Conversation]:
    """Read a JSON file of conversations, ours or a user's. Their images are given as paths."""
    entries = read_json(path, MAX_FILE_BYTES)
    try:
        conversations = [_parse_entry(entry, path.parent) for entry in entries]
    except (ValueError, LookupError, TypeError, AttributeError):
        conversations = []
    turn_counts = [len(conversation.turns) for conversation in conversations]
    if not conversations or any(count < 2 or count % 2 for count in turn_counts):
        raise UsageError(f"{path} must be a JSON list; each entry has an `image`, and `conversations` in pairs")
    return conversations


def make_batch_sampler(
    model: Any, conversations: list[Conversation], size: int
) -> Callable[[np.random.Generator], Batch]:
    """Return a function that draws a random batch with the generator that it is given.

    Half of the draws are false premises, which are rare in the data. Each image goes through the encoder only once.

    Args:
        model: The `Iva` that the batches are for.
        conversations: The data set, as `read` returns it.
        size: The number of conversations in a batch.
    """
    by_premise: dict[str, list[Conversation]] = {}
    for conversation in conversations:
        by_premise.setdefault(conversation.premise, []).append(conversation)
    kinds = sorted(by_premise)
    true_odds = max(len(kinds) - 1, 1)
    odds = np.array([true_odds if kind == "true" else 1 for kind in kinds])

    @cache
    def encode_image(path: Path) -> Tensor:
        return model.encode_image(read_image(path)).cpu()

    def sample_batch(rng: np.random.Generator) -> Batch:
        groups = [by_premise[kind] for kind in rng.choice(kinds, size, p=odds / odds.sum())]
        chosen = [group[rng.integers(len(group))] for group in groups]
        image_embeddings = [encode_image(conversation.image) for conversation in chosen]
        return model.inputs(image_embeddings, [conversation.turns for conversation in chosen])

    return sample_batch


def _expert_plan(scene: Scene, demonstration: Demonstration, step: int) -> dialogue.Plan:
    """Return the demonstration's trace and action from a step on. This leaves the scene in its last state."""
    states = demonstration.states
    last_step = len(states) - 1
    trace = []
    for later_step in np.linspace(step, last_step, dialogue.TRACE_POINTS + 1)[1:].astype(int):
        scene.show(states[later_step], {})
        trace.append(scene.project(scene.position(HAND)))
    next_step = min(step + 1, last_step)
    velocities = CONTROL_RATE * (states[next_step, ARM_JOINTS] - states[step, ARM_JOINTS])
    gripper = demonstration.actions[step, -1]
    return dialogue.Plan(np.array(trace), np.append(velocities, gripper))


def _generate_conversations(recipe: Recipe, assets: str | None) -> Iterator[Conversation]:
    """Yield a conversation for each drawn step of the recipe's demonstrations, with a true or a false premise."""
    for env, demonstration, steps, rng in stage_demonstrations(recipe, assets, cameras=["front"]):
        episode_premise = str(rng.choice(list(EPISODE_SHARES), p=list(EPISODE_SHARES.values())))
        for step in steps:
            premise = episode_premise if rng.random() < FALSE_STEP_SHARE else "true"
            yield build_conversation(env, demonstration, step, premise, rng)
            if premise == "true" and rng.random() < REMOVED_SHARE:
                yield build_conversation(env, demonstration, step, "removed", rng)


def _parse_entry(entry: dict[str, Any], folder: Path) -> Conversation:
    """Read one LLaVA-style entry, whose image is named relative to `folder`."""
    turns = [turn["value"].replace("<image>", "").strip() for turn in entry["conversations"]]
    return Conversation(entry.get("premise", "true"), folder / entry["image"], turns)
