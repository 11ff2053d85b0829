from itertools import chain

import gymnasium as gym
import numpy as np

from vlashift.core.box import Box
from vlashift.core.condition import ShiftTraits
from vlashift.core.scene import HAND, Scene
from vlashift.language.clauses import parse_clauses
from vlashift.language.references import Arrangement, named_by, resolve
from vlashift.wrappers.placement import CLEARANCE, TableLayout
from vlashift.wrappers.shift import SceneShift, round_for_record

FARTHEST = 0.6
ATTEMPTS = 20
SHORTEST_PUSH = 0.21
HAND_CLEARANCE = 0.12
BEHIND_WORKSPACE = 0.2
"""Further back than this stands the robot."""


class SpreadObjects(SceneShift):
    """Objects move by up to 60 cm and turn by up to 90 degrees, while the instruction keeps its meaning.

    A stack moves as one, and a goal such as "left of the plate" moves with its landmark. Furniture that the task needs
    slides too; other furniture stays.
    """

    name = "layout"
    traits = ShiftTraits(order=20, changes_physics=True, is_stored_in_state=True, spreads_objects=True)

    def __init__(self, env: gym.Env, severity: float = 0.5) -> None:
        super().__init__(env, severity=severity)

    def edit(self, scene: Scene) -> None:
        if not self.severity:
            return
        planner, within = _Planner(scene, self.rng, self.severity), FARTHEST * self.severity
        # Dead ends are tried again with fewer demands, then less freedom. With none, everything stays, which works.
        plans = chain(
            (planner.plan(within, needed_must_move=True) for _ in range(4 * ATTEMPTS)),
            map(planner.plan, np.linspace(within, 0, ATTEMPTS)),
        )
        for name, (offset, yaw) in next(plan for plan in plans if plan is not None).items():
            scene.move(name, offset, yaw)
            self.drawn[name] = round_for_record([*scene.position(name)[:2], yaw])
        scene.settle()


class _Planner:
    """Clears the table in thought, and puts the groups back one by one, those that the task needs first."""

    def __init__(self, scene: Scene, rng: np.random.Generator, severity: float) -> None:
        self._scene, self._rng, self._start, self._table = scene, rng, Arrangement.of(scene), TableLayout(scene)
        self._phrases = [
            phrase for clause in parse_clauses(scene.instruction) for phrase in (clause.object, clause.target)
        ]
        self._groups, self._homes = _groups(scene), dict(self._table.boxes)
        self._turned, self._yaws = dict(self._homes), {}
        targets = {scene.task.owner(goal.target or "") for goal in scene.goals}
        for name, *rest in self._groups:
            # LIBERO's test for "in" holds only for a container that is square to the table.
            if not rest and scene.things[name].movable and name not in targets:
                yaw = self._yaws[name] = severity * rng.uniform(-np.pi / 2, np.pi / 2)
                scene.move(name, np.zeros(3), yaw)
                self._turned[name] = scene.box(name)
                scene.move(name, np.zeros(3), -yaw)

    def plan(self, within: float, needed_must_move: bool = False) -> dict[str, tuple[np.ndarray, float]] | None:
        """Each moved thing's offset and yaw; None at a dead end."""
        table, moves = self._table, dict[str, tuple[np.ndarray, float]]()
        table.boxes = {name: box for name, box in self._homes.items() if name not in chain(*self._groups)}
        shuffled = [self._groups[index] for index in self._rng.permutation(len(self._groups))]
        for group in sorted(shuffled, key=lambda group: table.named.isdisjoint(group)):
            must_move = needed_must_move and self._scene.things[group[0]].movable and not table.named.isdisjoint(group)
            for offset in self._offsets(group, within, 0.4 * within if must_move else 0):
                boxes = {name: self._turned[name].moved(offset) for name in group}
                trial = moves | {name: (offset, self._yaws.get(name, 0.0)) for name in group}
                if table.has_room(boxes) and self._is_sensible(group, trial):
                    moves = trial
                    break
            else:
                boxes = {name: self._homes[name] for name in group}
                crowded = any(box.gap(table.boxes[other]) < CLEARANCE for box in boxes.values() for other in moves)
                spoils = moves and not (table.leaves_the_way_clear(boxes) and self._is_sensible(group, moves))
                if must_move or crowded or spoils:
                    return None
            table.boxes |= boxes
        return moves

    def _offsets(self, group: list[str], within: float, at_least: float) -> list[np.ndarray]:
        """Random ones that keep the group within reach."""
        scene, anchor = self._scene, self._scene.position(group[0])
        for goal in reversed(scene.goals):
            if scene.task.owner(goal.target or "") in group:
                anchor = scene.position(goal.target or "")
            elif scene.task.owner(goal.object) in group and goal.skill not in ("put", "push", "lift"):
                anchor = scene.box(scene.moving_part(goal)).centre
        spots = self._table.spots(self._rng, Box(anchor, anchor), within, tries=60 if within else 0)
        return [spot.low - anchor for spot in spots if np.linalg.norm(spot.low - anchor) >= at_least]

    def _is_sensible(self, group: list[str], moves: dict[str, tuple[np.ndarray, float]]) -> bool:
        scene, placed = self._scene, [*self._table.boxes, *group]
        things = {name: thing for name, thing in scene.things.items() if name in placed}
        before = {name: self._start.boxes.get(name, self._homes[name]) for name in placed}
        after = before | {
            name: (self._turned[name] if yaw else before[name]).moved(offset) for name, (offset, yaw) in moves.items()
        }
        old, new, hand = before[group[0]], after[group[0]], scene.position(HAND)
        pushes = [
            (it.object, after.get(it.target or "")) for it in scene.goals if it.skill == "push" and it.object in after
        ]
        return (
            new.distance(hand) >= min(old.distance(hand), HAND_CLEARANCE)
            and new.low[0] >= min(old.low[0], self._table.workspace.low[0] - BEHIND_WORKSPACE)
            and all(np.linalg.norm(after[name].centre - end.centre) > SHORTEST_PUSH for name, end in pushes if end)
            and all(
                resolve(phrase, Arrangement(things, after)) == resolve(phrase, Arrangement(things, before))
                for phrase in self._phrases
            )
        )


def _are_stacked(scene: Scene, a: str, b: str) -> bool:
    return scene.touching(a, b) and any(scene.box(it).covers(scene.box(on).centre) for it, on in ((a, b), (b, a)))


def _groups(scene: Scene) -> list[list[str]]:
    """What moves as one: a stack, with any furniture first, and the goal's area that it is the landmark of."""
    task, groups = scene.task, list[list[str]]()
    for name in scene.things:
        joined = [group for group in groups if any(_are_stacked(scene, name, other) for other in group)]
        groups = [group for group in groups if group not in joined]
        groups.append(sorted([name, *chain(*joined)], key=lambda name: scene.things[name].movable))

    named = {task.owner(name) for goal in scene.goals for name in (goal.object, goal.target) if name}
    areas = sorted(named - task.things.keys())
    beside = [clause.target for clause in parse_clauses(scene.instruction) if clause.relation.startswith("to the")]
    landmarks = {name for phrase in beside for name in named_by(phrase, scene.things)}
    # Where it is unclear which landmark an area belongs to, neither moves.
    staying = {*task.anchored, *(landmarks if len(landmarks) * len(areas) != 1 else ())}
    return [
        group + (areas if landmarks.intersection(group) else [])
        for group in groups
        if staying.isdisjoint(group) and (scene.things[group[0]].movable or (named | landmarks).intersection(group))
    ]
