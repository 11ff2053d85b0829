"""Builds many environments as one, for Gymnasium or for Stable-Baselines3."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gymnasium as gym
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, VectorEnv
from loky import cpu_count

from vlashift.core.errors import UsageError, check_choice, check_integer, require_extra
from vlashift.envs import catalog
from vlashift.envs.vector import EnvThreads, ThreadedVectorEnv
from vlashift.registry import ENV_IDS
from vlashift.wrappers import EncodeInstruction

if TYPE_CHECKING:
    from stable_baselines3.common.vec_env import VecEnv

MAX_ENVS = 4096
DEFAULT_TASK = "libero_goal/put_the_bowl_on_the_plate"

Tasks = str | Path | Sequence[str | Path]
Wrappers = Sequence[Callable[[gym.Env], gym.Env]]


def make_vec(
    num_envs: int,
    task: Tasks = DEFAULT_TASK,
    *,
    threads: int | None = None,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    wrappers: Wrappers = (),
    **options: Any,
) -> VectorEnv:
    """Build a Gymnasium vector environment that runs in this process, on a pool of threads.

    Meshes, textures and compiled code are held once. After `reset(seed=s)`, sub-environment `i` gives what a single
    environment gives after `reset(seed=s + i)`. RLBench allows one simulator in a process, so its tasks get an
    `AsyncVectorEnv`.

    Args:
        num_envs: The number of sub-environments.
        task: A task, a suite, a task file or a folder of them, or a list of these. The sub-environments take the tasks
            in turn.
        threads: The number of threads, which changes no result. The default is one for each core.
        autoreset_mode: One of Gymnasium's: "NextStep", "SameStep" or "Disabled".
        wrappers: Functions that each wrap a sub-environment, innermost first.
        **options: The arguments of `gym.make`, such as `shifts`, `renderer` and `chunk`.

    Returns:
        The vector environment.

    Example:
        >>> import vlashift
        >>> envs = vlashift.make_vec(3, task=["robosuite/Lift", "robosuite/Stack"], cameras=[])
        >>> obs, info = envs.reset(seed=0)
        >>> obs["state"].shape, obs["instruction"][2]
        ((3, 8), 'lift the cube')
        >>> obs, reward, terminated, truncated, info = envs.step(envs.action_space.sample())
        >>> envs.close()
    """
    mode = _check_autoreset_mode(autoreset_mode)
    tasks = _assign_tasks(num_envs, task)
    makers = [partial(_make_one, task_id, wrappers, options) for task_id in tasks]
    if _needs_processes(tasks):
        return AsyncVectorEnv(makers, context="spawn", autoreset_mode=mode)
    envs = [make() for make in makers]
    return ThreadedVectorEnv(envs, _make_threads(envs, threads), mode)


def make_sb3_vec(
    num_envs: int,
    task: Tasks = DEFAULT_TASK,
    *,
    threads: int | None = None,
    wrappers: Wrappers = (EncodeInstruction,),
    **options: Any,
) -> "VecEnv":
    """Build the like of `make_vec` as a `VecEnv` of Stable-Baselines3. This needs the `sb3` extra.

    Args:
        num_envs: The number of environments.
        task: The task or tasks, as for `make_vec`.
        threads: The number of threads. The default is one for each core.
        wrappers: Functions that each wrap an environment, innermost first. Stable-Baselines3 takes no text, so one of
            them must be `EncodeInstruction` or `FlattenState`, or do the like.
        **options: The arguments of `gym.make`.

    Returns:
        The `VecEnv`.

    Example:
        >>> import vlashift
        >>> from vlashift.wrappers import FlattenState
        >>> envs = vlashift.make_sb3_vec(2, "robosuite/Lift", wrappers=[FlattenState], cameras=[])
        >>> envs.reset().shape
        (2, 79)
        >>> envs.close()
    """
    with require_extra("sb3"):
        from stable_baselines3.common.vec_env import SubprocVecEnv

        from vlashift.envs.vector_sb3 import ThreadedVecEnv

    tasks = _assign_tasks(num_envs, task)
    makers: list[Callable[[], gym.Env]] = [partial(_make_one, task_id, wrappers, options) for task_id in tasks]
    if _needs_processes(tasks):
        return SubprocVecEnv(makers, start_method="spawn")
    envs = [make() for make in makers]
    return ThreadedVecEnv(envs, _make_threads(envs, threads))


def _check_autoreset_mode(mode: AutoresetMode | str) -> AutoresetMode:
    """Return the autoreset mode that a member or its value stands for."""
    if isinstance(mode, AutoresetMode):
        return mode
    return AutoresetMode(check_choice("autoreset_mode", mode, [member.value for member in AutoresetMode]))


def _assign_tasks(num_envs: int, task: Tasks) -> list[str]:
    """Return the full id of each sub-environment's task."""
    num_envs = check_integer("num_envs", num_envs, 1, MAX_ENVS)
    names = [task] if isinstance(task, str | Path) else task
    # Each name is resolved apart, so that a task which is listed twice gets twice the share.
    task_ids = [task_id for name in names for task_id in catalog.resolve_task_ids([name])]
    if not 1 <= len(task_ids) <= num_envs:
        raise UsageError(f"{num_envs} environments can run from 1 to {num_envs} tasks, not {len(task_ids)}")
    return [task_ids[index % len(task_ids)] for index in range(num_envs)]


def _needs_processes(task_ids: list[str]) -> bool:
    """Say whether any of the tasks has a simulator that cannot share a process."""
    return any(catalog.benchmark_of(task_id) == "rlbench" for task_id in task_ids)


def _make_one(task_id: str, wrappers: Wrappers, options: dict[str, Any]) -> gym.Env:
    """Build one sub-environment."""
    env = gym.make(ENV_IDS[catalog.benchmark_of(task_id)], task=task_id, disable_env_checker=True, **options)
    for wrapper in wrappers:
        env = wrapper(env)
    return env


def _make_threads(envs: list[gym.Env], threads: int | None) -> EnvThreads:
    """Build the threads for some environments, which keep to one each if they draw with OpenGL."""
    count = cpu_count() if threads is None else check_integer("threads", threads, 1, MAX_ENVS)
    base: Any = envs[0].unwrapped
    is_drawn = bool(base.image_keys or base.render_mode)
    return EnvThreads(len(envs), min(count, len(envs)), is_pinned=is_drawn and base.renderer == "mujoco")
