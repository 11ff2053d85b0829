"""What an instruction is read against: a scene's objects and their state, and nothing of its goal."""

from collections.abc import Mapping
from dataclasses import dataclass

from vlashift.core.scene import MARK, Scene
from vlashift.core.task import Goal, Skill
from vlashift.language.references import Arrangement
from vlashift.language.vocabulary import KINDS, usual_noun

DRAWER_LEVELS = ("top", "middle", "bottom")
"""The keys of a cabinet's drawers among its places."""

_JOINT_SKILLS: dict[str, tuple[Skill, Skill]] = {
    "drawer": ("open", "close"),
    "microwave": ("open", "close"),
    "door": ("open", "close"),
    "stove": ("turn_on", "turn_off"),
}


def joint_skills(kind: str) -> tuple[Skill, Skill] | None:
    """Return the skill that opens or turns on a kind of object and the skill that undoes it, or None with no joint."""
    # A name alone, such as that of a toy stove, does not show that there is a joint.
    nouns = KINDS[kind].nouns if kind in KINDS else ()
    return next((_JOINT_SKILLS[noun] for noun in nouns if noun in _JOINT_SKILLS), None)


@dataclass(frozen=True)
class SceneDescription(Arrangement):
    """An arrangement of objects, with their places and the state of their joints.

    Attributes:
        places: For each object, the scene's names for the places on, in and around it, as in `Task.places`.
        active: The names of the drawers and doors that are open, and of the stoves that are on.
        mark: The name of a rectangle that is drawn on the table, or None. It has a box, as the objects do.
        slack: For boxes that are estimates, the metres by which an object may miss a position and still stand there.
            The one that fits best is then taken. It is 0 for true boxes.
    """

    places: Mapping[str, Mapping[str, str]]
    active: frozenset[str]
    mark: str | None
    slack: float = 0

    @classmethod
    def of(cls, scene: Scene) -> "SceneDescription":
        """Take a snapshot of a scene's current state."""
        arrangement = Arrangement.of(scene)
        mark = MARK if scene.is_marked else None
        boxes = {**arrangement.boxes, mark: scene.box(mark)} if mark else arrangement.boxes
        return cls(arrangement.things, boxes, scene.task.places, _active_parts(scene), mark)

    def places_of(self, name: str) -> Mapping[str, str]:
        """Return the scene's names for an object's places, under keys such as "on", "top" and "front of"."""
        return self.places.get(name, {})

    def owner(self, part: str) -> str:
        """Return the name of the object that a part or place belongs to. Any other name is its own owner."""
        return next((name for name, places in self.places.items() if part in places.values()), part)

    def noun(self, name: str) -> str:
        """Return the usual noun for an object. A name that is no object's is taken to be the mark's."""
        return usual_noun(self.things[name].kind) if name in self.things else "white area"

    def is_movable(self, name: str) -> bool:
        """Return whether the name is that of an object which the robot can move."""
        return name in self.things and self.things[name].movable

    def has_drawers(self, name: str) -> bool:
        """Return whether the name is that of an object with drawers."""
        return not self.places_of(name).keys().isdisjoint(DRAWER_LEVELS)

    def joint_skills(self, name: str) -> tuple[Skill, Skill] | None:
        """Return the skill that opens or turns on an object and the skill that undoes it, or None with no joint."""
        return joint_skills(self.things[name].kind) if name in self.things else None


def _active_parts(scene: Scene) -> frozenset[str]:
    """Return the names of the drawers and doors that are open, and of the stoves that are on."""
    active: set[str] = set()
    for name, scene_object in scene.things.items():
        if skills := joint_skills(scene_object.kind):
            places = scene.task.places.get(name, {})
            drawers = [places[level] for level in DRAWER_LEVELS if level in places]
            active.update(part for part in drawers or [name] if scene.holds(Goal(skills[0], part)))
    return frozenset(active)
