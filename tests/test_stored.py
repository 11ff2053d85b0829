"""What users stored with a release opens whole in every later one. The files in `stored` are never written again."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.torch import load_file

import vlashift
from vlashift import registry
from vlashift.agents.loading import load_policy
from vlashift.cli import main
from vlashift.core.storage import checkpoints
from vlashift.experiments.datasets import files
from vlashift.experiments.report import write_report
from vlashift.experiments.report.replay import Replayer
from vlashift.experiments.results.run import Run
from vlashift.experiments.rollout.records import job_of

STORED = Path(__file__).with_name("stored") / "format-1"


def test_a_run_gives_its_report_and_plays_again(tmp_path):
    run = Run.load(shutil.copytree(STORED / "run", tmp_path / "run"))
    assert run.summary().success.tolist() == [1, 1, 0]
    assert len(Replayer(run).moments(job_of(run.records[1]))) == run.records[1]["steps"] + 1
    assert "false-premise:out-of-domain" in write_report(run, tmp_path, videos=0).read_text()


def test_a_run_keeps_stocks_textures_and_resumes(tmp_path):
    stored = Run.load(shutil.copytree(STORED / "run", tmp_path / "run"))
    settings = stored.settings
    frame = Replayer(stored).moments(job_of(stored.records[0]))[0].image
    with registry.make(settings.tasks[0], renderer="fast", textures="stock") as env:
        np.testing.assert_array_equal(frame, env.reset(seed=stored.records[0]["seed"])[0]["image"])
    with pytest.warns(UserWarning, match=r"vlashift 0\.1\.0 began this run"):
        longer = vlashift.evaluate("expert", settings.tasks, settings.shifts, 2, renderer="fast", out=stored.folder)
    assert "vlashift 0.1.0 began" in str(Run.load(stored.folder))
    assert longer.records[::2] == stored.records and longer.settings.textures == "stock"


def test_a_run_of_format_2_opens():
    run = Run.load(STORED.with_name("format-2") / "run")
    assert (run.settings.textures, run.settings.actions_per_query) == ("published", 5)
    assert len(Replayer(run).moments(job_of(run.records[0]))) == run.records[0]["steps"] + 1


@pytest.mark.parametrize(
    ("line", "folder"),
    [
        ("eval --policy idle --tasks robosuite/Lift", "idle-77e1c02c"),
        ("eval --policy raw --task quick --shifts none --shifts light --verify --cameras --seed 0", "raw-7e357e38"),
        ("refine --policy idle --tasks robosuite/Lift --steps 5", "idle-dddccf18"),
        ("refine --policy raw --tasks libero_goal/7 --method sac --renderer fast", "raw-a5b46486"),
    ],
)
def test_a_command_finds_the_folder_that_it_had(line, folder, monkeypatch):
    def stop(out, **options):
        raise SystemExit(out.name)

    monkeypatch.setattr("vlashift.cli.evaluate.evaluate", stop)
    monkeypatch.setattr("vlashift.cli.refine.refine", stop)
    with pytest.raises(SystemExit, match=f"^{folder}$"):
        main(line.split())


def test_a_checkpoint_keeps_the_textures_that_it_was_trained_on():
    assert load_policy(str(STORED / "compact")).defaults.textures == "stock"


def test_a_demonstrations_actions_still_succeed():
    (stored,) = files.read(*files.find_files([STORED / "demos"]))
    assert stored.actions.shape == stored.expert_actions.shape == (len(stored.states), 7)
    with registry.make(stored.task, stored.condition, cameras=[], chunk=None) as env:
        env.reset(seed=stored.seed)
        np.testing.assert_allclose(env.unwrapped.scene.state(), stored.states[0], atol=1e-6)
        assert env.step(stored.actions)[4]["is_success"]


@pytest.mark.parametrize("name", ["compact", "residual", "lora"])
def test_a_checkpoint_gives_the_actions_that_it_gave(name):
    """The two adapters refine `raw`, whose weights must therefore never change."""
    with np.load(STORED / "actions.npz") as stored:
        obs = {"image": stored["image"], "state": stored["state"], "instruction": "lift the cube"}
        policy = load_policy(str(STORED / name))
        policy.reset(0)
        np.testing.assert_allclose(policy.act(obs), stored[name], atol=1e-4)


@pytest.mark.parametrize(("adapter", "base"), [("lora", "absvla"), ("residual", "iva")])
def test_an_adapter_keeps_the_shipped_model_that_it_refined(adapter, base, tmp_path):
    """The actions are those that release 0.1.0 gave, with the stored adapters moved onto these bases."""
    config = checkpoints.read_config(STORED / adapter, adapter) | {"refines": base}
    checkpoints.save(tmp_path, load_file(checkpoints.weights_file(STORED / adapter)), config)
    policy = load_policy(str(tmp_path))
    policy.reset(0)
    with np.load(STORED.with_name("shipped-0.1.0.npz")) as stored:
        for image, state, wanted in zip(stored["images"], stored["states"], stored[base], strict=True):
            obs = {"image": image, "state": state, "instruction": "put the bowl on the plate"}
            np.testing.assert_allclose(policy.act(obs), wanted, atol=1e-4)


def test_an_adapter_from_dagger_gives_the_actions_that_it_gave():
    folder = STORED.with_name("dagger-1")
    policy = load_policy(str(folder))
    with np.load(STORED.with_name("shipped-0.1.0.npz")) as frames:
        obs = {"image": frames["images"][0], "state": frames["states"][0], "instruction": "put the bowl on the plate"}
    np.testing.assert_allclose(policy.act(obs), np.load(folder / "actions.npy"), atol=1e-3)


def test_a_run_is_not_resumed_with_a_later_model_of_the_same_name(tmp_path):
    folder = shutil.copytree(STORED / "run", tmp_path / "run")
    header = folder / "run.json"
    header.write_text(header.read_text().replace('"expert"', '"absvla"'))
    settings = Run.load(folder).settings
    with pytest.raises(vlashift.UsageError, match=r"policy: 'absvla-0\.1' against 'absvla'"):
        vlashift.evaluate("absvla", settings.tasks, settings.shifts, 2, renderer="fast", out=folder)
