import numpy as np

from vlashift.agents.learned.retries import STALL_QUERIES, Retries

DOWN = np.tile([0, 0, -1, 0, 0, 0, -1.0], (6, 1))
CLOSE = np.tile([0, 0, 0, 0, 0, 0, 1.0], (6, 1))


def hand(x=0.0, z=1.0, gap=0.08, yaw=0.0):
    return np.array([x, 0, z, np.pi * np.cos(yaw / 2), np.pi * np.sin(yaw / 2), 0, gap / 2, -gap / 2])


def test_a_first_attempt_is_left_alone_even_if_the_hand_only_turns():
    retries = Retries()
    for query in range(20):
        np.testing.assert_array_equal(retries.review(hand(yaw=0.1 * query), DOWN), DOWN)
    assert not retries.offset.any()


def test_a_stalled_hand_backs_off_the_way_it_came_and_keeps_what_it_holds():
    for actions, gap in ((DOWN, 0.08), (CLOSE, 0.03)):
        retries = Retries()
        retries.review(hand(x=-0.2, gap=gap), actions)
        answers = [retries.review(hand(gap=gap), actions) for _ in range(STALL_QUERIES)]
        assert all((answer == actions).all() for answer in answers[:-1])
        x, _, z, *_, grip = answers[-1][0]
        assert x < 0 < z and grip == actions[0, -1] and retries.offset.any()


def test_each_missed_grasp_brings_another_guess_and_a_lift_ends_the_guessing():
    retries = Retries()
    guesses = []
    for x in (0, 0.1):
        retries.review(hand(x), CLOSE)
        retries.review(hand(x, gap=0.001), DOWN)
        guesses.append(retries.offset[0])
    assert guesses[0] > 0 > guesses[1]
    retries.review(hand(), CLOSE)
    retries.review(hand(z=1.1, gap=0.03), CLOSE)
    assert not retries.offset.any()
