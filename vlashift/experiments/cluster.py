"""Workers on a Ray cluster. Only the driver writes, so the nodes need no shared disk."""

import logging
import os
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
from vlashift.agents.names import checkpoints_of, file_behind, script_of, with_paths
from vlashift.core.errors import UsageError, VlashiftError, needing
from vlashift.envs.rendering import resolve_renderer
from vlashift.experiments.episodes import Finished, Question, Runner
from vlashift.experiments.settings import Settings
from vlashift.experiments.workers import WorkerLost, pickled
from vlashift.registry import parse_shifts

NODES_FOLDER = "<the node's folder>"


def _import_ray(address: str) -> Any:
    if address in ("", "local"):
        raise UsageError("--ray joins a running cluster, at HOST:PORT or auto; on one machine, use --workers")
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address.startswith(("127.", "localhost:")):
        # Ray would swap the address for this machine's outward one, which it finds by routing towards an outside host.
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    with needing("ray"):
        return import_module("ray")


@contextmanager
def workers_on(
    address: str, count: int | None, settings: Settings, assets: str | None, policy: Any
) -> Iterator[list["RayWorker"]]:
    """With no `count`, one worker for each of the cluster's CPUs."""
    ray = _import_ray(address)
    joined = not ray.is_initialized()
    try:
        if joined:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise UsageError(f"cannot join a Ray cluster at {address}: {' '.join(str(error).split())}") from None
    try:
        paths = filter(None, dict.fromkeys([*settings.files, *checkpoints_of(policy), script_of(policy)]))
        names = {path: f"{index}-{file_behind(path).name}" for index, path in enumerate(paths)}
        named = with_paths(policy, lambda path: f"{NODES_FOLDER}/{names[path]}") if isinstance(policy, str) else policy
        files = {path: (name, file_behind(path).read_bytes()) for path, name in names.items()}
        arguments = settings, assets, pickled(named), files
        # Ray puts an actor that claims no CPU on a random node, unless it is bound to one. These take turns.
        cpus = {it["NodeID"]: int(it["Resources"].get("CPU", 0)) for it in ray.nodes() if it["Alive"]}
        nodes = [node for turn in range(max(cpus.values())) for node in cpus if turn < cpus[node]] or list(cpus)
        yield [RayWorker(ray, node, arguments) for node in islice(cycle(nodes), count or len(nodes))]
    finally:
        if joined:
            ray.shutdown()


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
        super().__init__(settings, assets, None if policy is None else load_policy(policy))

    def wrapped(self, env: gym.Env, condition: str) -> gym.Env:
        specs = [replace(it, variant=str(self._copies[it.file])) if it.file else it for it in parse_shifts(condition)]
        return super().wrapped(env, "+".join(map(str, specs)) or condition)


class RayWorker:
    def __init__(self, ray: Any, node: str, arguments: tuple[Any, ...]) -> None:
        self._place = import_module("ray.util.scheduling_strategies").NodeAffinitySchedulingStrategy(node, soft=False)
        # A worker claims no CPU: after a node is lost, its episodes must find room on the others, not wait for ever.
        self._actor_class = ray.remote(num_cpus=0)(NodeRunner)
        self._ray, self._arguments, self._actor, self._closed = ray, arguments, None, False

    def call(self, message: Any) -> Question | Finished:
        if self._closed:
            raise WorkerLost("the worker was closed")
        placed = self._actor_class.options(scheduling_strategy=self._place)
        self._actor = actor = self._actor or placed.remote(*self._arguments)
        try:
            return self._ray.get(actor.call.remote(message))
        except self._ray.exceptions.RayError as error:
            # Its node may be gone.
            self._actor, self._place = None, "DEFAULT"
            if getattr(error, "actor_init_failed", False):
                raise VlashiftError(f"a Ray worker did not start: {str(error).strip().splitlines()[-1]}") from None
            raise WorkerLost(f"the Ray worker was lost: {type(error).__name__}") from None

    def close(self) -> None:
        self._closed = True
        if self._actor:
            with suppress(self._ray.exceptions.RayError):
                self._ray.kill(self._actor)
