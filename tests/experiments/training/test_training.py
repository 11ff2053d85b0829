import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from tests.support import PUT, small_run
from vlashift import registry
from vlashift.agents.learned.compact import Compact
from vlashift.agents.loading import load_policy
from vlashift.cli import main
from vlashift.core.errors import UsageError
from vlashift.core.storage.checkpoints import weights_file
from vlashift.experiments.datasets import files, viewing
from vlashift.experiments.training import loop, segmentation
from vlashift.experiments.training.recipe import make_recipe
from vlashift.experiments.training.trainer import train
from vlashift.perception.grounders import load_grounder


def recipe(demos, model="compact", **options):
    return make_recipe([str(demos)], model, **options)


@pytest.fixture(scope="module")
def trained(demos, tmp_path_factory):
    out = tmp_path_factory.mktemp("trained")
    return out, train(recipe(demos, steps=150, batch=32, stride=2), out)


@pytest.mark.integration
def test_the_compact_policy_learns(trained, demos):
    out, losses = trained
    stored = files.read(*files.find_files([demos]))[0]
    assert np.mean(losses[-10:]) < 0.4 * np.mean(losses[:10])
    assert list(out.glob("tensorboard/events*"))
    policy = load_policy(f"{out}?grounder=oracle")
    wanted = stored.expert_actions
    with registry.make(PUT, renderer="fast", cameras=["front"]) as env:
        policy.bind(env)
        taken = np.array([policy.act(obs)[0] for obs in viewing.replay_observations(env, stored)])
    assert np.abs(taken - wanted).mean() < 0.5 * np.abs(wanted - np.median(wanted, axis=0)).mean()


@pytest.mark.integration
def test_a_mistake_leaves_the_folder_to_the_corrected_command(demos, tmp_path):
    junk = tmp_path / "junk.hdf5"
    junk.touch()
    with pytest.raises(UsageError, match="as demonstrations"):
        train(recipe(junk), tmp_path / "model")
    assert len(train(recipe(demos, steps=1, batch=2, stride=60), tmp_path / "model")) == 1


@pytest.mark.integration
def test_only_the_oracle_grounder_counts_as_privileged(trained):
    runs = [small_run(f"{trained[0]}{query}", PUT, episodes=1, image_size=256) for query in ("", "?grounder=oracle")]
    assert [(record["outcome"], record["privileged"]) for run in runs for record in run.records] == [
        ("failure", False),
        ("failure", True),
    ]


@pytest.mark.integration
def test_a_resumed_run_ends_as_an_unbroken_one(demos, tmp_path, monkeypatch):
    short = recipe(demos, observe="raw", steps=6, batch=4, stride=20)
    unbroken = train(short, tmp_path / "unbroken")
    calls = iter(range(5))
    losses = Compact.losses
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(loop, "SAVE_EVERY", 2)
        patch.setattr(Compact, "losses", lambda *arguments: (next(calls), losses(*arguments))[1])
        train(short, tmp_path / "broken")
    assert (tmp_path / "broken/paused/step-4").exists()
    assert train(short, tmp_path / "broken") == unbroken
    np.testing.assert_equal(*(load_file(weights_file(tmp_path / name)) for name in ("broken", "unbroken")))
    with pytest.raises(UsageError, match="steps: 6 against 7"):
        train(recipe(demos, observe="raw", steps=7, batch=4, stride=20), tmp_path / "broken")


@pytest.mark.integration
@pytest.mark.parametrize("model", ["grounder", "yolo"])
def test_a_grounder_learns_and_loads(model, demos, base, tmp_path):
    losses = train(recipe(demos, model, steps=20, batch=2, stride=60), tmp_path)
    assert np.mean(losses[-5:]) < np.mean(losses[:5])
    detections = load_grounder(str(tmp_path)).find(base.reset(seed=0)[0]["image"])
    assert detections.masks["plate"].shape == (64, 64) and detections.fingertips.shape == (2, 2)
    with pytest.raises(UsageError, match=f"holds a {model} model"):
        load_policy(str(tmp_path))


def test_a_grounders_frames_show_objects_where_they_were_moved_to(demos, monkeypatch):
    monkeypatch.setattr(segmentation, "SCATTER_CHANCE", 1)
    samples = list(segmentation.render_samples(recipe(demos, "grounder", stride=40), None))
    # The pixels of an object that was drawn at its old place would all point away from it, as a half-hidden one's do.
    biases = [
        np.abs(offsets.mean(axis=0)).max()
        for sample in samples
        for label in np.unique(sample["labels"][sample["offsets"].any(axis=2)])
        for offsets in [sample["offsets"][sample["labels"] == label]]
    ]
    assert np.median(biases) < 5
    assert np.ptp([sample["camera"][-1] for sample in samples]) < 0.001


@pytest.mark.integration
def test_the_points_policy_learns_and_takes_any_grounder(demos, base, tmp_path):
    losses = train(recipe(demos, "points", steps=60, batch=16, stride=8), tmp_path)
    assert np.mean(losses[-10:]) < 0.7 * np.mean(losses[:10])
    for grounder in ("learned", "learned-0.1", "oracle"):
        (record,) = small_run(f"{tmp_path}?grounder={grounder}", PUT, episodes=1, image_size=256).records
        assert (record["outcome"], record["steps"], record["privileged"]) == ("failure", 6, grounder == "oracle")


@pytest.mark.integration
def test_a_training_goes_on_from_a_policy_and_learns_the_experts_corrections_of_it(demos, tmp_path):
    options = {"init": "absvla", "corrections": 1, "steps": 2, "batch": 16, "stride": 40, "learning_rate": 1e-5}
    train(recipe(demos, "points", **options), tmp_path)
    (path,) = (tmp_path / "corrections").rglob("*.npz")
    with np.load(path) as corrections:
        assert corrections["known"][:, 0].all() and corrections["known"][:, -1].any()
        perceived = corrections["image"][:, :64, :3].mean(axis=1)
        assert 0 < np.linalg.norm(perceived - corrections["positions"][:, 0], axis=1).max() < 0.12
    before = load_file(weights_file("absvla"))["actions.weight"]
    assert 0 < np.abs(load_file(weights_file(tmp_path))["actions.weight"] - before).max() < 1e-3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"corrections": 1}, "needs --init"),
        ({"init": "nothing"}, "no checkpoint"),
        ({"init": "raw"}, "holds a compact model"),
        ({"init": "absvla", "observe": "raw"}, "needs --observe abstract"),
        ({"init": "absvla?grounder=oracle"}, "takes no oracle"),
    ],
)
def test_an_unsuitable_policy_to_start_from_is_refused(demos, options, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        train(recipe(demos, "points", **options), tmp_path)


@pytest.mark.integration
def test_the_points_policy_on_raw_pixels_holds_its_encoder_unchanged(demos, tmp_path):
    losses = train(recipe(demos, "points", observe="raw", steps=30, batch=8, stride=20), tmp_path / "model")
    assert np.mean(losses[-5:]) < np.mean(losses[:5])
    weights = load_file(weights_file(tmp_path / "model"))
    np.testing.assert_equal(
        {key: weights[f"encoder.{key}"] for key in load_file(weights_file("learned"))},
        load_file(weights_file("learned")),
    )
    assert small_run(str(tmp_path / "model"), PUT, episodes=1, image_size=256).records[0]["outcome"] == "failure"
    with pytest.raises(UsageError, match="estimates no heights"):
        train(recipe(demos, "points", observe="raw", base="learned-0.1"), tmp_path / "other")


@pytest.mark.integration
def test_a_bad_checkpoint_is_named(trained, tmp_path):
    path = weights_file(tmp_path)
    path.write_bytes(weights_file(trained[0]).read_bytes()[:1000])
    with pytest.raises(UsageError, match="cannot load"):
        load_policy(str(tmp_path))
    for version, cause in ((2, "format 2"), (1, "Missing key")):
        config = f'{{"format_version": {version}, "model": "compact", "observe": "raw"}}'
        save_file({"mean": np.zeros(31, "f4")}, path, {"vlashift": config})
        with pytest.raises(UsageError, match=cause):
            load_policy(str(tmp_path))
    with pytest.raises(UsageError, match="policy option"):
        load_policy(f"{trained[0]}?colour=red")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["--model", "big"], "compact"), (["--steps", "0"], "steps"), (["--base", "x"], "--model vlm"), ([], "no .hdf5")],
)
def test_mistakes_are_named(arguments, cause, tmp_path, capsys):
    assert main(["train", "--data", "nowhere", *arguments, "--out", str(tmp_path)]) == 2
    assert cause in capsys.readouterr().err
