"""Shifts of what stands where."""

from dataclasses import replace

import gymnasium as gym
import numpy as np

from vlashift.core.box import Box
from vlashift.core.scene import Build, Scene
from vlashift.grounding.clauses import parse
from vlashift.grounding.references import Arrangement, named_by, resolve
from vlashift.grounding.vocabulary import KINDS, mentions
from vlashift.wrappers.placement import Table
from vlashift.wrappers.shift import SceneShift, rounded


class SpreadObjects(SceneShift):
    """Objects move by up to 40 cm and turn by up to 90 degrees, while the instruction keeps its meaning.

    A stack moves as one. What rests on furniture stays, and so does the landmark of a goal such as "left of the plate".
    """

    name = "layout"

    def __init__(self, env: gym.Env, severity: float = 0.5) -> None:
        super().__init__(env, severity=severity)
        if not any(thing.movable for thing in self.require_task().things.values()):
            raise self.unsupported("nothing in it can be moved")

    def edit(self, scene: Scene) -> None:
        if not self.severity:
            return
        table, start = Table(scene), Arrangement.of(scene)
        phrases = [phrase for clause in parse(scene.instruction) for phrase in (clause.object, clause.target)]
        meanings = [resolve(phrase, start) for phrase in phrases]
        targets = {scene.task.owner(goal.target or "") for goal in scene.goals}
        stacks = _loose_stacks(scene)

        def fits(stack: list[str], whole: Box, spot: Box) -> bool:
            if not table.has_room(next((name for name in stack if name in table.needed), stack[0]), spot, stack):
                return False
            boxes = {name: scene.box(name).moved(spot.centre - whole.centre) for name in stack}
            trial = Arrangement(start.things, {**Arrangement.of(scene).boxes, **boxes})
            return [resolve(phrase, trial) for phrase in phrases] == meanings

        # Each move keeps the whole layout valid, so there is no dead end. A second round finds room left by the first.
        for index in np.concatenate([self.rng.permutation(len(stacks)) for _ in range(2)]):
            stack = stacks[index]
            # LIBERO's test for "in" holds only for a container that is square to the table.
            turns = len(stack) == 1 and stack[0] not in targets and stack[0] not in self.drawn
            yaw = turns * self.severity * self.rng.uniform(-np.pi / 2, np.pi / 2)
            scene.move(stack[0], np.zeros(3), yaw)
            whole = _around(scene, stack)
            home = whole.moved(np.append((start.boxes[stack[0]].centre - scene.box(stack[0]).centre)[:2], 0))
            spot = next(
                (spot for spot in table.spots(self.rng, home, 0.4 * self.severity) if fits(stack, whole, spot)), None
            )
            if spot is None:
                scene.move(stack[0], np.zeros(3), -yaw)
                continue
            for name in stack:
                scene.move(name, spot.centre - whole.centre)
                table.boxes[name] = scene.box(name)
                self.drawn[name] = rounded(scene.position(name)[:2])
        scene.settle()


def _around(scene: Scene, names: list[str]) -> Box:
    box = scene.box(names[0])
    for name in names[1:]:
        box = box.joined(scene.box(name))
    return box


def _loose_stacks(scene: Scene) -> list[list[str]]:
    """Groups of objects that touch each other, less those that must stay."""
    pinned = {name for name, thing in scene.things.items() if not thing.movable}
    for clause in parse(scene.instruction):
        if clause.relation.startswith("to the"):
            pinned.update(named_by(clause.target, scene.things))
    stacks: list[list[str]] = []
    for name in scene.things:
        joined = [stack for stack in stacks if any(scene.touching(name, other) for other in stack)]
        stacks = [stack for stack in stacks if stack not in joined]
        stacks.append([other for stack in joined for other in stack] + [name])
    return [stack for stack in stacks if pinned.isdisjoint(stack)]


class AddDistractors(SceneShift):
    """Up to four more objects, as far as there is room, which the instruction cannot be taken to mean."""

    name = "distractor"
    _POOL = 4

    def __init__(self, env: gym.Env, severity: float = 0.5) -> None:
        super().__init__(env, severity=severity)
        task = self.require_task()
        present = {KINDS[thing.kind].nouns[0] for thing in task.things.values()}
        self._kinds = [
            kind
            for kind in task.spare_kinds
            if KINDS[kind].nouns[0] not in present and not any(named.fits(kind) for named in mentions(task.instruction))
        ][: self._POOL]

    def build(self, build: Build) -> Build:
        return replace(build, extras=tuple(self._kinds))

    def edit(self, scene: Scene) -> str | None:
        wanted, table = int(np.ceil(self.severity * self._POOL)), Table(scene)
        for kind in self.rng.permutation(self._kinds):
            if len(self.drawn) == wanted:
                break
            name = f"extra_{kind}"
            box = scene.box(name)
            standing = box.moved(np.array([0, 0, table.workspace.low[2] + 0.002 - box.low[2]]))
            if spot := next((spot for spot in table.spots(self.rng, standing) if table.has_room(name, spot)), None):
                scene.restore(name)
                scene.move(name, spot.centre - box.centre)
                table.boxes[name] = spot
                self.drawn[str(kind)] = rounded(spot.centre[:2])
        if self.drawn:
            scene.settle()
        return "there is no room for a distractor" if wanted and not self.drawn else None
