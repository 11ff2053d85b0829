"""Workers on a Ray cluster. Only the driver writes, so the nodes need no shared disk."""

import logging
import math
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from importlib import import_module
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from vlashift.agents.names import checkpoints_of, grounder_checkpoints, replace_paths, resolve_file, script_of
from vlashift.agents.portable.lerobot_checkpoint import find_model_folder
from vlashift.core.condition import Condition
from vlashift.core.errors import UsageError, VlashiftError, require_extra
from vlashift.envs.mujoco.rendering import resolve_renderer
from vlashift.experiments.rollout.runner import EpisodeResult, Query, Runner
from vlashift.experiments.rollout.settings import Job
from vlashift.experiments.rollout.workers import SECONDS_TO_EXIT, WorkerLost, WorkerSetup, pickle_policy

NODE_FOLDER = "<the node's folder>"
"""In a policy's name, this stands for the folder in which a node keeps its copies of the run's files."""


class SentFile(NamedTuple):
    """A file that the run names, with the name that its copy on a node gets."""

    name: str
    content: bytes


@contextmanager
def open_ray_workers(
    address: str, count: int | None, on_gpus: bool, setup: WorkerSetup, policy: Any
) -> Iterator[list["RayWorker"]]:
    """Join a running Ray cluster, and provide workers on it.

    Args:
        address: The cluster's HOST:PORT, or "auto".
        count: The number of workers. None means one for each CPU, or for each GPU if they need one.
        on_gpus: Whether each worker needs a share of a GPU.
        setup: What each worker's runner is built from.
        policy: The policy as the user gave it, or None if the caller answers the workers' queries.
    """
    ray = _import_ray(address)
    must_join = not ray.is_initialized()
    try:
        if must_join:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise UsageError(f"cannot join a Ray cluster at {address}: {' '.join(str(error).split())}") from None
    try:
        files = _read_files(setup, policy)
        if isinstance(policy, str):
            policy = replace_paths(policy, lambda path: f"{NODE_FOLDER}/{files[path].name}" if path in files else path)
        arguments = (replace(setup, policy_bytes=pickle_policy(policy)), files)
        resources = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}
        yield [RayWorker(ray, node, gpus, arguments) for node, gpus in place_workers(resources, count, on_gpus)]
    finally:
        if must_join:
            ray.shutdown()


def _import_ray(address: str) -> Any:
    """Check a cluster's address, and import Ray with its usage statistics off."""
    if address in ("", "local"):
        raise UsageError("--ray joins a running cluster, at HOST:PORT or auto; on one machine, use --workers")
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address.startswith(("127.", "localhost:")):
        # Ray would swap the address for this machine's outward one, which it finds by routing towards an outside host.
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    with require_extra("ray"):
        return import_module("ray")


def _read_files(setup: WorkerSetup, policy: Any) -> dict[str, SentFile]:
    """Read the paraphrase files, checkpoints and code that the nodes need, by their paths here."""
    settings = setup.settings
    # Objects travel with the tasks, and a shared policy's checkpoints stay here.
    read_by_shifts = [path for condition in settings.conditions.values() for path in condition.files]
    paraphrases = [path for path in read_by_shifts if path not in setup.user_files.object_files]
    named = dict.fromkeys(
        [*paraphrases, *grounder_checkpoints(settings.verify), *checkpoints_of(policy), script_of(policy)]
    )
    # A LeRobot checkpoint is too large to send. Only an adapter's workers load one, from their own disks.
    files = {path: resolve_file(path) for path in named if path and not find_model_folder(path)}
    sent = {
        path: SentFile(f"{index}/{file.name}", file.read_bytes()) for index, (path, file) in enumerate(files.items())
    }
    if script := script_of(policy):
        # The modules that a script imports from beside it go into the same folder.
        for name in setup.sources:
            module = files[script].resolve().parent / name
            if module.is_file():
                sent.setdefault(str(module), SentFile(str(Path(sent[script].name).parent / name), module.read_bytes()))
    return sent


def place_workers(resources: dict[str, dict[str, float]], count: int | None, on_gpus: bool) -> list[tuple[str, float]]:
    """Return each worker's node and its share of a GPU. The nodes take turns.

    Args:
        resources: What each node has, as Ray reports it.
        count: The number of workers. None means one for each CPU, or for each GPU if they need one.
        on_gpus: Whether each worker needs a share of a GPU.

    Example:
        >>> place_workers({"head": {"CPU": 8}, "big": {"CPU": 8, "GPU": 2}}, 3, on_gpus=True)
        [('big', 0.5), ('big', 0.5), ('big', 0.5)]
    """
    if on_gpus and not any(node.get("GPU", 0) >= 1 for node in resources.values()):
        warnings.warn("the policy needs a GPU, and the Ray cluster has none to give its workers", stacklevel=2)
        on_gpus = False
    slots = {node: int(available.get("GPU" if on_gpus else "CPU", 0)) for node, available in resources.items()}
    turns = [node for turn in range(max(slots.values())) for node in slots if turn < slots[node]] or list(slots)
    nodes = list(islice(cycle(turns), count or len(turns)))
    if not on_gpus:
        return [(node, 0) for node in nodes]
    return [(node, 1 / math.ceil(nodes.count(node) / slots[node])) for node in nodes]


class NodeRunner(Runner):
    """A runner that works from its own copies of the files that the run names.

    Args:
        setup: What the runner is built from.
        files: The files to copy, by their paths on the driver.
    """

    def __init__(self, setup: WorkerSetup, files: dict[str, SentFile]) -> None:
        self._folder = TemporaryDirectory(prefix="vlashift-")
        self._copies = {path: Path(self._folder.name, file.name) for path, file in files.items()}
        for path, file in files.items():
            self._copies[path].parent.mkdir(parents=True, exist_ok=True)
            self._copies[path].write_bytes(file.content)
        # A node that lacks the renderer should fail now, and not in each episode.
        resolve_renderer(setup.settings.renderer)
        policy = setup.prepare(lambda name: name.replace(NODE_FOLDER, self._folder.name))
        grounders = [str(self._copies.get(name, name)) for name in (setup.settings.verify or "").split("+")]
        settings = replace(setup.settings, verify="+".join(grounders) or None)
        super().__init__(settings, setup.assets, policy)

    def close(self) -> None:
        """Delete the copies of the files, which would stay behind when the actor is killed."""
        self._folder.cleanup()

    def _condition(self, job: Job) -> Condition:
        """Return an episode's condition, with each file's path replaced by that of this node's copy."""
        shifts = super()._condition(job)
        local = [
            replace(shift, variant=str(self._copies[shift.file])) if shift.file in self._copies else shift
            for shift in shifts
        ]
        return Condition(tuple(local))


class RayWorker:
    """A `NodeRunner` in a Ray actor, which starts at the first call.

    Args:
        ray: The `ray` module.
        node: The id of the node to start on.
        gpus: The share of a GPU to claim.
        arguments: Those of `NodeRunner`.
    """

    def __init__(self, ray: Any, node: str, gpus: float, arguments: tuple[Any, ...]) -> None:
        self._ray = ray
        self._arguments = arguments
        # Ray puts an actor that claims no CPU on a random node, unless it is bound to one.
        strategies = import_module("ray.util.scheduling_strategies")
        self._strategy = strategies.NodeAffinitySchedulingStrategy(node, soft=False)
        # A worker claims no CPU: after a node is lost, its episodes must find room on the others, not wait for ever.
        self._actor_class = ray.remote(num_cpus=0, num_gpus=gpus)(NodeRunner)
        self._claims_gpu = gpus > 0
        self._actor: Any = None
        self._is_closed = False

    def call(self, message: Any) -> Query | EpisodeResult:
        """Pass a message to the runner, and return its result."""
        if self._is_closed:
            raise WorkerLost("the worker was closed")
        if self._actor is None:
            self._actor = self._actor_class.options(scheduling_strategy=self._strategy).remote(*self._arguments)
        try:
            return self._ray.get(self._actor.call.remote(message))
        except self._ray.exceptions.RayError as error:
            self._actor = None
            # Its node may be gone, so it may move. One with a GPU stays: it would wait for ever for another's.
            if not self._claims_gpu:
                self._strategy = "DEFAULT"
            if getattr(error, "actor_init_failed", False):
                raise VlashiftError(f"a Ray worker did not start: {str(error).strip().splitlines()[-1]}") from None
            raise WorkerLost(f"the Ray worker crashed, was stuck or was lost: {type(error).__name__}") from None

    def close(self) -> None:
        """Kill the actor."""
        self._is_closed = True
        if actor := self._actor:
            self._actor = None
            with suppress(self._ray.exceptions.RayError):
                self._ray.wait([actor.close.remote()], timeout=SECONDS_TO_EXIT)
                self._ray.kill(actor)
