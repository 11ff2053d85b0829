from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Skill = Literal["put", "push", "lift", "open", "close", "turn_on", "turn_off"]
FRESH = "fresh"
"""In place of a stored start state's number: one that is drawn anew, as those were."""


@dataclass(frozen=True)
class Goal:
    """One condition of success, in the scene's own names."""

    skill: Skill
    object: str
    target: str | None = None
    relation: Literal["on", "in"] = "on"


@dataclass(frozen=True)
class SceneObject:
    """An object or a piece of furniture. `kind` is its key in the vocabulary."""

    kind: str
    movable: bool = True


@dataclass(frozen=True)
class Task:
    """All that is known of a task without building its scene."""

    id: str
    instruction: str
    goals: tuple[Goal, ...]
    things: Mapping[str, SceneObject]
    max_steps: int
    short_id: str = ""
    """Such as `libero_goal/8`."""
    start_states: int = 0
    """How many stored start states there are; with none, the seed alone lays out the scene."""
    owners: Mapping[str, str] = field(default_factory=dict)
    """The thing that each named part, such as a drawer or a stove's top, belongs to."""
    places: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """For each thing, the scene's names for "on", "in", "under" or "top of" it, for a drawer or compartment by its
    side, such as "middle", and for an area beside it, such as "front of"."""
    other_instructions: tuple[str, ...] = ()
    """Instructions of other tasks, from the same scene where it has any."""
    spare_kinds: tuple[str, ...] = ()
    """Kinds of object that the simulator can add to the scene."""
    anchored: tuple[str, ...] = ()
    """Things that must not be moved, because the simulator's test of success would not follow them."""

    def owner(self, name: str) -> str:
        return self.owners.get(name, name)
