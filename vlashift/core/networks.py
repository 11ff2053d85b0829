"""What the small networks share."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from PIL import Image
from torch import Tensor

Batch = dict[str, Tensor]


def resize_square(image: np.ndarray, side: int) -> np.ndarray:
    return np.array(Image.fromarray(image).resize((side, side), Image.Resampling.BOX if len(image) > side else None))


def centre_crop(image: np.ndarray) -> np.ndarray:
    """The largest square in the middle."""
    top, left = (np.array(image.shape[:2]) - (side := min(image.shape[:2]))) // 2
    return image[top : top + side, left : left + side]


def to_channels_first(images: Tensor) -> Tensor:
    """uint8 NHWC as NCHW from 0 to 1. The memory stays channels-last, which CPUs convolve fastest."""
    return images.permute(0, 3, 1, 2) / 255


def cell_centres(cells: int) -> Tensor:
    """Each cell's (x, y) in a square from -1 to 1, row by row."""
    along = (2 * torch.arange(cells) + 1) / cells - 1
    return torch.cartesian_prod(along, along).flip(1)


@contextmanager
def single_thread_inference() -> Iterator[None]:
    """On one thread: workers would fight over cores, and sums would depend on how many there are."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.inference_mode():
            yield
    finally:
        torch.set_num_threads(threads)
