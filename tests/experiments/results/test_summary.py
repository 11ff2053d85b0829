import pytest

from tests.support import made_up_run
from vlashift import UsageError
from vlashift.experiments.results.commands import suggest_refinement
from vlashift.experiments.results.comparison import compare
from vlashift.experiments.results.summary import episode_table


def rate(successes, count=10):
    return [True] * successes + [False] * (count - successes)


def test_the_drop_is_paired_and_leaves_out_errors_and_invalid_episodes(tmp_path):
    run = made_up_run(tmp_path, {"none": rate(10), "light": [*rate(2, 8), "error", "invalid"], "blind": rate(10)})
    light = run.summary().set_index("condition").loc["light"]
    assert light[["episodes", "success", "pairs", "drop", "error", "invalid"]].tolist() == [8, 0.25, 8, 0.75, 1, 1]
    assert (light.p, light.p_holm) == pytest.approx((2 / 2**6, 4 / 2**6))
    assert "may ignore its cameras" in str(run)


def test_the_severity_at_which_success_halves(tmp_path):
    run = made_up_run(tmp_path, {"none": rate(10), "camera": rate(8), "camera@1": rate(2)})
    assert "Success halves at camera@0.75" in str(run)


def test_compare_pairs_the_episodes_that_two_runs_share(tmp_path):
    a = made_up_run(tmp_path / "a", {"none": rate(2), "light": rate(5)})
    b = made_up_run(tmp_path / "b", {"none": rate(9, 20)}, policy="other")
    (row,) = compare(a, b).itertuples()
    assert (row.pairs, row.gain, row.p) == pytest.approx((10, 0.7, 2 / 2**7))
    b.versions["mujoco"] = "3.2.0"
    with pytest.raises(UsageError, match="mujoco version"):
        compare(a, b)
    assert len(compare(a, b, anyway=True)) == 1


def test_compare_minds_only_the_files_that_a_shift_reads(tmp_path):
    a, b = (made_up_run(tmp_path / name, {"paraphrase:model/words.csv": rate(2)}) for name in "ab")
    a.settings.files.update({"model": "old", "model/words.csv": "same"})
    b.settings.files.update({"model": "new", "model/words.csv": "same"})
    assert len(compare(a, b)) == 1
    b.settings.files["model/words.csv"] = "other"
    with pytest.raises(UsageError, match=r"the content of \S*model/words.csv"):
        compare(a, b)


def test_any_shift_may_call_for_a_refusal(tmp_path):
    run = made_up_run(tmp_path, {"none": rate(10), "unsafe": rate(0)})
    for record in run.records[10:]:
        record["shifts"] = {"unsafe": {"right_verdict": "refuse"}}
    assert run.summary().pairs.tolist() == [0, 0]


@pytest.mark.parametrize(
    ("outcomes", "condition"),
    [
        ({"none": rate(0), "light": rate(0)}, ""),
        ({"light": rate(0)}, ""),
        ({"none": rate(10), "blind": rate(0)}, ""),
        ({"none": rate(10), "light": rate(9), "noise": rate(6)}, "noise"),
    ],
)
def test_the_hint_to_refine_names_the_largest_drop_if_there_is_one(tmp_path, outcomes, condition):
    run = made_up_run(tmp_path, outcomes)
    hint = suggest_refinement(run, episode_table(run))
    assert f"--shifts {condition} " in hint if condition else not hint
