"""The clients of one server neither share a state nor wait for each other's stuck calls."""

import threading
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import msgpack
import numpy as np
import pytest
from websockets.sync.client import connect

from tests.support import served, small_run
from vlashift.agents.remote.codec import unpack


@contextmanager
def client(address):
    with connect(f"ws://{address}") as connection:
        connection.recv()

        def ask(prompt="go"):
            connection.send(msgpack.packb({"prompt": prompt}))
            answer = connection.recv(60)
            return answer if isinstance(answer, str) else unpack(answer)["actions"][0]

        yield ask


class Nested:
    def __init__(self):
        self.memory = SimpleNamespace(queues={"past": [deque()]}, count=np.zeros(1), lock=threading.Lock())
        self.frames = np.zeros(5_000_000)
        self.model = SimpleNamespace(weights=np.ones(5_000_000))

    def act(self, obs):
        with self.memory.lock:
            self.memory.queues["past"][0].append(obs)
            self.memory.count += 1
            self.frames[0] += 1
        return [
            len(self.memory.queues["past"][0]),
            self.memory.count[0],
            self.frames[0],
            id(self.model.weights),
            0,
            0,
            0,
        ]


@pytest.mark.parametrize("as_method", [False, True])
def test_each_client_has_its_own_nested_state_and_the_same_weights(as_method):
    policy = Nested()
    with served(policy.act if as_method else policy) as address, client(address) as first, client(address) as second:
        answers = [ask()[:4].tolist() for ask in (first, first, second, first)]
    assert answers == [[count, count, count, id(policy.model.weights)] for count in (1, 2, 1, 3)]


@pytest.mark.integration
def test_a_torch_module_shares_its_parameters_and_not_its_buffers():
    import torch

    class Recurrent(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = torch.nn.Linear(2, 2)
            self.inner.register_buffer("hidden", torch.zeros(1))

        def act(self, obs):
            self.inner.hidden += 1
            return [self.inner.hidden.item(), self.inner.weight.data_ptr(), 0, 0, 0, 0, 0]

    policy = Recurrent()
    with served(policy) as address, client(address) as first, client(address) as second:
        assert first()[:2].tolist() == second()[:2].tolist() == [1, policy.inner.weight.data_ptr()]


@pytest.mark.parametrize("timeout", [0.5, pytest.param(None, marks=pytest.mark.integration)])
def test_a_stuck_call_holds_no_other_client(timeout):
    is_stuck = threading.Event()
    release = threading.Event()

    def policy(obs):
        if obs["instruction"] == "hang":
            is_stuck.set()
            release.wait()
        return np.zeros(7)

    options = {"timeout": timeout} if timeout else {}
    with ThreadPoolExecutor(1) as threads, served(policy, **options) as address, client(address) as first:
        try:
            stuck = threads.submit(first, "hang")
            is_stuck.wait()
            with client(address) as second:
                assert second().shape == (7,)
            assert "no answer in 0.5 s" in stuck.result() if timeout else not stuck.done()
        finally:
            release.set()


def test_the_client_takes_the_served_policys_image_size_and_control():
    class Joints:
        cameras = ("front",)
        image_size = 24
        control = "joint-velocity"

        def act(self, obs):
            return np.full(8, len(obs["image"]) / 100)

    with served(Joints) as address:
        run = small_run(f"openpi://{address}", episodes=1, max_steps=1, image_size=None)
    assert run.actions(("robosuite/Lift", "none", 0)).tolist() == [[0.24] * 8]
