"""The privileged view of a simulator. It serves rewards, shifts and experts, and never enters an observation."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from vlashift.core.box import Box
from vlashift.core.task import Goal, SceneObject, Task

HAND = "hand"
BACKDROP = "backdrop"
"""The table, floor and walls. Like `HAND`, it can stand wherever a thing's name does."""

MARK = "white_area"
"""The name of a rectangle that is drawn on the table."""

ARM_JOINTS = {"panda": 7, "ur5e": 6, "kinova3": 7, "iiwa": 7, "jaco": 7, "sawyer": 7}


@dataclass(frozen=True)
class Build:
    """The choices that need another model, rather than an edit to the present one."""

    robot: str = "panda"
    extras: tuple[str, ...] = ()
    """Kinds of object to add. Each waits outside the scene, named `extra_<kind>`, until it is placed."""


class Look(Protocol):
    """Edits that change pixels and nothing else. A reset undoes them."""

    def paint(self, name: str, colour: np.ndarray, keep_texture: bool) -> None: ...

    def cover_backdrop(self, pattern: Callable[[], np.ndarray], opacity: float) -> None:
        """Blend a fresh `pattern()`, an RGB image, over each texture of the backdrop."""

    def relight(self, gain: np.ndarray, turn: np.ndarray) -> None:
        """Scale the lights' RGB by `gain`, and swing them about the workspace by a rotation matrix."""

    def move_camera(self, orbit: np.ndarray, zoom: float, aim: np.ndarray) -> None:
        """Swing the front camera about what it looks at, scale its distance, then turn it in its own frame."""


class Scene(Protocol):
    task: Task
    instruction: str
    goals: tuple[Goal, ...]
    things: dict[str, SceneObject]
    """What is in the scene now."""
    is_marked: bool
    robot: str

    @property
    def look(self) -> Look: ...

    @property
    def workspace(self) -> Box:
        """The part of the table, or floor, that the arm reaches and the front camera sees."""

    def position(self, name: str) -> np.ndarray: ...

    def rotation(self, name: str) -> np.ndarray:
        """A rotation matrix. For `HAND`, z points along the fingers and x from one finger to the other."""

    def box(self, name: str) -> Box: ...

    def width(self, name: str, direction: np.ndarray) -> float: ...

    def reach_of(self, name: str) -> Box:
        """A thing's box, grown by all that its drawers and doors can sweep."""

    def speed(self, name: str) -> float: ...

    def joints(self) -> np.ndarray: ...

    def fingertips(self) -> np.ndarray: ...

    def touching(self, name: str, other: str) -> bool: ...

    def grasping(self, name: str) -> bool: ...

    def moving_part(self, goal: Goal) -> str:
        """The name of the drawer, door or knob that an open, close or turn goal is about."""

    def travel_left(self, goal: Goal) -> float:
        """How far that part's joint is from meeting the goal."""

    def holds(self, goal: Goal) -> bool: ...

    def is_success(self) -> bool: ...

    def masks(self, camera: str = "front", names: Iterable[str] | None = None) -> Mapping[str, np.ndarray]:
        """What is visible of each thing and the hand, or of `names`, which may also be moving parts and `MARK`."""

    def depth(self, camera: str = "front") -> np.ndarray: ...

    def project(self, point: np.ndarray, camera: str = "front") -> np.ndarray:
        """The (column, row) of a world point in the upright image."""

    def in_view(self, points: np.ndarray) -> np.ndarray:
        """Which of these rows lie well inside a square image from the front camera."""

    def state(self) -> np.ndarray:
        """Time, qpos and qvel, as LIBERO stores them."""

    def fixtures(self) -> dict[str, list[float]]:
        """What the state leaves out: each piece of furniture's position and quaternion, and each goal area's place."""

    # A reset undoes each edit below.

    def show(self, state: np.ndarray, fixtures: Mapping[str, list[float]]) -> None:
        """Stand everything as it was stored, to be looked at."""

    def move(self, name: str, offset: np.ndarray, yaw: float = 0.0) -> None:
        """Slide an object, a piece of furniture or a goal's area. Only an object turns."""

    def remove(self, name: str) -> None: ...

    def restore(self, name: str) -> None:
        """Bring back a removed or extra object, where it last was."""

    def set_joints(self, angles: np.ndarray) -> bool:
        """Pose the arm, and say whether it is then within its limits and touches nothing."""

    def settle(self) -> None: ...

    def mark(self, area: Box) -> None:
        """Draw a white rectangle on the table, named `MARK`."""

    def set_goal(self, goal: Goal, instruction: str, test: Callable[[], bool]) -> None: ...
