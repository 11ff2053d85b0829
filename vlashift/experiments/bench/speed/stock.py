"""Measures the speed and memory of stock LIBERO and of vlashift, which take turns at the same actions.

Each environment is a player, which has a process of its own. `count` is the number of rounds, and in each round
every player has a turn.
"""

import gc
import resource
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import psutil
from loky import ProcessPoolExecutor

from vlashift import registry
from vlashift.envs import libero
from vlashift.envs.assets import find_assets
from vlashift.envs.mujoco.rendering.contexts import find_backend
from vlashift.experiments.bench.shared import PUT_TASK, reset_stock_env
from vlashift.experiments.bench.speed.workloads import IMAGE_SIZE, LONG_CHUNK, format_ratios, record_workloads
from vlashift.experiments.progress import show_progress

T = TypeVar("T")


class Case(NamedTuple):
    """One row of the table of step times.

    Attributes:
        title: The row's title.
        player: Our player.
        chunk: The number of actions that our player takes in each call of `step`.
        stock_player: The player that it is compared with, which takes one action at a time.
    """

    title: str
    player: str
    chunk: int
    stock_player: str


class Timing(NamedTuple):
    """The seconds that a reset takes, and those that one control step takes."""

    reset: float
    step: float


Round = dict[tuple[str, int], Timing]
"""The timings of one round, by player and chunk length."""

COUNT = 5
TURN_SECONDS = 1
PLAYERS = ("stock blind", "stock", "blind", "mujoco", "fast")
"""A blind player has no camera. Our other players are named after their renderers."""
OPENGL_PLAYERS = ("stock", "mujoco")
CASES = (
    Case("no camera", "blind", 1, "stock blind"),
    Case("renderer mujoco, a frame every step", "mujoco", 1, "stock"),
    Case(f"renderer mujoco, {LONG_CHUNK}-step chunks", "mujoco", LONG_CHUNK, "stock"),
    Case("renderer fast, a frame every step", "fast", 1, "stock"),
    Case(f"renderer fast, {LONG_CHUNK}-step chunks", "fast", LONG_CHUNK, "stock"),
)


def measure(rounds: int, out: Path, assets: str | None) -> Iterator[str]:
    """Yield the table of step and reset times for each workload, and each start's time and memory.

    Args:
        rounds: The count.
        out: Unused.
        assets: A folder that holds LIBERO's assets.
    """
    assets_folder = find_assets(assets)
    backend = find_backend()
    players = [player for player in PLAYERS if backend or player not in OPENGL_PLAYERS]
    cases = [case for case in CASES if case.player in players]
    with ExitStack() as stack:
        processes = {player: stack.enter_context(ProcessPoolExecutor(1)) for player in players}
        # The last player goes first, which warms the caches on disk.
        start_seconds = {
            player: _call_in(processes[player], _start_player, player, assets_folder) for player in reversed(players)
        }
        workloads = _call_in(processes["blind"], _record_workloads)
        timings: dict[str, list[Round]] = {workload: [] for workload in workloads}
        for _ in show_progress(range(rounds), "rounds", rounds):
            for workload, actions in workloads.items():
                timings[workload].append(_play_round(processes, cases, actions))
        gigabytes = {player: _call_in(processes[player], _peak_gigabytes) for player in players}

    yield f"Beside stock on {PUT_TASK}, two {IMAGE_SIZE} px cameras; medians of {rounds} rounds, with the range."
    yield f"OpenGL: {' on '.join(backend)}" if backend else "No OpenGL, so stock cannot render; see `vlashift doctor`."
    for workload, actions in workloads.items():
        yield from _format_table(f"{workload}, {len(actions)} steps", timings[workload], cases, players)
    for player in ("stock", "mujoco", "fast"):
        if player in players:
            yield f"{player}: starts in {start_seconds[player]:.1f} s, and peaks at {gigabytes[player]:.2f} GB."


def _call_in(process: ProcessPoolExecutor, function: Callable[..., T], *arguments: Any) -> T:
    """Call a function in a player's process, and wait for its result."""
    return process.submit(function, *arguments).result()


def _play_round(processes: dict[str, ProcessPoolExecutor], cases: list[Case], actions: np.ndarray) -> Round:
    """Give each player one turn at each of its chunk lengths."""
    timings: Round = {}
    for case in cases:
        for player, chunk in ((case.stock_player, 1), (case.player, case.chunk)):
            if player in processes and (player, chunk) not in timings:
                timings[player, chunk] = _call_in(processes[player], _time_turn, actions, chunk)
    return timings


def _format_table(heading: str, timings: list[Round], cases: list[Case], players: list[str]) -> Iterator[str]:
    """Yield the lines of the table that sets our steps and resets beside stock's."""
    yield f"{heading:<46}{'stock, ms':>10}{'ours, ms':>10}{'times faster':>28}"
    for case in cases:
        ours = _step_seconds(timings, case.player, case.chunk)
        stock = _step_seconds(timings, case.stock_player)
        yield _format_row(f"step, {case.title}", stock, ours)
    for player in ("mujoco", "fast"):
        if player in players:
            title = f"reset to first observation, renderer {player}"
            yield _format_row(title, _reset_seconds(timings, "stock"), _reset_seconds(timings, player))


def _format_row(title: str, stock_seconds: np.ndarray, our_seconds: np.ndarray) -> str:
    """Write one row: both median times in milliseconds, and the speed-up with its range over the rounds."""
    speedup = format_ratios(stock_seconds / our_seconds)
    return f"  {title:<44}{1000 * np.median(stock_seconds):>10.1f}{1000 * np.median(our_seconds):>10.1f}{speedup:>28}"


_NOT_PLAYED = Timing(np.nan, np.nan)


def _step_seconds(timings: list[Round], player: str, chunk: int = 1) -> np.ndarray:
    """Return a player's seconds for a control step in each round, or NaN if it did not play."""
    return np.array([one_round.get((player, chunk), _NOT_PLAYED).step for one_round in timings])


def _reset_seconds(timings: list[Round], player: str) -> np.ndarray:
    """Return a player's seconds for a reset in each round, or NaN if it did not play."""
    return np.array([one_round.get((player, 1), _NOT_PLAYED).reset for one_round in timings])


# All that follows runs in a player's own process.

_this_player: dict[str, Any] = {}
"""The `reset` and `step` functions of this process's player, and its `env` if that is ours."""


def _start_player(player: str, assets: Path) -> float:
    """Build a player's environment, and return the seconds from nothing built to the first observation."""
    started = time.perf_counter()
    is_blind = player.endswith("blind")
    if player.startswith("stock"):
        stock = libero.make_stock_env(PUT_TASK, assets, None if is_blind else IMAGE_SIZE)
        start_state = libero.load_start_states(PUT_TASK)[0]
        _this_player["reset"] = lambda: reset_stock_env(stock, 0, start_state)
        _this_player["step"] = lambda actions: stock.step(actions[0])
    else:
        options: dict[str, Any] = {"cameras": []} if is_blind else {"renderer": player, "image_size": IMAGE_SIZE}
        env = registry.make(PUT_TASK, assets=assets, chunk=None, **options)
        _this_player["env"] = env
        _this_player["reset"] = lambda: env.reset(seed=0)
        _this_player["step"] = env.step
    _this_player["reset"]()
    return time.perf_counter() - started


def _record_workloads() -> dict[str, np.ndarray]:
    """Return the actions of each workload."""
    return record_workloads(_this_player["env"])


def _time_turn(actions: np.ndarray, chunk: int) -> Timing:
    """Return the median timing over as many episodes as it takes to fill a turn."""
    timings = []
    deadline = time.perf_counter() + TURN_SECONDS
    while (started := time.perf_counter()) < deadline:
        _this_player["reset"]()
        reset_ended = time.perf_counter()
        for first in range(0, len(actions), chunk):
            _this_player["step"](actions[first : first + chunk])
        stepping_seconds = time.perf_counter() - reset_ended
        timings.append(Timing(reset=reset_ended - started, step=stepping_seconds / len(actions)))
    return Timing(*np.median(timings, axis=0))


def _peak_gigabytes() -> float:
    """Let go of the environment, and return the most memory that this process has held."""
    _this_player.clear()
    gc.collect()
    bytes_per_unit = 1 if psutil.MACOS else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit / 1e9
