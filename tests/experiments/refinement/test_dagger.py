import json
import shutil

import gymnasium as gym
import numpy as np
import pytest
import torch

import vlashift
from tests import policies
from tests.experiments.refinement import mine
from tests.support import LIFT, PUT, PUT_ID, made_up_run, served, small_run, timeless
from vlashift import UsageError
from vlashift.agents.experience import Correction, Experience
from vlashift.agents.loading import load_policy
from vlashift.agents.refined import attach_adapter
from vlashift.agents.refined.examples import pack_example, unpack_example
from vlashift.cli import main
from vlashift.experiments.datasets import files
from vlashift.experiments.refinement import dagger
from vlashift.experiments.refinement.targets import find_targets
from vlashift.experiments.rollout.corrections import TakeTurns
from vlashift.wrappers import appearance

MINE = f"{mine.__file__}:Mine"
LORA = {"model": "lora", "control": "hand", "preset": None, "image_size": 256, "actions_per_query": None}


def small_dagger(policy=MINE, tasks=LIFT, shifts="light", **options):
    defaults = {"steps": 900, "validation": 2, "episodes": 3, "max_steps": 60, "renderer": "fast"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dagger.Dagger, "groups", 4)
        return vlashift.refine(policy, tasks, shifts, method="dagger", **defaults | options)


def mean_score(run):
    return np.mean([record["score"] for record in run.records])


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    return small_dagger(out=tmp_path_factory.mktemp("dagger"))


@pytest.mark.integration
def test_a_users_own_torch_policy_learns_to_reach_the_cube(taught):
    assert mean_score(taught.base) == 0 and mean_score(taught.refined) >= 0.2
    assert "privileged expert" in str(taught) and not taught.refined.settings.privileged and not taught.is_base
    off = small_run(f"{taught.folder}?adapter=off", LIFT, ["light", "none"], 3, max_steps=60)
    assert timeless(off) == timeless(taught.base)


@pytest.mark.integration
def test_the_command_line_evaluates_an_adapter_inside_a_users_policy(taught, tmp_path):
    line = f"eval --policy {taught.folder} --tasks {LIFT} --shifts none --episodes 1 --max-steps 60 --renderer fast"
    assert main([*line.split(), "--out", str(tmp_path)]) == 0
    assert json.loads((tmp_path / "episodes.jsonl").read_text())["score"] > 0


@pytest.mark.integration
def test_a_training_that_is_taken_further_ends_as_an_unbroken_one(taught, tmp_path):
    small_dagger(steps=1, out=tmp_path)
    resumed = small_dagger(out=tmp_path)
    assert [row.get("loss") for row in resumed.history] == [row.get("loss") for row in taught.history]
    assert timeless(resumed.refined) == timeless(taught.refined)


@pytest.mark.integration
def test_the_corrections_are_demonstrations_and_a_quarter_of_the_episodes_are_unshifted(taught, tmp_path):
    source = taught.folder / "corrections"
    assert main(["record", "--from", str(source), "--image-size", "32", "--out", str(tmp_path)]) == 0
    corrections = files.read_all(files.find_files([tmp_path]))
    assert sum((len(each.actions) + 1) // 2 for each in corrections) == taught.history[-1]["examples"]
    conditions = list({each.seed: str(each.condition) for each in corrections}.values())
    assert conditions.count("light") == 3 * conditions.count("none")


@pytest.mark.integration
def test_a_residual_learns_the_corrections_of_a_served_policy_that_has_a_preset():
    with served(policies.Still) as address:
        result = small_dagger(f"openpi://{address}", grounder="none", preset="oft", steps=1200)
        off = small_run(f"{result.folder}?adapter=off", LIFT, ["light", "none"], 3, max_steps=60)
    assert mean_score(result.base) == 0 and mean_score(result.refined) >= 0.2
    assert timeless(off) == timeless(result.base)
    # Under this preset the base's 0 closes the gripper, and the expert comes with it open.
    job = (LIFT, "none", 0)
    assert result.base.actions(job)[0, -1] == 1 and result.refined.actions(job)[0, -1] == -1


@pytest.mark.parametrize("length", [1, 10, 25])
def test_a_corrected_residual_starts_as_its_base_and_then_runs_at_most_its_own_chunk(length):
    chunk = np.linspace(-2, 2, 7 * length).reshape(length, 7)
    config = LORA | {"model": "residual", "method": "dagger", "refines": "idle", "refuses": False}
    policy = attach_adapter(load_policy(lambda obs: chunk), config).source
    obs = {"state": np.zeros(8), "instruction": "wait"}
    np.testing.assert_allclose(policy.act(obs), chunk, rtol=1e-6)
    policy.adapter.last.weight.data[:] = 1e-12
    np.testing.assert_allclose(policy.act(obs), chunk[:10].clip(-1, 1), atol=1e-6)


@pytest.mark.parametrize(("needs_no_help", "expected"), [(False, -0.5), (True, 0.5)])
def test_a_residual_learns_the_bases_own_actions_where_it_needs_no_help(needs_no_help, expected, tmp_path, monkeypatch):
    config = LORA | {"model": "residual", "method": "dagger", "refines": "idle", "refuses": False}
    policy = attach_adapter(load_policy(lambda obs: np.full((4, 7), 0.5)), config).source
    obs = {"state": np.zeros(8), "instruction": "wait"}
    episode = Experience(job=(LIFT, "none", 0))
    episode.needs_no_help = needs_no_help
    examples = dict.fromkeys(range(600), pack_example(policy.make_example(obs, None)))
    episode.corrections = [Correction(0, {}, actions=[np.full(7, -0.5)] * 600, examples=examples)]
    monkeypatch.setattr(dagger, "write_episodes", lambda *_: None)
    dagger.Dagger(policy, made_up_run(tmp_path, {"none": [True]}).settings, tmp_path).update([[episode]])
    np.testing.assert_allclose(policy.act(obs), expected, atol=0.1)


def test_a_narrow_convolution_gives_what_peft_gives():
    policy = mine.Mine()
    policy.model = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3, stride=2, padding=1))
    adapted = attach_adapter(load_policy(policy), LORA | {"method": "dagger"}).source
    for weight in adapted.adapter.parameters():
        weight.data.normal_(std=0.1)
    (layer,) = adapted.model
    images = torch.rand(2, 3, 9, 9)
    torch.testing.assert_close(layer(images), type(layer).forward(layer, images))


@pytest.mark.integration
def test_the_base_is_returned_if_nothing_beats_it():
    result = small_dagger(steps=1, validation=1, episodes=1, max_steps=2)
    assert result.is_base and "the base itself" in str(result) and timeless(result.refined) == timeless(result.base)


@pytest.mark.integration
@pytest.mark.parametrize("policy", ["raw", "absvla"])
def test_our_own_policies_are_corrected_and_rl_goes_on_from_there(policy, tmp_path):
    options = {"steps": 1, "validation": 1, "episodes": 1, "max_steps": 8, "unshifted": 0}
    first = small_dagger(policy, PUT, "none", out=tmp_path / "first", **options)
    assert timeless(first.refined) != timeless(first.base)
    config = LORA | {"method": "grpo"}
    stacked = small_run(
        attach_adapter(load_policy(str(first.folder)), config), PUT, episodes=1, max_steps=6, image_size=None
    )
    job = (PUT_ID, "none", 0)
    np.testing.assert_allclose(stacked.actions(job), first.refined.actions(job)[:6], atol=1e-4)


def test_an_adapter_reaches_into_a_fused_transformer():
    policy = mine.Mine()
    policy.model = torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()
    adapted = attach_adapter(load_policy(policy), LORA | {"method": "dagger"}).source
    for weight in adapted.adapter.parameters():
        weight.data.normal_()
    inputs = torch.rand(1, 3, 8)
    with torch.no_grad():
        assert not torch.allclose(adapted.model(inputs), policy.model(inputs), atol=0.01)


def test_an_adapter_on_half_precision_keeps_full_precision():
    policy = mine.Mine()
    policy.model.bfloat16()
    adapted = attach_adapter(load_policy(policy), LORA | {"method": "dagger"}).source
    assert {weight.dtype for weight in adapted.weights().values()} == {np.dtype("float32")}
    assert adapted.model(torch.ones(1, 3).bfloat16()).dtype == torch.bfloat16


def test_an_example_comes_back_as_it_was_but_for_a_little_noise_in_its_images(base):
    obs, _ = base.reset(seed=0)
    unpacked = unpack_example(pack_example(obs))
    assert unpacked.keys() == obs.keys() and unpacked["instruction"] == obs["instruction"]
    assert (unpacked["state"] == obs["state"]).all() and np.abs(unpacked["image"] - obs["image"].astype(int)).mean() < 3


def test_an_unsuitable_method_names_those_that_fit(tmp_path):
    with (
        served(policies.Still) as address,
        pytest.raises(UsageError, match=r"no server .* ppo, or dagger with --grounder"),
    ):
        small_dagger(f"openpi://{address}")
    with pytest.raises(UsageError, match=r"use --method dagger or sac or ppo$"):
        vlashift.refine(MINE, LIFT, method="grpo")
    with pytest.raises(UsageError, match="false premise"):
        small_dagger(shifts="false-premise")


def test_a_run_names_what_to_mend(tmp_path):
    outcomes = {"none": 10, "light": 10, "camera": 2, "color": 0, "noise": 5, "layout": 8, "blind": 0}
    run = made_up_run(tmp_path / "a", {name: [i < count for i in range(10)] for name, count in outcomes.items()})
    targets = find_targets(str(run.folder), needs_conditions=True)
    assert (targets.tasks, targets.conditions) == ([PUT_ID], ["color", "camera", "noise"])
    with pytest.raises(UsageError, match="name --shifts"):
        vlashift.refine(made_up_run(tmp_path / "b", {"none": [True], "light": [True]}))


@pytest.mark.integration
def test_the_command_mends_a_runs_policy_with_its_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(policies.__file__, "mine.py")
    run = made_up_run(tmp_path / "run", {"none": [True], "light": [False]}, "mine.py:Still")
    line = f"refine --from {run.folder} --steps 1 --validation 1 --episodes 1 --max-steps 2 --out out"
    assert main(line.split()) == 0
    recipe = json.loads((tmp_path / "out/recipe.json").read_text())
    assert (recipe["tasks"], recipe["shifts"], recipe["renderer"]) == ([PUT_ID], ["light"], "fast")


@pytest.mark.integration
@pytest.mark.parametrize("shift", ["color", "light", "camera", "background", "noise:fog"])
def test_redrawn_shifts_change_the_examples_and_nothing_else(shift):
    env = gym.make("vlashift/Robosuite-v0", shifts=[shift], renderer="fast", cameras=["front"], image_size=32)
    chunked = gym.wrappers.TransformAction(env, lambda chunk: chunk[0], None)
    turns = []
    first_frames = []
    for redraws in (True, False):
        experience = Experience()
        taking_turns = TakeTurns(chunked, experience, lambda obs, scene: {"image": obs["image"]}, (1, 2), redraws)
        first_frames.append(taking_turns.reset(seed=0)[0]["image"])
        taking_turns.step(np.zeros((1, 7)))
        turns += experience.corrections
    redrawn, plain = turns
    np.testing.assert_array_equal(redrawn.states, plain.states)
    np.testing.assert_array_equal(*first_frames)
    assert [step for step in plain.examples if redrawn.examples[step] == plain.examples[step]] == [0]


@pytest.mark.integration
@pytest.mark.parametrize("shift", ["color", "light", "camera", "background:texture@0.2"])
def test_redrawn_shifts_do_not_compound(shift, monkeypatch):
    monkeypatch.setattr(appearance, "PATTERN_REDRAW_CHANCE", 1)
    env = gym.make("vlashift/Robosuite-v0", shifts=[shift], renderer="fast", cameras=["front"], image_size=32)
    monkeypatch.setattr(appearance.AppearanceShift, "generator", lambda self, *key: np.random.default_rng(key))
    frames = []
    for count in (0, 3):
        env.reset(seed=0)
        for _ in range(count):
            env.get_wrapper_attr("redraw")()
        frames.append(env.step(np.zeros(7))[0]["image"])
    np.testing.assert_array_equal(*frames)
