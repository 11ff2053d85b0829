import csv
import io
import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vlashift import UsageError
from vlashift.wrappers.wording.paraphrase_file import MAX_BYTES, read_paraphrases

EXPECTED = {"lift the cube": ["raise it, please", "hoist the brick"]}
CLEAN = 'original,paraphrase\nlift the cube,"raise it, please"\nlift the cube,hoist the brick\n'


def read(folder, content, name="wordings.csv"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_paraphrases(folder / name)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\n,\n\n"),
        "My wordings\n\n" + CLEAN,
        "Original;PARAPHRASE\nLift the cube.;raise it, please\nlift the cube;hoist the brick",
        "note\tparaphrase\tinstruction\na\traise it, please\tlift the cube\nb\thoist the brick\tlift the cube\n",
    ],
)
def test_a_csv_as_people_save_it(tmp_path, content):
    assert read(tmp_path, content) == EXPECTED


def test_json_as_a_map_or_as_rows(tmp_path):
    rows = [{"Original": key, "paraphrase": text} for key, texts in EXPECTED.items() for text in texts]
    assert read(tmp_path, json.dumps(EXPECTED), "a.json") == read(tmp_path, json.dumps(rows), "b.JSON") == EXPECTED


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a,b\n1,2\n", "no header row"),
        ("original,paraphrase\n", "holds no paraphrase"),
        ("original,paraphrase\nlift the cube,raise it, please\n", "line 2: more cells"),
        ("original,paraphrase\nlift the cube,\n", "line 2: an entry needs"),
        ('original,paraphrase\nlift the cube,"raise it\nlift the cube,hoist it\n', "line 3"),
        (f"original,paraphrase\nlift the cube,{'a' * 2000}\n", "1024 characters"),
        ("task,paraphrase,task,paraphrase\na,b,c,d\n", "line 2: an entry needs"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (b" " * (MAX_BYTES + 1), "limit of 20 MB"),
    ],
    ids=lambda value: str(value[:20]),
)
def test_a_broken_file_names_the_cause(tmp_path, content, cause):
    with pytest.raises(UsageError, match=cause):
        read(tmp_path, content)


@given(st.lists(st.text('ab ,;"|é=<', min_size=1).filter(str.strip), min_size=1), st.sampled_from(",;\t"))
def test_whatever_a_csv_writer_wrote_is_read_back(tmp_path, texts, delimiter):
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter).writerows([("task", "paraphrase"), *(("t", text) for text in texts)])
    assert read(tmp_path, file.getvalue()) == {"t": [" ".join(text.split()) for text in texts]}


@given(st.binary(), st.sampled_from(["a.csv", "a.json"]))
def test_any_bytes_give_a_table_or_our_own_error(tmp_path, content, name):
    header = b"task,paraphrase\n" if name.endswith("csv") else b""
    with suppress(UsageError):
        assert read(tmp_path, header + content, name)
