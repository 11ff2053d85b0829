"""Against the real vla-eval and openpi-client, each in an environment of its own."""

import os
import subprocess

import numpy as np
import pytest

from tests import policies
from tests.support import PUT, ROOT, command, free_port, small_run, timeless
from vlashift.agents.loading import load_policy
from vlashift.agents.remote.codec import RemoteError, pack, unpack
from vlashift.experiments.datasets import files
from vlashift.experiments.rollout.records import job_of

pytestmark = pytest.mark.integration

VLA_EVAL_SERVER = """
import anyio
from vla_eval.model_servers.predict import PredictModelServer
from vla_eval.model_servers.serve import serve_async
from tests.policies import attentive

class Server(PredictModelServer):
    def get_observation_params(self):
        return {"send_wrist_image": True, "send_state": True, "quat_no_antipodal": True}

    def predict(self, obs, ctx):
        if "dinosaur" in obs["task_description"]:
            raise ValueError("too old")
        front, wrist = (obs["images"][name][:, ::-1] for name in ("agentview", "wrist"))
        seen = {"image": front, "wrist_image": wrist, "state": obs["states"], "instruction": obs["task_description"]}
        return {"actions": attentive(seen)}

async def main():
    async with anyio.create_task_group() as group:
        print(await group.start(serve_async, Server(chunk_size=2), "127.0.0.1", 0), flush=True)

anyio.run(main)
"""

# Like GR00T's, it loads before it listens, and does not ask for the wrist image.
SLOW_VLA_EVAL_SERVER = """
import sys, time, anyio, numpy as np
from vla_eval.model_servers.predict import PredictModelServer
from vla_eval.model_servers.serve import serve_async
from vla_eval.rotation import quat_to_axisangle

class Server(PredictModelServer):
    def get_observation_params(self):
        return {"send_state": True, "env_seed": 3}

    def predict(self, obs, ctx):
        expected = quat_to_axisangle(np.array([np.sin(2), 0, 0, np.cos(2)]))
        return {"actions": np.array([len(obs["images"]), *obs["states"][3:6] - expected, 0, 0, 0])}

time.sleep(6)
anyio.run(serve_async, Server(), "127.0.0.1", int(sys.argv[1]))
"""

# Like X-VLA's, it gives absolute poses. It turns the controller's state into one with X-VLA's own functions.
ABSOLUTE_VLA_EVAL_SERVER = """
import anyio, numpy as np
from vla_eval.model_servers import xvla
from vla_eval.model_servers.predict import PredictModelServer
from vla_eval.model_servers.serve import serve_async

class Server(PredictModelServer):
    def get_observation_params(self):
        return xvla._PROFILE_OBS_PARAMS["libero"]

    def predict(self, obs, ctx):
        pose = xvla._state_to_xvla_proprio(xvla._obs_state_array(obs))
        pose[2] += 0.05
        return {"actions": xvla._convert_ee6d_to_7d(np.tile(pose, (30, 1)))}

async def main():
    async with anyio.create_task_group() as group:
        print(await group.start(serve_async, Server(chunk_size=30), "127.0.0.1", 0), flush=True)

anyio.run(main)
"""

# Passes each request on through openpi's own client, so that a whole episode goes through it.
OPENPI_RELAY = """
import sys
from openpi_client import msgpack_numpy
from openpi_client.websocket_client_policy import WebsocketClientPolicy

client = WebsocketClientPolicy("127.0.0.1", int(sys.argv[1]), api_key="sesame")
for line in sys.stdin:
    print(msgpack_numpy.packb(client.infer(msgpack_numpy.unpackb(bytes.fromhex(line)))).hex(), flush=True)
"""


@pytest.fixture
def start():
    processes = []

    def start_process(*arguments):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        processes.append(subprocess.Popen(arguments, cwd=ROOT, env=os.environ | {"PYTHONPATH": str(ROOT)}, **pipes))
        return processes[-1]

    yield start_process
    for process in processes:
        process.kill()
        process.communicate()


def episodes(policy, **options):
    # An odd number of steps leaves half a chunk behind at each episode's end.
    return timeless(small_run(policy, PUT, ["none", "paraphrase+light"], max_steps=7, **options))


def test_a_vla_eval_server_gives_the_same_episodes_and_its_errors_are_shown(python_with, start):
    port = int(start(python_with("vla-eval==0.8.0"), "-c", VLA_EVAL_SERVER).stdout.readline())
    address = f"vla-eval://127.0.0.1:{port}"
    # The server keeps the chunk, and hands out one action at a time.
    expected = [record | {"chunk_length": 1, "actions_per_query": 1} for record in episodes(policies.attentive)]
    assert episodes(address) == episodes(address, workers=2) == expected

    frame = np.zeros((8, 8, 3), np.uint8)
    policy = load_policy(address)
    obs = {"image": frame, "wrist_image": frame, "state": np.zeros(8)}
    with pytest.raises(RemoteError, match="ValueError: too old"):
        policy.act(obs | {"instruction": "lift the dinosaur"})
    policy.reset(0)
    assert policy.act(obs | {"instruction": "lift the cube"}).shape == (7,)


def test_vla_evals_conventions_are_followed(python_with, start):
    python = python_with("vla-eval==0.8.0")
    port = free_port()
    start(python, "-c", SLOW_VLA_EVAL_SERVER, str(port))
    address = f"vla-eval://127.0.0.1:{port}"
    with pytest.warns(UserWarning, match="waiting"):
        run = small_run(address, episodes=1)
    assert run.settings.seed == 3
    assert run.actions(job_of(run.records[0]))[0, [0, 6]].tolist() == [2, 1]

    obs = {"image": np.zeros((8, 8, 3), np.uint8), "state": np.array([0, 0, 0, 4.0, 0, 0, 0, 0]), "instruction": "x"}
    np.testing.assert_allclose(load_policy(address).act(obs)[1:4], 0, atol=1e-6)
    as_configured = load_policy(f"{address}?quat_no_antipodal=true&send_wrist_image=false")
    assert as_configured.defaults.cameras == ("front",) and as_configured.act(obs)[1] == pytest.approx(2 * np.pi)


def test_a_vla_eval_server_of_absolute_poses_lifts_the_hand_without_turning_it(python_with, start):
    port = int(start(python_with("vla-eval==0.8.0"), "-c", ABSOLUTE_VLA_EVAL_SERVER).stdout.readline())
    address = f"vla-eval://127.0.0.1:{port}"
    run = small_run(address, PUT, episodes=1, max_steps=20)
    assert run.settings.control == "hand-absolute" and not run.records[0]["out_of_range"]
    job = job_of(run.records[0])
    with run.settings.make_env(job.task, None) as env:
        first, _ = run.settings.reset(env, job)
        for action in run.actions(job):
            last = env.step(action)[0]
    assert last["state"][:6] - first["state"][:6] == pytest.approx([0, 0, 0.05, 0, 0, 0], abs=0.005)
    assert load_policy(f"{address}?absolute_action=false").defaults.control is None


def test_openpis_client_gets_the_same_episodes_from_vlashift_serve(python_with, start):
    server = start(*command("serve", "--policy", "tests.policies:attentive", "--port", 0, "--key", "sesame"))
    host, port = server.stdout.readline().strip().rpartition("//")[2].split(":")
    # The client imports typing_extensions, and does not declare it.
    relay = start(python_with("openpi-client==0.1.2", "typing-extensions"), "-c", OPENPI_RELAY, port)

    def relayed(obs):
        request = {f"observation/{key}": obs[key] for key in ("image", "wrist_image", "state")}
        print(pack(request | {"prompt": obs["instruction"]}).hex(), file=relay.stdin, flush=True)
        return unpack(bytes.fromhex(relay.stdout.readline()))["actions"]

    assert host == "127.0.0.1" and episodes(relayed) == episodes(policies.attentive)


def test_our_bytes_are_openpis(python_with):
    message = (
        "{'image': np.arange(24, dtype=np.uint8).reshape(2, 4, 3)[:, ::-1], 'state': np.ones(8, np.float32),"
        " 'prompt': 'caf\u00e9', 'scalar': np.int16(3), 'nested': {'empty': np.zeros((0, 7))}}"
    )
    code = f"import numpy as np; from openpi_client.msgpack_numpy import packb; print(packb({message}).hex())"
    theirs = bytes.fromhex(subprocess.check_output([python_with("openpi-client==0.1.2"), "-c", code], text=True))
    assert pack(eval(message)) == theirs
    np.testing.assert_equal(unpack(theirs), eval(message))


def test_a_served_policy_follows_the_expert_on_saved_frames(python_with, start, tmp_path):
    subprocess.run(
        command("record", "--tasks", PUT, "--episodes", 1, "--out", tmp_path, "--renderer", "fast"), check=True
    )
    (path,) = files.find_files([tmp_path])
    port = start(*command("serve", "--policy", "iva", "--port", 0)).stdout.readline().strip().rpartition(":")[2]
    python = python_with("openpi-client==0.1.2", "typing-extensions", "h5py")
    rows = np.loadtxt(start(python, "examples/saved_frames.py", path, port).stdout)
    wanted = files.read(path)[0].expert_actions[rows[:, 0].astype(int)]
    assert np.corrcoef(rows[:, 1:4].flat, wanted[:, :3].flat)[0, 1] > 0.7
