"""The data that makes `iva-vlm` look: the same words with and without their object, and false words for each frame."""

from collections.abc import Collection, Iterator
from itertools import cycle, islice
from typing import Any

import numpy as np

from vlashift.agents.learned.iva_vlm import ACCEPTANCE, REFUSAL, offer
from vlashift.agents.learned.resampler import ROLES
from vlashift.core.errors import UsageError
from vlashift.core.scene import Scene
from vlashift.experiments.datasets import viewing
from vlashift.experiments.training.nouns import ABSENT_NOUNS
from vlashift.experiments.training.recipe import Recipe
from vlashift.experiments.training.scenes import stage_demonstrations
from vlashift.language.vocabulary import usual_noun
from vlashift.wrappers.wording import premises
from vlashift.wrappers.wording.subjects import Subject, find_subject
from vlashift.wrappers.wording.synonyms import find_mentions, objects_named_by

MIN_PIXELS = 8
"""An object that shows fewer pixels than this is hidden, and no one could tell whether it is there."""
WHOLE = 0
WITHOUT_SUBJECT = 1
WITHOUT_OTHER = 2
"""These three are a sample's frames: the scene as it is, without the instruction's object, and without another."""

Prompt = tuple[int, str, str]
"""A frame, an instruction, and the right answer."""


def render_samples(recipe: Recipe, side: int, assets: str | None, objects: list[str]) -> Iterator[dict[str, Any]]:
    """Render the first step of each demonstration, and one other, with prompts that are true and false in it.

    Args:
        recipe: The settings that name the demonstrations.
        side: The width and height of the images, in pixels.
        assets: The folder of LIBERO's assets, or None for the default.
        objects: The names of the objects that the model has a token for.

    Yields:
        Three frames as `image`, with their `places`, and for each prompt its `frame`, `text` and `answer`.
    """
    for env, demonstration, _, rng in stage_demonstrations(recipe, assets, cameras=["front"], image_size=side):
        scene = env.unwrapped.scene
        subject = find_subject(scene.instruction, scene.task, scene.things)
        if not subject:
            raise UsageError(f"iva-vlm's data needs an instruction that names its object, which {scene.task.id} lacks")
        for step in (0, rng.integers(len(demonstration.states))):
            scene.show(demonstration.states[step], {})
            visible = [name for name, mask in scene.masks(names=scene.things).items() if mask.sum() >= MIN_PIXELS]
            if set(subject.names).isdisjoint(visible):
                continue
            others = _choose_others(scene, subject, visible, rng)
            frames, texts, answers = zip(*write_prompts(scene, subject, others, rng), strict=True)
            views = [_view_without(env, names, objects, side) for names in ([], subject.names, others)]
            images, places = zip(*views, strict=True)
            yield {"image": images, "places": places, "frame": frames, "text": texts, "answer": answers}


def write_prompts(scene: Scene, subject: Subject, others: list[str], rng: np.random.Generator) -> list[Prompt]:
    """Return eight prompts. Each has a twin with another answer, which differs only in its frame or its noun.

    Args:
        scene: The whole scene.
        subject: The instruction's object.
        others: The objects of one noun that the third frame lacks.
        rng: The generator that chooses the absent nouns.
    """

    def naming(noun: str) -> str:
        return premises.replace_subject(subject.text, [noun], scene.things, subject.clause)[0]

    def draw_absent(variant: str) -> str:
        nouns = premises.absent_nouns(variant, subject.text, scene.things, "train", subject.clause, ABSENT_NOUNS)
        return naming(rng.choice(nouns))

    is_needed = not set(others).isdisjoint(_needed_objects(scene))
    in_domain = draw_absent("in-domain")
    prompts = [
        (WHOLE, subject.text, ACCEPTANCE),
        (WITHOUT_SUBJECT, subject.text, REFUSAL),
        (WITHOUT_OTHER, subject.text, REFUSAL if is_needed else ACCEPTANCE),
        (WHOLE, in_domain, offer(subject.noun)),
        (WITHOUT_SUBJECT, in_domain, REFUSAL),
        (WHOLE, draw_absent("out-of-domain"), REFUSAL),
    ]
    if others and not is_needed and all(scene.things[name].movable for name in [*others, *subject.names]):
        swapped = naming(usual_noun(scene.things[others[0]].kind))
        return [*prompts, (WHOLE, swapped, ACCEPTANCE), (WITHOUT_OTHER, swapped, offer(subject.noun))]
    # No other noun can stand in here, and every sample needs the same number of prompts.
    return [*prompts, prompts[0], (WHOLE, draw_absent("in-domain"), offer(subject.noun))]


def label_scene(objects: list[str], side: int, scene: Scene) -> dict[str, Any]:
    """Return a step's `text`, which is the task's own, the objects' `places`, and the indices of those it is `about`.

    Args:
        objects: The names of the objects that the model has a token for.
        side: The width and height of the images, in pixels.
        scene: The scene at that step.
    """
    about = [objects.index(name) for name in islice(cycle(_needed_objects(scene)), ROLES)]
    return {"text": scene.instruction, "places": locate_objects(scene, objects, side), "about": about}


def locate_objects(scene: Scene, objects: list[str], side: int) -> np.ndarray:
    """Return each object's (x, y) in the front image, from -1 to 1, or NaN if the scene lacks it."""
    pixels = [scene.project(scene.box(name).centre) if name in scene.things else [np.nan] * 2 for name in objects]
    return 2 * np.array(pixels, np.float32) / side - 1


def _needed_objects(scene: Scene) -> list[str]:
    """Return the objects that the goals speak of, in their order, and then any others that the instruction names."""
    owners = [scene.task.owner(name) for goal in scene.goals for name in (goal.object, goal.target) if name]
    mentions = find_mentions(scene.instruction, scene.things)
    named = [name for mention in mentions for name in objects_named_by(mention.noun, scene.things)]
    return [name for name in dict.fromkeys([*owners, *named]) if name in scene.things]


def _choose_others(scene: Scene, subject: Subject, visible: Collection[str], rng: np.random.Generator) -> list[str]:
    """Draw a visible object that is not the subject, and return all that share its noun, or none if there is none."""
    groups = [objects_named_by(usual_noun(scene.things[name].kind), scene.things) for name in sorted(visible)]
    groups = [group for group in groups if set(group).isdisjoint(subject.names)]
    return groups[rng.integers(len(groups))] if groups else []


def _view_without(env: Any, names: list[str], objects: list[str], side: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the present frame, and the places of the `objects` in it, as they would be without the named ones."""
    scene = env.unwrapped.scene
    for name in names:
        scene.remove(name)
    scene.show(scene.state(), {})
    image = viewing.observe_through_wrappers(env)["image"]
    places = locate_objects(scene, objects, side)
    for name in names:
        scene.restore(name)
    return image, places
