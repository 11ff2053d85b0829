"""The abstract state as the simulator knows it, which tells like objects apart by their names in the scene."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from PIL import Image, ImageDraw

from vlashift.core.replies import Reply
from vlashift.core.scene import MARK, Scene
from vlashift.language.reader import read_instruction
from vlashift.language.scene_description import SceneDescription
from vlashift.language.skills import Step, primitive_for
from vlashift.language.step_tracker import handled_in, plan_steps
from vlashift.perception.abstraction import draw_move
from vlashift.perception.description import INNER_PLACES
from vlashift.perception.detections import Detections
from vlashift.perception.grounders.oracle import moving_parts, true_relief
from vlashift.perception.planning import Move, side_in
from vlashift.perception.table_view import mask_beside
from vlashift.perception.tracking import SoleTrack


class OracleAbstractor:
    """Turns the states of one episode into abstract states for one instruction. It is privileged.

    It keeps no reference to the scene, so that it can be copied with an environment's state.

    Args:
        scene: The scene as it is when the instruction is given.
        instruction: What the robot is asked to do. The scene's own instruction is not read: its goals are the steps.
        steps: A plan to follow in place of the instruction's.
        has_relief: Whether each frame's heights are rendered too, as a point cloud needs.

    Attributes:
        steps: The plan in the scene's own names. It is empty if the instruction cannot be carried out.
        moves: The same plan, on tracks that are labelled with those names.
    """

    def __init__(self, scene: Scene, instruction: str, steps: Sequence[Step] = (), has_relief: bool = False) -> None:
        self.instruction = instruction
        self.steps = list(steps) or _steps_for(scene, instruction)
        self._surface = scene.workspace.low[2] if has_relief else None
        self._tracks: dict[str, SoleTrack] = {}
        self._parts = {name: list(moving_parts(scene, name).values()) for name in scene.things}
        masks = self._find_masks(scene)
        self.moves = [self._make_move(scene, step, masks) for step in self.steps]
        self.detections: Detections

    def update(self, scene: Scene) -> None:
        """Track the objects into the scene's present state. Call it with every frame."""
        masks = self._find_masks(scene)
        relief = None if self._surface is None else true_relief(scene, self._surface)
        self.detections = Detections(masks, scene.project(scene.fingertips()), relief)
        for label, track in self._tracks.items():
            if label in masks:
                track.update(masks[label], relief)
            else:
                bare_table = relief and replace(relief, heights=np.zeros((1, 1)))
                track.update(_area_mask(scene, label, track.mask.shape), bare_table)

    def abstract_state(
        self, index: int, depth: np.ndarray | None = None, fingertips: bool = True
    ) -> tuple[np.ndarray, str]:
        """Return the abstract image and the skill of one move, as `Abstractor.abstract_state` does."""
        shape = next(iter(self.detections.masks.values())).shape
        return draw_move(self.moves[index] if self.moves else None, self.detections, shape, depth, fingertips)

    def _find_masks(self, scene: Scene) -> dict[str, np.ndarray]:
        """Return the mask of each handled part, of each object less its moving parts, and of the mark."""
        names = [*self._parts, *(part for parts in self._parts.values() for part in parts)]
        names += [handled_in(scene, step) for step in self.steps]
        masks = dict(scene.masks("front", dict.fromkeys([*names, MARK] if scene.is_marked else names)))
        for name, parts in self._parts.items():
            for part in parts:
                masks[name] = masks[name] & ~masks[part]
        # With no mark, this keeps the frame's shape known even where every object has been removed.
        return masks or {MARK: np.zeros(scene.depth().shape, bool)}

    def _make_move(self, scene: Scene, step: Step, masks: dict[str, np.ndarray]) -> Move:
        """Build a step's move, with a track for what is handled and one for its target."""
        kind = scene.things[scene.task.owner(step.object)].kind
        handled = handled_in(scene, step)
        skill = primitive_for(step.skill, kind) or step.skill.replace("_", " ")
        move = Move(skill, self._tracks.setdefault(handled, SoleTrack(handled, masks[handled])), None, None)
        if step.target is None:
            return move
        label, side = _find_target(scene, step.target, masks, has_relief=self._surface is not None)
        target = self._tracks.setdefault(label, SoleTrack(label, masks.get(label, np.zeros_like(masks[handled]))))
        # Another instruction than the scene's may ask for a side that has no area of its own.
        side = side_in(step.relation) if label == step.target in masks else side
        return replace(move, target=target, side=side, place=_inner_place(scene, step.target))


def _inner_place(scene: Scene, target: str) -> str:
    """Return the one of `INNER_PLACES` that a target is, or ""."""
    owner = scene.task.owner(target)
    keys = INNER_PLACES.get(scene.things[owner].kind, ()) if owner in scene.things else ()
    return next((key for key in keys if scene.task.places[owner].get(key) == target), "")


def _steps_for(scene: Scene, instruction: str) -> list[Step]:
    """Return the steps that an instruction asks for, or none if it cannot be carried out."""
    if instruction == scene.instruction:
        return plan_steps(scene)
    steps = read_instruction(instruction, SceneDescription.of(scene))
    return [] if isinstance(steps, Reply) else steps


def _find_target(scene: Scene, target: str, masks: dict[str, np.ndarray], has_relief: bool) -> tuple[str, str | None]:
    """Return the name of what shows a target, and the side of it that is meant if the target lies beside it."""
    owner = scene.task.owner(target)
    if owner in scene.things:
        level = next((key for key, place in scene.task.places.get(owner, {}).items() if place == target), "")
        return moving_parts(scene, owner).get(level, owner), None
    # Other grounders can only estimate an area from its landmark. The oracle agrees with them where that is true,
    # and always for a cloud, whose policy learns from these very estimates.
    for landmark in scene.things:
        for key, place in scene.task.places.get(landmark, {}).items():
            if place == target and (side := side_in(key)) and masks[landmark].any():
                estimate = mask_beside(masks[landmark], side)
                area = _area_mask(scene, target, estimate.shape)
                if has_relief or (estimate & area).sum() > area.sum() / 2:
                    return landmark, side
    return target, None


def _area_mask(scene: Scene, name: str, shape: tuple[int, ...]) -> np.ndarray:
    """Return the mask of an area of the table, whatever stands on it or before it."""
    canvas = Image.new("1", (shape[1], shape[0]))
    ImageDraw.Draw(canvas).polygon(scene.project(scene.box(name).footprint).ravel().tolist(), fill=1)
    return np.asarray(canvas)
