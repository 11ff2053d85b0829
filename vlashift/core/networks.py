"""Image and inference helpers that the small networks share."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from PIL import Image
from torch import Tensor

Batch = dict[str, Tensor]
"""Named tensors whose first axis is the batch."""


def resize_square(image: np.ndarray, side: int) -> np.ndarray:
    """Resize an image to a square, averaging over areas where it shrinks.

    Args:
        image: A uint8 image, of shape (H, W) or (H, W, 3).
        side: The new height and width, in pixels.
    """
    resampling = Image.Resampling.BOX if len(image) > side else None
    return np.array(Image.fromarray(image).resize((side, side), resampling))


def centre_crop(image: np.ndarray) -> np.ndarray:
    """Return the largest square in the middle of an image."""
    height, width = image.shape[:2]
    side = min(height, width)
    top = (height - side) // 2
    left = (width - side) // 2
    return image[top : top + side, left : left + side]


def to_channels_first(images: Tensor) -> Tensor:
    """Convert uint8 NHWC images to NCHW from 0 to 1. The memory stays channels-last, which CPUs convolve fastest."""
    return images.permute(0, 3, 1, 2) / 255


def cell_centres(cells: int) -> Tensor:
    """Return the (x, y) of each cell of a `cells` by `cells` grid that spans -1 to 1, row by row."""
    coordinates = (2 * torch.arange(cells) + 1) / cells - 1
    return torch.cartesian_prod(coordinates, coordinates).flip(1)


@contextmanager
def single_thread_inference() -> Iterator[None]:
    """Run the block in torch's inference mode, on one thread.

    With more threads, workers would fight over cores, and sums would depend on how many threads there are.
    """
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.inference_mode():
            yield
    finally:
        torch.set_num_threads(threads)


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """Return the mean of the values where a mask of the same shape is true, or 0 if it is true nowhere."""
    return (values * mask).sum() / mask.sum().clamp(min=1)
