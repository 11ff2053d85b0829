from contextlib import suppress

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from vlashift.agents.remote.codec import RemoteError, pack, unpack

ARRAYS = arrays.arrays(arrays.floating_dtypes() | arrays.integer_dtypes(), arrays.array_shapes(min_side=0))


@given(ARRAYS, st.booleans())
def test_arrays_round_trip_under_both_kinds_of_key(array, byte_keys):
    np.testing.assert_array_equal(unpack(pack({"it": array}, byte_keys))["it"], array, strict=True)


@given(ARRAYS, st.data())
def test_a_message_cut_short_is_an_error(array, data):
    whole = pack({"it": array})
    with pytest.raises(RemoteError, match="cut short"):
        unpack(whole[: data.draw(st.integers(0, len(whole) - 1))])


@given(st.integers(0, 60), st.binary(min_size=1, max_size=3))
def test_a_damaged_message_is_a_map_or_our_own_error(place, damage):
    whole = pack({"it": np.ones(2, np.float32)})
    with suppress(RemoteError):
        assert isinstance(unpack(whole[:place] + damage + whole[place + len(damage) :]), dict)


def test_object_arrays_are_refused_both_ways():
    with pytest.raises(RemoteError, match="cannot be sent"):
        pack({"it": np.array([None])})
    with pytest.raises(RemoteError, match="refused"):
        unpack(msgpack.packb({"it": {b"__ndarray__": True, b"data": bytes(8), b"dtype": "O", b"shape": [1]}}))
