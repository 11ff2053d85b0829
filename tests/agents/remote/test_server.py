from urllib.request import urlopen

import numpy as np
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from tests import policies
from tests.support import served, small_run, timeless
from vlashift import Clarify, Refuse, UsageError
from vlashift.agents.loading import load_policy
from vlashift.agents.remote.codec import MAX_MESSAGE_BYTES, RemoteError, pack

FRAME = np.zeros((4, 4, 3), np.uint8)
OBS = {"image": FRAME, "wrist_image": FRAME, "state": np.zeros(8), "instruction": "lift the cube"}


@pytest.mark.integration
def test_a_policy_with_state_gives_the_same_episodes_to_several_workers():
    with served(policies.Wanderer) as address:
        remote = small_run(f"openpi://{address}", episodes=6, workers=2)
    assert timeless(remote) == timeless(small_run(policies.Wanderer, episodes=6))


@pytest.mark.parametrize("reply", [Refuse("not now"), Clarify("Hm", "cube")])
def test_a_reply_reaches_the_client(reply):
    with served(lambda obs: reply) as address:
        assert load_policy(f"openpi://{address}").act(OBS) == reply


def test_unmirror_undoes_the_turn_of_openpis_script():
    frame = np.arange(48, dtype=np.uint8).reshape(4, 4, 3)
    seen = []

    def policy(obs):
        seen.append(obs["image"])
        return np.zeros(7)

    with served(policy, unmirror=True) as address:
        load_policy(f"openpi://{address}").act(OBS | {"image": np.rot90(frame[::-1], 2)})
    np.testing.assert_array_equal(seen[0], frame)


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (b"\xc1", "malformed"),
        (pack({"prompt": "x", "observation/image": FRAME})[:-9], "cut short"),
        ("hello", "must be binary"),
        (pack({"text": "x"}), "under 'prompt'"),
        (pack({"prompt": "x", "observation/image": np.zeros((3, 4, 4))}), "uint8 of shape"),
        (pack({"prompt": "x"}), "KeyError: 'image'"),
    ],
)
def test_a_bad_request_is_answered_with_its_cause_and_serving_goes_on(frame, cause):
    with served(policies.attentive) as address:
        with connect(f"ws://{address}") as connection:
            connection.recv()
            connection.send(frame)
            assert cause in connection.recv()
            with pytest.raises(ConnectionClosed, match="1011"):
                connection.recv()
        assert load_policy(f"openpi://{address}").act(OBS).shape == (2, 7)


def test_an_oversized_request_is_refused_and_serving_goes_on():
    with served(policies.attentive) as address:
        client = load_policy(f"openpi://{address}")
        with pytest.raises(RemoteError, match="too big"):
            client.act(OBS | {"state": np.zeros(MAX_MESSAGE_BYTES, np.uint8)})
        assert client.act(OBS).shape == (2, 7)


def test_a_key_guards_all_but_the_health_check(monkeypatch):
    with served("idle", key="sesame") as address:
        assert urlopen(f"http://{address}/healthz").status == 200
        for key in ("", "barley"):
            monkeypatch.setenv("VLASHIFT_API_KEY", key)
            with pytest.raises(RemoteError, match=r"401.*VLASHIFT_API_KEY"):
                load_policy(f"openpi://{address}")
        monkeypatch.setenv("VLASHIFT_API_KEY", "sesame")
        assert load_policy(f"openpi://{address}").act(OBS).shape == (1, 7)


def test_a_policy_that_reads_the_simulator_cannot_be_served():
    with pytest.raises(UsageError, match="reads the simulator"):
        served("expert")
