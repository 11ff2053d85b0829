import json
import shutil
import sys
from copy import copy

import numpy as np
import pytest
from safetensors.torch import load_file, save_file

import vlashift
from tests.support import PUT, run_python, served, small_run, timeless
from vlashift import UsageError
from vlashift.agents.loading import load_policy
from vlashift.experiments.bench.lerobot import measure_first_chunk_gap, run_stock_eval
from vlashift.experiments.results.run import Run
from vlashift.experiments.rollout.records import job_of

ENSEMBLE = "temporal_ensemble_coeff=0.01&n_action_steps=1"


def run_of(policy, **options):
    return small_run(policy, PUT, **({"image_size": None, "max_steps": 12} | options))


def counted(function, calls):
    return lambda *arguments: calls.append(None) or function(*arguments)


def edited(checkpoint, folder, old, new):
    shutil.copytree(checkpoint, folder)
    (folder / "config.json").write_text((checkpoint / "config.json").read_text().replace(old, new))
    return folder


def test_the_guide_ends_in_a_report_on_the_checkpoints_own_settings(guide):
    run = Run.load(guide / "runs/act")
    settings = run.settings
    assert (settings.cameras, settings.image_size, settings.preset) == (["front", "wrist"], 96, "lerobot")
    assert {(record["chunk_length"], record["actions_per_query"]) for record in run.records} == {(16, 10)}
    assert len(run.records) == 12 and "lerobot:models/act" in (guide / "runs/act/report.html").read_text()


@pytest.mark.parametrize("name", ["act", "smolvla"])
def test_the_first_chunk_is_lerobot_evals_on_stock_libero(name, request, tmp_path):
    checkpoint = request.getfixturevalue(name)
    run = run_of(f"lerobot:{checkpoint}", episodes=1, renderer="mujoco", textures="stock")
    gap = measure_first_chunk_gap(run, checkpoint, tmp_path)
    print(f"{name}: {gap:.1e}")
    assert gap < 1e-4


def test_a_temporal_ensemble_sees_every_step_as_in_lerobot_eval(act, tmp_path):
    run = run_of(f"lerobot:{act}?{ENSEMBLE}", episodes=1, max_steps=4, renderer="mujoco", textures="stock")
    (record,) = run.records
    overrides = [f"--policy.{option}" for option in ENSEMBLE.split("&")]
    run_stock_eval(run, act, 1, record["seed"], tmp_path, "--eval.max_episode_steps=4", *overrides)
    theirs = np.load(tmp_path / f"{record['seed']}.npy")
    assert run.actions(job_of(record)).shape == theirs.shape == (4, 7)

    # A rounding error in one action changes a few pixels, and so the next actions. LeRobot's therefore move the arm.
    policy = load_policy(run.settings.policy)
    policy.reset(record["seed"])
    with run.settings.make_env(record["task"], None) as env:
        obs, _ = run.settings.reset(env, job_of(record))
        for action in theirs:
            np.testing.assert_allclose(policy.act(obs, run.settings.conventions()), action, atol=1e-4)
            obs = env.step(action)[0]


@pytest.mark.parametrize(("name", "options"), [("act", ENSEMBLE), ("smolvla", "")])
def test_workers_share_one_model_and_no_state(name, options, request, monkeypatch):
    policy = load_policy(f"lerobot:{request.getfixturevalue(name)}?{options}").source
    weights = [next(each.model.parameters()) for each in (policy, copy(policy))]
    assert weights[0] is weights[1]
    calls = []
    monkeypatch.setattr(type(policy), "act", counted(type(policy).act, calls))
    in_workers = run_of(policy, episodes=3, workers=2)
    # Every query was answered in this process.
    assert len(calls) == 3 * 12 // in_workers.records[0]["actions_per_query"]
    assert timeless(in_workers) == timeless(run_of(policy, episodes=3))


def test_it_gives_the_same_episodes_from_another_interpreter_and_behind_a_server(act):
    expected = timeless(run_of(f"lerobot:{act}"), "chunk_length")
    assert timeless(run_of(f"lerobot:{act}", python=sys.executable, workers=2), "chunk_length") == expected
    with served(f"lerobot:{act}") as address:
        assert timeless(run_of(f"openpi://{address}"), "chunk_length") == expected


def test_more_of_a_chunk_can_be_run_than_the_checkpoint_says(act):
    assert run_of(f"lerobot:{act}", actions_per_query=16).records[0]["actions_per_query"] == 16


def test_it_can_be_refined(act):
    options = {"steps": 1, "validation": 1, "episodes": 1, "max_steps": 12, "renderer": "fast"}
    refinement = vlashift.refine(f"lerobot:{act}", PUT, **options)
    assert timeless(refinement.refined, "chunk_length", "actions_digest", "out_of_range") == timeless(
        refinement.base, "chunk_length", "actions_digest", "out_of_range"
    )
    assert (refinement.refined.settings.image_size, refinement.refined.settings.actions_per_query) == (96, 10)


def test_other_keys_get_both_sides_and_a_map_that_works(act, tmp_path):
    folder = edited(act, tmp_path / "renamed", "images.image2", "images.hand")
    with pytest.raises(UsageError, match=r"images\.hand \(3, 96, 96\).*images\.image2 \(wrist\).*\?hand=wrist"):
        load_policy(f"lerobot:{folder}")
    run = run_of(f"lerobot:{folder}?hand=sideview")
    assert run.settings.cameras == ["front", "sideview"] and run.records[0]["outcome"] == "failure"


def test_a_missing_weight_is_an_error(act, tmp_path):
    folder = shutil.copytree(act, tmp_path / "cut")
    weights = load_file(folder / "model.safetensors")
    del weights["model.action_head.weight"]
    save_file(weights, folder / "model.safetensors")
    with pytest.raises(UsageError, match=r"(?s)Missing key.*action_head"):
        load_policy(f"lerobot:{folder}")


def test_a_run_does_not_resume_on_another_checkpoint(act, tmp_path):
    folder = shutil.copytree(act, tmp_path / "checkpoint")
    run_of(f"lerobot:{folder}", out=tmp_path / "run")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"kl_weight": 1}))
    with pytest.raises(UsageError, match=r"the content of .*checkpoint has changed"):
        run_of(f"lerobot:{folder}", out=tmp_path / "run")


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("{}", "write lerobot:"),
        ("lerobot:{}/nowhere", "neither a folder"),
        ("lerobot:{}?n_actions=3", "closest are n_action_steps"),
        ("lerobot:{}?device=xpu", "not available"),
    ],
)
def test_mistakes_are_named(act, name, cause):
    with pytest.raises(UsageError, match=cause):
        load_policy(name.format(act))


def test_a_hub_id_loads_from_hugging_faces_cache(act, tmp_path):
    repository = tmp_path / "models--someone--act"
    revision = "0" * 40
    shutil.copytree(act, repository / "snapshots" / revision)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(revision)
    code = (
        "from vlashift.agents.loading import load_policy; print(load_policy('lerobot:someone/act').defaults.image_size)"
    )
    assert run_python(code, HF_HUB_CACHE=str(tmp_path), HF_HUB_OFFLINE="1").stdout.split()[-1] == "96"
