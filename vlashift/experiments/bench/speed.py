"""Stock LIBERO and vlashift, each in a process of its own, take turns at the same pick and place."""

import gc
import resource
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
import psutil
from loky import ProcessPoolExecutor

from vlashift import registry
from vlashift.envs import libero
from vlashift.envs.assets import find_assets
from vlashift.envs.mujoco.rendering.contexts import find_backend
from vlashift.experiments.bench.shared import PUT, demonstration, stock_reset
from vlashift.experiments.progress import show_progress

COUNT = 5
"""Rounds."""
SIDE = 256
TURN_SECONDS = 4
PLAYERS = ("stock blind", "stock", "blind", "mujoco", "fast", "second fast")
CASES = (  # a title, our player, its chunk, and stock's player
    ("no camera", "blind", 1, "stock blind"),
    ("renderer mujoco, a frame every step", "mujoco", 1, "stock"),
    ("renderer mujoco, 8-step chunks", "mujoco", 8, "stock"),
    ("renderer fast, a frame every step", "fast", 1, "stock"),
    ("renderer fast, 8-step chunks", "fast", 8, "stock"),
)

_held: dict[str, Any] = {}
"""A player's environment, in that player's process."""


def _start(player: str, assets: Path) -> float:
    """Seconds from nothing built to the first observation."""
    started, blind = time.perf_counter(), player.endswith("blind")
    if player.startswith("stock"):
        stock, state = libero.stock_env(PUT, assets, None if blind else SIDE), libero.start_states(PUT)[0]
        _held.update(reset=lambda: stock_reset(stock, 0, state), step=lambda actions: stock.step(actions[0]))
    else:
        options: Any = {"cameras": []} if blind else {"renderer": player.split()[-1], "image_size": SIDE}
        env = registry.make(PUT, assets=assets, chunk=None, **options)
        _held.update(env=env, reset=lambda: env.reset(seed=0), step=env.step)
    _held["reset"]()
    return time.perf_counter() - started


def _episode(actions: np.ndarray, chunk: int) -> tuple[float, float]:
    """Seconds for the reset, and for each control step: medians over as many episodes as it takes to fill a turn."""
    timings, until = [], time.perf_counter() + TURN_SECONDS
    while (started := time.perf_counter()) < until:
        _held["reset"]()
        ready = time.perf_counter()
        for first in range(0, len(actions), chunk):
            _held["step"](actions[first : first + chunk])
        timings.append((ready - started, (time.perf_counter() - ready) / len(actions)))
    return tuple(np.median(timings, axis=0))


def _bare_physics(actions: np.ndarray) -> float:
    """Seconds for each control step when `mj_step` is handed the same torques, and nothing else runs."""
    env, torques = _held["env"], []
    env.reset(seed=0)
    controller = env.scene.simulator.controller
    drive = controller.drive

    def drive_and_note() -> None:
        drive()
        torques.append(env.data.ctrl.copy())

    controller.drive = drive_and_note
    env.step(actions)
    timings = []
    for _ in range(5):
        env.reset(seed=0)
        model, data, started = env.model, env.data, time.perf_counter()
        for torque in torques:
            data.ctrl = torque
            mujoco.mj_step(model, data)
        timings.append(time.perf_counter() - started)
    return float(np.median(timings)) / len(actions)


def _peak_gigabytes() -> float:
    _held.clear()
    gc.collect()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if psutil.MACOS else 1024) / 1e9


def _demonstration() -> np.ndarray:
    actions = demonstration(_held["env"], seed=0)[0]
    return actions[: len(actions) // 8 * 8]


def measure(rounds: int, out: Path, assets: str | None) -> Iterator[str]:
    folder, backend = find_assets(assets), find_backend()
    names = [name for name in PLAYERS if backend or name not in ("stock", "mujoco")]
    cases = [case for case in CASES if case[1] in names]
    with ExitStack() as stack:
        players = {name: stack.enter_context(ProcessPoolExecutor(1)) for name in names}

        def ask(name: str, *call: Any) -> Any:
            return players[name].submit(*call).result()

        # The last player goes first, which warms the caches on disk.
        starts = {name: ask(name, _start, name, folder) for name in reversed(names)}
        actions, times = ask("blind", _demonstration), []
        for _ in show_progress(range(rounds), "rounds", rounds):
            turns = dict.fromkeys(it for _, ours, chunk, stock in cases for it in ((stock, 1), (ours, chunk)))
            took = {turn: ask(turn[0], _episode, actions, turn[1]) for turn in turns if turn[0] in names}
            both = [players[name].submit(_episode, actions, 1) for name in ("fast", "second fast")]
            took["both", 1] = max(call.result() for call in both)
            times.append(took | {("bare", 1): (0, ask("blind", _bare_physics, actions))})
        memory = {name: ask(name, _peak_gigabytes) for name in names}

    def seconds(player: str, chunk: int = 1, part: int = 1) -> np.ndarray:
        return np.array([took.get((player, chunk), (np.nan, np.nan))[part] for took in times])

    def row(title: str, stock: np.ndarray, ours: np.ndarray) -> str:
        ratio = f"{np.median(stock / ours):.1f} ({min(stock / ours):.1f} to {max(stock / ours):.1f})"
        return f"{title:<44}{1000 * np.median(stock):>10.1f}{1000 * np.median(ours):>10.1f}{ratio:>26}"

    yield f"{PUT}, {len(actions)} steps, two {SIDE} px cameras; medians of {rounds} rounds, with the range."
    yield f"OpenGL: {' on '.join(backend)}" if backend else "No OpenGL, so stock cannot render; see `vlashift doctor`."
    yield f"\n{'milliseconds':<44}{'stock':>10}{'vlashift':>10}{'times faster':>26}{'in bare mj_step':>18}"
    for title, ours, chunk, stock in cases:
        share = np.median(seconds("bare") / seconds(ours, chunk))
        yield row(f"step, {title}", seconds(stock), seconds(ours, chunk)) + f"{share:>18.0%}"
    for ours in (name for name in ("mujoco", "fast") if name in names):
        yield row(f"reset to first observation, renderer {ours}", seconds("stock", part=0), seconds(ours, part=0))
    yield f"\nTwo workers give {np.median(2 * seconds('fast') / seconds('both')):.2f} times the throughput of one."
    for name in (name for name in ("stock", "mujoco", "fast") if name in names):
        yield f"{name}: starts in {starts[name]:.1f} s, and peaks at {memory[name]:.2f} GB."
