"""The wrapper that turns observations into AbsVLA's abstract states."""

from typing import Any

import gymnasium as gym

from vlashift.core.errors import UsageError
from vlashift.core.policy import Observation
from vlashift.language.step_tracker import StepTracker
from vlashift.perception.abstraction import Abstractor
from vlashift.perception.grounders import ORACLE, load_grounder
from vlashift.perception.grounders.oracle import OracleGrounder
from vlashift.wrappers.shift import Info


class AbstractState(gym.ObservationWrapper, gym.utils.RecordConstructorArgs):
    """Apply AbsVLA's abstraction: `image` becomes masks coloured by role, and `instruction` a primitive skill.

    On black, the object to handle is red, its target green, other objects dim blue and the fingertips bright blue.
    An instruction may take several moves. The oracle goes through them as they are done. With any other grounder,
    call `next_move`.

    Args:
        env: An environment that observes `image`, from the front camera, and `instruction`.
        grounder: What finds the objects: "learned", "grounded-sam", a checkpoint folder, two of these joined by
            "+", or "oracle", which is privileged and needs a `Scene`.
        depth: Whether the masks fade with distance. This needs a `Scene`.

    Example:
        >>> import gymnasium as gym
        >>> from vlashift.wrappers import AbstractState
        >>> env = gym.make("vlashift/Robosuite-v0", renderer="fast", image_size=64)
        >>> obs, info = AbstractState(env, grounder="oracle").reset(seed=0)
        >>> obs["instruction"]
        'lift'
        >>> is_red = obs["image"][..., 0] > 0
        >>> bool((is_red == env.unwrapped.scene.masks()["cube"]).all())
        True
    """

    def __init__(self, env: gym.Env, grounder: str = "learned", depth: bool = False) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, grounder=grounder, depth=depth)
        gym.ObservationWrapper.__init__(self, env)
        if not {"image", "instruction"} <= set(getattr(env.observation_space, "spaces", ())):
            raise UsageError("AbstractState needs `image`, from the front camera, and `instruction` in the observation")
        if (depth or grounder == ORACLE) and not hasattr(type(env.unwrapped), "scene"):
            raise UsageError(f"depth and the oracle need a Scene, and {type(env.unwrapped).__name__} has none")
        # The oracle needs the scene, so it is made in each episode.
        self._grounder = None if grounder == ORACLE else load_grounder(grounder)
        self._uses_depth = depth

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """Start an episode, whose moves are planned from its first frame.

        Args:
            seed: The episode's seed.
            options: The options for the inner environment's reset.

        Returns:
            The abstract state of the first move, and the info.
        """
        self.abstractor: Abstractor | None = None
        return super().reset(seed=seed, options=options)

    def next_move(self) -> None:
        """Go on to the instruction's next move, from the next observation. The last move stays once it is reached."""
        self.move += 1

    def observation(self, obs: Observation) -> Observation:
        """Abstract one observation. A new instruction starts a new plan.

        Args:
            obs: The inner environment's observation.

        Returns:
            A copy with the present move's image of roles and its skill.
        """
        scene: Any = getattr(self.unwrapped, "scene", None)
        if self.abstractor is None or self.abstractor.instruction != obs["instruction"]:
            grounder = OracleGrounder(scene) if self._grounder is None else self._grounder
            self.abstractor = Abstractor(grounder, obs["instruction"])
            self.move: int = 0
            self.progress = StepTracker(scene) if self._grounder is None else None
        self.abstractor.update(obs["image"])
        move_count = len(self.abstractor.moves)
        if self.progress is not None:
            self.move = self.progress.advance(move_count)
        self.move = min(self.move, move_count - 1)
        depth = scene.depth() if self._uses_depth else None
        image, skill = self.abstractor.abstract_state(self.move, depth)
        return obs | {"image": image, "instruction": skill}
