import gymnasium as gym
import numpy as np

from vlashift.core.box import Box
from vlashift.core.condition import ShiftTraits
from vlashift.core.scene import BACKDROP, HAND, MARK, Scene
from vlashift.core.task import Goal
from vlashift.language.clauses import parse_clauses
from vlashift.language.references import Arrangement, resolve
from vlashift.wrappers.placement import TableLayout
from vlashift.wrappers.shift import SceneShift, round_for_record

STILL = 0.02
"""Metres a second."""
FROM_OLD_TARGET = 0.09
SMALLEST, LARGEST = 0.04, 0.06
"""Half of a side."""


class SetRegionGoal(SceneShift):
    """AbsVLA's goal transfer: the task's object must go to a white rectangle, drawn somewhere new each episode.

    Success needs its centre inside the rectangle, with the object on the table, let go and still.
    """

    name = "region-goal"
    traits = ShiftTraits(order=30, changes_physics=True, depends_on_layout=True)

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        task = self.require_task()
        clause = next((it for it in parse_clauses(task.instruction) if it.verb in ("put", "push", "lift")), None)
        if clause is None:
            raise self.unsupported("it has no object to carry or push")
        if clause.object.startswith("both "):
            raise self.unsupported("it names two objects at once")
        self._phrase, self._pushes = clause.object, clause.verb == "push"
        self.instruction = f"{'push' if self._pushes else 'put'} {clause.object} {'to' if self._pushes else 'on'}"
        self.instruction += " the white rectangular area"

    def edit(self, scene: Scene) -> str | None:
        meant = resolve(self._phrase, Arrangement.of(scene))
        old = next((goal for goal in scene.goals if goal.object in meant), None)
        if old is None:
            return f"nothing in the scene is {self._phrase}"
        name, old_target = old.object, scene.position(old.target or old.object)
        usual, small = (
            Box.around(scene.workspace.low, np.append((scene.box(name).half_size[:2] + 0.005).clip(SMALLEST, most), 0))
            for most in (LARGEST, SMALLEST)
        )

        def placed() -> bool:
            let_go = scene.touching(name, BACKDROP) and not scene.touching(name, HAND)
            return scene.box(MARK).covers(scene.box(name).centre) and let_go and scene.speed(name) < STILL

        scene.mark(usual)
        scene.set_goal(Goal("push" if self._pushes else "put", name, MARK), self.instruction, placed)
        table = TableLayout(scene)
        # On a crowded table the hand gets less room, and then the area shrinks.
        for area, fits in ((usual, table.has_room), (usual, table.is_free), (small, table.is_free)):
            for spot in table.spots(self.rng, area, tries=1000):
                # A policy that heads for its old target must not succeed by accident.
                if np.linalg.norm((spot.centre - old_target)[:2]) > FROM_OLD_TARGET and fits({MARK: spot}):
                    scene.mark(spot)
                    self.drawn = {
                        "centre": round_for_record(spot.centre[:2]),
                        "size": round_for_record(2 * spot.half_size[:2]),
                    }
                    return None
        return "there is no free place for the white area"
