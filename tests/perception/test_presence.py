import numpy as np

from tests.perception.test_tracking import square
from vlashift.perception.detections import Detections
from vlashift.perception.presence import PresenceTracker


def is_there_later(*sightings):
    """Each sighting is the can's corner and the hand's (column, row). After them, the hand goes far from the can."""
    tracker = PresenceTracker()
    for step, (corner, hand) in enumerate(sightings):
        tracker.update(Detections({"can": square(*corner)}, np.array([hand, hand])), step)
    tracker.update(Detections({"can": square(0, 0, 0)}, np.full((2, 2), 20)), 200)
    return "can" in tracker


def test_what_the_hand_carried_out_of_sight_is_there_and_what_vanished_is_not():
    at_rest = ((200, 100), (128, 20))
    assert is_there_later(at_rest, ((150, 200), (210, 155)))
    assert not is_there_later(at_rest, ((200, 100), (110, 205)))
    assert not is_there_later(at_rest)


def test_a_speck_elsewhere_does_not_stand_in_for_what_vanished():
    tracker = PresenceTracker()
    hand = np.full((2, 2), 20)
    tracker.update(Detections({"can": square(200, 100, 40)}, hand), 0)
    tracker.update(Detections({"can": square(100, 200, 8)}, hand), 200)
    assert "can" not in tracker
