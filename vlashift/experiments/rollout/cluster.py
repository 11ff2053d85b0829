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
from typing import Any

import cloudpickle
import gymnasium as gym

from vlashift.agents.loading import load_policy
from vlashift.agents.names import checkpoints_of, replace_paths, resolve_file, script_of
from vlashift.agents.portable.lerobot_checkpoint import model_folder
from vlashift.core.errors import UsageError, VlashiftError, require_extra
from vlashift.envs.mujoco.rendering import resolve_renderer
from vlashift.experiments.rollout.runner import EpisodeResult, Query, Runner
from vlashift.experiments.rollout.settings import Settings
from vlashift.experiments.rollout.workers import WorkerLost, pickle_policy
from vlashift.registry import parse_shifts

NODES_FOLDER = "<the node's folder>"


def _import_ray(address: str) -> Any:
    if address in ("", "local"):
        raise UsageError("--ray joins a running cluster, at HOST:PORT or auto; on one machine, use --workers")
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address.startswith(("127.", "localhost:")):
        # Ray would swap the address for this machine's outward one, which it finds by routing towards an outside host.
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    with require_extra("ray"):
        return import_module("ray")


@contextmanager
def workers_on(
    address: str, count: int | None, on_gpus: bool, settings: Settings, assets: str | None, policy: Any
) -> Iterator[list["RayWorker"]]:
    """With no `count`, one worker for each of the cluster's CPUs, or for each GPU if the policy needs one."""
    ray = _import_ray(address)
    joined = not ray.is_initialized()
    try:
        if joined:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise UsageError(f"cannot join a Ray cluster at {address}: {' '.join(str(error).split())}") from None
    try:
        named_files = dict.fromkeys([*settings.files, *checkpoints_of(policy), script_of(policy)])
        # A LeRobot checkpoint is too large to send. Only an adapter's workers load one, from their own disks.
        paths = [path for path in named_files if path and not model_folder(path)]
        names = {path: f"{index}-{resolve_file(path).name}" for index, path in enumerate(paths)}
        on_node = {path: f"{NODES_FOLDER}/{name}" for path, name in names.items()}
        named = replace_paths(policy, lambda path: on_node.get(path, path)) if isinstance(policy, str) else policy
        files = {path: (name, resolve_file(path).read_bytes()) for path, name in names.items()}
        arguments = settings, assets, pickle_policy(named), files
        resources = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}
        yield [RayWorker(ray, node, gpus, arguments) for node, gpus in place_workers(resources, count, on_gpus)]
    finally:
        if joined:
            ray.shutdown()


def place_workers(resources: dict[str, dict[str, float]], count: int | None, on_gpus: bool) -> list[tuple[str, float]]:
    """Return each worker's node and its share of a GPU. The nodes take turns.

    >>> place_workers({"head": {"CPU": 8}, "big": {"CPU": 8, "GPU": 2}}, 3, on_gpus=True)
    [('big', 0.5), ('big', 0.5), ('big', 0.5)]
    """
    if on_gpus and not any(node.get("GPU", 0) >= 1 for node in resources.values()):
        warnings.warn("the policy needs a GPU, and the Ray cluster has none to give its workers", stacklevel=2)
        on_gpus = False
    slots = {node: int(has.get("GPU" if on_gpus else "CPU", 0)) for node, has in resources.items()}
    turns = [node for turn in range(max(slots.values())) for node in slots if turn < slots[node]] or list(slots)
    nodes = list(islice(cycle(turns), count or len(turns)))
    return [(node, 1 / math.ceil(nodes.count(node) / slots[node]) if on_gpus else 0) for node in nodes]


class NodeRunner(Runner):
    """Works from its own copies of the files that the run names."""

    def __init__(
        self, settings: Settings, assets: str | None, policy_bytes: bytes, files: dict[str, tuple[str, bytes]]
    ) -> None:
        self._folder, self._copies = TemporaryDirectory(prefix="vlashift-"), {}
        for path, (name, content) in files.items():
            self._copies[path] = Path(self._folder.name, name)
            self._copies[path].write_bytes(content)
        if isinstance(policy := cloudpickle.loads(policy_bytes), str):
            policy = policy.replace(NODES_FOLDER, self._folder.name)
        resolve_renderer(settings.renderer)
        super().__init__(settings, assets, None if policy is None else load_policy(policy, settings.python))

    def wrapped(self, env: gym.Env, condition: str) -> gym.Env:
        specs = [replace(it, variant=str(self._copies[it.file])) if it.file else it for it in parse_shifts(condition)]
        return super().wrapped(env, "+".join(map(str, specs)) or condition)


class RayWorker:
    def __init__(self, ray: Any, node: str, gpus: float, arguments: tuple[Any, ...]) -> None:
        # Ray puts an actor that claims no CPU on a random node, unless it is bound to one.
        self._place = import_module("ray.util.scheduling_strategies").NodeAffinitySchedulingStrategy(node, soft=False)
        # A worker claims no CPU: after a node is lost, its episodes must find room on the others, not wait for ever.
        self._actor_class = ray.remote(num_cpus=0, num_gpus=gpus)(NodeRunner)
        self._claims_gpu = gpus > 0
        self._ray, self._arguments, self._actor, self._closed = ray, arguments, None, False

    def call(self, message: Any) -> Query | EpisodeResult:
        if self._closed:
            raise WorkerLost("the worker was closed")
        placed = self._actor_class.options(scheduling_strategy=self._place)
        self._actor = actor = self._actor or placed.remote(*self._arguments)
        try:
            return self._ray.get(actor.call.remote(message))
        except self._ray.exceptions.RayError as error:
            self._actor = None
            # Its node may be gone. The GPUs of the others are taken, and it would wait for one for ever.
            if not self._claims_gpu:
                self._place = "DEFAULT"
            if getattr(error, "actor_init_failed", False):
                raise VlashiftError(f"a Ray worker did not start: {str(error).strip().splitlines()[-1]}") from None
            raise WorkerLost(f"the Ray worker was lost: {type(error).__name__}") from None

    def close(self) -> None:
        self._closed = True
        if self._actor:
            with suppress(self._ray.exceptions.RayError):
                self._ray.kill(self._actor)
