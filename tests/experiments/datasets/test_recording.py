import json
import shutil
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import PUT, PUT_ID, shifted
from vlashift.cli import main
from vlashift.core.condition import Condition
from vlashift.core.errors import UsageError
from vlashift.envs import libero
from vlashift.envs.assets import find_assets
from vlashift.envs.upstream import package_folder
from vlashift.experiments.datasets import expert_episodes, files, openvla_export
from vlashift.experiments.datasets.recording import Recorder
from vlashift.experiments.rollout.settings import FIRST_TRAINING_SEED
from vlashift.wrappers.wording import paraphrases


def only_file(folder):
    (path,) = files.find_files([folder])
    return path


def drawn_again(source, out, *conditions, **options):
    list(Recorder(out, ["front"], 64, **options).rerender([source], conditions))
    with h5py.File(only_file(out)) as file:
        return [{key: dataset[()] for key, dataset in demo["obs"].items()} for demo in file["data"].values()]


@pytest.mark.integration
def test_stored_actions_lead_through_the_stored_states_to_success(demos, base):
    stored = files.read(only_file(demos))
    assert len(stored) == 3 and all(demo.seed >= FIRST_TRAINING_SEED for demo in stored)
    assert any((demo.actions != demo.expert_actions).any() for demo in stored)
    env = shifted(base, "layout")
    env.reset(seed=stored[0].seed)
    for state, action in zip(stored[0].states, stored[0].actions, strict=True):
        np.testing.assert_allclose(base.scene.state(), state, atol=1e-9)
        env.step(action)
    assert base.scene.is_success()


@pytest.mark.integration
def test_drawn_again_it_shows_what_the_episode_showed(demos, base, tmp_path):
    plain, *_ = drawn_again(demos, tmp_path / "plain", "none")
    obs, _ = shifted(base, "layout").reset(seed=files.read(only_file(demos))[0].seed)
    assert np.abs(plain["agentview_rgb"][0, ::-1] - obs["image"].astype(int)).mean() < 0.5

    other, *_ = drawn_again(demos, tmp_path / "shifted", "color:1+paraphrase")
    assert np.abs(other["agentview_rgb"] - plain["agentview_rgb"].astype(int)).mean() > 10
    assert other["instruction"][0] != plain["instruction"][0]
    np.testing.assert_array_equal(other["ee_states"], plain["ee_states"])

    abstract, *_ = drawn_again(demos, tmp_path / "abstract", "none", abstract="oracle")
    assert (abstract["agentview_rgb"] == 0).mean() > 0.8 and len(set(abstract["instruction"])) == 1


@pytest.mark.integration
def test_a_file_with_only_liberos_fields_opens(demos, base, tmp_path):
    ours = files.read(only_file(demos))[0]
    furniture = "".join(
        f'<body name="{name}_main" pos="{" ".join(map(str, pose[:3]))}" quat="{" ".join(map(str, pose[3:]))}"/>'
        for name, pose in ours.fixtures.items()
    )
    with h5py.File(tmp_path / "theirs.hdf5", "w") as file:
        file.create_group("data").attrs["bddl_file_name"] = f"libero/libero/bddl_files/{PUT_ID}.bddl"
        file["data/demo_0/states"] = ours.states
        file["data/demo_0/actions"] = ours.actions
        file["data/demo_0"].attrs["model_file"] = f"<mujoco><worldbody>{furniture}</worldbody></mujoco>"
    (theirs,) = drawn_again(tmp_path / "theirs.hdf5", tmp_path / "a", "none")
    np.testing.assert_array_equal(
        theirs["agentview_rgb"], drawn_again(demos, tmp_path / "b", "none")[0]["agentview_rgb"]
    )


@pytest.mark.integration
def test_recording_again_keeps_the_file_or_refuses(demos):
    recorder = Recorder(demos, cameras=[])
    before = only_file(demos).read_bytes()
    assert "Kept" in next(recorder.record([PUT_ID], ["layout"], 3, 0, 0.5))
    with pytest.raises(UsageError, match="holds other demonstrations"):
        next(recorder.record([PUT_ID], ["layout"], 4, 0, 0.5))
    assert only_file(demos).read_bytes() == before


@pytest.mark.integration
def test_a_spoilt_or_newer_file_is_named(demos, tmp_path):
    path = shutil.copy(only_file(demos), tmp_path / "copy.hdf5")
    with h5py.File(path, "a") as file:
        file["data"].attrs["format_version"] = 99
    with pytest.raises(UsageError, match="format 99"):
        files.read(path)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(UsageError, match=r"cannot read .*copy\.hdf5"):
        files.read(path)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--from", "nowhere"], "is no .hdf5 file"),
        (["--from", "nowhere", "--shifts", "layout"], "would not be true under layout"),
        (["--tasks", PUT, "--noise", "3"], "from 0 to 1"),
        (["--tasks", PUT, "--format", "rlds"], "choose from hdf5, lerobot, openvla"),
        (["--tasks", PUT, "--format", "openvla", "--cameras", "front"], "both cameras"),
    ],
)
def test_mistakes_are_named(arguments, cause, tmp_path, capsys):
    assert main(["record", *arguments, "--out", str(tmp_path)]) == 2
    assert cause in capsys.readouterr().err


def as_openvla_regenerates(stored, path):
    """Its files have no attributes, and lack the demonstrations that failed when they were played again."""
    path.parent.mkdir(exist_ok=True)
    with h5py.File(path, "w") as file:
        for number in (0, 2, 3, 10):
            file[f"data/demo_{number}/states"] = stored.states[:3]
            file[f"data/demo_{number}/actions"] = stored.actions[:3]
    return path


@pytest.mark.integration
def test_openvlas_regenerated_files_open_and_each_demonstration_gets_its_own_draw(demos, tmp_path):
    path = tmp_path / "libero_goal_no_noops" / only_file(demos).name
    as_openvla_regenerates(files.read(only_file(demos))[0], path)
    with pytest.warns(UserWarning, match="where its furniture stood"):
        first = drawn_again(path.parent, tmp_path / "a", "light")
        again = drawn_again(path.parent, tmp_path / "b", "light")
    assert len({demo["agentview_rgb"][0].tobytes() for demo in first}) == 4
    np.testing.assert_equal(first, again)
    with pytest.raises(UsageError, match="name it after the task"):
        files.read(path.rename(path.with_name("mine.hdf5")))


@pytest.mark.integration
def test_stock_libero_is_built_from_env_args_and_agrees_with_robot_states(demos, monkeypatch):
    with h5py.File(only_file(demos)) as file:
        env_args = json.loads(file["data"].attrs["env_args"])
        demo = file["data/demo_0"]
        states = demo["states"][()]
        robot_states = demo["robot_states"][()]
    libero.use_assets(find_assets())
    # LIBERO's own files also name the task's file from the root of its repository.
    monkeypatch.chdir(package_folder("libero").parent)
    stock = sys.modules["libero.libero.envs"].TASK_MAPPING[env_args["problem_name"]](**env_args["env_kwargs"])
    assert type(stock).__name__ == env_args["env_name"]
    for step in (0, len(states) // 2):
        stock.sim.set_state_from_flattened(states[step])
        stock.sim.forward()
        expected = stock.get_robot_state_vector(stock._get_observations(force_update=True))
        np.testing.assert_allclose(robot_states[step], expected, atol=1e-5)


@pytest.mark.integration
def test_demonstrations_keep_off_the_evaluations_start_states_and_wordings(base, demos, tmp_path):
    stored = expert_episodes.play_expert_episode(base, Condition(), FIRST_TRAINING_SEED, 0)
    bowl = base.model.joint("akita_black_bowl_1_joint0").qposadr[0] + 1
    offsets = libero.load_start_states(PUT_ID)[:, bowl : bowl + 2] - stored.states[0, bowl : bowl + 2]
    assert np.linalg.norm(offsets, axis=1).min() > 1e-4
    base.reset(seed=stored.seed, options=stored.reset_options)
    np.testing.assert_array_equal(base.scene.state(), stored.states[0])

    taught = {demo["instruction"][0].decode() for demo in drawn_again(demos, tmp_path, "paraphrase:lexical")}
    assert taught <= set(paraphrases.lexical(base.task.instruction, "train")) - set(
        paraphrases.lexical(base.task.instruction, "eval")
    )


@pytest.mark.parametrize("options", [["--shifts", "none", "paraphrase"], ["--abstract"]])
@pytest.mark.integration
def test_openvlas_builder_reads_each_instruction_from_its_files_name(demos, tmp_path, capsys, options):
    arguments = ["record", "--from", str(demos), "--image-size", "32", *options, "--out"]
    assert main([*arguments, str(tmp_path / "ours")]) == 0 and "--format openvla" in capsys.readouterr().out
    assert main([*arguments, str(tmp_path / "theirs"), "--format", "openvla"]) == 0
    steps = Counter()
    for path in (tmp_path / "theirs").glob("*.hdf5"):
        for _, observations in files.read_episodes(path):
            assert {obs["instruction"] for obs in observations} == {" ".join(path.name[:-10].split("_")[1:])}
            steps[observations[0]["instruction"]] += len(observations)
    ours = files.read_episodes(only_file(tmp_path / "ours"))
    assert steps == Counter(obs["instruction"] for _, observations in ours for obs in observations)

    assert main([*arguments, str(tmp_path / "theirs"), "--format", "openvla"]) == 0
    assert "Kept" in capsys.readouterr().out
    assert main([*arguments, str(tmp_path / "ours"), "--format", "openvla"]) == 2
    assert sorted(path.name for path in tmp_path.iterdir()) == ["ours", "theirs"]


@given(st.text(st.sampled_from("ab /_.é\n") | st.characters(codec="utf-8")) | st.just("a SCENE b"))
def test_a_name_holds_its_instruction_or_is_refused(instruction):
    with suppress(UsageError):
        name = openvla_export.file_name(1, instruction)
        assert Path(name).name == name and " ".join(name[:-10].split("_")[1:]) == instruction
