"""A LeRobot checkpoint as a policy, run as `lerobot-eval` runs it."""

from __future__ import annotations

import dataclasses
import inspect
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from difflib import get_close_matches
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

import torch
from huggingface_hub import hf_hub_download
from lerobot.configs import PreTrainedConfig
from lerobot.envs import make_env_config, make_env_pre_post_processors, prepare_canonical_observation
from lerobot.policies import get_policy_class, make_policy, make_pre_post_processors
from lerobot.processor import bind_relative_anchor, policy_output_to_transition, transition_to_policy_action
from lerobot.utils.import_utils import register_third_party_plugins

from .errors import PolicyError
from .lerobot_checkpoint import (
    ACTION_SIZES,
    STATE_KEY,
    STATE_SIZE,
    find_model_folder,
    is_image,
    match_inputs,
    split_name,
    stored_renames,
)

PREPROCESSOR_FILE = "policy_preprocessor.json"
ROTATION_6D_ACTION_SIZE = 10
"""The length of an action whose rotation is two columns of a matrix."""
LIBERO_KEYS = {"front": "observation.images.image", "wrist": "observation.images.image2", "state": STATE_KEY}
"""The key that LeRobot's LIBERO environment has for each source, and that its processors go by."""
OBSERVATION_KEYS = {"front": "image", "wrist": "wrist_image", "state": "state", "joints": "joints"}
"""The key of our observation for each source. Any other camera is under `CAMERA_image`."""
STEERABLE_TYPES = ("diffusion", "pi0", "pi05", "smolvla")
"""The policies that take their starting noise as an argument."""
EXPLORATION_STD = 0.3
"""The standard deviation of an ACT's exploration, in units of its data's."""


class LeRobotPolicy:
    """Any LeRobot policy, with its own processors, cameras, image size, `n_action_steps` and device.

    It is `Trainable` if it acts on one frame, and its actions are those of the environment. Only an ACT can
    `sample`, and only the `STEERABLE_TYPES` can `act_steered`; for the others, those are None.

    Args:
        name: A folder or a Hub id, with optional `?option=value&...`. An option maps one of the policy's input keys,
            or overrides a field of its configuration as `--policy.option=value` does in LeRobot.
    """

    preset = "lerobot"
    shares_model = True

    def __init__(self, name: str) -> None:
        checkpoint, options = split_name(name)
        path, preprocessor_file = _locate_checkpoint(checkpoint)
        register_third_party_plugins()
        config = PreTrainedConfig.from_pretrained(path, trust_remote_code=options.get("trust_remote_code") == "true")
        shapes = _input_shapes(config)
        self._sources = match_inputs(shapes, stored_renames(preprocessor_file), options)
        is_strict = options.pop("strict", "true") != "false"
        options.pop("batch", None)
        if options:
            config = _override_config(path, config, options)
        _check_compatible(config, self._sources)

        self.device = config.device
        self.needs_gpu = config.device.startswith("cuda")
        cameras = {key: source for key, source in self._sources.items() if is_image(shapes[key])}
        self.cameras = list(dict.fromkeys(cameras.values()))
        if cameras:
            height, width = max(shapes[key][1:] for key in cameras)
            self.image_size = height if height == width else [height, width]

        self._config = config
        self.model = _load_model(path, config, is_strict)
        # The observations already have the policy's own keys, so nothing is renamed.
        overrides = {"device_processor": {"device": self.device}, "rename_observations_processor": {"rename_map": {}}}
        self._preprocessor, self._postprocessor = make_pre_post_processors(
            config, path, config.pretrained_revision, preprocessor_overrides=overrides
        )
        self._env_preprocessor, self._env_postprocessor = _make_env_processors(config, self._preprocessor)
        self.control = "hand-absolute" if config.type == "xvla" and _gives_6d_rotations(config) else None
        self.actions_per_query = _actions_per_query(self.model)
        sees_one_frame = list(config.observation_delta_indices or [0]) == [0] and not _gives_6d_rotations(config)
        self.chunk_length = len(config.action_delta_indices or ()) if sees_one_frame else 0
        if config.type not in STEERABLE_TYPES:
            vars(self)["act_steered"] = None
        if config.type != "act" or not self.actions_per_query:
            vars(self)["sample"] = None
        self._path = path
        self.reset(0)

    def __copy__(self) -> LeRobotPolicy:
        """Share the weights, and nothing that an episode changes."""
        shared = {id(tensor): tensor for tensor in chain(self.model.parameters(), self.model.buffers())}
        self.reset(0)
        return deepcopy(self, shared)

    def reset(self, seed: int) -> None:
        """Start an episode, with the queues of the model and its processors emptied."""
        for part in (self.model, self._preprocessor, self._postprocessor):
            part.reset()
        bind_relative_anchor(self.model, self._preprocessor)
        self._next_seed = seed

    def act(self, obs: dict[str, Any]) -> np.ndarray:
        """Return the whole chunk, or one action from a policy that must see every step."""
        with self._inference():
            return self._to_actions(self._predict([obs]))[0]

    def act_steered(self, obs: dict[str, Any], offset: np.ndarray) -> np.ndarray:
        """Act from starting noise that has an offset added, for each action alike."""
        config = self._config
        length = config.horizon if config.type == "diffusion" else config.chunk_size
        with self._inference():
            noise = torch.randn(1, length, getattr(config, "max_action_dim", len(offset)), device=self.device)
            noise[..., : len(offset)] += noise.new_tensor(offset)
            return self._to_actions(self._predict([obs], noise=noise))[0]

    def sample(self, obs: dict[str, Any], rng: np.random.Generator) -> tuple[np.ndarray, dict[str, Any]]:
        """Add one Gaussian offset to a whole normalised chunk. Return its actions, and the draw with what was seen."""
        with self._inference():
            chunk = self._predict([obs])
            chunk = chunk + chunk.new_tensor(EXPLORATION_STD * rng.standard_normal(chunk.shape[-1]))
            drawn = chunk[0, : self.actions_per_query].float().mean(0).cpu().numpy()
            return self._to_actions(chunk)[0], {**obs, "drawn": drawn}

    def log_probabilities(self, decisions: list[dict[str, Any]]) -> torch.Tensor:
        """Return the log-density of each sampled chunk's mean action."""
        # LeRobot's decorator switches the gradient off.
        predict = inspect.unwrap(type(self.model).predict_action_chunk)
        chunks = predict(self.model, self._preprocessor(self._make_batch(decisions)))
        means = chunks[:, : self.actions_per_query].float().mean(1)
        drawn = means.new_tensor(np.array([decision["drawn"] for decision in decisions]))
        return torch.distributions.Normal(means, EXPLORATION_STD).log_prob(drawn).sum(1)

    @contextmanager
    def _inference(self) -> Iterator[None]:
        """Run one query. Its noise follows from the episode and the query, whichever others share the model."""
        mixed_precision = torch.autocast(torch.device(self.device).type, enabled=self._config.use_amp)
        with torch.random.fork_rng(devices=[]), torch.inference_mode(), mixed_precision:
            torch.manual_seed(self._next_seed)
            yield
        self._next_seed += 1

    def _predict(self, observations: list[dict[str, Any]], **options: Any) -> Any:
        """Return the model's output for some observations."""
        predict = self.model.predict_action_chunk if self.actions_per_query else self.model.select_action
        return predict(self._preprocessor(self._make_batch(observations)), **options)

    def _to_actions(self, output: Any) -> np.ndarray:
        """Turn the model's output into the environment's actions, for each observation."""
        actions = self._postprocessor(transition_to_policy_action(policy_output_to_transition(output)))
        # To LIBERO's processor, the actions of a chunk are a batch.
        rows = self._env_postprocessor({"action": actions.reshape(-1, actions.shape[-1])})["action"]
        return rows.reshape(*actions.shape[:-1], -1).float().cpu().numpy()

    def adaptable_layers(self) -> list[str]:
        """Return the layers that LeRobot itself puts LoRA weights on, or none if it names none for this policy."""
        pattern = (self.model._get_default_peft_targets() or {}).get("target_modules", "")
        return [name for name, _ in self.model.named_modules() if pattern and re.fullmatch(pattern, name)]

    def loss(self, observations: list[dict[str, Any]], actions: np.ndarray, known: np.ndarray) -> torch.Tensor:
        """Return the loss that `lerobot-train` would compute."""
        batch = self._make_batch(observations)
        batch.update(action=torch.from_numpy(actions), action_is_pad=torch.from_numpy(~known))
        loss, _ = self.model(self._preprocessor(batch))
        return loss

    def save_pretrained(self, folder: Path) -> None:
        """Write a checkpoint with the model's present weights, and the processors that it came with."""
        self.model.save_pretrained(folder)
        for processor in make_pre_post_processors(self._config, self._path, self._config.pretrained_revision):
            processor.save_pretrained(folder)

    def _make_batch(self, observations: list[dict[str, Any]]) -> dict[str, Any]:
        """Return some of our observations as a LeRobot batch, under the policy's own keys."""
        obs = observations[0]
        sources = list(self._sources.values())
        if self._env_preprocessor.steps:
            # X-VLA's processor converts the state even for a model that takes none.
            sources.append("state")
        obs_keys = {source: OBSERVATION_KEYS.get(source, f"{source}_image") for source in sources}
        missing = [source for source, obs_key in obs_keys.items() if obs_key not in obs]
        if missing:
            raise PolicyError(f"the policy needs {', '.join(missing)}, and the observation has {', '.join(obs)}")
        arrays = {
            _libero_key(source): np.array([each[key] for each in observations]) for source, key in obs_keys.items()
        }
        processed = self._env_preprocessor(prepare_canonical_observation(arrays))
        batch = {key: processed[_libero_key(source)] for key, source in self._sources.items()}
        batch["task"] = [each["instruction"] for each in observations]
        return batch


class BatchedLeRobotPolicy(LeRobotPolicy):
    """A LeRobot policy that answers all workers at once. Its rounding and its random draws depend on the batch."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        if not self.actions_per_query:
            raise PolicyError("a policy with a history or a temporal ensemble takes no batches; leave out batch=true")

    def act_batch(self, observations: list[dict[str, Any]], seeds: list[int]) -> list[np.ndarray]:
        """Return a chunk for each observation."""
        self.reset(seeds[0])
        with self._inference():
            return list(self._to_actions(self._predict(observations)))


def load_lerobot(name: str) -> LeRobotPolicy:
    """Load a checkpoint, which takes batches if its name has the option `batch=true`."""
    batch = split_name(name)[1].get("batch", "false").lower()
    if batch not in ("true", "false"):
        raise PolicyError(f"batch is true or false, and not {batch!r}")
    return BatchedLeRobotPolicy(name) if batch == "true" else LeRobotPolicy(name)


def _libero_key(source: str) -> str:
    """Return the key under which LeRobot's LIBERO environment has a source, or would have it."""
    prefix = "observation" if source == "joints" else "observation.images"
    return LIBERO_KEYS.get(source, f"{prefix}.{source}")


def _gives_6d_rotations(config: Any) -> bool:
    """Say whether a policy is an X-VLA or a Cosmos 3 whose actions are a position, a 6D rotation and the gripper."""
    is_long_enough = config.action_feature.shape[0] >= ROTATION_6D_ACTION_SIZE
    if config.type == "xvla":
        # Every mode but one has a length of its own, whatever the data had.
        mode = config.action_mode.lower()
        return is_long_enough if mode == "auto" else mode.endswith("ee6d")
    return config.type.startswith("cosmos3") and tuple(config.action_feature.shape) == (ROTATION_6D_ACTION_SIZE,)


def _make_env_processors(config: Any, preprocessor: Any) -> tuple[Any, Any]:
    """Return the processors that `lerobot-eval` puts between LIBERO and the policy's own. Most have no steps."""
    before, after = make_env_pre_post_processors(
        make_env_config("libero"), config if _gives_6d_rotations(config) else None
    )
    # Some X-VLA checkpoints normalise their images themselves, and refuse those that are normalised already.
    own_steps = {type(step) for step in preprocessor.steps}
    before.steps = [step for step in before.steps if type(step) not in own_steps]
    return before, after


def _locate_checkpoint(checkpoint: str) -> tuple[str, Path]:
    """Return what LeRobot should load, and the file that describes its preprocessor."""
    folder = find_model_folder(checkpoint)
    if folder and not (folder / PREPROCESSOR_FILE).is_file():
        raise PolicyError(
            f"{folder} has no {PREPROCESSOR_FILE}, which holds the normalisation; "
            "convert an old checkpoint with lerobot.processor.migrate_policy_normalization"
        )
    if folder:
        return str(folder), folder / PREPROCESSOR_FILE
    if Path(checkpoint).expanduser().exists() or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", checkpoint):
        raise PolicyError(f"{checkpoint!r} is neither a folder with a LeRobot config.json nor a Hub id, OWNER/NAME")
    try:
        return checkpoint, Path(hf_hub_download(checkpoint, PREPROCESSOR_FILE))
    except OSError as error:
        raise PolicyError(
            f"{checkpoint} is no folder, and its {PREPROCESSOR_FILE} did not download from Hugging Face "
            f"({type(error).__name__})"
        ) from error


def _input_shapes(config: Any) -> dict[str, Any]:
    """Return the shape of each input by its key, without the empty cameras that the policy fills in itself."""
    placeholders = {f"observation.images.empty_camera_{index}" for index in range(getattr(config, "empty_cameras", 0))}
    return {key: feature.shape for key, feature in config.input_features.items() if key not in placeholders}


def _override_config(path: str, config: Any, options: dict[str, str]) -> Any:
    """Read the configuration again, with each option applied as `--policy.option=value` is in LeRobot."""
    fields = [field.name for field in dataclasses.fields(config)]
    for option in options:
        if option.partition(".")[0] not in fields:
            closest = ", ".join(get_close_matches(option, [*fields, *config.input_features], cutoff=0))
            raise PolicyError(f"a {config.type} policy has no option or input {option!r}; the closest are {closest}")
    arguments = [f"--{option}={value}" for option, value in options.items()]
    overridden = PreTrainedConfig.from_pretrained(path, cli_overrides=arguments)
    if overridden.device != options.get("device", overridden.device):
        raise PolicyError(f"the device {options['device']} is not available")
    return overridden


def _check_compatible(config: Any, sources: dict[str, str]) -> None:
    """Raise `PolicyError` unless the policy's actions fit a control mode, and its state is LIBERO's."""
    shape = tuple(config.action_feature.shape)
    if shape not in [(size,) for size in ACTION_SIZES] and not _gives_6d_rotations(config):
        raise PolicyError(f"the policy's action has shape {shape}; the hand's has (7,), and the joints' has (8,)")
    for key, source in sources.items():
        shape = tuple(config.input_features[key].shape)
        # A policy that pads its state may still declare the size that its base was pretrained with.
        if source == "state" and shape != (STATE_SIZE,) and not hasattr(config, "max_state_dim"):
            raise PolicyError(
                f"the policy's {key} has shape {shape}, and vlashift's state has ({STATE_SIZE},): the hand's position, "
                f"its axis-angle and two fingers. For the arm's joint angles, write 'lerobot:FOLDER?{key}=joints'"
            )


def _load_model(path: str, config: Any, is_strict: bool) -> Any:
    """Load the model for inference. With `is_strict`, the file's keys must match those of the model."""
    if config.device.startswith("cuda"):
        # This is the default of `lerobot-eval`.
        torch.backends.cuda.matmul.allow_tf32 = True
    if config.use_peft:
        libero = make_env_config("libero", features={**config.input_features, **config.output_features})
        # LeRobot checks the environment's keys unless it is given a map, and ours are checked already.
        return make_policy(config, env_cfg=libero, rename_map={"action": "action"}).eval()
    # LeRobot's own default would leave untrained weights wherever the file lacks a key.
    return get_policy_class(config.type).from_pretrained(path, config=config, strict=is_strict).eval()


def _actions_per_query(model: Any) -> int | None:
    """Return how many actions of a chunk the policy runs, or None if it keeps a history or an ensemble."""
    try:
        return model.chunk_inference_spec().execution_steps
    except (ValueError, NotImplementedError):
        return None
