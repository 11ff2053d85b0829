"""What an instruction is read against: a scene's things, and nothing of its goal."""

from collections.abc import Mapping
from dataclasses import dataclass

from vlashift.core.scene import MARK, Scene
from vlashift.core.task import Goal, Skill
from vlashift.language.references import Arrangement
from vlashift.language.vocabulary import KINDS

LEVELS = ("top", "middle", "bottom")
_JOINT_SKILLS: dict[str, tuple[Skill, Skill]] = {
    "drawer": ("open", "close"),
    "microwave": ("open", "close"),
    "door": ("open", "close"),
    "stove": ("turn_on", "turn_off"),
}


def joint_skills(kind: str) -> tuple[Skill, Skill] | None:
    """What makes a kind of thing active, and what undoes that."""
    return next((_JOINT_SKILLS[noun] for noun in KINDS[kind].nouns if noun in _JOINT_SKILLS), None)


@dataclass(frozen=True)
class SceneDescription(Arrangement):
    places: Mapping[str, Mapping[str, str]]
    active: frozenset[str]
    """The drawers and doors that are open, and the stoves that are on."""
    mark: str | None
    """The name of a rectangle that is drawn on the table."""

    @classmethod
    def of(cls, scene: Scene) -> "SceneDescription":
        base, places = Arrangement.of(scene), scene.task.places
        active = {
            part
            for name, thing in scene.things.items()
            if (skills := joint_skills(thing.kind))
            for part in [places[name][level] for level in LEVELS if level in places.get(name, ())] or [name]
            if scene.holds(Goal(skills[0], part))
        }
        return cls(base.things, base.boxes, places, frozenset(active), MARK if scene.is_marked else None)

    def places_of(self, name: str) -> Mapping[str, str]:
        return self.places.get(name, {})

    def owner(self, part: str) -> str:
        return next((name for name, places in self.places.items() if part in places.values()), part)

    def noun(self, name: str) -> str:
        return KINDS[self.things[name].kind].nouns[0] if name in self.things else "white area"

    def is_movable(self, name: str) -> bool:
        return name in self.things and self.things[name].movable

    def joint_skills(self, name: str) -> tuple[Skill, Skill] | None:
        return joint_skills(self.things[name].kind) if name in self.things else None
