import csv
import json
import re
import shutil
import subprocess
from dataclasses import replace

import imageio.v3 as iio
import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

from tests.experiments.report.awkward import AWKWARD
from tests.support import LIFT, made_up_run, small_run
from vlashift import UsageError
from vlashift.experiments.report import write_report
from vlashift.experiments.report.account import write_account
from vlashift.experiments.report.entries import Entry, comparison_warnings, join_episodes, make_entries
from vlashift.experiments.report.replay import Replayer
from vlashift.experiments.results import overview
from vlashift.experiments.rollout.settings import Job

SPATIAL = "libero_spatial/pick_up_the_black_bowl_next_to_the_plate_and_place_it_on_the_plate"
ODD_NAME = "[" + AWKWARD[:100]


def share(successes, count=20):
    return [episode < successes for episode in range(count)]


def on_task(run, task):
    run.settings = replace(run.settings, tasks=[task])
    run.records = [record | {"task": task} for record in run.records]
    return run


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    """The folder of a report on three policies, of which the first has a run for each suite."""
    folder = tmp_path_factory.mktemp("three")
    weak = {"none": share(18), "camera@0.5": share(8), "camera@1": share(2), "paraphrase": share(16), "blind": share(0)}
    strong = {"none": share(18), "camera": share(20), "camera@1": share(18), "light+noise": share(9)}
    runs = [
        made_up_run(folder / "a", weak, "weak"),
        on_task(made_up_run(folder / "b", {"none": share(10)}, "weak"), SPATIAL),
        made_up_run(folder / "c", strong, "strong"),
        made_up_run(folder / "d", {"none": share(3), r"a_b & \input{x} 5%": share(1)}, ODD_NAME),
    ]
    return write_report(runs, folder / "report", videos=0).parent


def test_policies_stand_by_suites(three):
    table = pd.read_csv(three / "suites.csv").set_index(["policy", "group"]).success
    assert table["weak"].to_dict() == {"Spatial": 0.5, "Goal": 0.9, "All": 0.7}
    assert "| strong | - | 90 [70, 97] | 90 [70, 97] |" in (three / "suites.md").read_text()
    assert "did not all play the same tasks" in (three / "report.html").read_text()


def test_policies_stand_by_kinds_of_shift_with_paired_tests(three):
    table = pd.read_csv(three / "axes.csv").set_index(["policy", "group"])
    assert table.success["weak"].to_dict() == {"Original": 0.7, "Camera": 0.25, "Language": 0.8, "All shifts": 0.433333}
    camera = table.loc["strong", "Camera"]
    # Both severities pair, whatever their spelling, and each of the 20 starts counts once in the test.
    assert (camera.pairs, camera.gain) == (40, 0.7) and camera.p == pytest.approx(2 * 0.5**18, rel=1e-4)
    assert table.success["strong", "Combined"] == 0.45 and "95† [" in (three / "axes.md").read_text()


def test_shifts_are_told_from_a_base_that_is_itself_shifted(tmp_path):
    run = made_up_run(tmp_path, {"layout+light": share(4), "layout": share(18), "layout+distractor": share(6)})
    table = overview.axis_table(join_episodes(make_entries([run])))
    assert table.set_index("group").success.to_dict() == {
        "Original": 0.9,
        "Light": 0.2,
        "Layout": 0.3,
        "All shifts": 0.25,
    }


def test_runs_of_one_name_go_by_their_folders_and_other_seeds_do_not_pair(tmp_path):
    first, second = (made_up_run(tmp_path / name, {"none": share(5)}) for name in "ab")
    second.settings = replace(second.settings, seed=1)
    entries = make_entries([first, second])
    episodes = join_episodes(entries)
    table = overview.suite_table(episodes)
    assert table.policy.tolist() == [str(first.folder), str(second.folder)] and not table.pairs.any()
    assert "do not pair" in comparison_warnings(entries, episodes)[-1]
    with pytest.raises(UsageError, match="twice"):
        make_entries([first, first])
    assert [entry.label for entry in make_entries([first, second], ["early", "late"])] == ["early", "late"]
    for names in (["early"], ["early", "early"]):
        with pytest.raises(UsageError, match="--names"):
            make_entries([first, second], names)


def test_the_account_names_the_worst_conditions_and_where_they_stop(tmp_path):
    outcomes = {"none": share(20), "light": share(19), "blind": share(0), "color": share(2), "noise": share(20)}
    opening, (worst, slight) = write_account(Entry(made_up_run(tmp_path, outcomes, stage="pick-up"), "mine"))
    assert opening == "Under none it succeeds in 100% [84, 100] of 20 episodes."
    assert worst.startswith("color costs 90 points: 10%") and "(18 of 18) stopped at the milestone “pick-up”" in worst
    assert slight.startswith("light costs 5 points, which may be chance")


def test_each_figure_is_a_column_wide_as_pdf_and_png(three):
    assert {path.stem for path in three.glob("*.pdf")} == {"suites", "axes", "drops", "severity", "failures"}
    for path in three.glob("*.pdf"):
        assert b"/MediaBox [ 0 0 244.8 " in path.read_bytes() and b"/Type3" not in path.read_bytes()
        assert iio.imread(path.with_suffix(".png")).shape[1] == 1020


def test_the_page_loads_nothing_from_elsewhere(run):
    sources = re.findall(r'(?:src|href)="(.{5})', (run.folder / "report.html").read_text())
    assert set(sources) == {"data:", "#expl"}


def test_the_csv_has_every_field_and_a_spreadsheet_would_run_no_cell(run):
    with (run.folder / "episodes.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert "'" + AWKWARD in {row["instruction"] for row in rows}
    for row, record in zip(rows, run.records, strict=True):
        assert record.keys() <= row.keys() and json.loads(row["shifts"]) == record["shifts"]
        assert (int(row["seed"]), int(row["init_state"])) == (record["seed"], record["init_state"])


def test_markdown_shows_text_as_it_is(three):
    tokens = MarkdownIt().enable("table").parse((three / "suites.md").read_text())
    cells = [token.children for token in tokens if token.children]
    assert {child.type for cell in cells for child in cell} == {"text"}
    assert ODD_NAME in ["".join(child.content for child in cell) for cell in cells]


def test_latex_is_escaped(three):
    assert r"a\_b \& \textbackslash{}input\{x\} 5\% & 20 &" in (three / "conditions.tex").read_text()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="no LaTeX")
def test_latex_compiles(three, run, tmp_path):
    files = [*three.glob("*.tex"), run.folder / "premises.tex"]
    body = "\\clearpage\n".join(path.read_text() for path in files)
    preamble = r"\documentclass[twocolumn]{article}\usepackage{booktabs}"
    (tmp_path / "paper.tex").write_text(rf"{preamble}\begin{{document}}{body}\end{{document}}")
    subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, check=True, stdin=subprocess.DEVNULL)
    assert len(files) == 6 and (tmp_path / "paper.pdf").exists()


def test_a_run_with_nothing_that_counts_still_has_a_report(tmp_path):
    page = write_report(made_up_run(tmp_path, {"none": ["invalid"], "light": ["error"]}, reason="why"), tmp_path)
    assert "1 x invalid: why" in page.read_text()


def test_a_replay_shows_the_frames_that_the_policy_saw_with_labels_that_follow_them():
    seen = []

    def policy(obs):
        seen.append(obs["image"])
        return np.ones(7)

    run = small_run(policy, LIFT, "layout+camera", 1, image_size=256)
    replayer = Replayer(run)
    job = Job(LIFT, "layout+camera", 0)
    images, steps, _, instructions = zip(*replayer.moments(job), strict=True)
    np.testing.assert_array_equal(images[:-1], seen)
    assert steps == tuple(range(7)) and set(instructions) == {"lift the cube"}
    video = iio.imread(replayer.video([job, job]), extension=".mp4", plugin="FFMPEG").astype(int)
    assert video.shape[1:] == (336, 512, 3) and np.abs(video[0, 260:] - video[5, 260:]).max() > 80
