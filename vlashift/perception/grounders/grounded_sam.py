"""An open-vocabulary grounder: Grounding DINO puts a box round each phrase, and SAM 2 segments it."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from vlashift.core.storage.pretrained import load_pretrained
from vlashift.perception.detections import NO_FINGERTIPS, Detections

DEFAULT_DETECTOR = "IDEA-Research/grounding-dino-tiny"
"""The detector that is loaded unless `VLASHIFT_DETECTOR` names a folder or another model."""
DEFAULT_SAM = "facebook/sam2.1-hiera-tiny"
"""The segmenter that is loaded unless `VLASHIFT_SAM` names a folder or another model."""
MIN_BOX_SCORE = 0.3
"""The detector's boxes with a lower score are dropped."""


class _PretrainedModel:
    """A Transformers model and its processor, on the GPU if there is one."""

    def __init__(self, class_name: str, variable: str, default_source: str) -> None:
        source = os.environ.get(variable) or default_source
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self.model = load_pretrained(class_name, source, variable, use_safetensors=True).to(self.device)
        self.processor = load_pretrained("AutoProcessor", source, variable)

    @torch.inference_mode()
    def _run(self, inputs: Any, **options: Any) -> Any:
        """Run the model on a processor's inputs, on the model's own device."""
        return self.model(**inputs.to(self.device), **options)


class GroundingDino(_PretrainedModel):
    """Finds the box of whatever a phrase names."""

    def __init__(self) -> None:
        super().__init__("AutoModelForZeroShotObjectDetection", "VLASHIFT_DETECTOR", DEFAULT_DETECTOR)

    def detect(self, image: np.ndarray, phrase: str) -> list[float] | None:
        """Return the likeliest box as left, top, right and bottom in pixels, or None if none is likely enough.

        Args:
            image: An RGB image, as uint8 of shape (height, width, 3).
            phrase: A noun phrase, such as "the black bowl".
        """
        inputs = self.processor(images=image, text=f"{phrase.lower()}.", return_tensors="pt")
        (result,) = self.processor.post_process_grounded_object_detection(
            self._run(inputs), threshold=MIN_BOX_SCORE, target_sizes=[image.shape[:2]]
        )
        if not len(result["scores"]):
            return None
        return result["boxes"][result["scores"].argmax()].tolist()


class Sam(_PretrainedModel):
    """Segments the object in a box."""

    def __init__(self) -> None:
        super().__init__("Sam2Model", "VLASHIFT_SAM", DEFAULT_SAM)

    def segment(self, image: np.ndarray, boxes: Sequence[Sequence[float]]) -> np.ndarray:
        """Return a boolean mask for each box, in an array of shape (boxes, height, width).

        Args:
            image: An RGB image, as uint8 of shape (height, width, 3).
            boxes: One or more boxes, each as left, top, right and bottom in pixels.
        """
        inputs = self.processor(images=image, input_boxes=[[list(box) for box in boxes]], return_tensors="pt")
        logits = self._run(inputs, multimask_output=False).pred_masks.cpu()
        return self.processor.post_process_masks(logits, [image.shape[:2]])[0][:, 0].numpy()


class GroundedSam:
    """Finds a mask for any phrase. It finds no fingertips, so join it to a grounder that does."""

    labels = None

    def __init__(self) -> None:
        self._detector = GroundingDino()
        self._sam = Sam()

    def find(self, image: np.ndarray, phrases: Sequence[str] = ()) -> Detections:
        """Return a mask for each phrase that is detected, with the phrase as its label."""
        boxes = {}
        for phrase in phrases:
            if box := self._detector.detect(image, phrase):
                boxes[phrase] = box
        masks = self._sam.segment(image, list(boxes.values())) if boxes else ()
        return Detections(dict(zip(boxes, masks, strict=True)), NO_FINGERTIPS)
