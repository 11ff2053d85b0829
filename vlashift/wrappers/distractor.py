"""The shift that adds objects which the task does not need."""

from dataclasses import replace

import gymnasium as gym
import numpy as np

from vlashift.core.condition import ShiftTraits
from vlashift.core.scene import Build, Scene
from vlashift.core.task import Task
from vlashift.language.vocabulary import KINDS, find_mentions
from vlashift.wrappers.placement import TableLayout
from vlashift.wrappers.shift import SceneShift, round_for_record

MAX_DISTRACTORS = 4
DROP_HEIGHT = 0.002
"""A distractor starts this many metres above the table, and settles onto it."""


class AddDistractors(SceneShift):
    """Add up to four objects that the instruction cannot be taken to mean, as far as there is room.

    The other objects stay where they are. The info holds the (x, y) of each kind that was added, in metres.

    Args:
        env: An environment that has a `Scene`.
        severity: The share of the four objects to add, from 0 to 1. The count is rounded up.

    Example:
        >>> import gymnasium as gym
        >>> from vlashift import Build
        >>> from vlashift.wrappers import AddDistractors
        >>> env = AddDistractors(gym.make("vlashift/Robosuite-v0"), severity=1)
        >>> env.build(Build()).extras
        ('milk', 'bread', 'cereal', 'lemon')
    """

    name = "distractor"
    traits = ShiftTraits(order=40, changes_physics=True)

    def __init__(self, env: gym.Env, severity: float = 0.5) -> None:
        super().__init__(env, severity=severity)
        self._kinds = _unambiguous_kinds(self.require_task())[:MAX_DISTRACTORS]

    def build(self, build: Build) -> Build:
        """Add every candidate to the model, so that one model serves all severities."""
        return replace(build, extras=tuple(self._kinds))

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


def _unambiguous_kinds(task: Task) -> list[str]:
    """Return the spare kinds that share no name with an object of the scene, and fit no noun of the instruction."""
    present_nouns = {KINDS[scene_object.kind].nouns[0] for scene_object in task.things.values()}
    mentions = find_mentions(task.instruction)
    return [
        kind
        for kind in task.spare_kinds
        if KINDS[kind].nouns[0] not in present_nouns and not any(mention.fits(kind) for mention in mentions)
    ]
