"""The wrapper that turns observations into AbsVLA's abstract states."""

from contextlib import suppress
from typing import Any

import gymnasium as gym

from vlashift.core.errors import UsageError
from vlashift.core.policy import Observation
from vlashift.core.state import Restorable
from vlashift.core.task import Task
from vlashift.language.step_tracker import is_step_done
from vlashift.perception.abstraction import Abstractor
from vlashift.perception.familiarity import SceneCheck
from vlashift.perception.grounders import ORACLE, NamedGrounder, checkpoints_of
from vlashift.perception.oracle_abstraction import OracleAbstractor
from vlashift.wrappers.shift import Info


class AbstractState(gym.ObservationWrapper, gym.utils.RecordConstructorArgs, Restorable):
    """Apply AbsVLA's abstraction: `image` becomes masks coloured by role, and `instruction` a primitive skill.

    On black, the object to handle is red, its target green, other objects dim blue and the fingertips bright blue.
    An instruction may take several moves. The oracle goes through them as they are done. With any other grounder,
    call `next_move`.

    The oracle takes the task's own instruction, and any paraphrase of it, from the task's goals. Any other
    instruction it reads. A learned grounder warns if it never saw the scene.

    Args:
        env: An environment that observes `image`, from the front camera, and `instruction`.
        grounder: What finds the objects: "learned", "owl-sam", "grounded-sam", a checkpoint folder, two of these
            joined by "+", or "oracle", which is privileged and needs a `Scene`.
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
        self._grounder = None if grounder == ORACLE else NamedGrounder(grounder)
        self._uses_depth = depth
        self.abstractor: Abstractor | OracleAbstractor | None = None
        self.move = 0
        self._image: Any = None
        task = getattr(env.unwrapped, "task", None)
        SceneCheck(checkpoints_of(grounder))(task if isinstance(task, Task) else None)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """Start an episode, whose moves are planned from its first frame.

        Args:
            seed: The episode's seed.
            options: The options for the inner environment's reset.

        Returns:
            The abstract state of the first move, and the info.
        """
        self.abstractor = None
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
        instruction = obs["instruction"]
        if self._grounder is None:
            with suppress(AttributeError):
                instruction = self.env.get_wrapper_attr("original_of")(instruction)
        if self.abstractor is None or self.abstractor.instruction != instruction:
            self.abstractor = (
                Abstractor(self._grounder, instruction) if self._grounder else OracleAbstractor(scene, instruction)
            )
            self.move = 0

        if isinstance(self.abstractor, OracleAbstractor):
            self.abstractor.update(scene)
            steps = self.abstractor.steps
            while self.move < len(steps) - 1 and is_step_done(scene, steps[self.move]):
                self.move += 1
        else:
            self.abstractor.update(obs["image"])
        self.move = min(self.move, max(len(self.abstractor.moves) - 1, 0))
        image, skill = self.abstractor.abstract_state(self.move, scene.depth() if self._uses_depth else None)
        self._image = image.copy()
        return obs | {"image": image, "instruction": skill}

    def render(self) -> Any:
        """Show what the policy sees.

        Returns:
            The latest abstract image if the `render_mode` is "rgb_array", and else what the inner environment renders.
        """
        if self.render_mode == "rgb_array" and self._image is not None:
            return self._image.copy()
        return self.env.render()
