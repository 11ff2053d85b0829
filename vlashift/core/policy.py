"""The interface of a policy, and the conventions of its observations and actions."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from vlashift.core.replies import Clarify, Refuse

Observation = dict[str, Any]
"""What a policy sees.

- `image` and `wrist_image` are upright uint8 RGB images, of shape (H, W, 3). Another camera's is `<name>_image`.
- `state` is the hand's position in the world frame (3, in metres), its axis-angle (3) and its fingers (2).
- `joints` is the arm's joint angles, in radians.
- `instruction` is the task in words.
"""

HAND_MOTION = "hand"
"""The control mode in which an action moves and turns the hand, as in LIBERO."""
HAND_ABSOLUTE = "hand-absolute"
"""The control mode in which an action is the pose that the hand should take, in the world frame."""
JOINT_POSITION = "joint-position"
"""The control mode in which an action is the angles that the arm's seven joints should take."""
JOINT_VELOCITY = "joint-velocity"
"""The control mode in which an action sets the velocities of the arm's seven joints."""
JOINT_CONTROLS = (JOINT_POSITION, JOINT_VELOCITY)
"""The control modes that need an arm of seven joints."""
ACTION_SIZE = 7
"""The length of an action that moves the hand."""
ACTION_SIZES = {HAND_MOTION: ACTION_SIZE, HAND_ABSOLUTE: ACTION_SIZE, JOINT_POSITION: 8, JOINT_VELOCITY: 8}
"""The length of an action in each control mode. The gripper comes last in all."""
MAX_JOINT_SPEED = 2.0
"""The highest speed of a joint, in radians a second."""
HOLD_STILL = np.array([0.0, 0, 0, 0, 0, 0, -1])
"""The action that holds the hand still with the gripper open."""
HOLD_STILL.flags.writeable = False

CONTROL_RATE = 20
"""The number of control steps in a second."""

IMAGE_KEYS = {"front": "image", "wrist": "wrist_image"}
"""The observation's key for each of the usual cameras."""

PUBLISHED_TEXTURES = "published"
"""The textures that have the colours of LIBERO's published demonstrations."""
STOCK_TEXTURES = "stock"
"""The textures that have the colours of stock LIBERO on the pinned MuJoCo."""
TEXTURES = (PUBLISHED_TEXTURES, STOCK_TEXTURES)


def image_key(camera: str) -> str:
    """Return the observation's key for a camera's image."""
    return IMAGE_KEYS.get(camera, f"{camera}_image")


def map_images(obs: Observation, change: Callable[[np.ndarray], np.ndarray]) -> Observation:
    """Return a copy of an observation, with a function applied to each of its images.

    Args:
        obs: The observation. Its images are the entries whose keys end in "image".
        change: A function from one image to another.
    """
    return {key: change(value) if key.endswith("image") else value for key, value in obs.items()}


class Policy(Protocol):
    """The interface that `evaluate` runs. A plain function from an observation to an action is accepted too.

    A policy need not inherit from this class. It may set a run's defaults by attributes such as `cameras` and
    `image_size`.

    Example:
        >>> import numpy as np
        >>> class Wander:
        ...     def reset(self, seed):
        ...         self.rng = np.random.default_rng(seed)
        ...
        ...     def act(self, obs):
        ...         return self.rng.uniform(-1, 1, 7)
        >>> policy = Wander()
        >>> policy.reset(seed=0)
        >>> policy.act({"instruction": "lift the cube"}).shape
        (7,)
    """

    def reset(self, seed: int) -> None:
        """Start an episode.

        Args:
            seed: The seed for the policy's own random numbers, so that the episode can be repeated.
        """

    def act(self, obs: Observation) -> np.ndarray | Clarify | Refuse:
        """Choose what to do next.

        Args:
            obs: The latest observation.

        Returns:
            One action of shape (7,), a chunk of shape (H, 7), or a reply in place of acting. An action is the hand's
            translation (3) and rotation (3), and then the gripper, where -1 opens and +1 closes. Each number is from
            -1 to 1. Another control mode has, before the gripper, the hand's position and axis-angle
            (`"hand-absolute"`), 7 angles (`"joint-position"`) or 7 velocities (`"joint-velocity"`).
        """


class Trainable(Policy, Protocol):
    """A torch policy whose own weights `refine` can adapt. A policy need not inherit from this class.

    `refine` works on a copy of the policy, in which it replaces `model`. So reach the network through that attribute.
    These further methods are optional:

    - `adaptable_layers()` names the layers of `model` that get LoRA weights. The default is every linear one,
      and for DAgger every convolutional one too.
    - `make_example(obs, scene)` gives the dict of arrays and text that `loss` later gets in place of an observation.
      It may add labels from the privileged `Scene`.
    - `sample(obs, rng)` and `log_probabilities(decisions)` let GRPO train a Gaussian or token head. The first draws
      with a NumPy generator, and returns the actions with a dict of arrays and text that describes the draw. The second
      takes N such dicts, and returns a tensor that can be differentiated, of shape (N,) or (N, tokens).
    - `act_steered(obs, offset)` lets DSRL steer a flow or diffusion policy. It acts as `act` does, with the offset,
      which has one action's shape, added to the starting noise of each action. DSRL needs no `model` or `loss`.

    Attributes:
        model: The network, as a `torch.nn.Module`.
        chunk_length: The number of actions that `loss` takes for each observation.

    Example:
        >>> import torch
        >>> class Mine:
        ...     chunk_length = 1
        ...
        ...     def __init__(self):
        ...         self.model = torch.nn.Sequential(torch.nn.Linear(8, 7))
        ...
        ...     def act(self, obs):
        ...         return self.model(torch.tensor(obs["state"]).float()).detach()
        ...
        ...     def loss(self, observations, actions, known):
        ...         states = torch.tensor([obs["state"] for obs in observations]).float()
        ...         errors = self.model(states)[:, None] - torch.from_numpy(actions)
        ...         return errors[known].abs().mean()
        >>> Mine().loss([{"state": [0] * 8}], np.zeros((1, 1, 7)), np.ones((1, 1), bool)).requires_grad
        True
    """

    model: Any
    chunk_length: int

    def loss(self, observations: list[Observation], actions: np.ndarray, known: np.ndarray) -> Any:
        """Compute the policy's own imitation loss on a batch.

        Args:
            observations: N observations, as `act` gets them.
            actions: The actions that `act` should give for each, of shape (N, chunk_length, 7).
            known: Which of those count, as booleans of shape (N, chunk_length). The first always does.

        Returns:
            A torch scalar, which can be differentiated.
        """
