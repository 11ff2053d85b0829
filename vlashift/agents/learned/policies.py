"""The policies that run a trained model, on raw observations or behind AbsVLA's abstraction."""

from typing import Any

import gymnasium as gym
import numpy as np
import torch

from vlashift.agents.learned.model import CHUNK_LENGTH, Model, Prediction
from vlashift.agents.learned.points import Points
from vlashift.agents.learned.retries import Retries
from vlashift.core.errors import UsageError, VlashiftError
from vlashift.core.networks import centre_crop, resize_square
from vlashift.core.policy import HOLD_STILL, Observation
from vlashift.core.scene import Scene
from vlashift.language.step_tracker import StepTracker
from vlashift.perception.abstraction import Abstractor
from vlashift.perception.calibration import Calibration
from vlashift.perception.detections import Grounder
from vlashift.perception.familiarity import SceneCheck
from vlashift.perception.grounders.learned import Segmenter
from vlashift.perception.oracle_abstraction import OracleAbstractor
from vlashift.perception.point_cloud import Lifter, describe_move, lift_features, shift_cloud
from vlashift.perception.relief import CameraPose

GROUNDING_IMAGE_SIZE = 256
"""The width and height, in pixels, of the frames that an abstract policy asks for."""


class RawPolicy:
    """A policy that gives its model the front camera's image and the instruction as they are. It is `Trainable`.

    Args:
        model: The trained model.
        action_horizon: How many actions of each chunk to return.

    Attributes:
        instructions: The instructions that it was trained on.
        textures: The textures that it was trained on. The shipped policies lack this attribute, because their scene
            hardly shows the choice.
        check_task: Warns of a task whose scene it, or its grounder, never saw.
    """

    cameras = ("front",)
    chunk_length = CHUNK_LENGTH
    instructions: list[str]
    textures: str
    check_task: SceneCheck

    def __init__(self, model: Model, action_horizon: int) -> None:
        self.model = model
        self.image_size = model.side
        self._action_horizon = action_horizon
        self._first_query: dict[str, Any] = {}
        self._retries: Retries | None = None

    def reset(self, seed: int) -> None:
        """Forget the attempts of the last episode."""
        self._start_attempts()

    def act(self, obs: Observation) -> np.ndarray:
        """Return the first actions of the predicted chunk, or hold still for a whole chunk if there is none."""
        self._first_query = {}
        prediction = self.predict(obs | {"image": self._square_frame(obs)})
        if prediction is None:
            return np.tile(HOLD_STILL, (CHUNK_LENGTH, 1))
        actions = prediction.actions[: self._action_horizon]
        return self._retries.review(obs["state"], actions) if self._retries else actions

    def predict(self, obs: Observation) -> Prediction | None:
        """Return the model's whole prediction for an observation whose image is square."""
        return self._ask_model(resize_square(obs["image"], self.model.side), obs["instruction"], obs["state"])

    def adaptable_layers(self) -> list[str]:
        """Return the names of the layers that DAgger puts LoRA weights on."""
        return self.model.adaptable_layers()

    def make_example(self, obs: Observation, scene: Scene) -> dict[str, Any]:
        """Take in an observation as `act` does, and return what the model was asked, with its privileged labels."""
        # The expert's actions answer to the scene as it is seen, and not to a guess.
        self._start_attempts()
        self.act(obs)
        if not self._first_query:
            raise VlashiftError(f"the policy makes no plan of {obs['instruction']!r}, so it has nothing to correct")
        return self._first_query | {"positions": self.model.locate_roles(scene, StepTracker(scene).roles)}

    def loss(self, observations: list[Observation], actions: np.ndarray, known: np.ndarray) -> torch.Tensor:
        """Return the model's imitation loss on examples from `make_example`. It keeps its view of when a skill ends."""
        columns = {key: np.array([example[key] for example in observations]) for key in observations[0]}
        batch = self.model.inputs(columns["image"], columns["text"].tolist(), columns["state"])
        labels = {
            "actions": actions,
            # Once a skill is over, the actions belong to the next.
            "known": known & ~columns["is_passed"][:, None],
            "is_done": columns["is_done"],
            "positions": columns["positions"],
        }
        batch |= {key: torch.from_numpy(values).float() for key, values in labels.items()}
        device = next(self.model.parameters()).device
        losses = self.model.losses({key: tensor.to(device) for key, tensor in batch.items()})
        return torch.stack(list(losses.values())).sum()

    def log_probabilities(self, decisions: list[dict[str, Any]]) -> torch.Tensor:
        """Return the log-probabilities of the answers that the model noted while it explored."""
        columns = {key: np.array([decision[key] for decision in decisions]) for key in decisions[0]}
        batch = self.model.inputs(columns["image"], columns["text"].tolist(), columns["state"])
        batch["drawn"] = torch.from_numpy(columns["drawn"])
        device = next(self.model.parameters()).device
        return self.model.log_probabilities({key: tensor.to(device) for key, tensor in batch.items()})

    def _square_frame(self, obs: Observation) -> np.ndarray:
        """Return the middle of the front camera's frame, or raise if the observation lacks what the model needs."""
        if "image" not in obs or np.shape(obs.get("state", ())) != (8,):
            raise UsageError("this policy needs `image`, from the front camera, and a `state` of 8 numbers")
        return centre_crop(obs["image"])

    def _start_attempts(self) -> None:
        """Begin a move's attempts. Only a model of points makes more than one, because its scene can be shifted."""
        self._retries = Retries() if isinstance(self.model, Points) else None

    def _ask_model(self, image: np.ndarray, text: str, state: np.ndarray) -> Prediction:
        """Return the model's prediction, and keep the first query of each answer for `make_example`."""
        if self._retries:
            image = shift_cloud(image, self._retries.offset)
        prediction = self.model.predict(image, text, state)
        query = {"image": image, "text": text, "state": state, "is_done": bool(prediction.is_done)}
        self._first_query = (self._first_query or query) | {"is_passed": bool(self._first_query)}
        return prediction


class RawCloudPolicy(RawPolicy):
    """A policy that gives its model the instruction as it is, and its encoder's features lifted into a cloud."""

    def __init__(self, model: Model, action_horizon: int) -> None:
        super().__init__(model, action_horizon)
        assert isinstance(model.encoder, Segmenter)
        self._encoder = model.encoder.fused()
        self.reset(0)

    def reset(self, seed: int) -> None:
        """Forget the camera and the attempts of the last episode."""
        super().reset(seed)
        self._calibration = Calibration()

    def predict(self, obs: Observation) -> Prediction | None:
        """Return the model's whole prediction for an observation whose image is square."""
        detections, features = self._encoder.describe(obs["image"])
        cloud = lift_features(detections, features, self._calibration.update(detections, obs["state"]))
        return self._ask_model(cloud, obs["instruction"], obs["state"])


class AbstractPolicy(RawPolicy):
    """A policy that gives its model an abstract state and a skill, for one move of the instruction at a time.

    It holds still for as long as it cannot read the instruction.

    Args:
        model: A model that was trained on abstract states.
        action_horizon: How many actions of each chunk to return.
        fingertips: Whether the abstract image marks the fingertips, or they correct the camera's pose for a cloud.
        grounder: What finds the objects in a frame. It is None for a subclass that overrides `_look`.
    """

    def __init__(self, model: Model, action_horizon: int, fingertips: bool, grounder: Grounder | None = None) -> None:
        super().__init__(model, action_horizon)
        self.image_size = GROUNDING_IMAGE_SIZE
        self._fingertips = fingertips
        self._grounder = grounder
        self._sees_points = isinstance(model, Points)
        self.reset(0)

    def reset(self, seed: int) -> None:
        """Forget the plan and the attempts of the last episode."""
        super().reset(seed)
        self._abstractor: Any = None
        self._move_index = 0
        self._calibration = Calibration()
        self._camera: CameraPose | None = None
        self._lifter = Lifter()

    def predict(self, obs: Observation) -> Prediction | None:
        """Return the prediction for the first unfinished move or else the last, or None if there are no moves."""
        if self._abstractor and self._abstractor.instruction != obs["instruction"]:
            self.reset(0)
        self._look(obs)

        prediction = None
        for move_index in range(self._move_index, len(self._abstractor.moves)):
            if move_index > self._move_index:
                self._start_attempts()
            self._move_index = move_index
            prediction = self._ask_model(*self._abstract_state(obs["state"]), obs["state"])
            if not prediction.is_done:
                break
        return prediction

    def _abstract_state(self, state: np.ndarray) -> tuple[np.ndarray, str]:
        """Return what the model sees of the present move, as a cloud or an image, and its words."""
        moves = self._abstractor.moves
        detections = self._abstractor.detections
        if self._sees_points:
            camera = self._camera or detections.relief.camera
            cloud = self._lifter.lift(moves[self._move_index], detections, camera, state)
            return cloud, describe_move(moves, self._move_index)
        image, skill = self._abstractor.abstract_state(self._move_index, fingertips=self._fingertips)
        return resize_square(image, self.model.side), skill

    def _look(self, obs: Observation) -> None:
        """Plan the moves if there is no plan yet, and track their objects into a new frame."""
        assert self._grounder
        self._abstractor = self._abstractor or Abstractor(self._grounder, obs["instruction"], self._sees_points)
        self._abstractor.update(obs["image"])
        detections = self._abstractor.detections
        if self._sees_points and self._fingertips and np.isfinite(detections.fingertips).all():
            self._camera = self._calibration.update(detections, obs["state"])


class OraclePolicy(AbstractPolicy):
    """An abstract policy that takes its masks from the simulator, and is therefore privileged."""

    def bind(self, env: gym.Env) -> None:
        """Read the masks from this environment's scene."""
        self._scene = env.get_wrapper_attr("scene")

    def _look(self, obs: Observation) -> None:
        """Plan the moves if there is no plan yet, and track their objects into the scene's present state."""
        if not self._abstractor:
            self._abstractor = OracleAbstractor(self._scene, obs["instruction"], has_relief=self._sees_points)
        self._abstractor.update(self._scene)
