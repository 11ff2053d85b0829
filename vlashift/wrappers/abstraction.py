from typing import Any

import gymnasium as gym

from vlashift.core.errors import UsageError
from vlashift.core.policy import Observation
from vlashift.language.step_tracker import StepTracker
from vlashift.perception.abstraction import Abstractor
from vlashift.perception.grounders import ORACLE, load_grounder
from vlashift.perception.grounders.oracle import Oracle
from vlashift.wrappers.shift import Info


class AbstractState(gym.ObservationWrapper, gym.utils.RecordConstructorArgs):
    """AbsVLA's abstraction: `image` becomes masks coloured by role, and `instruction` a primitive skill.

    The oracle, which is privileged, goes through an instruction's steps as they are done. With any other grounder,
    call `next_move`. With `depth`, the masks fade with distance.
    """

    def __init__(self, env: gym.Env, grounder: str = "learned", depth: bool = False) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, grounder=grounder, depth=depth)
        gym.ObservationWrapper.__init__(self, env)
        if not {"image", "instruction"} <= set(getattr(env.observation_space, "spaces", ())):
            raise UsageError("AbstractState needs `image`, from the front camera, and `instruction` in the observation")
        if (depth or grounder == ORACLE) and not hasattr(type(env.unwrapped), "scene"):
            raise UsageError(f"depth and the oracle need a Scene, and {type(env.unwrapped).__name__} has none")
        self._grounder, self._depth = None if grounder == ORACLE else load_grounder(grounder), depth

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        self.abstractor: Abstractor | None = None
        return super().reset(seed=seed, options=options)

    def next_move(self) -> None:
        self.move += 1

    def observation(self, obs: Observation) -> Observation:
        scene: Any = getattr(self.unwrapped, "scene", None)
        if self.abstractor is None or self.abstractor.instruction != obs["instruction"]:
            self.abstractor, self.move = Abstractor(self._grounder or Oracle(scene), obs["instruction"]), 0
            self.progress = None if self._grounder else StepTracker(scene)
        self.abstractor.look(obs["image"])
        count = len(self.abstractor.moves)
        self.move = min(self.progress.index_among(count) if self.progress else self.move, count - 1)
        image, skill = self.abstractor.state(self.move, scene.depth() if self._depth else None)
        return obs | {"image": image, "instruction": skill}
