"""Open-vocabulary masks: Grounding DINO puts a box round each phrase, and SAM 2 fills it in."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from vlashift.core.pretrained import load_pretrained
from vlashift.perception.detections import NO_FINGERTIPS, Detections

DETECTOR, SEGMENTER = "IDEA-Research/grounding-dino-tiny", "facebook/sam2.1-hiera-tiny"
LEAST_SCORE = 0.3


class _Pretrained:
    def __init__(self, class_name: str, variable: str, default: str) -> None:
        source, self.device = os.environ.get(variable) or default, "cuda" if torch.cuda.is_available() else "cpu"
        self.model = load_pretrained(class_name, source, variable, use_safetensors=True).to(self.device)
        self.processor = load_pretrained("AutoProcessor", source, variable)

    @torch.inference_mode()
    def run(self, inputs: Any, **options: Any) -> Any:
        return self.model(**inputs.to(self.device), **options)


class Detector(_Pretrained):
    def __init__(self) -> None:
        super().__init__("AutoModelForZeroShotObjectDetection", "VLASHIFT_DETECTOR", DETECTOR)

    def box(self, image: np.ndarray, phrase: str) -> list[float] | None:
        """The likeliest, as left, top, right and bottom."""
        inputs = self.processor(images=image, text=f"{phrase.lower()}.", return_tensors="pt")
        (found,) = self.processor.post_process_grounded_object_detection(
            self.run(inputs), threshold=LEAST_SCORE, target_sizes=[image.shape[:2]]
        )
        return found["boxes"][found["scores"].argmax()].tolist() if len(found["scores"]) else None


class Sam(_Pretrained):
    def __init__(self) -> None:
        super().__init__("Sam2Model", "VLASHIFT_SAM", SEGMENTER)

    def masks(self, image: np.ndarray, boxes: Sequence[Sequence[float]]) -> np.ndarray:
        inputs = self.processor(images=image, input_boxes=[[list(box) for box in boxes]], return_tensors="pt")
        found = self.run(inputs, multimask_output=False).pred_masks.cpu()
        return self.processor.post_process_masks(found, [image.shape[:2]])[0][:, 0].numpy()


class GroundedSam:
    """It finds no fingertips: join it to a grounder that does."""

    labels = None

    def __init__(self) -> None:
        self._detector, self._sam = Detector(), Sam()

    def find(self, image: np.ndarray, phrases: Sequence[str] = ()) -> Detections:
        boxes = {phrase: box for phrase in phrases if (box := self._detector.box(image, phrase))}
        masks = self._sam.masks(image, list(boxes.values())) if boxes else ()
        return Detections(dict(zip(boxes, masks, strict=True)), NO_FINGERTIPS)
