import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from vlashift.perception.tracking import Track, follow_together, split_instances
from vlashift.perception.votes import agree_on_classes, split_by_votes


def square(row, column, side=20):
    mask = np.zeros((256, 256), bool)
    mask[row : row + side, column : column + side] = True
    return mask


@given(st.lists(st.tuples(st.integers(0, 230), st.integers(0, 230)), max_size=3))
def test_instances_part_a_mask(corners):
    mask = np.logical_or.reduce([square(0, 0, 0), *(square(*corner) for corner in corners)])
    assert (sum(split_instances(mask), np.zeros(mask.shape, int)) == mask).all()


@given(st.integers(0, 17))
def test_a_hidden_object_is_remembered_whole(rows_that_show):
    track = Track("bowl", square(100, 100))
    showing = square(100, 100)
    showing[100 + rows_that_show :] = False
    track.update(showing)
    assert (track.mask == square(100, 100)).all()


def test_a_track_follows_its_own_object_and_not_a_twin():
    track = Track("bowl", square(100, 20))
    twin = square(100, 200, 30)
    for column in (28, 60, 90):
        track.update(square(100, column) | twin)
        assert (track.mask == square(100, column)).all()
    track.update(twin)
    assert (track.mask == square(100, 90)).all()


def voting_for_their_centres(*masks):
    offsets = np.zeros((2, 256, 256))
    for mask in masks:
        pixels = np.argwhere(mask)
        offsets[:, mask] = ((pixels.mean(axis=0) - pixels) / 256).T
    return offsets


@given(st.integers(14, 40), st.integers(-10, 10))
def test_votes_part_objects_that_touch_or_overlap(right, down):
    behind = square(100, 100)
    before = square(100 + down, 100 + right)
    larger, smaller = split_by_votes(behind | before, voting_for_their_centres(behind, before))
    assert {larger.tobytes(), smaller.tobytes()} == {before.tobytes(), (behind & ~before).tobytes()}


def test_votes_join_an_object_that_a_finger_cuts_in_two():
    whole = square(100, 100, 40)
    showing = whole.copy()
    showing[:, 112:128] = False
    (found,) = split_by_votes(showing, voting_for_their_centres(whole))
    assert len(split_instances(showing)) == 2 and (found == showing).all()


def test_an_objects_pixels_agree_on_its_kind_and_leave_its_neighbour_alone():
    can = square(100, 100)
    neighbour = square(100, 120, 10)
    classes = np.uint8(can + 2 * neighbour)
    mottled = np.where(square(105, 105, 9), np.uint8(2), classes)
    offsets = voting_for_their_centres(can, neighbour)
    np.testing.assert_array_equal(agree_on_classes(mottled, np.array([False, True, True]), offsets), classes)


def test_a_hidden_object_does_not_jump_to_its_twin():
    hidden = Track("bowl", square(100, 100))
    twin = Track("bowl", square(100, 130))
    follow_together([hidden, twin], [square(100, 128)], None)
    assert (hidden.mask == square(100, 100)).all() and (twin.mask == square(100, 128)).all()


def test_a_track_leaves_a_speck_for_its_object():
    track = Track("bottle", square(100, 100, 30))
    follow_together([track], [square(60, 100, 14)], None)
    follow_together([track], [square(200, 200, 30), square(60, 100, 8)], None)
    assert (track.mask == square(200, 200, 30)).all()
