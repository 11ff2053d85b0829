import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from vlashift.perception.tracking import Track, split_instances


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
