"""A task as plain data: its instruction, its objects and its goals."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Skill = Literal["put", "push", "lift", "open", "close", "turn_on", "turn_off"]
"""What a goal asks the robot to do."""

FRESH_START_STATE = "fresh"
"""In place of a stored start state's number, this asks for a state that is drawn anew, as the stored ones were."""


@dataclass(frozen=True)
class Goal:
    """One condition of success, in the scene's own names.

    Attributes:
        skill: What is to be done: "put", "push", "lift", "open", "close", "turn_on" or "turn_off".
        object: The object that it is done to, or a part of one, such as a drawer.
        target: For "put" and "push", the object, part or area where it must end. Otherwise None.
        relation: Whether it must end "on" or "in" the target.

    Example:
        >>> import gymnasium as gym
        >>> import vlashift
        >>> gym.make("vlashift/Robosuite-v0", task="robosuite/Stack").unwrapped.task.goals
        (Goal(skill='put', object='cubeA', target='cubeB', relation='on'),)
    """

    skill: Skill
    object: str
    target: str | None = None
    relation: Literal["on", "in"] = "on"


@dataclass(frozen=True)
class SceneObject:
    """An object or a piece of furniture. A scene or a task holds it under its name.

    Attributes:
        kind: Its key in the vocabulary, which objects of one model share.
        movable: Whether the robot can move it. Furniture is fixed.

    Example:
        >>> import gymnasium as gym
        >>> import vlashift
        >>> gym.make("vlashift/Robosuite-v0").unwrapped.task.things
        {'cube': SceneObject(kind='red_cube', movable=True)}
    """

    kind: str
    movable: bool = True


@dataclass(frozen=True)
class Task:
    """All that is known of a task without building its scene. An environment holds it as `env.unwrapped.task`.

    Attributes:
        id: The full name, such as "libero_goal/put_the_bowl_on_the_plate", or the absolute path of a task file.
        instruction: The task in the benchmark's own words.
        goals: The conditions that must all hold for success.
        things: The objects and the furniture, by name.
        max_steps: The number of control steps after which an episode is cut off.
        short_id: The numbered name, such as "libero_goal/8", or empty if there is none.
        start_states: The number of stored start states. With none, the seed alone lays out the scene.
        owners: The object that each named part, such as a drawer or a stove's top, belongs to.
        places: For each object, the scene's names for "on", "in", "under" or "top of" it, for a drawer or
            compartment by its side, such as "middle", and for an area beside it, such as "front of".
        other_instructions: The instructions of other tasks, from the same scene where it has any.
        spare_kinds: The kinds of object that the simulator can add to the scene.
        anchored: The objects that must not be moved, because the simulator's test of success would not follow them.
        digest: For a task file, the SHA-256 digest of its text, its start states and its own objects. It is empty
            for a built-in task.

    Example:
        >>> import gymnasium as gym
        >>> import vlashift
        >>> task = gym.make("vlashift/Robosuite-v0", task="robosuite/PickPlaceCan").unwrapped.task
        >>> task.instruction
        'pick up the can and place it in the dark bin'
        >>> task.owner(task.goals[0].target)
        'bin2'
    """

    id: str
    instruction: str
    goals: tuple[Goal, ...]
    things: Mapping[str, SceneObject]
    max_steps: int
    short_id: str = ""
    start_states: int = 0
    owners: Mapping[str, str] = field(default_factory=dict)
    places: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    other_instructions: tuple[str, ...] = ()
    spare_kinds: tuple[str, ...] = ()
    anchored: tuple[str, ...] = ()
    digest: str = ""

    def owner(self, name: str) -> str:
        """Find the object that a part belongs to.

        Args:
            name: The name of a part, an object or an area.

        Returns:
            The name of its owner, or `name` itself if it has none.
        """
        return self.owners.get(name, name)
