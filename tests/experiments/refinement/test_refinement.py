import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import vlashift
from tests import policies
from tests.experiments.refinement import mine
from tests.support import LIFT, PUT, PUT_ID, ROOT, command, moving, served, small_run, timeless, wait_until
from vlashift import registry
from vlashift.agents.experience import Experience
from vlashift.agents.learned import regressor
from vlashift.agents.loading import load_policy
from vlashift.agents.refined import attach_adapter
from vlashift.core.errors import UsageError, VlashiftError
from vlashift.core.storage.checkpoints import weights_file
from vlashift.experiments.refinement import grpo, loop, residual
from vlashift.experiments.rollout.runner import Runner
from vlashift.experiments.rollout.settings import Job, Settings, TrainingSettings
from vlashift.experiments.rollout.training_jobs import PATIENCE, Mode, TrainingJob
from vlashift.rewards import milestones

STILL = f"{policies.__file__}:Still"
GAUSSIAN = f"{mine.__file__}:Gaussian"
FLOW = f"{mine.__file__}:Flow"
CONFIG = {
    "model": "residual",
    "method": "sac",
    "refines": "idle",
    "preset": None,
    "control": "hand",
    "refuses": False,
    "image_size": 256,
    "actions_per_query": None,
}


def small_refinement(policy=STILL, tasks=LIFT, shifts=None, **options):
    defaults = {"method": "ppo", "steps": 300, "validation": 1, "episodes": 2, "max_steps": 36, "renderer": "fast"}
    # Most of these trainings are too short to beat their base, and would return it.
    defaults["unshifted"] = 0
    return vlashift.refine(policy, tasks, shifts, **(defaults | options))


def mean_score(run, condition="none"):
    return np.mean([record["score"] for record in run.records if record["condition"] == condition])


@pytest.mark.integration
@pytest.mark.parametrize(
    ("policy", "method"),
    [(STILL, "sac"), (STILL, "ppo"), ("raw", "grpo"), (GAUSSIAN, "grpo"), (FLOW, "dsrl")],
    ids=lambda name: name.rpartition(":")[2],
)
def test_each_method_learns_to_move_the_hand_aside(policy, method, monkeypatch):
    monkeypatch.setattr(milestones, "ladder", moving(1, 0.02, 0.03, 0.04))
    monkeypatch.setattr(residual, "FIRST_UPDATE", 20)
    result = small_refinement(policy, method=method, steps=1500, episodes=4, max_steps=12 if policy == "raw" else 24)
    assert mean_score(result.base) < 0.1 and mean_score(result.refined) > 0.29
    off = vlashift.evaluate(
        f"{result.folder}?adapter=off", LIFT, episodes=4, max_steps=result.base.settings.max_steps, renderer="fast"
    )
    assert timeless(off) == timeless(result.base)


@pytest.mark.integration
def test_a_residual_learns_to_refuse_false_premises_and_no_true_one(monkeypatch):
    monkeypatch.setattr(residual, "FIRST_UPDATE", 40)
    shifts = ["none", "false-premise:out-of-domain"]
    result = small_refinement(shifts=shifts, method="sac", steps=1200, validation=4, episodes=8, max_steps=13)
    assert [record["verdict"] for record in result.refined.records] == ["accept"] * 8 + ["refuse"] * 8


@pytest.mark.integration
def test_a_killed_refinement_ends_as_an_unbroken_one_and_loads_like_any_policy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(policies.__file__, "mine.py")
    line = "refine --policy mine.py:Still --tasks robosuite/Lift --shifts layout --steps 4500 --validation 1"
    line += " --episodes 2 --max-steps 72 --renderer fast --workers 2 --unshifted 0 --out killed"
    with subprocess.Popen(command(*line.split())) as process:
        history = tmp_path / "killed/history.jsonl"
        wait_until(lambda: process.poll() is not None or (history.exists() and '"kl"' in history.read_text()))
        process.kill()
    assert process.returncode == -signal.SIGKILL and not (tmp_path / "killed/refined").exists()
    options = {"method": "sac", "steps": 4500, "max_steps": 72}
    resumed = small_refinement("mine.py:Still", shifts="layout", out="killed", **options)
    whole = small_refinement("mine.py:Still", shifts="layout", out="whole", **options)
    assert [row.get("kl") for row in resumed.history] == [row.get("kl") for row in whole.history]
    assert timeless(resumed.refined) == timeless(whole.refined) != timeless(whole.base)
    assert "B - A" in str(whole) and whole.refined.settings.shifts == ["layout", "none"]
    logged = EventAccumulator("whole/tensorboard").Reload().Tags()["scalars"]
    assert {"training/reached_0.3", "training/success", "kl", "steps_a_second"} <= set(logged)

    monkeypatch.chdir(ROOT)
    folder = tmp_path / "whole"
    run_options = {"shifts": ["layout", "none"], "max_steps": 72}
    with served(str(folder)) as address:
        assert timeless(small_run(f"openpi://{address}", **run_options)) == timeless(whole.refined)
    assert timeless(small_run(f"{folder}?adapter=off", **run_options)) == timeless(whole.base)
    (tmp_path / "mine.py").unlink()
    with pytest.raises(UsageError, match=r"does not exist.*\?base=POLICY"):
        load_policy(str(folder))
    assert timeless(small_run(f"{folder}?base={STILL}", **run_options)) == timeless(whole.refined)


@pytest.mark.integration
def test_a_remote_base_keeps_its_preset():
    with served(policies.Still) as address:
        result = small_refinement(f"openpi://{address}", preset="oft")
        off = small_run(f"{result.folder}?adapter=off", max_steps=36)
    assert result.history[1]["kl"] > 0 and timeless(off) == timeless(result.base)
    assert off.settings.preset == "oft"


@pytest.mark.integration
def test_a_plain_function_is_refined_in_workers():
    result = small_refinement(lambda obs: np.zeros((6, 7)), workers=2, steps=1, max_steps=24)
    assert len(result.refined.records) == 2 and timeless(result.refined) != timeless(result.base)


@pytest.mark.integration
@pytest.mark.parametrize(("method", "metric"), [("ppo", "kl"), ("grpo", "kl"), ("dagger", "loss")])
def test_one_copy_of_a_model_answers_all_workers_in_batches_and_learns_the_same(method, metric, monkeypatch):
    monkeypatch.setattr(milestones, "ladder", moving(1, 0.02, 0.03, 0.04))
    sizes = []

    class Batched(mine.Gaussian):
        def act_batch(self, observations):
            sizes.append(len(observations))
            return [self.act(obs) for obs in observations]

    options = {"method": method, "steps": 1, "validation": 3, "max_steps": 24}
    alone = small_refinement(mine.Gaussian(), **options)
    shared = small_refinement(Batched(), workers=3, **options)
    assert shared.history[1][metric] == alone.history[1][metric] > 0 and max(sizes) == 3
    assert timeless(shared.refined) == timeless(alone.refined)


@pytest.mark.integration
def test_a_base_that_raises_stops_the_run():
    with pytest.raises(VlashiftError, match=r"most episodes .* ZeroDivisionError"):
        small_refinement(lambda obs: 1 / 0)


@pytest.mark.integration
def test_the_base_stays_as_it_is(tmp_path):
    base = tmp_path / "base"
    base.mkdir()
    shutil.copy(weights_file("raw"), base)
    before = weights_file(base).read_bytes()
    with pytest.raises(UsageError, match="holds a checkpoint already"):
        small_refinement(str(base), out=base)
    result = small_refinement(str(base), method="grpo", steps=1, max_steps=2, out=tmp_path / "refined")
    assert weights_file(base).read_bytes() == before and weights_file(result.folder).stat().st_size < len(before) / 10
    with pytest.raises(UsageError, match="method: 'grpo' against 'ppo'"):
        small_refinement(str(base), max_steps=2, out=result.folder)
    shutil.copy(weights_file("absvla"), base)
    with pytest.raises(UsageError, match="has changed"):
        load_policy(str(result.folder))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "dqn"}, "sac, ppo, grpo"),
        ({"method": "grpo"}, "GRPO needs"),
        ({"method": "dsrl"}, "DSRL needs .* use --method sac or ppo, or dagger with --grounder learned$"),
        ({"method": "grpo", "grounder": "learned"}, "--grounder is for"),
        ({"grounder": "oracle"}, "takes no oracle"),
        ({"grounder": "learnt"}, "unknown grounder"),
        ({"reward": "dense"}, "milestone, sparse"),
        ({"steps": 0}, "steps must be"),
        ({"offset_scale": 0}, "above 0 and at most 1"),
        ({"offset_scale": 0.3, "method": "dagger"}, "--offset-scale is for"),
    ],
)
def test_a_mistake_leaves_nothing(tmp_path, options, cause):
    with pytest.raises(UsageError, match=cause):
        small_refinement(out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_training_shares_no_seed_start_state_or_wording_with_evaluation(base):
    seen = []
    for kind in (Settings, TrainingSettings):
        settings = kind("idle", [PUT_ID], ["paraphrase"], 50)
        env = registry.apply_shifts(base, "paraphrase", settings.split)
        jobs = [Job(PUT_ID, "", number) for number in range(50)]
        drawn = {settings.episode_seed(job) for job in jobs}
        seen.append(drawn)
        for job in jobs:
            obs, info = settings.reset(env, job)
            assert not info["invalid"]
            drawn |= {obs["instruction"], tuple(base.scene.position("akita_black_bowl_1").round(5))}
    assert len(seen[1]) > 100 and not seen[0] & seen[1]


@pytest.mark.parametrize(("mode", "is_cut"), [(Mode.EXPLORE, True), (Mode.SCOUT, True), (Mode.VALIDATE, False)])
def test_an_episode_that_stalls_is_cut_unless_it_validates(mode, is_cut):
    policy = attach_adapter(load_policy(STILL), CONFIG)
    runner = Runner(TrainingSettings("idle", [PUT_ID], ["none"], 1, cameras=[]), None, policy)
    record, actions, experience = runner.call(TrainingJob(Job(PUT_ID, "none", 0), policy.source.weights(), mode))
    assert experience.is_truncated and record["steps"] >= PATIENCE and (record["steps"] < 300) == is_cut
    assert actions[:, 0].any() == (mode is Mode.EXPLORE)


@pytest.mark.integration
def test_a_group_goes_on_from_just_before_its_scouts_last_milestone(monkeypatch):
    played = []
    call = Runner.call

    def note(runner, job):
        played.append((job, call(runner, job)))
        return played[-1][1]

    monkeypatch.setattr(Runner, "call", note)
    monkeypatch.setattr(grpo.Grpo, "groups", 1)
    monkeypatch.setattr(regressor, "EXPLORATION_STD", regressor.EXPLORATION_STD * 1e-6)
    small_refinement("raw", PUT, "light", method="grpo", steps=1, episodes=1, max_steps=36)
    scout, *group = [result for job, result in played if getattr(job, "mode", None) in (Mode.SCOUT, Mode.EXPLORE)]
    start = scout.experience.last_progress.info
    assert start["steps"] > 0 and start["milestone"] < scout.record["score"] and len(group) == 8
    for episode in group:
        np.testing.assert_allclose(episode.actions, scout.actions[start["steps"] :], atol=1e-3)


def test_validation_takes_at_most_a_quarter_of_the_steps(monkeypatch):
    monkeypatch.setattr(loop, "VALIDATE_EVERY", 1)
    result = small_refinement(method="sac", steps=40, validation=3, episodes=1, max_steps=2)
    assert [row["steps"] for row in result.history if "validation/return" in row] == [0, 24, 40]


@pytest.mark.integration
def test_a_training_that_was_stored_without_an_anchor_goes_on(tmp_path):
    small_refinement(steps=1, out=tmp_path)
    stored = torch.load(tmp_path / "paused.pt")
    torch.save(stored | {"states": stored["states"][:-1]}, tmp_path / "paused.pt")
    assert len(small_refinement(steps=500, out=tmp_path).history) == 3


@pytest.mark.parametrize("kind", [residual.Sac, residual.Ppo])
def test_offsets_stay_small_where_the_base_needs_no_help(kind, monkeypatch):
    monkeypatch.setattr(residual, "FIRST_UPDATE", 5)
    sizes = []
    for needs_no_help in (False, True):
        torch.manual_seed(0)
        np.random.seed(0)
        policy = attach_adapter(load_policy(STILL), CONFIG).source
        learner = kind(policy)
        episode = make_experience([0] * 10, False)
        episode.rewards = (8 * episode.column("drawn")[:, 0]).tolist()
        episode.needs_no_help = needs_no_help
        for _ in range(3):
            learner.update([[episode]])
        sizes.append(policy.adapter(episode.column("features")).square().mean().item())
    assert sizes[1] < 0.7 * sizes[0]


@pytest.mark.parametrize(("policy", "method"), [(STILL, "sac"), (FLOW, "dsrl")], ids=["sac", "dsrl"])
def test_the_offset_scale_shrinks_a_residuals_change(policy, method):
    obs = {"state": np.zeros(8), "instruction": "lift the cube"}
    answers = []
    for scale, output in [(1, 0), (1, 0.02), (0.25, 0.02)]:
        refined = attach_adapter(load_policy(policy), CONFIG | {"method": method, "offset_scale": scale})
        torch.nn.init.constant_(refined.source.adapter.last.bias, output)
        refined.reset(0)
        answers.append(np.array(refined.act(obs))[..., :3])
    base, whole, shrunk = answers
    assert np.abs(whole - base).max() > 0.001
    np.testing.assert_allclose(shrunk - base, 0.25 * (whole - base), rtol=0.01)


@pytest.mark.integration
def test_a_resume_keeps_its_offset_scale(tmp_path):
    small_refinement(steps=1, episodes=1, max_steps=3, offset_scale=0.3, out=tmp_path)
    with pytest.raises(UsageError, match=r"offset_scale: 0\.3 against None"):
        small_refinement(steps=1, episodes=1, max_steps=3, out=tmp_path)


def make_experience(rewards, is_truncated):
    experience = Experience()
    rng = np.random.default_rng(len(rewards))
    for reward in rewards:
        experience.record_decision(features=rng.random(94, np.float32), drawn=rng.random(7, np.float32) / 4)
        experience.add_reward(reward)
    experience.is_truncated = is_truncated
    return experience


def test_truncation_is_bootstrapped_and_no_step_joins_two_episodes():
    episodes = [[make_experience([0.3, 0, 0], True)], [make_experience([0.3, 0.7], False)]]
    sac = residual.Sac(attach_adapter(load_policy(STILL), CONFIG).source)
    ppo = residual.Ppo(attach_adapter(load_policy(STILL), CONFIG).source)
    sac.update(episodes)
    stored = sac._sb3.replay_buffer
    drawn = stored._get_samples(np.arange(stored.size()))
    assert drawn.dones.flatten().tolist() == [0, 0, 1, 1]
    assert drawn.rewards.flatten().tolist() == pytest.approx([0.3, 0, 0.3 + 0.7 * residual.DISCOUNT, 0.7])
    assert (drawn.next_observations[:2].numpy() == sac._trajectories(episodes)[0].observations[-1]).all()

    ppo._network.value_net.weight.data[:] = 0
    ppo._network.value_net.bias.data[:] = 10
    ppo.update(episodes)
    returns = ppo._sb3.rollout_buffer.returns.flatten()
    assert len(returns) == 4 and returns[[1, 3]] == pytest.approx([10 * residual.DISCOUNT, 0.7])


def test_an_offset_never_depends_on_the_return_that_its_critic_sees(monkeypatch):
    monkeypatch.setattr(residual, "FIRST_UPDATE", 5)
    for kind in (residual.Sac, residual.Ppo):
        policy = attach_adapter(load_policy(STILL), CONFIG).source
        learner = kind(policy)
        learner.update([[make_experience([0.3, 0.2] * 5, False)]])
        played = make_experience([0.3, 0.2, 0.2], False)
        (trajectory,) = learner._trajectories([[played]])
        published = policy.adapter(played.column("features")).detach().numpy()
        trained = learner._sb3.predict(trajectory.observations, deterministic=True)[0]
        assert published.any()
        np.testing.assert_allclose(np.tanh(published) if kind is residual.Sac else published, trained, atol=1e-5)


@pytest.mark.integration
def test_the_plain_sb3_example_runs(tmp_path):
    example = ROOT / "examples/plain_sb3.py"
    assert len(example.read_text().splitlines()) < 20
    assert "sb3:lift.zip" in subprocess.check_output([sys.executable, example, "1"], cwd=tmp_path, text=True)
