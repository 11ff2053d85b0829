"""The client, against servers that misbehave."""

from contextlib import suppress

import numpy as np
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from tests.support import free_port, running, small_run
from vlashift import VlashiftError
from vlashift.agents.loading import load_policy
from vlashift.agents.remote import connection
from vlashift.agents.remote.codec import MAX_MESSAGE_BYTES, RemoteError, pack, unpack

GOOD = pack({"actions": np.zeros((10, 7))})
HANG = "hang"
DROP = "drop"


@pytest.fixture(autouse=True)
def no_retry_delays(monkeypatch):
    monkeypatch.setattr(connection, "RETRY_DELAYS", (0, 0, 0))


def scripted_server(answers, requests=None):
    """Run a server that speaks openpi's protocol, and gives these answers in turn. The last one repeats."""

    def talk(connection):
        with suppress(ConnectionClosed):
            connection.send(pack({}))
            for request in connection:
                if requests is not None:
                    requests.append(unpack(request))
                answer = answers.pop(0) if len(answers) > 1 else answers[0]
                if answer == DROP:
                    return
                if answer != HANG:
                    connection.send(answer)

    return running(serve(talk, "127.0.0.1", 0, compression=None))


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (GOOD[:-5], "cut short"),
        (b"\x01", "must be a map"),
        (bytes(MAX_MESSAGE_BYTES + 1), "too big"),
        ("Traceback\nRuntimeError: out of memory", "RuntimeError: out of memory"),
        (HANG, r"no answer .* in 0.5 s"),
        (DROP, "went away"),
    ],
    ids=lambda value: str(value[:12]),
)
def test_a_bad_answer_names_the_cause(answer, cause):
    with scripted_server([answer]) as address, pytest.raises(RemoteError, match=cause):
        load_policy(f"openpi://{address}?timeout={0.5 if answer == HANG else 30}").act({"instruction": "x"})


def test_retries_are_bounded():
    requests = []
    with scripted_server([DROP] * 7 + [GOOD], requests) as address:
        policy = load_policy(f"openpi://{address}")
        with pytest.raises(RemoteError):
            policy.act({"instruction": "x"})
        assert len(requests) == 4 and policy.act({"instruction": "x"}).shape == (10, 7)


@pytest.mark.parametrize("scheme", ["openpi", "vla-eval"])
def test_no_server_is_named(scheme):
    port = free_port()
    with (
        pytest.warns(UserWarning, match="waiting up to 0.5 s"),
        pytest.raises(RemoteError, match=f"cannot reach a policy server at 127.0.0.1:{port}"),
    ):
        load_policy(f"{scheme}://127.0.0.1:{port}?timeout=0.5")


def test_openpis_own_server_gets_what_its_script_sends():
    requests = []
    with scripted_server([GOOD], requests) as address:
        run = small_run(f"openpi://{address}", episodes=1, max_steps=10)
    shapes = {key.removeprefix("observation/"): np.shape(value) for key, value in requests[0].items()}
    assert shapes == {"image": (224, 224, 3), "wrist_image": (224, 224, 3), "state": (8,), "prompt": ()}
    assert (run.settings.preset, len(requests)) == ("openpi", 2)


@pytest.mark.integration
@pytest.mark.parametrize("fault", [HANG, DROP])
def test_a_hung_or_vanished_server_loses_no_episode_and_repeats_none(tmp_path, fault):
    answers = [GOOD, GOOD, fault]
    requests = []
    with scripted_server(answers, requests) as address:
        options = {"episodes": 6, "max_steps": 5, "out": tmp_path}
        with pytest.raises(VlashiftError, match="run again to resume"):
            small_run(f"openpi://{address}?timeout=1", **options)
        answers[:] = [GOOD]
        requests.clear()
        run = small_run(f"openpi://{address}", **options)
    outcomes = [(record["episode"], record["outcome"]) for record in run.records]
    assert outcomes == [(index, "failure") for index in range(6)]
    # Four episodes were left, and the two that had finished are asked for their first answers again.
    assert len(requests) == 4 + 2
