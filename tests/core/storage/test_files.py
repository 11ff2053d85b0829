import json
import os
import tomllib

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from vlashift import UsageError
from vlashift.core.storage.files import MAX_DEPTH, read_json, read_text, read_toml, read_yaml

LIMIT = 1_000_000
VALUES = st.recursive(
    st.integers() | st.text("a.#\"'\\ =,[", max_size=60),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab.", max_size=3), inner, max_size=3),
    max_leaves=6,
)
PIECES = [*"[]{}\"'\n:,=.#-\\a1 ", '"""', "&a ", "*a", "<<", "!!int ", "!!bool ", "!!timestamp ", "? "]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("files") / "file"

    def save(text):
        path.write_text(text)
        return path

    return save


@given(VALUES)
def test_what_is_within_the_limits_is_read_as_the_libraries_read_it(saved, value):
    assert read_json(saved(json.dumps(value)), LIMIT) == value
    assert read_yaml(saved(yaml.safe_dump([value, value])), LIMIT) == [value, value]
    text = f"# {'.' * 50}\nkey = {json.dumps(value, separators=(',', '='))}"
    assert read_toml(saved(text), LIMIT) == tomllib.loads(text)


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_text_is_read_or_refused_in_one_line(saved, text):
    for read in (read_json, read_toml, read_yaml):
        try:
            read(saved(text), LIMIT)
        except UsageError as error:
            assert "\n" not in str(error) and str(saved(text)) in str(error)


@pytest.mark.parametrize("read", [read_json, read_yaml])
def test_the_stated_depth_is_the_limit(saved, read):
    assert read(saved("[" * MAX_DEPTH + "1" + "]" * MAX_DEPTH), LIMIT)
    for depth in (MAX_DEPTH + 1, 100_000):
        with pytest.raises(UsageError, match="limit of 20 levels"):
            read(saved("[" * depth + "]" * depth), LIMIT)


def test_a_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "suite.yaml")
    with pytest.raises(UsageError, match="not a plain file"):
        read_text(tmp_path / "suite.yaml", LIMIT)
