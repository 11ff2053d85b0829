import json
import multiprocessing
import time

import numpy as np
import pytest
from PIL import Image

from tests import policies
from tests.support import LIFT, PUT, served, small_run, timeless
from vlashift import Refuse, UsageError, VlashiftError
from vlashift.core.policy import HOLD_STILL
from vlashift.experiments.results.run import Run
from vlashift.experiments.results.storage import REQUIRED


def test_the_folder_holds_what_the_design_says(tmp_path):
    run = small_run("random", [PUT, LIFT], ["none", "camera@0.5+paraphrase"], out=tmp_path)
    header = json.loads((tmp_path / "run.json").read_text())
    lines = [json.loads(line) for line in (tmp_path / "episodes.jsonl").read_text().splitlines()]
    assert (header["format_version"], header["settings"]["renderer"], header["versions"]["mujoco"]) == (
        2,
        "fast",
        "3.3.7",
    )
    assert len(lines) == 8 and all(line.keys() >= set(REQUIRED) for line in lines)
    assert lines == run.records == Run.load(tmp_path).records
    starts = [(line["seed"], line["init_state"]) for line in lines]
    assert starts[:2] == starts[2:4]


def test_the_policy_sees_exactly_the_recorded_paraphrase():
    prompts = []
    run = small_run(lambda obs: prompts.append(obs["instruction"]) or HOLD_STILL, LIFT, "paraphrase", 4, max_steps=1)
    assert prompts == [record["instruction"] for record in run.records] and "lift the cube" not in prompts


@pytest.mark.integration
def test_two_workers_give_the_records_of_one():
    arguments = policies.attentive, [PUT, LIFT], ["none", "layout+noise"], 3
    assert timeless(small_run(*arguments, workers=2)) == timeless(small_run(*arguments))


@pytest.mark.parametrize(
    "change", [{"seed": 1}, {"max_steps": 4}, {"image_size": 40}, {"preset": "lerobot", "seed": 0}]
)
def test_each_option_has_an_effect(change):
    (usual,) = small_run(policies.attentive, episodes=1).records
    (changed,) = small_run(policies.attentive, episodes=1, **change).records
    assert usual["actions_digest"] != changed["actions_digest"]


def test_a_policy_that_always_raises_stops_the_run_early(tmp_path):
    with pytest.raises(VlashiftError, match=r"3 errors in a row.*KeyError: 'depth'"):
        small_run(lambda obs: obs["depth"], episodes=500, out=tmp_path)
    assert len(Run.load(tmp_path).records) == 3


def test_an_error_is_counted_apart_and_a_refusal_is_an_outcome():
    answers = iter([np.full(7, np.nan), Refuse("no"), HOLD_STILL])
    run = small_run(lambda obs: next(answers), episodes=3, max_steps=1)
    assert [(record["outcome"], record["verdict"]) for record in run.records] == [
        ("error", "accept"), ("refused", "refuse"), ("failure", "accept"),
    ]  # fmt: skip
    assert run.summary()[["episodes", "error", "refused"]].to_numpy().tolist() == [[2, 1, 1]]
    assert "1 x error: the action holds NaN" in str(run)


def test_a_shift_that_suits_some_tasks_skips_the_rest_and_says_so():
    run = small_run("idle", [LIFT, "robosuite/Door"], "region-goal", 1)
    assert len(run.records) == 1 and "region-goal does not apply to robosuite/Door" in str(run)
    with pytest.raises(UsageError, match="does not apply"):
        small_run("idle", "robosuite/Door", "region-goal")


@pytest.mark.parametrize("size", [10**6, pytest.param(2 * 10**9, marks=pytest.mark.slow)])
@pytest.mark.integration
def test_a_batching_or_served_policy_is_loaded_once_and_batches_change_nothing(tmp_path, monkeypatch, size):
    monkeypatch.setenv("HEAVY_BYTES", str(size))
    monkeypatch.setenv("HEAVY_NOTES", str(tmp_path))

    def notes(name):
        lines = (tmp_path / name).read_text().split()
        (tmp_path / name).unlink()
        return lines

    batched = small_run("tests.policies:Heavy", episodes=12, max_steps=20, workers=3)
    assert len(notes("loads")) == 1 and max(notes("batches")) > "1"
    assert timeless(batched) == timeless(small_run("tests.policies:Heavy", episodes=12, max_steps=20))
    notes("loads")
    with served("tests.policies:Heavy") as address:
        small_run(f"openpi://{address}", episodes=4, workers=2)
    assert len(notes("loads")) == 1


def test_a_dry_run_saves_exactly_what_the_policy_sees_and_no_record(tmp_path, capsys):
    seen = []
    small_run(
        lambda obs: seen.append(obs) or np.zeros((9, 7)), LIFT, "paraphrase", preset="oft", dry_run=True, out=tmp_path
    )
    folder = tmp_path / "dry-run" / "0"
    np.testing.assert_array_equal(Image.open(folder / "image.png"), seen[0]["image"])
    assert json.loads((folder / "observation.json").read_text())["instruction"] == seen[0]["instruction"]
    printed = capsys.readouterr().out
    assert "gives 9 action(s), and 8 run" in printed and "2 episodes would take about" in printed
    assert not (tmp_path / "episodes.jsonl").exists()
    with pytest.raises(VlashiftError, match=r"shape \(3,\)"):
        small_run(lambda obs: np.zeros(3), dry_run=True)


def test_the_controls_flag_a_policy_that_ignores_its_inputs():
    conditions = ["none", "blind", "instruction:empty", "instruction:swapped"]
    assert str(small_run(policies.Wanderer, LIFT, conditions)).count("may ignore") == 3
    assert "may ignore" not in str(small_run(policies.attentive, LIFT, conditions))


class GlobalNoise:
    """Draws from NumPy's global generator, as a reset does, and notes its batches and whether it has any workers."""

    def __init__(self):
        self.batches = []

    def act_batch(self, observations, seeds):
        self.batches.append((len(observations), len(multiprocessing.active_children())))
        answers = []
        for obs, seed in zip(observations, seeds, strict=True):
            np.random.seed(seed)
            time.sleep(0.001)
            answers.append(policies.attentive(obs) * np.random.uniform())
        return answers


@pytest.mark.integration
def test_threads_give_full_batches_and_the_records_of_one_worker():
    policy = GlobalNoise()
    arguments = [PUT, LIFT], ["none", "layout+noise"], 2
    processes = len(multiprocessing.active_children())
    assert timeless(small_run(policy, *arguments, workers=4)) == timeless(small_run(GlobalNoise(), *arguments))
    assert set(policy.batches) == {(4, processes)}
