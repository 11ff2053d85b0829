"""What the design promises of every shift."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import LANGUAGE, PHYSICAL, REBUILDING, VISUAL, Foreign, played, shifted
from vlashift import UsageError, registry, wrappers

SEEDS = st.integers(0, 2**31)
LIGHT = VISUAL + LANGUAGE + PHYSICAL
GRADED = ["background:warm", "background:texture", "light", "camera", "noise", "robot-pose", "layout"]
few = settings(max_examples=3)


def test_these_tests_cover_every_shift():
    assert {registry.parse_shifts(it)[0].name for it in LIGHT + REBUILDING} == set(registry.shift_classes())


@pytest.mark.parametrize("condition", VISUAL)
@few
@given(seed=SEEDS)
def test_a_visual_shift_changes_pixels_alone(base, condition, seed):
    *plain, _, plain_qpos = played(base, "none", seed)
    *changed, _, qpos = played(base, condition, seed)
    np.testing.assert_array_equal(qpos, plain_qpos)
    for obs, original in zip(changed, plain, strict=True):
        assert obs["instruction"] == original["instruction"]
        assert (obs["image"] != original["image"]).any()


@pytest.mark.parametrize("condition", LANGUAGE)
@few
@given(seed=SEEDS)
def test_a_language_shift_changes_words_alone(base, condition, seed):
    *plain, _, plain_qpos = played(base, "none", seed)
    *changed, _, qpos = played(base, condition, seed)
    np.testing.assert_array_equal(qpos, plain_qpos)
    for obs, original in zip(changed, plain, strict=True):
        assert obs.pop("instruction") != original.pop("instruction")
        np.testing.assert_equal(obs, original)


@pytest.mark.parametrize("condition", LIGHT)
@few
@given(seed=SEEDS, other=st.sampled_from(LIGHT))
def test_nothing_compounds_across_resets(base, condition, seed, other):
    baseline, env = played(base, "none", seed), shifted(base, condition)
    first = env.reset(seed=seed)
    env.reset()
    played(base, other, seed + 1)
    np.testing.assert_equal(env.reset(seed=seed), first)
    np.testing.assert_equal(played(base, "none", seed), baseline)


@settings(max_examples=40)
@given(SEEDS, st.sampled_from(LIGHT), st.sampled_from(["background:cool", "light", "camera", "noise", "robot-pose"]))
def test_adding_a_shift_changes_no_other_draw(base, seed, condition, added):
    if condition.split(":")[0] != added.split(":")[0]:
        alone = shifted(base, condition).reset(seed=seed)[1]
        together = shifted(base, f"{added}+{condition}").reset(seed=seed)[1]
        assert together["init_state"] == alone["init_state"]
        assert together["shifts"].items() >= alone["shifts"].items()


def test_unseeded_resets_stay_paired_too(base):
    def states(condition):
        env = shifted(base, condition)
        return [env.reset(seed=seed)[1]["init_state"] for seed in (7, None, None, None)]

    assert states("light+paraphrase") == states("none")


@pytest.mark.parametrize("name", GRADED)
def test_severity_0_is_the_baseline_and_more_is_further(base, name):
    def distance(severity):
        frames = [[played(base, it, seed)[0]["image"] for seed in range(3)] for it in ("none", f"{name}@{severity}")]
        return np.abs(np.diff(np.array(frames, int), axis=0)).mean()

    assert 0 == distance(0) < distance(0.15) < distance(1)


@pytest.mark.filterwarnings("ignore:.*different from the unwrapped")
@pytest.mark.parametrize("condition", ["none", *LIGHT, *REBUILDING])
def test_check_env_passes(condition):
    condition = condition.replace("relation", "attribute")
    check_env(
        gym.make("vlashift/Robosuite-v0", shifts=[condition], renderer="fast", image_size=32), skip_render_check=True
    )


@pytest.mark.filterwarnings("ignore:.*different from the unwrapped")
def test_check_env_passes_on_libero_with_many_shifts_at_once():
    shifts = ["background:warm", "color:1", "paraphrase", "false-premise:out-of-domain", "region-goal", "layout"]
    check_env(gym.make("vlashift/Libero-v0", shifts=shifts, renderer="fast", image_size=32))


def test_a_spec_round_trips_through_json():
    env = gym.make("vlashift/Robosuite-v0", shifts=["light@0.3"], renderer="fast", image_size=32)
    env = wrappers.AddNoise(wrappers.Paraphrase(wrappers.Recolor(env, "2"), "indirect"), "fog", 0.2, ["image"])
    again = gym.make(EnvSpec.from_json(env.spec.to_json()))
    np.testing.assert_equal(again.reset(seed=1), env.reset(seed=1))


@pytest.mark.parametrize("shift", [wrappers.TintBackground, wrappers.AddNoise, wrappers.BlankImages])
def test_pixel_shifts_wrap_any_environment(shift):
    obs, plain = shift(Foreign(), image_key="pixels").reset(seed=0)[0], Foreign().reset(seed=0)[0]
    assert obs in Foreign.observation_space and obs["mission"] == plain["mission"]
    assert (obs["pixels"] != plain["pixels"]).mean() > 0.5


@pytest.mark.parametrize("shift", [wrappers.Paraphrase, wrappers.FalsifyPremise, wrappers.ReplaceInstruction])
def test_language_shifts_wrap_any_environment(shift):
    by_key = shift(Foreign(), instruction_key="mission")
    given = shift(gym.make("CartPole-v1"), instruction="put the mug on the tray")
    text = by_key.reset(seed=0)[0]["mission"]
    assert text == given.reset(seed=0)[0]["instruction"] != "put the mug on the tray"
    assert by_key.step(0)[0]["mission"] == text and given.step(0)[0] in given.observation_space


@pytest.mark.parametrize(
    ("shift", "cause"),
    [(wrappers.Relight, "needs a Scene"), (wrappers.AddNoise, "uint8 RGB"), (wrappers.Paraphrase, "instruction_key")],
)
def test_a_shift_that_cannot_work_says_so_at_construction(shift, cause):
    with pytest.raises(UsageError, match=cause):
        shift(gym.make("CartPole-v1"))
