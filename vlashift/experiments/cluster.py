"""Workers on a Ray cluster. Only the driver writes, so the nodes need no shared disk."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cloudpickle
import gymnasium as gym

from vlashift.agents.loading import checkpoints_of, file_behind, load_policy, script_of
from vlashift.core.checkpoints import weights_file
from vlashift.core.errors import UsageError, VlashiftError, needing
from vlashift.envs.rendering import resolve_renderer
from vlashift.experiments.episodes import Finished, Question, Runner
from vlashift.experiments.scheduling import in_workers
from vlashift.experiments.settings import Job, Settings
from vlashift.experiments.workers import WorkerLost, pickled
from vlashift.registry import parse_shifts


def _import_ray(address: str) -> Any:
    if address in ("", "local"):
        raise UsageError("--ray joins a running cluster, at HOST:PORT or auto; on one machine, use --workers")
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address.startswith(("127.", "localhost:")):
        # Ray would swap the address for this machine's outward one, which it finds by routing towards an outside host.
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    with needing("ray"):
        return import_module("ray")


def on_cluster(
    jobs: list[Job], address: str, count: int | None, batcher: Any, settings: Settings, assets: str | None, policy: Any
) -> Iterator[Finished]:
    """With no `count`, one worker for each of the cluster's CPUs."""
    ray = _import_ray(address)
    joined = not ray.is_initialized()
    try:
        if joined:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise UsageError(f"cannot join a Ray cluster at {address}: {' '.join(str(error).split())}") from None
    try:
        files = {path: file_behind(path).read_bytes() for path in (*settings.files, script_of(policy)) if path}
        arguments = settings, assets, pickled(policy), files
        workers = [RayWorker(ray, arguments) for _ in range(count or int(ray.cluster_resources().get("CPU", 1)))]
        yield from in_workers(jobs, workers, batcher, settings)
    finally:
        if joined:
            ray.shutdown()


class NodeRunner(Runner):
    """Works from its own copies of the files that the run names."""

    def __init__(self, settings: Settings, assets: str | None, policy_bytes: bytes, files: dict[str, bytes]) -> None:
        policy = cloudpickle.loads(policy_bytes)
        self._folder, self._copies = TemporaryDirectory(prefix="vlashift-"), {}
        for index, (path, content) in enumerate(files.items()):
            self._copies[path] = copy = Path(self._folder.name, f"{index}-{Path(path).name}")
            if path in checkpoints_of(policy) and not policy.startswith("sb3:"):
                copy = weights_file(copy)
                copy.parent.mkdir(exist_ok=True)
            copy.write_bytes(content)
        if own := [re.escape(it) for it in (*checkpoints_of(policy), script_of(policy)) if it]:
            policy = re.sub(
                rf"(?:^|(?<=[:=+]))(?:{'|'.join(own)})(?=$|[:?&+])", lambda it: str(self._copies[it[0]]), policy
            )
        resolve_renderer(settings.renderer)
        super().__init__(settings, assets, None if policy is None else load_policy(policy))

    def wrapped(self, env: gym.Env, condition: str) -> gym.Env:
        specs = [replace(it, variant=str(self._copies[it.file])) if it.file else it for it in parse_shifts(condition)]
        return super().wrapped(env, "+".join(map(str, specs)) or condition)


class RayWorker:
    def __init__(self, ray: Any, arguments: tuple[Any, ...]) -> None:
        # A worker claims no CPU: after a node is lost, its episodes must find room on the others, not wait for ever.
        self._actor_class = ray.remote(num_cpus=0, scheduling_strategy="SPREAD")(NodeRunner)
        self._ray, self._arguments, self._actor, self._closed = ray, arguments, None, False

    def call(self, message: Any) -> Question | Finished:
        if self._closed:
            raise WorkerLost("the worker was closed")
        self._actor = actor = self._actor or self._actor_class.remote(*self._arguments)
        try:
            return self._ray.get(actor.call.remote(message))
        except self._ray.exceptions.RayError as error:
            self._actor = None
            if getattr(error, "actor_init_failed", False):
                raise VlashiftError(f"a Ray worker did not start: {str(error).strip().splitlines()[-1]}") from None
            raise WorkerLost(f"the Ray worker was lost: {type(error).__name__}") from None

    def close(self) -> None:
        self._closed = True
        if self._actor:
            with suppress(self._ray.exceptions.RayError):
                self._ray.kill(self._actor)
