from functools import cache

import numpy as np
import pytest

from vlashift.experiments.results import statistics

TRIALS = 2000


def coverage(estimates, truth):
    return np.mean([it.low <= truth <= it.high for it in estimates])


@cache
def difference(lost, won, count):
    first, second = np.arange(count) < lost, np.arange(count) >= count - won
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
    assert 0.93 < coverage([it for it, _ in simulated_differences(lose, win, count)], lose - win) < 0.98


def test_false_alarms_stay_under_5_percent_and_a_real_drop_is_found(monkeypatch):
    # statsmodels collects garbage in each correction, which would be nearly all of this test's time.
    monkeypatch.setattr("gc.collect", lambda: 0)
    p_values = np.reshape([p for _, p in simulated_differences(0.2, 0.2, 100, 10 * TRIALS)], (TRIALS, 10))
    assert (p_values < 0.05).mean() < 0.05 < (p_values < 0.05).any(axis=1).mean()
    assert np.mean([(statistics.holm_correction(family) < 0.05).any() for family in p_values]) < 0.05
    assert np.mean([p < 0.05 for _, p in simulated_differences(0.3, 0.02, 50)]) > 0.9


def test_the_exact_test_by_hand():
    assert difference(6, 0, 50)[1] == pytest.approx(2 / 2**6)


def test_success_that_never_halves_has_no_halving_point():
    assert np.isnan(statistics.halving_point([0, 1], [0.8, 0.5], [10, 10]))
    assert np.isnan(statistics.halving_point([0, 1], [0, 0], [10, 10]))
