"""Policies that tests load by name, also from other processes. This file needs NumPy alone."""

import itertools
import os
import signal
import sys
import time
import zlib
from pathlib import Path

import numpy as np


def attentive(obs):
    """Return actions that change with any pixel, number or letter of the observation."""
    parts = [obs["image"], obs["wrist_image"], obs["state"], np.frombuffer(obs["instruction"].encode(), np.uint8)]
    digest = zlib.crc32(b"".join(np.ascontiguousarray(part).tobytes() for part in parts))
    return np.random.default_rng(digest).uniform(-1, 1, (2, 7)).astype(np.float32)


class Wanderer:
    """Keeps state between steps."""

    cameras = ()

    def reset(self, seed):
        self.rng = np.random.default_rng(seed)

    def act(self, obs):
        return self.rng.uniform(-1, 1, 7)


class SlowWanderer(Wanderer):
    def act(self, obs):
        time.sleep(0.03)
        return super().act(obs)


class CrashesOnce(Wanderer):
    """Sends $CRASH_SIGNAL to its own process, unless the file $CRASH_MARK shows that it has done so before."""

    def act(self, obs):
        mark = Path(os.environ["CRASH_MARK"])
        if not mark.exists():
            mark.touch()
            os.kill(os.getpid(), getattr(signal, os.environ["CRASH_SIGNAL"]))
        return super().act(obs)


class Heavy:
    """Notes each process that loads it, and each batch."""

    cameras = ()

    def __init__(self):
        self.weights = np.ones(int(os.environ["HEAVY_BYTES"]), np.uint8)
        self._note("loads", os.getpid())

    def _note(self, name, value):
        with Path(os.environ["HEAVY_NOTES"], name).open("a") as file:
            print(value, file=file)

    def act_batch(self, observations, seeds=None):
        self._note("batches", len(observations))
        time.sleep(0.02)
        seeds = seeds or [0] * len(observations)
        return [
            np.random.default_rng(seed).uniform(-1, 1, 7) + obs["state"][0]
            for obs, seed in zip(observations, seeds, strict=True)
        ]


class Still:
    cameras = ()

    def act(self, obs):
        return np.tile([0.0, 0, 0, 0, 0, 0, -1], (6, 1))


class OnGpu:
    """Gives the number of its GPU as the first number of each action."""

    cameras = ()
    device = "cuda"

    def act(self, obs):
        return [int(os.environ["CUDA_VISIBLE_DEVICES"]), 0, 0, 0, 0, 0, -1]


class Faulty:
    """Commits the $FAULT in the episodes whose seeds are in $FAULTY_SEEDS, and otherwise holds still."""

    cameras = ()

    def reset(self, seed):
        self.fault = os.environ["FAULT"] if str(seed) in os.environ["FAULTY_SEEDS"].split() else None

    def act(self, obs):
        if self.fault == "raise":
            raise RuntimeError("not this one")
        if self.fault == "exit":
            sys.exit(0)
        if self.fault == "crash":
            os.kill(os.getpid(), signal.SIGSEGV)
        if self.fault == "sleep":
            time.sleep(600)
        if self.fault == "spin":
            # This loop is native code, which holds the interpreter's lock and heeds no signal.
            sum(itertools.repeat(0, 10**12))
        return np.zeros(7)
