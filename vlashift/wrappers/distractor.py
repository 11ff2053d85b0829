"""The shift that adds objects which the task does not need."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np

from vlashift.core.condition import ShiftTraits
from vlashift.core.errors import UsageError, check_choice
from vlashift.core.objects import SUFFIX, OwnObject, read_object, registered_objects
from vlashift.core.scene import Build, Scene
from vlashift.core.task import Task
from vlashift.language.vocabulary import find_mentions, kinds_of, name_kind, usual_noun
from vlashift.wrappers.placement import TableLayout
from vlashift.wrappers.shift import SceneShift, round_for_record

MAX_DISTRACTORS = 4
SPARE = "spare"
"""The variant that draws from the benchmark's own spare objects."""
DROP_HEIGHT = 0.002
"""A distractor starts this many metres above the table, and settles onto it."""


class AddDistractors(SceneShift):
    """Add up to four objects that the instruction cannot be taken to mean, or your own `:KIND` or `:FILE.xml`.

    They are added as far as there is room, and the other objects stay where they are. The info holds the (x, y) of
    each kind that was added, in metres.

    Args:
        env: An environment that has a `Scene`.
        severity: The share of the four objects to add, from 0 to 1. The count is rounded up.
        variant: "spare" draws from the benchmark's spare objects. Otherwise it is the kind to add, or up to four joined
            by commas: any that was given to `register_object`, or one of the task's `spare_kinds`. Each comes once.
        file: The MuJoCo XML file of one object to add, in place of a variant. Its kind is the file's name.

    Example:
        >>> import gymnasium as gym
        >>> from vlashift import Build
        >>> from vlashift.wrappers import AddDistractors
        >>> env = AddDistractors(gym.make("vlashift/Robosuite-v0"), severity=1)
        >>> env.build(Build()).extras
        ('milk', 'bread', 'cereal', 'lemon')
    """

    name = "distractor"
    traits = ShiftTraits(order=40, changes_physics=True, file_suffixes=(SUFFIX,), category="Layout")
    shared_attributes = ("_own_objects",)

    def __init__(
        self, env: gym.Env, severity: float = 0.5, variant: str = SPARE, file: str | Path | None = None
    ) -> None:
        # Only the first call is recorded. The base class would check the variant against a fixed list.
        gym.utils.RecordConstructorArgs.__init__(self, severity=severity, variant=variant, file=file and str(file))
        super().__init__(env, severity=severity)
        task = self.require_task()
        if file is not None:
            self._own_objects: tuple[OwnObject, ...] = (read_object(file),)
            chosen = [self._own_objects[0].kind]
        else:
            chosen = _read_kinds(variant, task)
            self._own_objects = tuple(registered_objects()[kind] for kind in chosen if kind in registered_objects())
        self._name_own_objects()
        self._kinds = _unambiguous_kinds(task, chosen or task.spare_kinds)[:MAX_DISTRACTORS]
        for kind in chosen:
            if kind not in self._kinds:
                raise self.unsupported(f"{kind} could be taken for one of its own objects")

    def build(self, build: Build) -> Build:
        """Add every candidate to the model, so that one model serves all severities."""
        # A copy of this wrapper may be in a process that has not seen the names.
        self._name_own_objects()
        return replace(build, extras=tuple(self._kinds), objects=self._own_objects)

    def edit(self, scene: Scene) -> str | None:
        """Stand distractors on the table. The episode is invalid if not even one fits."""
        wanted_count = int(np.ceil(self.severity * MAX_DISTRACTORS))
        table = TableLayout(scene)
        for kind in self.rng.permutation(self._kinds):
            if len(self.drawn) == wanted_count:
                break
            self._try_to_place(str(kind), scene, table)
        if self.drawn:
            scene.settle()
        elif wanted_count:
            return "there is no room for a distractor"
        return None

    def _name_own_objects(self) -> None:
        """Give the vocabulary the names of the user's objects."""
        for own_object in self._own_objects:
            name_kind(own_object.kind, own_object.names)

    def _try_to_place(self, kind: str, scene: Scene, table: TableLayout) -> None:
        """Bring one extra object into the scene, at the first random place that has room for it."""
        name = f"extra_{kind}"
        parked = scene.box(name)
        at_table_height = parked.moved(np.array([0, 0, table.workspace.low[2] + DROP_HEIGHT - parked.low[2]]))
        for place in table.sample_places(self.rng, at_table_height):
            if table.has_room({name: place}):
                scene.restore(name)
                scene.move(name, place.centre - parked.centre)
                table.boxes[name] = place
                self.drawn[kind] = round_for_record(place.centre[:2])
                return


def _read_kinds(variant: str, task: Task) -> list[str]:
    """Return the kinds that a variant chooses, each once. The default variant chooses none."""
    choices = [SPARE, *task.spare_kinds, *registered_objects()]
    try:
        kinds = dict.fromkeys(check_choice("distractor", kind, choices) for kind in str(variant).split(","))
    except UsageError as error:
        raise UsageError(f"{error}; for an object of your own, write distractor:FILE{SUFFIX}") from None
    if len(kinds) > MAX_DISTRACTORS or (len(kinds) > 1 and SPARE in kinds):
        raise UsageError(f"distractor takes {SPARE} alone, or up to {MAX_DISTRACTORS} kinds, not {variant!r}")
    return [kind for kind in kinds if kind != SPARE]


def _unambiguous_kinds(task: Task, kinds: Sequence[str]) -> list[str]:
    """Return those kinds that share no name with an object of the scene, and fit no noun of the instruction."""
    present = kinds_of(task.things)
    present_nouns = set(map(usual_noun, present))
    mentions = find_mentions(task.instruction, [*present, *kinds])
    return [
        kind
        for kind in kinds
        if usual_noun(kind) not in present_nouns and not any(mention.fits(kind) for mention in mentions)
    ]
