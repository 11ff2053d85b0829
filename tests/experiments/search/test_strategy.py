"""The search's statistics, on made-up policies whose breaking points are known."""

import numpy as np
import pytest

from vlashift.core.condition import Condition
from vlashift.experiments.bench.search_simulation import SHAPES, MadeUpPolicy, draw_brittle_policy, simulate
from vlashift.experiments.search.axes import Axis
from vlashift.experiments.search.curves import Curve
from vlashift.experiments.search.findings import judge
from vlashift.experiments.search.strategy import MIN_BUDGET, Candidate, Strategy, conditions_to_confirm
from vlashift.registry import parse_condition

CLIFF, LINE = SHAPES[:2]


def axes_of(finding):
    return {shift.axis for shift in parse_condition(finding["condition"])}


def test_cliffs_are_found_at_the_next_level_and_the_mildest_comes_first():
    policy = MadeUpPolicy(1, {"light": 0.62, "camera": 0.17}, {"light": CLIFF, "camera": CLIFF})
    _, findings = simulate(policy, 300, np.random.default_rng(0))
    assert [finding["condition"] for finding in findings] == ["camera@0.2", "light@0.65"]


def test_a_pair_is_found_with_each_of_its_shifts_harmless():
    _, (finding,) = simulate(MadeUpPolicy(1, pair=("light", "noise")), 500, np.random.default_rng(0))
    assert axes_of(finding) == {"light", "noise"}
    assert [part["success"] for part in finding["alone"]] == [1, 1]
    assert all(0.3 <= shift.severity <= 0.4 for shift in parse_condition(finding["condition"]))


def test_a_shift_with_no_severity_is_found():
    _, (finding,) = simulate(MadeUpPolicy(1, {"color": 0.5}, {"color": CLIFF}), 200, np.random.default_rng(0))
    assert finding["condition"] == "color"


def test_episodes_go_where_success_is_in_doubt():
    strategy, _ = simulate(MadeUpPolicy(0.95, {"light": 0.4}, {"light": LINE}), 400, np.random.default_rng(0))
    episodes = {str(axis.full): axis.episodes for axis in strategy.axes}
    assert episodes.pop("light") > 3 * np.median(list(episodes.values())[:9])


def test_intervals_cover_the_truth_and_a_sound_policy_gets_no_finding():
    rng = np.random.default_rng(5)
    covered = []
    for _ in range(12):
        policy = draw_brittle_policy(rng)
        estimates = {str(axis.full): axis.halves_at() for axis in simulate(policy, 300, rng)[0].axes}
        covered += [estimates[name].low <= point <= estimates[name].high for name, point in policy.points.items()]
    assert np.mean(covered) >= 0.9
    assert not any(simulate(MadeUpPolicy(rng.uniform(0.4, 1)), 150, rng)[1] for _ in range(12))


@pytest.mark.parametrize("budget", [MIN_BUDGET, 21, 47, 100, 333])
def test_the_budget_is_kept(budget):
    rng = np.random.default_rng(budget)
    played = []

    def probe(conditions):
        played.extend(conditions)
        return [not condition.shifts or rng.random() < 0.1 for condition in conditions]

    strategy = Strategy([parse_condition(name) for name in ("light", "camera", "noise", "color")], budget)
    strategy.run(probe)
    candidates, count = strategy.plan_confirmation()
    assert count >= 5 and len(played) + count * len(conditions_to_confirm(candidates)) <= budget


def test_an_axis_whose_episodes_never_count_does_not_take_the_budget():
    strategy = Strategy([parse_condition("layout"), parse_condition("light")], 200)
    rng = np.random.default_rng(0)
    policy = MadeUpPolicy(1, {"light": 0.5}, {"light": LINE})
    strategy.run(
        lambda asked: [None if "layout" in str(each) else rng.random() < policy.chance(each) for each in asked]
    )
    layout, light = strategy.axes[:2]
    assert layout.episodes < light.episodes / 2 and [each.axis for each in strategy.candidates()] == [light]


@pytest.mark.parametrize(
    ("pair", "light", "expert", "doubt"),
    [
        (1, 10, 10, ""),
        (8, 10, 10, "fresh episodes do not bear it out"),
        (1, 2, 10, "fresh episodes do not show that it takes both shifts"),
        (1, 10, 1, "the expert fails there too"),
    ],
)
def test_a_finding_stands_only_if_the_fresh_episodes_and_the_expert_agree(pair, light, expert, doubt):
    def outcomes(**successes):
        counts = {Condition(): 10} | {
            parse_condition(f"{name}@1".replace("_", "@1+")): successes[name] for name in successes
        }
        return {condition: {episode: episode < count for episode in range(10)} for condition, count in counts.items()}

    axis = Axis(parse_condition("light+camera"), Curve([True], 0.5, is_graded=True), is_pair=True)
    finding = judge(
        Candidate(axis, 1), outcomes(light_camera=pair, light=light, camera=10), outcomes(light_camera=expert)
    )
    assert finding["doubt"] == doubt and finding["success"] == pair / 10
