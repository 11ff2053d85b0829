"""A model as a policy: on raw observations, or behind AbsVLA's abstraction."""

from typing import Any

import gymnasium as gym
import numpy as np
import torch

from vlashift.agents.learned.compact import Compact
from vlashift.agents.learned.model import CHUNK, Model, Prediction
from vlashift.agents.presets import migrate_settings
from vlashift.core import checkpoints
from vlashift.core.errors import UsageError, check_choice
from vlashift.core.networks import centre_crop, resize_square
from vlashift.core.policy import STAY, Observation, Policy
from vlashift.perception.abstraction import Abstractor
from vlashift.perception.detections import Grounder
from vlashift.perception.grounders import ORACLE, load_grounder
from vlashift.perception.grounders.oracle import Oracle

ACTIONS_RUN = 6


def build_model(config: dict[str, Any]) -> Any:
    if config["model"] == "compact":
        return Compact()
    if config["model"] == "iva":
        from vlashift.agents.learned.iva import Iva

        return Iva(config["base"])
    from vlashift.agents.learned.vlm import Vlm

    return Vlm(config["base"])


def load_learned(checkpoint: str, options: dict[str, str]) -> Policy:
    config = checkpoints.read_config(checkpoint, "compact", "vlm", "iva")
    model = build_model(config).eval()
    checkpoints.load_weights(checkpoint, model)
    model.to("cuda" if config["model"] != "compact" and torch.cuda.is_available() else "cpu")
    if config["model"] == "iva":
        from vlashift.agents.learned.iva import IvaPolicy

        if options:
            raise UsageError(f"an iva model takes no policy option, such as {min(options)}")
        return IvaPolicy(model)
    policy = _policy(model, config, options)
    policy.instructions = config.get("instructions", [])
    if checkpoint not in checkpoints.SHIPPED:
        policy.textures = migrate_settings(config)["textures"]
    return policy


def _policy(model: Model, config: dict[str, Any], options: dict[str, str]) -> "RawPolicy":
    is_abstract = config["observe"] == "abstract"
    valid = ["actions", *(["grounder", "fingertips"] * is_abstract)]
    options = {check_choice("policy option", key, valid): value for key, value in options.items()}
    count = int(
        check_choice("number of actions", options.get("actions", str(ACTIONS_RUN)), [*map(str, range(1, CHUNK + 1))])
    )
    if not is_abstract:
        return RawPolicy(model, count)
    fingertips = check_choice("fingertips", options.get("fingertips", "on"), ("on", "off")) == "on"
    if (grounder := options.get("grounder", "learned")) == ORACLE:
        return OraclePolicy(model, count, fingertips)
    return AbstractPolicy(model, count, fingertips, load_grounder(grounder))


class RawPolicy:
    cameras = ("front",)
    instructions: list[str]
    """Those that it was taught."""
    textures: str
    """Those that it was trained on. The shipped policies name none, because their scene hardly shows the choice."""

    def __init__(self, model: Model, count: int) -> None:
        self.model, self._count, self.image_size = model, count, model.side

    def reset(self, seed: int) -> None:
        pass

    def act(self, obs: Observation) -> np.ndarray:
        if "image" not in obs or np.shape(obs.get("state", ())) != (8,):
            raise UsageError("this policy needs `image`, from the front camera, and a `state` of 8 numbers")
        prediction = self.predict(obs | {"image": centre_crop(obs["image"])})
        return np.tile(STAY, (CHUNK, 1)) if prediction is None else prediction.actions[: self._count]

    def predict(self, obs: Observation) -> Prediction | None:
        return self.model.predict(resize_square(obs["image"], self.model.side), obs["instruction"], obs["state"])


class AbstractPolicy(RawPolicy):
    """It holds still for as long as it cannot read the instruction."""

    def __init__(self, model: Model, count: int, fingertips: bool, grounder: Grounder | None = None) -> None:
        super().__init__(model, count)
        self.image_size, self._fingertips, self._grounder = 256, fingertips, grounder
        self.reset(0)

    def reset(self, seed: int) -> None:
        self._abstractor: Abstractor | None = None

    def predict(self, obs: Observation) -> Prediction | None:
        if self._abstractor is None or self._abstractor.instruction != obs["instruction"]:
            assert self._grounder
            self._abstractor, self._move = Abstractor(self._grounder, obs["instruction"]), 0
        self._abstractor.look(obs["image"])
        prediction = None
        for self._move in range(self._move, len(self._abstractor.moves)):  # noqa: B020
            image, skill = self._abstractor.state(self._move, fingertips=self._fingertips)
            if (
                not (prediction := super().predict(obs | {"image": image, "instruction": skill}))
                or not prediction.is_done
            ):
                break
        return prediction


class OraclePolicy(AbstractPolicy):
    def bind(self, env: gym.Env) -> None:
        self._grounder = Oracle(env.get_wrapper_attr("scene"))
