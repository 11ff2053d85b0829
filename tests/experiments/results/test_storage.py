import json

import pytest

from tests.support import made_up_run
from vlashift.cli import main


def edit_json(change):
    return lambda text: json.dumps(change(json.loads(text))) + "\n"


@pytest.mark.parametrize(
    ("file", "damage"),
    [
        ("run.json", lambda text: text[:50]),
        ("run.json", lambda text: "[" * 100_000),
        ("run.json", edit_json(lambda header: header | {"suites": None})),
        ("run.json", edit_json(lambda header: header | {"settings": header["settings"] | {"shifts": 3}})),
        ("episodes.jsonl", lambda text: "\0" * 9 + text),
        ("episodes.jsonl", edit_json(lambda record: record | {"score": "high"})),
        ("episodes.jsonl", edit_json(lambda record: record | {"episode": [0]})),
        ("episodes.jsonl", edit_json(lambda record: record | {"shifts": 1})),
    ],
)
def test_a_damaged_file_gets_one_line_that_names_it(tmp_path, capsys, file, damage):
    made_up_run(tmp_path, {"none": [True]})
    (tmp_path / file).write_text(damage((tmp_path / file).read_text()))
    assert main(["report", str(tmp_path)]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert str(tmp_path / file) in line


def test_a_full_disk_gets_one_line_with_the_way_out(tmp_path, capsys):
    made_up_run(tmp_path, {"none": [True]})
    (tmp_path / "report.html").symlink_to("/dev/full")
    assert main(["report", str(tmp_path)]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert str(tmp_path) in line and "free some space" in line


def test_a_report_leaves_no_table_of_an_earlier_one(tmp_path):
    made_up_run(tmp_path, {"none": [True]})
    (tmp_path / "premises.tex").touch()
    assert main(["report", str(tmp_path)]) == 0 and not (tmp_path / "premises.tex").exists()
