"""Ultralytics' YOLO11 as a grounder, for a user's own gripper or objects.

Only its network and its loss are used. Its trainer loads pickles and reaches for the internet.
"""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vlashift.core.errors import require_extra
from vlashift.core.networks import Batch, resize_square, single_thread_inference, to_channels_first
from vlashift.core.storage import checkpoints
from vlashift.core.storage.cache import cache_folder
from vlashift.perception.detections import NO_FINGERTIPS, Detections

# Ultralytics reads these when it is imported.
os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_VERBOSE="0")
os.environ.setdefault("YOLO_CONFIG_DIR", str(cache_folder("ultralytics")))
with require_extra("yolo"):
    from ultralytics.cfg import get_cfg
    from ultralytics.nn.tasks import SegmentationModel
    from ultralytics.utils.nms import non_max_suppression
    from ultralytics.utils.ops import process_mask

INPUT_SIZE = 256
"""The height and width of the network's input, in pixels."""
FINGERTIP = "fingertip"
"""The class whose two likeliest boxes mark the fingertips."""

_MAX_DETECTIONS = 50


class Yolo(nn.Module):
    """A grounder with a fixed set of labels, built on YOLO11's smallest segmentation network.

    Args:
        classes: The names of the network's classes, in order. All but `FINGERTIP` are the grounder's labels.
    """

    def __init__(self, classes: Sequence[str]) -> None:
        super().__init__()
        self.classes = list(classes)
        self.labels = [name for name in classes if name != FINGERTIP]
        self.network = SegmentationModel("yolo11n-seg.yaml", nc=len(classes), verbose=False)
        # The loss reads its settings from here, where Ultralytics' trainer would have put them.
        vars(self.network)["args"] = get_cfg(overrides={"overlap_mask": False})

    @classmethod
    def load(cls, checkpoint: str) -> "Yolo":
        """Load a model for inference from a checkpoint folder."""
        model = cls(checkpoints.read_config(checkpoint, "yolo")["classes"])
        checkpoints.load_weights(checkpoint, model)
        return model.eval()

    @property
    def config(self) -> dict[str, Any]:
        """What a checkpoint must store for `load` to rebuild the model."""
        return {"model": "yolo", "classes": self.classes}

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Return Ultralytics' total loss per image, for a batch in the format of its own loader."""
        return {"all": self.network.loss(batch)[0].sum() / len(batch["img"])}

    def find(self, image: np.ndarray, phrases: Sequence[str] = ()) -> Detections:
        """Return a mask for every label, and the fingertips, at the image's own size."""
        with single_thread_inference():
            images = to_channels_first(torch.from_numpy(resize_square(image, INPUT_SIZE))[None])
            (predictions, prototypes), _ = self.network(images)
            # Each row holds a box, a score, a class and the mask's coefficients, with the likeliest row first.
            (rows,) = non_max_suppression(predictions, nc=len(self.classes), max_det=_MAX_DETECTIONS)
            if not len(rows):
                return Detections({label: np.zeros(image.shape[:2], bool) for label in self.labels}, NO_FINGERTIPS)
            boxes = rows[:, :4]
            masks = process_mask(prototypes[0], rows[:, 6:], boxes, (INPUT_SIZE, INPUT_SIZE), upsample=True)
            masks = F.interpolate(masks[:, None].float(), image.shape[:2])[:, 0].bool().numpy()
        classes = np.array(self.classes)[rows[:, 5].numpy().astype(int)]
        box_centres = boxes.numpy().reshape(-1, 2, 2).mean(axis=1)
        height, width = image.shape[:2]
        tips = box_centres[classes == FINGERTIP][:2] / INPUT_SIZE * (width, height)
        # Closed fingers give one box, which then stands for both.
        tips = tips[[0, -1]] if len(tips) else NO_FINGERTIPS
        return Detections({label: masks[classes == label].any(axis=0) for label in self.labels}, tips)
