"""The privileged view of a simulator. It serves rewards, shifts and experts, and never enters an observation."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from vlashift.core.box import Box
from vlashift.core.geometry import Geometry
from vlashift.core.objects import OwnObject
from vlashift.core.task import Goal, SceneObject, Task

HAND = "hand"
"""The name of the gripper, which can stand where an object's name does."""
BACKDROP = "backdrop"
"""The name of the table, floor and walls, which can stand where an object's name does."""
MARK = "white_area"
"""The name of a rectangle that is drawn on the table."""

ARM_JOINTS = {"panda": 7, "ur5e": 6, "kinova3": 7, "iiwa": 7, "jaco": 7, "sawyer": 7}
"""The arms that a scene can have, each with its number of joints."""


@dataclass(frozen=True)
class Build:
    """The choices that need another simulator model, rather than an edit to the present one.

    A shift asks for them in `SceneShift.build`. The model is built again only when they change.

    Attributes:
        robot: The arm: "panda", "ur5e", "kinova3", "iiwa", "jaco" or "sawyer".
        extras: The kinds of object to add, from the task's `spare_kinds`. Each waits outside the scene, named
            `extra_<kind>`, until it is restored and moved. A kind that was given to `register_object` will do too.
        objects: The models of those extras that are the user's own, where they must not be looked up by kind.

    Example:
        >>> from dataclasses import replace
        >>> from vlashift import Build
        >>> replace(Build(), extras=("lemon",))
        Build(robot='panda', extras=('lemon',))
    """

    robot: str = "panda"
    extras: tuple[str, ...] = ()
    objects: tuple[OwnObject, ...] = field(default=(), repr=False)


class Look(Protocol):
    """The edits to a scene that change pixels and nothing else. A scene holds it as `look`, and a reset undoes them.

    Example:
        >>> import gymnasium as gym
        >>> import numpy as np
        >>> from vlashift.wrappers import SceneShift
        >>> class BlueCube(SceneShift):
        ...     name = "blue-cube"
        ...
        ...     def edit(self, scene):
        ...         scene.look.paint("cube", np.array([0.0, 0.0, 1.0]), keep_texture=False)
        >>> env = BlueCube(gym.make("vlashift/Robosuite-v0", renderer="fast", image_size=64))
        >>> obs, info = env.reset(seed=0)
        >>> red, green, blue = obs["image"][env.unwrapped.scene.masks()["cube"]].mean(axis=0)
        >>> bool(blue > red)
        True
    """

    def undo(self, edit: str) -> None:
        """Take back every edit of one kind since the reset.

        Args:
            edit: "paint", "cover_backdrop", "relight" or "move_camera".
        """

    def paint(self, name: str, colour: np.ndarray, keep_texture: bool) -> None:
        """Give an object another colour.

        Args:
            name: An object, a part, "hand" or "backdrop".
            colour: Red, green and blue, each from 0 to 1.
            keep_texture: Whether the colour tints the object's texture, rather than replacing it.
        """

    def cover_backdrop(self, pattern: Callable[[], np.ndarray], opacity: float) -> None:
        """Blend a pattern over each texture of the table, floor and walls.

        Args:
            pattern: A function that is called once for each texture. It returns a uint8 RGB image of shape
                (H, W, 3), which is stretched to fit.
            opacity: From 0, which keeps the old texture, to 1, which hides it.
        """

    def relight(self, gain: np.ndarray, turn: np.ndarray) -> None:
        """Change the colour, strength and direction of the lights.

        Args:
            gain: The factors for red, green and blue, where 1 changes nothing.
            turn: A (3, 3) rotation matrix in the world frame, which swings the lights about the workspace's centre.
        """

    def move_camera(self, orbit: np.ndarray, zoom: float, aim: np.ndarray) -> None:
        """Move and turn the front camera.

        Args:
            orbit: A (3, 3) rotation matrix in the world frame, which swings the camera about what it looks at.
            zoom: The factor for its distance from that point. Above 1, it backs off.
            aim: A (3, 3) rotation matrix that then turns it in its own frame, where x is right, y is up and the
                view is along -z.
        """


class Scene(Protocol):
    """The privileged view of a simulator, for reading and editing it. An environment holds it as `env.unwrapped.scene`.

    Positions are in metres in the world frame: +x is the front, +y the right of the front image and +z up. Angles
    are in radians. A reset undoes every edit.

    Methods take the scene's own names. Besides the objects in `things`, there are parts, such as a drawer, and
    areas, such as a goal's target. "hand" is the gripper, "backdrop" is the table, floor and walls, and "white_area"
    is the rectangle that `mark` draws.

    Attributes:
        task: The task, as the benchmark defines it.
        instruction: This episode's instruction, before any language shift.
        goals: This episode's conditions of success.
        things: The objects and the furniture that are in the scene at present, by name.
        is_marked: Whether `mark` has drawn its rectangle in this episode.
        robot: The name of the arm, such as "panda".

    Example:
        >>> import gymnasium as gym
        >>> import numpy as np
        >>> import vlashift
        >>> env = gym.make("vlashift/Robosuite-v0", cameras=[])
        >>> obs, info = env.reset(seed=0)
        >>> scene = env.unwrapped.scene
        >>> scene.touching("cube", "backdrop")
        True
        >>> scene.move("cube", np.array([0, 0, 0.1]))
        >>> scene.is_success()
        True
    """

    task: Task
    instruction: str
    goals: tuple[Goal, ...]
    things: dict[str, SceneObject]
    is_marked: bool
    robot: str

    @property
    def look(self) -> Look:
        """The edits that change pixels and nothing else."""

    @property
    def geometry(self) -> Geometry:
        """The collision shapes and joints, from which the expert plans."""

    @property
    def workspace(self) -> Box:
        """The part of the table, or floor, that the arm reaches and the front camera sees. Its base is the surface."""

    def position(self, name: str) -> np.ndarray:
        """Locate an object.

        Args:
            name: An object, a part, an area or "hand".

        Returns:
            The (x, y, z) of a body's origin, of an area's centre, or of the hand's grip point.
        """

    def rotation(self, name: str) -> np.ndarray:
        """Read how an object is turned.

        Args:
            name: An object, a moving part or "hand".

        Returns:
            The (3, 3) rotation matrix from its own frame to the world's. For the hand, z points along the fingers
            and x from one finger to the other.
        """

    def box(self, name: str) -> Box:
        """Bound an object.

        Args:
            name: An object, a part, an area or "hand".

        Returns:
            The axis-aligned box around its collision geometry, or around the area.
        """

    def width(self, name: str, direction: np.ndarray) -> float:
        """Measure an object along a direction.

        Args:
            name: An object, a moving part or "hand".
            direction: A unit vector in the world frame.

        Returns:
            The extent of its collision geometry, in metres.
        """

    def reach_of(self, name: str) -> Box:
        """Bound the space that an object can take up.

        Args:
            name: An object or a piece of furniture.

        Returns:
            Its box, grown by all that its drawers and doors can sweep.
        """

    def speed(self, name: str) -> float:
        """Measure how fast an object moves.

        Args:
            name: An object or a piece of furniture.

        Returns:
            Its linear speed, in metres a second. It is 0 for furniture.
        """

    def joints(self) -> np.ndarray:
        """Read the arm's pose.

        Returns:
            One angle for each joint, in radians, from the base outwards.
        """

    def fingertips(self) -> np.ndarray:
        """Locate the gripper's two finger pads.

        Returns:
            Their positions in the world frame, of shape (2, 3).
        """

    def touching(self, name: str, other: str) -> bool:
        """Test for contact, as of the latest physics step.

        Args:
            name: An object, a moving part, "hand" or "backdrop".
            other: Another of these.

        Returns:
            True if the two touch.
        """

    def grasping(self, name: str) -> bool:
        """Test whether the gripper holds an object.

        Args:
            name: An object or a moving part.

        Returns:
            True if both fingers touch it.
        """

    def moving_part(self, goal: Goal) -> str:
        """Find the drawer, door or knob that a goal is about.

        Args:
            goal: A goal to open, close, turn on or turn off.

        Returns:
            The part's name.
        """

    def travel_left(self, goal: Goal) -> float:
        """Measure how far the joint of a drawer, door or knob is from meeting a goal.

        Args:
            goal: A goal to open, close, turn on or turn off.

        Returns:
            Metres for a sliding joint, and radians for a hinge. It is 0 once the goal holds.
        """

    def holds(self, goal: Goal) -> bool:
        """Test one goal.

        Args:
            goal: A goal in the scene's own names.

        Returns:
            True if it is met at present.
        """

    def is_success(self) -> bool:
        """Test the whole task.

        Returns:
            True if the benchmark's own test, or the one given to `set_goal`, passes at present.
        """

    def masks(self, camera: str = "front", names: Iterable[str] | None = None) -> Mapping[str, np.ndarray]:
        """Segment a camera's image.

        Args:
            camera: "front", "wrist" or any camera of the model.
            names: What to segment, which may include moving parts and "white_area". The default is every object and
                "hand".

        Returns:
            For each name, a boolean array of shape (H, W) that is true where it shows in the upright image.
        """

    def depth(self, camera: str = "front") -> np.ndarray:
        """Render a camera's depth image.

        Args:
            camera: "front", "wrist" or any camera of the model.

        Returns:
            The depth along the optical axis, in metres, upright and of shape (H, W).
        """

    def camera_matrices(self, camera: str = "front") -> tuple[np.ndarray, np.ndarray]:
        """Describe a camera, in OpenCV's convention for the upright image.

        Args:
            camera: "front", "wrist" or any camera of the model.

        Returns:
            The intrinsics, of shape (3, 3), and the camera-to-world transform, of shape (4, 4).
        """

    def project(self, point: np.ndarray, camera: str = "front") -> np.ndarray:
        """Project points into a camera's image.

        Args:
            point: One point in the world frame, of shape (3,), or several, of shape (N, 3).
            camera: "front", "wrist" or any camera of the model.

        Returns:
            The (column, row) of each, in pixels from the top left of the upright image. They are not rounded.
        """

    def in_view(self, points: np.ndarray) -> np.ndarray:
        """Test which points lie well inside a square image from the front camera. Occlusion is ignored.

        Args:
            points: Points in the world frame, of shape (N, 3).

        Returns:
            A boolean array of shape (N,).
        """

    def state(self) -> np.ndarray:
        """Read the simulator's state, as LIBERO stores it.

        Returns:
            One vector of the time, MuJoCo's `qpos` and its `qvel`.
        """

    def fixtures(self) -> dict[str, list[float]]:
        """Read the poses that `state` leaves out.

        Returns:
            By name, each piece of furniture's position and (w, x, y, z) quaternion, and each goal area's position.
            They are in the frame of the parent body.
        """

    def show(self, state: np.ndarray, fixtures: Mapping[str, list[float]]) -> None:
        """Put everything where it was stored, so that it can be rendered.

        Args:
            state: What `state` returned.
            fixtures: What `fixtures` returned.
        """

    def move(self, name: str, offset: np.ndarray, yaw: float = 0.0) -> None:
        """Move an object at once, with no test for collisions.

        Args:
            name: An object, a piece of furniture or a goal's area.
            offset: The (x, y, z) to add to its position, in metres in the world frame.
            yaw: The turn about the vertical, in radians, anticlockwise from above. Furniture and areas ignore it.
        """

    def remove(self, name: str) -> None:
        """Take an object out of sight, out of reach and out of `things`.

        Args:
            name: An object or a piece of furniture.
        """

    def restore(self, name: str) -> None:
        """Bring an object back into the scene, where it last was.

        Args:
            name: A removed object, or one of the `Build`'s extras.
        """

    def set_joints(self, angles: np.ndarray) -> bool:
        """Pose the arm at once, and have its controller hold that pose.

        Args:
            angles: One angle for each joint, in radians.

        Returns:
            True if the arm is within its limits and touches nothing. The pose is set either way.
        """

    def settle(self) -> None:
        """Run the physics for half a second with the arm still and the gripper open, so that objects come to rest."""

    def mark(self, area: Box) -> None:
        """Draw a white rectangle on the table, named "white_area". A second call moves it.

        Args:
            area: The rectangle, as a box whose base is at the height of the table.
        """

    def set_goal(self, goal: Goal, instruction: str, test: Callable[[], bool]) -> None:
        """Replace the task's goals for this episode.

        Args:
            goal: The new goal, which milestones and the expert follow.
            instruction: The words that ask for it.
            test: A function that says whether it is met, in place of the benchmark's own test.
        """


class RandomEdit(NamedTuple):
    """An edit to a scene that can be drawn again, if what it drew hides an object that the task needs.

    Attributes:
        apply: Edits the scene. Its second argument counts the draws that were rejected, and selects the next.
    """

    apply: Callable[[Scene, int], str | None]

    def __call__(self, scene: Scene, redraws: int = 0) -> str | None:
        """Edit the scene, and return the reason why that proved impossible, or None."""
        return self.apply(scene, redraws)


Edit = Callable[[Scene], str | None]
"""Changes a settled scene. It returns None, or the reason why the episode is invalid."""
