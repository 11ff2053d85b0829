"""The collision geometry of a scene, for planning grasps and paths."""

from typing import Protocol


class Geometry(Protocol):
    """The collision shapes and joints of a scene. A scene holds it as `geometry`."""
