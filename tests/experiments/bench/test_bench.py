import inspect
import re
from functools import partial
from importlib import import_module

import pytest

from vlashift.cli import main
from vlashift.experiments.bench import BENCHMARKS
from vlashift.experiments.bench.papers import absvla_vlm, iva_vlm
from vlashift.experiments.bench.refinement import own, runs
from vlashift.experiments.results.run import Run
from vlashift.experiments.suites import SUITES

SHARE = r"(\d+) of (\d+), [\d.]+% \[[\d.]+%, [\d.]+%\]"


@pytest.fixture
def run_once(tmp_path, capsys):
    """A function that runs a benchmark with a count of 1, and returns the lines that it prints."""

    def run(name):
        assert main(["bench", name, "--count", "1", "--out", str(tmp_path)]) == 0
        return capsys.readouterr().out.splitlines()

    return run


def read_shares(lines):
    """The hits and the total on each line, by the line's title."""
    shares = {}
    for line in lines:
        match = re.fullmatch(rf"(.+): {SHARE}", line)
        assert match, line
        shares[match[1]] = (int(match[2]), int(match[3]))
    return shares


@pytest.mark.parametrize("name", BENCHMARKS)
def test_each_benchmark_has_a_count_and_a_measure(name, tmp_path):
    module = import_module(BENCHMARKS[name])
    assert isinstance(module.COUNT, int)
    assert module.COUNT >= 1
    assert inspect.isgeneratorfunction(module.measure)
    inspect.signature(module.measure).bind(module.COUNT, tmp_path, None)


@pytest.mark.integration
def test_refine_compares_each_seed_with_one_run_of_the_base(run_once, tmp_path, monkeypatch):
    small = {"steps": 1, "validation": 1}
    methods = {"sac": small, "again": small | {"after": "sac"}}
    scenario = runs.Scenario(own.SCENARIOS["server"].policy, ["libero_goal/7"], "light@0.1", methods)
    monkeypatch.setattr(runs, "SEEDS", (0, 1))
    monkeypatch.setattr(own, "SCENARIOS", {"server": scenario})
    rows = [line for line in run_once("refine") if "100 [21, 100]" in line]
    assert len(rows) == 8 and (tmp_path / "refine/curves.png").exists()
    assert Run.load(tmp_path / "refine/server/again-1/base").settings.policy.partition("?")[0].endswith("server/sac-1")


@pytest.mark.slow
def test_absvla_vlm_sets_the_twin_beside_it(run_once, monkeypatch):
    monkeypatch.setattr(absvla_vlm, "DEMONSTRATIONS_PER_TASK", 1)
    monkeypatch.setattr(absvla_vlm, "make_recipe", partial(absvla_vlm.make_recipe, steps=1, stride=50, depth=0.05))
    monkeypatch.setattr(absvla_vlm, "play_run", partial(absvla_vlm.play_run, max_steps=1))
    rows = {line.split()[0]: line.split()[1:] for line in run_once("absvla-vlm") if line.strip()}
    assert rows["visual"][0] == "10" and rows["abstract"] == ["raw"] and "cosine" in rows


@pytest.mark.slow
def test_iva_vlm_sets_the_twin_beside_it(run_once, monkeypatch):
    monkeypatch.setattr(iva_vlm, "DEMONSTRATIONS_PER_TASK", 1)
    monkeypatch.setattr(iva_vlm, "IVA_TASKS", ("libero_goal/8",))
    monkeypatch.setattr(iva_vlm, "TIMED_QUERIES", 1)
    monkeypatch.setattr(iva_vlm, "make_recipe", partial(iva_vlm.make_recipe, steps=1, stride=50, depth=0.05))
    lines = run_once("iva-vlm")
    assert ["iva-vlm", "true-only"] in [line.split() for line in lines]
    assert any("blank image" in line and "balanced 50.0%" in line for line in lines)


@pytest.mark.integration
def test_blind_replay_counts_successes_for_each_task_and_condition(run_once):
    shares = read_shares(run_once("blind-replay"))
    assert list(shares) == [
        "libero_goal/5 under none",
        "libero_goal/5 under layout",
        "libero_goal/8 under none",
        "libero_goal/8 under layout",
    ]
    assert [total for _, total in shares.values()] == [1, 1, 1, 1]
    assert shares["libero_goal/8 under layout"] == (0, 1)


@pytest.mark.integration
def test_report_covers_every_task_and_condition_of_the_full_suite(run_once, tmp_path):
    line, explorer = run_once("report")
    assert "filters takes" in explorer or "only where Chromium" in explorer
    run = Run.load(tmp_path / "report")
    assert len(run.records) == 40 * len(SUITES["full"].shifts)
    assert {record["outcome"] for record in run.records} == {"success", "failure"}
    (page,) = run.folder.glob("*.html")
    assert line.startswith(f"{len(run.records):,} episodes: ")
    assert line.endswith(f" s to read them and write {page}.")


@pytest.mark.integration
def test_language_scores_each_kind_of_wording(run_once):
    lines = run_once("language")
    fresh = read_shares(line for line in lines if line.startswith("Fresh wordings"))
    right, count = fresh["Fresh wordings, all"]
    assert count == 13 and right > count / 2 > fresh["Fresh wordings, accepted with the wrong steps"][0]
    shares = read_shares(line for line in lines if not line.startswith(("Fresh wordings", "On one core")))
    assert list(shares) == [
        *(f"paraphrase:{style}" for style in ("lexical", "structural", "indirect", "reference")),
        *(f"false-premise:{kind}" for kind in ("in-domain", "out-of-domain", "attribute", "relation")),
    ]
    assert all(hits > total / 2 for hits, total in shares.values())
