from functools import cache

import numpy as np
import pytest

from vlashift.experiments.results import statistics

TRIALS = 2000


def coverage(estimates, truth):
    return np.mean([estimate.low <= truth <= estimate.high for estimate in estimates])


@cache
def difference(lost, won, count):
    first = np.arange(count) < lost
    second = np.arange(count) >= count - won
    return statistics.paired_difference(first, second)


def simulated_differences(lose, win, count, trials=TRIALS):
    draws = np.random.default_rng(0).multinomial(count, [lose, win, 1 - lose - win], trials)
    return [difference(lost, won, count) for lost, won, _ in draws]


@pytest.mark.parametrize(("rate", "count"), [(0.5, 50), (0.9, 50), (0.1, 20), (0.97, 500)])
def test_wilson_intervals_cover_the_truth(rate, count):
    outcomes = np.random.default_rng(0).random((TRIALS, count)) < rate
    assert 0.93 < coverage(map(statistics.mean, outcomes), rate) < 0.98


@pytest.mark.parametrize("chances", [(0.2, 0.2, 0.2, 0.2, 0.2), (0.02, 0.03, 0.03, 0.02, 0.9), (0.6, 0.2, 0.1, 0, 0.1)])
def test_score_intervals_cover_the_truth(chances):
    scores = np.array([0, 0.3, 0.5, 0.7, 1])
    draws = np.random.default_rng(0).choice(scores, (TRIALS, 50), p=chances)
    assert 0.93 < coverage(map(statistics.mean, draws), scores @ chances) < 0.99


@pytest.mark.parametrize(("lose", "win", "count"), [(0.3, 0.05, 50), (0.1, 0.1, 50), (0.6, 0, 100)])
def test_intervals_of_the_drop_cover_the_truth(lose, win, count):
    drops = [drop for drop, _ in simulated_differences(lose, win, count)]
    assert 0.93 < coverage(drops, lose - win) < 0.98


def test_false_alarms_stay_under_5_percent_and_a_real_drop_is_found():
    p_values = np.reshape([p for _, p in simulated_differences(0.2, 0.2, 100, 10 * TRIALS)], (TRIALS, 10))
    assert (p_values < 0.05).mean() < 0.05 < (p_values < 0.05).any(axis=1).mean()
    assert np.mean([(statistics.holm_correction(family) < 0.05).any() for family in p_values]) < 0.05
    assert np.mean([p < 0.05 for _, p in simulated_differences(0.3, 0.02, 50)]) > 0.9


@pytest.mark.parametrize(
    ("successes", "trials", "interval"),
    [
        (0, 10, (0, 0.27753279986288926)),
        (1, 1, (0.2065493143772374, 1)),
        (9, 10, (0.5958499732047614, 0.982123786904927)),
        (81, 263, (0.2552885198782742, 0.36620957698280004)),
        (485, 500, (0.9510963331640543, 0.9817367868020865)),
    ],
)
def test_wilson_intervals_match_those_of_statsmodels(successes, trials, interval):
    estimate = statistics.mean(np.arange(trials) < successes)
    assert (estimate.low, estimate.high) == pytest.approx(interval, abs=1e-12)


@pytest.mark.parametrize(
    ("p_values", "corrected"),
    [
        ([0.01, 0.04, 0.03, 0.005], [0.03, 0.06, 0.06, 0.02]),
        ([0.02, 0.02, 0.02], [0.06, 0.06, 0.06]),
        ([0.7, 0.6, 0], [1, 1, 0]),
        ([np.nan, 0.2, np.nan, 0.01], [np.nan, 0.2, np.nan, 0.02]),
        ([np.nan], [np.nan]),
        ([], []),
    ],
)
def test_holms_correction_by_hand(p_values, corrected):
    np.testing.assert_allclose(statistics.holm_correction(p_values), corrected, rtol=0, atol=1e-12)


def test_the_exact_test_by_hand():
    assert difference(6, 0, 50)[1] == pytest.approx(2 / 2**6)


def test_success_that_never_halves_has_no_halving_point():
    assert np.isnan(statistics.halving_point([0, 1], [0.8, 0.5], [10, 10]))
    assert np.isnan(statistics.halving_point([0, 1], [0, 0], [10, 10]))
