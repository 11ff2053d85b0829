import json
import shlex

import pytest

import vlashift
from tests.experiments.search import brittle
from tests.support import LIFT, ROOT, small_run
from vlashift import Run, Search, UsageError, VlashiftError
from vlashift.cli import main, make_parser

POLICY = f"{brittle.__file__}:Brittle"
OPTIONS = {"budget": 44, "max_steps": 100, "renderer": "fast"}


def search(out, **options):
    return vlashift.search(POLICY, LIFT, ["light", "camera"], out=out, **OPTIONS | options)


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    return search(tmp_path_factory.mktemp("search"))


def test_the_break_is_found_within_the_budget_and_the_expert_can_do_it(found):
    (finding,) = json.loads((found.folder / "search.json").read_text())["breaks"]
    name, severity = finding["condition"].split("@")
    assert name == "light" and 0.42 < float(severity) <= 0.55
    assert finding["success"] == 0 and finding["expert"]["success"] == found.baseline["success"] == 1
    assert found.episodes == len(Run.load(found.folder).records + Run.load(found.folder / "probes").records) <= 44


def test_its_figures_come_from_episodes_that_no_probe_played(found):
    fresh = Run.load(found.folder).records
    probes = Run.load(found.folder / "probes").records
    assert not {record["seed"] for record in fresh} & {record["seed"] for record in probes}
    assert not {record["episode"] % 50 for record in fresh} & {record["episode"] % 50 for record in probes}
    assert found.breaks[0]["episodes"] == sum(record["condition"] != "none" for record in fresh)


def test_it_ends_with_commands_for_its_findings(found):
    for line, name in zip(str(found).splitlines()[-2:], ("eval", "refine"), strict=True):
        words = shlex.split(line)
        assert words[1] == name and found.breaks[0]["condition"] in make_parser().parse_args(words[1:]).shifts


def test_a_stopped_search_resumes_to_the_same_result(found, tmp_path, monkeypatch):
    monkeypatch.setenv("BRITTLE_STOPS_AFTER", "13")
    with pytest.raises(VlashiftError, match="run again to resume"):
        search(tmp_path)
    monkeypatch.delenv("BRITTLE_STOPS_AFTER")
    search(tmp_path)
    assert (tmp_path / "search.json").read_text() == (found.folder / "search.json").read_text()


@pytest.mark.integration
def test_the_command_with_workers_finds_the_same(found, tmp_path, capsys):
    options = f"--tasks {LIFT} --shifts light,camera --budget 44 --max-steps 100 --renderer fast --workers 2"
    assert main(["search", "--policy", POLICY, *options.split(), "--out", str(tmp_path)]) == 0
    assert str(found) in capsys.readouterr().out
    assert main(["report", str(tmp_path), "--videos", "0"]) == 0


def test_another_search_or_a_run_in_the_folder_is_refused(found, tmp_path):
    with pytest.raises(UsageError, match="budget of 44"):
        search(found.folder, budget=60)
    with pytest.raises(UsageError, match="seed"):
        search(found.folder, seed=1)
    with pytest.raises(UsageError, match="no search's"):
        search(small_run("idle", out=tmp_path).folder)


@pytest.mark.parametrize(
    ("shifts", "budget", "message"),
    [("false-premise", 50, "means nothing"), ("none", 50, "no shift"), ("lihgt", 50, "light"), ("light", 3, "20")],
)
def test_what_cannot_be_searched_is_refused(shifts, budget, message):
    with pytest.raises(UsageError, match=message):
        vlashift.search("idle", LIFT, shifts, budget=budget, renderer="fast")


def test_a_policy_that_never_succeeds_is_told_so():
    found = vlashift.search("idle", LIFT, budget=100, max_steps=1, renderer="fast")
    assert found.breaks == [] and found.episodes < 25 and "nothing was searched" in str(found)


def test_a_stored_search_opens():
    stored = Search.load(ROOT / "tests/stored/search-1")
    assert stored.breaks[0]["condition"] in str(stored)
