import csv

import pytest

from tests.experiments.report.awkward import AWKWARD
from tests.support import LIFT, small_run
from vlashift.experiments.report import write_report


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """A real run with its report. Its folder's name and one of its instructions are as awkward as can be."""
    folder = tmp_path_factory.mktemp("it's a run")
    with (folder / "words.csv").open("w") as file:
        csv.writer(file).writerows([("original", "paraphrase"), ("lift the cube", AWKWARD)])
    paraphrase = f"paraphrase:{folder / 'words.csv'}"
    conditions = ["none", paraphrase, "light@0.5", "light@1", "false-premise:removed", "blind"]
    made = small_run("expert", LIFT, conditions, max_steps=None, out=folder)
    write_report(made, folder, videos=2)
    return made
