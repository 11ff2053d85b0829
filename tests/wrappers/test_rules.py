"""What the design promises of every shift. The shifts come from the registry, so a new one needs no edit here."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import Foreign, played, shifted
from vlashift import UsageError, registry, wrappers

SHIFT_TYPES = registry.shift_types()
OTHER_VARIANTS = ["background:cool", "color:1", "instruction:swapped", "false-premise:relation"]
"""These are tested besides each shift's default, although their traits do not set them apart."""


def spec_of(condition):
    (spec,) = registry.parse_condition(condition)
    return spec


def wrapper_of(condition):
    return SHIFT_TYPES[spec_of(condition).name].wrapper


def conditions_to_test():
    """Each shift's default, its variants that differ from the default in physics, and `OTHER_VARIANTS`."""
    conditions = []
    for name, shift in SHIFT_TYPES.items():
        conditions.append(name)
        for variant in shift.variants:
            if spec_of(f"{name}:{variant}").traits.changes_physics != spec_of(name).traits.changes_physics:
                conditions.append(f"{name}:{variant}")
    return conditions + OTHER_VARIANTS


def rebuilds_the_model(condition):
    wrapper = wrapper_of(condition)
    return issubclass(wrapper, wrappers.SceneShift) and wrapper.build is not wrappers.SceneShift.build


def is_graded(condition):
    spec = spec_of(condition)
    return spec.default_severity is not None and spec.traits.has_severity_curve


def shifts_derived_from(base_class):
    return [shift.wrapper for shift in SHIFT_TYPES.values() if issubclass(shift.wrapper, base_class)]


ALL = conditions_to_test()
# Building a model takes seconds, so the tests that reset many times leave out the shifts that need another.
SAME_MODEL = [condition for condition in ALL if not rebuilds_the_model(condition)]
SAME_PHYSICS = [condition for condition in SAME_MODEL if not spec_of(condition).traits.changes_physics]
LANGUAGE = [condition for condition in SAME_PHYSICS if issubclass(wrapper_of(condition), wrappers.LanguageShift)]
VISUAL = [condition for condition in SAME_PHYSICS if condition not in LANGUAGE]
GRADED = [condition for condition in SAME_MODEL if is_graded(condition)]
# Where the objects stand decides what some other shifts draw.
INDEPENDENT = [condition for condition in GRADED if not spec_of(condition).traits.spreads_objects]

SEEDS = st.integers(0, 2**31)
few = settings(max_examples=3)


def test_these_tests_cover_every_shift():
    assert {spec_of(condition).name for condition in ALL} == set(SHIFT_TYPES)
    # pytest would skip a test whose list is empty.
    assert LANGUAGE and VISUAL and GRADED and INDEPENDENT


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


@pytest.mark.parametrize("condition", SAME_MODEL)
@few
@given(seed=SEEDS, other=st.sampled_from(SAME_MODEL))
def test_nothing_compounds_across_resets(base, condition, seed, other):
    baseline = played(base, "none", seed)
    env = shifted(base, condition)
    first = env.reset(seed=seed)
    env.reset()
    played(base, other, seed + 1)
    np.testing.assert_equal(env.reset(seed=seed), first)
    np.testing.assert_equal(played(base, "none", seed), baseline)


@settings(max_examples=40)
@given(SEEDS, st.sampled_from(SAME_MODEL), st.sampled_from(INDEPENDENT))
def test_adding_a_shift_changes_no_other_draw(base, seed, condition, added):
    spec = spec_of(condition)
    added_spec = spec_of(added)
    do_clash = spec.name in added_spec.traits.clashes or added_spec.name in spec.traits.clashes
    if spec.name != added_spec.name and not do_clash:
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
    def first_frames(condition):
        return np.array([played(base, condition, seed)[0]["image"] for seed in range(3)], int)

    baseline = first_frames("none")

    def distance(severity):
        return np.abs(first_frames(f"{name}@{severity}") - baseline).mean()

    assert 0 == distance(0) < distance(0.15) < distance(1)


@pytest.mark.filterwarnings("ignore:.*different from the unwrapped")
@pytest.mark.parametrize("condition", ["none", *ALL])
def test_check_env_passes(condition):
    # The cube stands alone, so no false relation can be made.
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


@pytest.mark.parametrize("shift", shifts_derived_from(wrappers.PixelShift))
def test_pixel_shifts_wrap_any_environment(shift):
    obs = shift(Foreign(), image_key="pixels").reset(seed=0)[0]
    plain = Foreign().reset(seed=0)[0]
    assert obs in Foreign.observation_space and obs["mission"] == plain["mission"]
    assert (obs["pixels"] != plain["pixels"]).mean() > 0.5


@pytest.mark.parametrize("shift", shifts_derived_from(wrappers.LanguageShift))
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
