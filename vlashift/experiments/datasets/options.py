"""How demonstrations are drawn and stored. The command line reads this quickly, so it imports nothing large."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

HDF5 = "hdf5"


@dataclass(frozen=True)
class RecordingOptions:
    """The options that new and redrawn demonstrations share.

    Args:
        out: The folder to write to.
        cameras: The cameras to store. With none, only the states are stored.
        image_size: The side of a frame in pixels.
        renderer: auto, mujoco (stock's pixels, through OpenGL) or fast (the CPU renderer).
        abstract: Store abstract states as the front frames. A value names the grounder, which is otherwise the oracle.
        workers: The number of processes, each of which takes one task at a time.
        assets: A folder that holds LIBERO's assets.
        textures: published (the colours of LIBERO's demonstrations) or stock. The default is that of the files which
            are being resumed, or published.
        format: hdf5 (LIBERO's layout), lerobot or openvla.
        modalities: Any of rgb, depth and segmentation. The last two also store each frame's camera matrices.
    """

    out: Path
    cameras: Sequence[str] = ("front", "wrist")
    image_size: int = 256
    renderer: str = "fast"
    abstract: str | None = None
    workers: int = 1
    assets: str | None = None
    textures: str | None = None
    format: str = HDF5
    modalities: Sequence[str] = ("rgb",)
