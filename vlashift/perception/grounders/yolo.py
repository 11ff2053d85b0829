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

from vlashift.core import checkpoints
from vlashift.core.cache import cache_folder
from vlashift.core.errors import require_extra
from vlashift.core.networks import Batch, resize_square, single_thread_inference, to_channels_first
from vlashift.perception.detections import NO_FINGERTIPS, Detections

os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_VERBOSE="0")
os.environ.setdefault("YOLO_CONFIG_DIR", str(cache_folder("ultralytics")))
with require_extra("yolo"):
    from ultralytics.cfg import get_cfg
    from ultralytics.nn.tasks import SegmentationModel
    from ultralytics.utils.nms import non_max_suppression
    from ultralytics.utils.ops import process_mask

SIDE = 256
FINGERTIP = "fingertip"
"""The class whose two likeliest boxes mark the fingertips."""


class Yolo(nn.Module):
    def __init__(self, classes: Sequence[str]) -> None:
        super().__init__()
        self.classes, self.labels = list(classes), [name for name in classes if name != FINGERTIP]
        self.network = SegmentationModel("yolo11n-seg.yaml", nc=len(classes), verbose=False)
        vars(self.network)["args"] = get_cfg(overrides={"overlap_mask": False})

    @classmethod
    def load(cls, checkpoint: str) -> "Yolo":
        model = cls(checkpoints.read_config(checkpoint, "yolo")["classes"])
        checkpoints.load_weights(checkpoint, model)
        return model.eval()

    @property
    def config(self) -> dict[str, Any]:
        return {"model": "yolo", "classes": self.classes}

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """`batch` is as Ultralytics' own loader gives it."""
        return {"all": self.network.loss(batch)[0].sum() / len(batch["img"])}

    def find(self, image: np.ndarray, phrases: Sequence[str] = ()) -> Detections:
        with single_thread_inference():
            (boxes, prototypes), _ = self.network(to_channels_first(torch.from_numpy(resize_square(image, SIDE))[None]))
            (found,) = non_max_suppression(boxes, nc=len(self.classes), max_det=50)
            shapes = process_mask(prototypes[0], found[:, 6:], found[:, :4], (SIDE, SIDE), upsample=True)
            shapes = F.interpolate(shapes[:, None].float(), image.shape[:2])[:, 0].bool().numpy()
        names = np.array(self.classes)[found[:, 5].numpy().astype(int)]
        tips = found[:, :4].numpy().reshape(-1, 2, 2).mean(axis=1)[names == FINGERTIP][:2] / SIDE * image.shape[1::-1]
        # Closed fingers give one box.
        tips = tips[[0, -1]] if len(tips) else NO_FINGERTIPS
        return Detections({label: shapes[names == label].any(axis=0) for label in self.labels}, tips)
