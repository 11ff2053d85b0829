"""Warns when a learned model is run on a scene that it never saw, where its failures say nothing about a shift."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from vlashift.core.scene import MARK
from vlashift.core.storage import checkpoints
from vlashift.core.task import Task
from vlashift.language.references import objects_named_by
from vlashift.language.vocabulary import kinds_of, usual_noun
from vlashift.perception.detections import kind_of

_SCENES_OF_0_1_0 = {
    "libero_goal": [
        "akita_black_bowl", "cream_cheese", "flat_stove", "plate", "wine_bottle", "wine_rack", "wooden_cabinet",
    ],
}  # fmt: skip
"""What the checkpoints that came with 0.1.0 saw, as a later checkpoint stores it under "scenes"."""
_MANY_SCENES = 10
"""A grounder that saw this many scenes is taken to know its objects in any other."""
_MAX_LISTED = 10


class SceneCheck:
    """A function of a task, which warns once if any of some checkpoints was not trained on that task's scene.

    Args:
        names: The checkpoints' names or folders.
    """

    def __init__(self, names: Iterable[str]) -> None:
        self._configs = {}
        for name in names:
            self._configs[f"the shipped {name}" if name in checkpoints.SHIPPED else name] = _read_config(name)
        self._has_warned = False

    def __call__(self, task: Task | None) -> None:
        """Check a task, or None for an environment whose scene cannot be told."""
        knowledge = [
            f"{name} saw only {known}"
            for name, config in self._configs.items()
            if (known := _describe_knowledge(config)) and not (task and _knows(config, task))
        ]
        if knowledge and not self._has_warned:
            self._has_warned = True
            scene = f"that of {task.short_id or task.id}" if task else "this environment's may be"
            warnings.warn(
                f"{', and '.join(knowledge)}; expect failures on any other scene, such as {scene}, "
                "or train on it with `vlashift train`",
                stacklevel=1,
            )


def known_scenes(names: Iterable[str]) -> list[frozenset[str]]:
    """Return the kinds of object in each scene that some checkpoints were trained on."""
    return list({frozenset(kinds): 0 for name in names for kinds in _read_config(name).get("scenes", {}).values()})


def _read_config(name: str) -> dict[str, Any]:
    """Return the configuration of a policy's or a grounder's checkpoint, with its scenes if they are known."""
    config = checkpoints.read_config(name, *checkpoints.POLICY_MODELS, "grounder", "yolo")
    return {"scenes": _SCENES_OF_0_1_0} | config if name in checkpoints.SHIPPED else config


def _knows(config: Mapping[str, Any], task: Task) -> bool:
    """Say whether a checkpoint saw a task's scene. Without stored scenes, its labels or instructions tell."""
    kinds = sorted(kinds_of(task.things))
    scenes = set(map(tuple, config.get("scenes", {}).values()))
    labelled = _labelled_kinds(config)
    if scenes and not (labelled and len(scenes) >= _MANY_SCENES):
        return tuple(kinds) in scenes
    if labelled:
        return bool(kinds) and set(kinds) <= set(labelled)
    # Only in LIBERO do the other instructions come from the same room.
    others = task.other_instructions if task.id.startswith("libero") else ()
    same_scene = {task.instruction, *(other for other in others if objects_named_by(other, task.things))}
    return not same_scene.isdisjoint(config["instructions"])


def _labelled_kinds(config: Mapping[str, Any]) -> list[str]:
    """Return the kinds of object that a grounder's checkpoint has labels for."""
    return sorted(set(map(kind_of, config.get("labels") or config.get("classes") or ())) - {MARK})


def _describe_knowledge(config: Mapping[str, Any]) -> str:
    """Name what a checkpoint was trained on, or return "" if it does not say."""
    if scenes := config.get("scenes"):
        nouns = sorted({usual_noun(kind) for kinds in scenes.values() for kind in kinds})
        families = sorted({task.partition("/")[0] for task in scenes})
        tasks = f"{len(scenes)} tasks of {_list(families)}" if len(scenes) > _MAX_LISTED else _list(scenes)
        return f"{tasks} ({_list(nouns)})"
    return _list(_labelled_kinds(config) or map(repr, config.get("instructions", ())))


def _list(names: Iterable[str]) -> str:
    """Join names with commas, and only count those past the first few."""
    names = list(names)
    rest = f" and {len(names) - _MAX_LISTED} more" if len(names) > _MAX_LISTED else ""
    return ", ".join(names[:_MAX_LISTED]) + rest
