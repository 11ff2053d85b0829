"""Matching a LeRobot checkpoint's keys, which needs no LeRobot. The real package runs in `tests/with_lerobot`."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vlashift.agents.portable.lerobot_checkpoint import match_inputs, split_name
from vlashift.agents.portable.objects import PolicyError

IMAGE = (3, 96, 96)
WORDS = st.text("abc_.", min_size=1)


@given(WORDS, st.dictionaries(WORDS, st.text("abc:=/")))
def test_a_name_gives_back_its_options(checkpoint, options):
    assert split_name(f"{checkpoint}?{'&'.join(map('='.join, options.items()))}") == (checkpoint, options)


@given(st.lists(st.sampled_from(["top", "left", "camera1", "image", "image2"]), min_size=1, unique=True))
def test_the_map_that_an_error_offers_works(names):
    shapes = {f"observation.images.{name}": IMAGE for name in names} | {"observation.state": (8,)}
    try:
        sources = match_inputs(shapes, {}, {})
    except PolicyError as error:
        _, options = split_name(str(error).rpartition("as in ")[2].strip("'"))
        sources = match_inputs(shapes, {}, options)
        assert not options
    assert len(set(sources.values())) == len(sources) == 1 + min(len(names), 2)


def test_the_renaming_of_training_is_followed():
    shapes = {"observation.images.camera1": IMAGE, "observation.images.camera2": IMAGE}
    renames = dict(zip(["observation.images.image2", "observation.images.image"], shapes, strict=True))
    assert list(match_inputs(shapes, renames, {}).values()) == ["wrist", "front"]


def test_a_camera_cannot_fill_a_vector():
    with pytest.raises(PolicyError, match=r"front cannot fill observation\.state"):
        match_inputs({"observation.state": (8,)}, {}, {"state": "front"})
