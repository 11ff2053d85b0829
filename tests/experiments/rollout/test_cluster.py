import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import vlashift
from tests import policies
from tests.support import LIFT, ROOT, line_count, small_run, timeless, wait_until
from vlashift.experiments.rollout.cluster import place_workers
from vlashift.experiments.rollout.records import job_of

pytestmark = pytest.mark.integration


@pytest.fixture
def cluster(monkeypatch):
    """Two nodes on 127.0.0.1. The second declares two GPUs, which Ray hands out without looking for them."""
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    # Without this, Ray finds its own address by routing towards an outside one.
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    # Ray's workers would give way to the tests beside this one, and take minutes.
    monkeypatch.setenv("RAY_worker_niceness", "0")
    from ray.cluster_utils import Cluster

    # With the dashboard and usage statistics off, that process would still start, and ask cloud metadata addresses.
    monkeypatch.setattr("ray._private.node.Node.start_api_server", lambda *arguments, **options: None)
    node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 10**8}
    made = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    made.add_node(**node, num_gpus=2)
    yield made
    made.shutdown()


def test_a_cluster_that_loses_a_node_gives_the_local_records(cluster, tmp_path):
    wordings = tmp_path / "wordings.csv"
    wordings.write_text("original,paraphrase\nlift the cube,up with it\n")
    arguments = f"{policies.__file__}:SlowWanderer", LIFT, ["none", f"layout+paraphrase:{wordings}"], 20
    (node,) = cluster.worker_nodes
    with ThreadPoolExecutor(1) as threads:
        call = threads.submit(small_run, *arguments, ray=cluster.address, out=tmp_path / "run")
        wait_until(lambda: line_count(tmp_path / "run") >= 4 or call.done())
        actors = sys.modules["ray"]._private.state.actors
        wait_until(lambda: node.node_id in {actor["Address"]["NodeID"] for actor in actors().values()})
        cluster.remove_node(node, allow_graceful=False)
        assert line_count(tmp_path / "run") < 40
        assert timeless(call.result()) == timeless(small_run(*arguments))


@pytest.mark.parametrize(
    ("method", "metric"), [({"method": "ppo"}, "kl"), ({"method": "dagger", "grounder": "none"}, "loss")]
)
def test_a_cluster_refines_as_this_machine_does(cluster, method, metric):
    options = method | {"steps": 200, "validation": 1, "episodes": 1, "max_steps": 24, "renderer": "fast"}
    far = vlashift.refine(f"{policies.__file__}:Still", LIFT, ray=cluster.address, **options)
    near = vlashift.refine(f"{policies.__file__}:Still", LIFT, **options)
    assert far.history[1][metric] == near.history[1][metric] > 0 and timeless(far.refined) == timeless(near.refined)


def test_a_policy_that_needs_a_gpu_gets_one_for_each_worker(cluster):
    run = small_run(f"{policies.__file__}:OnGpu", episodes=6, ray=cluster.address)
    assert {run.actions(job_of(record))[0, 0] for record in run.records} == {0, 1}


def test_nodes_need_none_of_the_users_files_and_keep_the_time_out(cluster, tmp_path, monkeypatch):
    folder = shutil.copytree(ROOT / "examples/own_task", tmp_path / "own")
    (folder / "own_pace.py").write_text("SECONDS = {False: 0, True: 600}")
    (folder / "mine.py").write_text(
        "import time, own_pace\n"
        "def policy(obs):\n"
        "    time.sleep(own_pace.SECONDS[not obs['instruction']])\n"
        "    return [0] * 7\n"
        "policy.cameras = ()"
    )

    def hide_files_and_place(*arguments):
        shutil.rmtree(folder)
        return place_workers(*arguments)

    monkeypatch.setattr("vlashift.experiments.rollout.cluster.place_workers", hide_files_and_place)
    arguments = f"{folder}/mine.py:policy", folder / "duck_on_plate.bddl", ["instruction:empty", "none"], 1
    late, in_time = small_run(*arguments, ray=cluster.address, workers=1, timeout=1).records
    assert "no answer in 1 s" in late["reason"] and in_time["outcome"] == "failure"
