from dataclasses import replace

import gymnasium as gym
import numpy as np

from vlashift.core.condition import ShiftTraits
from vlashift.core.scene import Build, Scene
from vlashift.language.vocabulary import KINDS, find_mentions
from vlashift.wrappers.placement import TableLayout
from vlashift.wrappers.shift import SceneShift, round_for_record


class AddDistractors(SceneShift):
    """Up to four more objects, as far as there is room, which the instruction cannot be taken to mean."""

    name = "distractor"
    traits = ShiftTraits(order=40, changes_physics=True)
    _POOL = 4

    def __init__(self, env: gym.Env, severity: float = 0.5) -> None:
        super().__init__(env, severity=severity)
        task = self.require_task()
        present = {KINDS[thing.kind].nouns[0] for thing in task.things.values()}
        self._kinds = [
            kind
            for kind in task.spare_kinds
            if KINDS[kind].nouns[0] not in present
            and not any(named.fits(kind) for named in find_mentions(task.instruction))
        ][: self._POOL]

    def build(self, build: Build) -> Build:
        return replace(build, extras=tuple(self._kinds))

    def edit(self, scene: Scene) -> str | None:
        wanted, table = int(np.ceil(self.severity * self._POOL)), TableLayout(scene)
        for kind in self.rng.permutation(self._kinds):
            if len(self.drawn) == wanted:
                break
            name = f"extra_{kind}"
            box = scene.box(name)
            standing = box.moved(np.array([0, 0, table.workspace.low[2] + 0.002 - box.low[2]]))
            if spot := next((spot for spot in table.spots(self.rng, standing) if table.has_room({name: spot})), None):
                scene.restore(name)
                scene.move(name, spot.centre - box.centre)
                table.boxes[name] = spot
                self.drawn[str(kind)] = round_for_record(spot.centre[:2])
        if self.drawn:
            scene.settle()
        return "there is no room for a distractor" if wanted and not self.drawn else None
