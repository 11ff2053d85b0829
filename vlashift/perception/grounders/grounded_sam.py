"""The open-vocabulary grounders: OWL-ViT or Grounding DINO puts a box round each phrase, and SAM 2 segments it."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torchvision.ops import nms

from vlashift.core.storage.pretrained import load_pretrained
from vlashift.perception.detections import NO_FINGERTIPS, Detections

DEFAULT_OWL = "google/owlvit-base-patch32"
"""The OWL-ViT that is loaded unless `VLASHIFT_OWL` names a folder or another model."""
DEFAULT_DINO = "IDEA-Research/grounding-dino-tiny"
"""The Grounding DINO that is loaded unless `VLASHIFT_DETECTOR` names a folder or another model."""
DEFAULT_SAM = "facebook/sam2.1-hiera-tiny"
"""The segmenter that is loaded unless `VLASHIFT_SAM` names a folder or another model."""
MIN_DINO_SCORE = 0.3
"""Grounding DINO's boxes with a lower score are dropped."""
MIN_OWL_SCORE = 0.1
"""OWL-ViT's boxes with a lower score are dropped. On libero_90's scenes, 1% of absurd nouns reach this."""

_MIN_SHARE_OF_BEST = 0.6
"""A phrase's further boxes are kept if they have this share of the score of its best one."""
_MAX_OVERLAP = 0.3
"""Two boxes with a higher IoU show one object."""

Found = tuple[str, list[float]]
"""A phrase, and a box as left, top, right and bottom in pixels."""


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
    """Finds the likeliest box of whatever a phrase names."""

    def __init__(self) -> None:
        super().__init__("AutoModelForZeroShotObjectDetection", "VLASHIFT_DETECTOR", DEFAULT_DINO)

    def detect(self, image: np.ndarray, phrases: Sequence[str]) -> list[Found]:
        """Return a box for each phrase that has one that is likely enough.

        Args:
            image: An RGB image, as uint8 of shape (height, width, 3).
            phrases: Noun phrases, such as "black bowl".
        """
        found = []
        for phrase in phrases:
            inputs = self.processor(images=image, text=f"{phrase.lower()}.", return_tensors="pt")
            (result,) = self.processor.post_process_grounded_object_detection(
                self._run(inputs), threshold=MIN_DINO_SCORE, target_sizes=[image.shape[:2]]
            )
            if len(result["scores"]):
                found.append((phrase, result["boxes"][result["scores"].argmax()].tolist()))
        return found


class OwlVit(_PretrainedModel):
    """Finds the boxes of all that some phrases name, in one pass."""

    def __init__(self) -> None:
        super().__init__("OwlViTForObjectDetection", "VLASHIFT_OWL", DEFAULT_OWL)

    def detect(self, image: np.ndarray, phrases: Sequence[str]) -> list[Found]:
        """Return the likely boxes. No object gets two, so it answers to one phrase at most.

        Args:
            image: An RGB image, as uint8 of shape (height, width, 3).
            phrases: Noun phrases, such as "black bowl". Only about the first dozen words of each are read.
        """
        queries = [f"a {phrase}" for phrase in phrases]
        inputs = self.processor(images=image, text=[queries], truncation=True, return_tensors="pt")
        (result,) = self.processor.post_process_grounded_object_detection(
            self._run(inputs), threshold=MIN_OWL_SCORE, target_sizes=[image.shape[:2]]
        )
        best_scores: dict[str, float] = {}
        found = []
        for index in nms(result["boxes"], result["scores"], _MAX_OVERLAP):
            phrase = phrases[result["labels"][index]]
            score = float(result["scores"][index])
            if score >= _MIN_SHARE_OF_BEST * best_scores.setdefault(phrase, score):
                found.append((phrase, result["boxes"][index].tolist()))
        return found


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
    """Finds a mask for any phrase. It finds no fingertips, so join it to a grounder that does.

    Args:
        detector: Finds the boxes that SAM 2 segments.
    """

    labels = None

    def __init__(self, detector: GroundingDino | OwlVit) -> None:
        self._detector = detector
        self._sam = Sam()

    def find(self, image: np.ndarray, phrases: Sequence[str] = ()) -> Detections:
        """Return a mask of all that each phrase is found to name, with the phrase as its label."""
        masks: dict[str, np.ndarray] = {}
        if phrases and (found := self._detector.detect(image, phrases)):
            labels, boxes = zip(*found, strict=True)
            for label, mask in zip(labels, self._sam.segment(image, boxes), strict=True):
                masks[label] = masks.get(label, False) | mask
        return Detections(masks, NO_FINGERTIPS)
