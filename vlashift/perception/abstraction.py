"""AbsVLA's abstract state: a primitive skill, and an image of roles in place of appearances."""

import numpy as np
from PIL import Image, ImageDraw

from vlashift.core.scene import MARK
from vlashift.perception.detections import Detections, Grounder
from vlashift.perception.planning import Move, plan, plan_by_phrases
from vlashift.perception.table_view import place_beside

OTHERS = 96
MARKER_RADIUS = 1 / 64
NEAR, FAR = 0.5, 2.0
"""Metres. With depth, a mask fades from full brightness at the first to a quarter at the second."""


def abstract(
    object: np.ndarray, target: np.ndarray, others: np.ndarray, fingertips: np.ndarray, depth: np.ndarray | None = None
) -> np.ndarray:
    """On black: the object's mask in red, the target's in green, other things in dim blue and fingertips in bright.

    Each has its own channel, so none hides another.
    """
    image = np.stack([object * np.uint8(255), target * np.uint8(255), others * np.uint8(OTHERS)], axis=-1)
    if depth is not None:
        image = (image * np.interp(depth, (NEAR, FAR), (1, 0.25))[..., None]).astype(np.uint8)
    blue, radius = Image.fromarray(image[..., 2]), MARKER_RADIUS * len(image)
    for tip in fingertips[np.isfinite(fingertips).all(axis=1)]:
        ImageDraw.Draw(blue).ellipse([*(tip - radius), *(tip + radius)], fill=255)
    image[..., 2] = blue
    return image


class Abstractor:
    """One instruction in one episode. Call `look` with every frame; the first decides the moves."""

    def __init__(self, grounder: Grounder, instruction: str) -> None:
        self._grounder, self.instruction = grounder, instruction
        self.moves: list[Move] = []
        self.sighting: Detections

    def look(self, image: np.ndarray) -> None:
        if self._grounder.labels is None:
            self.moves = self.moves or plan_by_phrases(self.instruction, image.shape[:2])
        labels = [track.label for move in self.moves for track in (move.object, move.target) if track]
        self.sighting = self._grounder.find(image, list(dict.fromkeys(labels)))
        self._nothing = np.zeros(image.shape[:2], bool)
        if self._grounder.labels is not None:
            self.moves = self.moves or plan(self.instruction, self.sighting)
        for track in (track for move in self.moves for track in (move.object, move.target) if track):
            track.update(self.sighting.masks.get(track.label, self._nothing))

    def state(self, index: int, depth: np.ndarray | None = None, fingertips: bool = True) -> tuple[np.ndarray, str]:
        """The image and the skill of one move. With no moves, no thing has a role and the skill is empty."""
        object = target = self._nothing
        skill, tips = "", self.sighting.fingertips[: 2 * fingertips]
        if self.moves:
            move = self.moves[index]
            skill, object, target = move.skill, move.object.mask, move.target.mask if move.target else target
            target = place_beside(target, move.side) if move.side and target.any() else target
        things = [mask for label, mask in self.sighting.masks.items() if label != MARK]
        others = np.logical_or.reduce([self._nothing, *things]) & ~(object | target)
        return abstract(object, target, others, tips, depth), skill
