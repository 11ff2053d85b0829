import numpy as np
import pytest
import torch

import vlashift
from tests.support import PUT, PUT_ID, small_run, timeless
from vlashift import UsageError
from vlashift.agents.loading import load_policy
from vlashift.experiments.refinement import grpo, loop, residual

SMALL = {"steps": 1, "validation": 1, "episodes": 1, "max_steps": 8, "renderer": "fast", "unshifted": 0}
JOB = (PUT_ID, "none", 0)


def observation(policy):
    side = policy.image_size
    images = np.random.default_rng(0).integers(256, size=(2, side, side, 3), dtype=np.uint8)
    return {"image": images[0], "wrist_image": images[1], "state": np.zeros(8, np.float32), "instruction": "wait"}


def test_an_acts_log_probability_is_that_of_the_noise_that_it_drew(act):
    policy = load_policy(f"lerobot:{act}").source
    _, decision = policy.sample(observation(policy), np.random.default_rng(0))
    noise = torch.from_numpy(0.3 * np.random.default_rng(0).standard_normal(7))
    log_probability = policy.log_probabilities([decision])
    expected = torch.distributions.Normal(0, 0.3).log_prob(noise).sum()
    assert log_probability.requires_grad and log_probability.item() == pytest.approx(expected.item(), abs=1e-3)


def test_a_batch_gives_each_observation_its_own_chunk(act):
    policy = load_policy(f"lerobot:{act}?batch=true")
    first = observation(policy.source)
    second = first | {"state": np.ones(8, np.float32)}
    alone = [policy.act(first), policy.act(second)]
    np.testing.assert_allclose(policy.act_batch([first, second], [0, 1]), alone, atol=1e-4)
    assert np.abs(alone[0] - alone[1]).max() > 1e-3 and not load_policy(f"lerobot:{act}").act_batch


def test_grpo_moves_an_act_and_dsrl_does_not_fit_it(act, tmp_path, monkeypatch):
    monkeypatch.setattr(grpo.Grpo, "groups", 1)
    monkeypatch.setattr(loop, "choose_round", lambda history: len(history) - 1)
    monkeypatch.setattr(grpo, "group_advantages", lambda returns: np.linspace(-1, 1, len(returns)))
    result = vlashift.refine(f"lerobot:{act}", PUT, method="grpo", out=tmp_path, workers=2, **SMALL)
    assert result.history[-1]["kl"] > 0 and (result.refined.actions(JOB) != result.base.actions(JOB)).any()
    with pytest.raises(UsageError, match=r"use --method dagger or grpo or sac or ppo$"):
        vlashift.refine(f"lerobot:{act}", PUT, method="dsrl")


@pytest.mark.slow
def test_dsrl_steers_a_smolvla_from_the_noise_that_it_would_have_drawn(smolvla, tmp_path, monkeypatch):
    name = f"lerobot:{smolvla}"
    policy = load_policy(name).source
    own = policy.act(observation(policy))
    policy.reset(0)
    np.testing.assert_array_equal(policy.act_steered(observation(policy), np.zeros(7)), own)

    monkeypatch.setattr(residual, "FIRST_UPDATE", 2)
    monkeypatch.setattr(loop, "choose_round", lambda history: len(history) - 1)
    result = vlashift.refine(name, PUT, method="dsrl", out=tmp_path, **SMALL | {"max_steps": 16})
    assert (result.refined.actions(JOB) != result.base.actions(JOB)).any()
    off = small_run(f"{tmp_path}?adapter=off", PUT, episodes=1, max_steps=16, image_size=None, seed=0)
    assert timeless(off) == timeless(result.base)
