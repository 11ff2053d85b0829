import json

import numpy as np
import pytest
from lerobot.datasets import LeRobotDataset
from lerobot.envs import close_envs, make_env

from tests.support import PUT
from vlashift import registry
from vlashift.agents.expert import Expert
from vlashift.cli import main
from vlashift.experiments.datasets import files
from vlashift.experiments.lerobot_env import VlashiftEnvConfig


@pytest.mark.parametrize("options", [["--shifts", "light+paraphrase"], ["--abstract"]])
def test_a_data_set_holds_the_frames_of_the_hdf5_as_lerobot_turns_them(demos, tmp_path, options):
    arguments = ["record", "--from", str(demos), "--image-size", "32", *options, "--out"]
    assert main([*arguments, str(tmp_path / "hdf5")]) == 0
    assert main([*arguments, str(tmp_path / "data"), "--format", "lerobot"]) == 0
    dataset = LeRobotDataset("local/any", tmp_path / "data")
    episodes = list(files.read_episodes(*files.find_files([tmp_path / "hdf5"])))
    steps = [step for stored, seen in episodes for step in zip(seen, stored.expert_actions, strict=True)]
    assert (dataset.num_episodes, len(dataset)) == (3, len(steps))
    for index in range(0, len(steps), 17):
        frame = dataset[index]
        obs, action = steps[index]
        for theirs, ours in (("image", "image"), ("image2", "wrist_image")):
            pixels = (255 * frame[f"observation.images.{theirs}"]).round().permute(1, 2, 0)
            np.testing.assert_array_equal(pixels, obs[ours][:, ::-1])
        np.testing.assert_array_equal(frame["observation.state"], obs["state"])
        np.testing.assert_allclose(frame["action"], action, atol=1e-6)
        assert frame["task"] == obs["instruction"]


def test_lerobots_env_is_ours_under_its_shifts():
    options = {"shifts": "light+paraphrase", "renderer": "fast", "textures": "stock"}
    config = VlashiftEnvConfig(task=f"{PUT}, libero_spatial", task_ids=[1], observation_height=48, **options)
    envs = make_env(config)
    assert {name: list(tasks) for name, tasks in envs.items()} == {PUT: [8], "libero_spatial": [1]}
    assert envs["libero_spatial"][1].call("_max_episode_steps") == (280,)

    theirs = envs[PUT][8]
    ours = registry.make(PUT, image_size=(48, 360), **options)
    expert = Expert()
    expert.bind(ours)
    expert.reset(0)
    seen, _ = theirs.reset(seed=[1003])
    obs, _ = ours.reset(seed=1003)
    is_over = False
    assert theirs.call("task_description") == (obs["instruction"],) != (ours.unwrapped.instruction,)
    while not is_over:
        np.testing.assert_array_equal(seen["observation.images.image2"][0], obs["wrist_image"][:, ::-1])
        action = expert.act(obs).astype(np.float32)
        obs = ours.step(action)[0]
        seen, reward, terminated, truncated, info = theirs.step(action[None])
        is_over = terminated[0] or truncated[0]
    assert info["is_success"][0] and reward[0] == info["metrics"]["milestone"][0] == 1
    close_envs(envs)


def test_lerobot_eval_and_lerobot_train_find_the_plug_in(guide, smolvla):
    (task,) = json.loads((guide / "runs/lerobot-eval/eval_info.json").read_text())["per_task"]
    assert task["task_id"] == 8 and len(task["metrics"]["successes"]) == 2
    assert list((guide / "models/smolvla/eval").rglob("*.mp4"))
