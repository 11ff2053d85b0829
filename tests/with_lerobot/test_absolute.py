"""Policies whose actions are not motions of the hand."""

import numpy as np
import pytest
import torch
from lerobot.configs import FeatureType, PolicyFeature
from lerobot.envs import close_envs, make_env, make_env_pre_post_processors
from lerobot.policies import Cosmos3Config, XVLAConfig, get_policy_class, make_policy_config, make_pre_post_processors
from lerobot.policies.xvla import processor_xvla
from lerobot.processor import PolicyProcessorPipeline
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from tests.support import LIFT, PUT, small_run
from vlashift import UsageError
from vlashift.agents.loading import load_policy
from vlashift.agents.portable.lerobot_policy import _make_env_processors
from vlashift.core.actions import grip_pose
from vlashift.experiments.bench.lerobot import run_stock_eval
from vlashift.experiments.lerobot_env import VlashiftEnvConfig
from vlashift.experiments.rollout.records import job_of

FLORENCE = {
    "vision_config": {
        "embed_dim": [8, 8, 16, 16],
        "depths": [1, 1, 1, 1],
        "num_heads": [1, 1, 2, 2],
        "num_groups": [1, 1, 2, 2],
        "projection_dim": 16,
    },
    "text_config": {
        "vocab_size": 8,
        "d_model": 16,
        "encoder_layers": 1,
        "decoder_layers": 1,
        "encoder_attention_heads": 2,
        "decoder_attention_heads": 2,
        "encoder_ffn_dim": 16,
        "decoder_ffn_dim": 16,
    },
}
IMAGE_STEPS = (processor_xvla.XVLAImageToFloatProcessorStep, processor_xvla.XVLAImageNetNormalizeProcessorStep)


def features(action_size, cameras=("image", "image2")):
    inputs = {f"observation.images.{camera}": PolicyFeature(FeatureType.VISUAL, (3, 64, 64)) for camera in cameras}
    # X-VLA's state is a position and a 6D rotation.
    inputs["observation.state"] = PolicyFeature(FeatureType.STATE, (9 if action_size == 20 else 8,))
    outputs = {"action": PolicyFeature(FeatureType.ACTION, (action_size,))}
    return {"input_features": inputs, "output_features": outputs, "device": "cpu", "chunk_size": 4, "n_action_steps": 4}


def save(config, folder, without_steps=()):
    torch.manual_seed(0)
    get_policy_class(config.type)(config).save_pretrained(folder)
    preprocessor, postprocessor = make_pre_post_processors(config)
    preprocessor.steps = [step for step in preprocessor.steps if not isinstance(step, without_steps)]
    preprocessor.save_pretrained(folder)
    postprocessor.save_pretrained(folder)
    return folder


def save_xvla(folder, action_size=20, action_mode="ee6d", cameras=("image", "image2"), without_steps=IMAGE_STEPS):
    """Save a real X-VLA, cut down and with random weights. By default LIBERO's processor normalises its images."""
    words = Tokenizer(models.WordLevel({"<pad>": 0, "<unk>": 1, "bowl": 2, "plate": 3}, "<unk>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<pad>").save_pretrained(folder / "words")
    sizes = {"hidden_size": 16, "depth": 1, "num_heads": 2, "len_soft_prompts": 2, "num_denoising_steps": 2}
    config = XVLAConfig(
        florence_config=FLORENCE,
        tokenizer_name=str(folder / "words"),
        action_mode=action_mode,
        **sizes,
        **features(action_size, cameras),
    )
    return save(config, folder, without_steps)


def first_actions(policy, **options):
    run = small_run(policy, PUT, **({"episodes": 1, "max_steps": 4, "image_size": None} | options))
    return run, run.actions(job_of(run.records[0]))


@pytest.fixture(scope="module")
def xvla(tmp_path_factory):
    return save_xvla(tmp_path_factory.mktemp("xvla"))


def test_xvlas_first_chunk_is_lerobot_evals_on_stock_libero(xvla, tmp_path):
    run, ours = first_actions(f"lerobot:{xvla}", renderer="mujoco", textures="stock")
    seed = run.records[0]["seed"]
    run_stock_eval(run, xvla, 1, seed, tmp_path, "--eval.max_episode_steps=4", "--env.control_mode=absolute")
    assert run.settings.control == "hand-absolute" and np.abs(ours[:, :6]).max() > 1
    np.testing.assert_allclose(ours, np.load(tmp_path / f"{seed}.npy"), atol=1e-4)


def test_xvla_acts_alike_under_other_keys_and_if_it_normalises_its_own_images(xvla, tmp_path):
    other = save_xvla(tmp_path, cameras=("top", "hand"), without_steps=())
    _, expected = first_actions(f"lerobot:{xvla}")
    np.testing.assert_allclose(first_actions(f"lerobot:{other}?top=front&hand=wrist")[1], expected, atol=1e-6)
    assert not np.allclose(first_actions(f"lerobot:{other}?top=wrist&hand=front")[1], expected, atol=1e-6)


def test_an_xvla_that_was_trained_on_liberos_own_actions_moves_the_hand(tmp_path):
    run, actions = first_actions(f"lerobot:{save_xvla(tmp_path, 7, 'auto', without_steps=())}")
    assert run.settings.control == "hand" and actions.shape == (4, 7)


def test_cosmos_3s_actions_are_decoded():
    config = make_policy_config("cosmos3_edge", device="cpu", output_features=features(10)["output_features"])
    _, after = _make_env_processors(config, PolicyProcessorPipeline(steps=[]))
    action = torch.tensor([[0.1, 0.2, 0.3, 0, 1, 0, -1, 0, 0, 1]])
    assert isinstance(config, Cosmos3Config)
    assert after({"action": action})["action"][0].tolist() == pytest.approx([0.1, 0.2, 0.3, 0, 0, np.pi / 2, -1])


def test_a_policy_of_eight_numbers_runs_under_a_joint_control_and_one_of_six_is_refused(tmp_path):
    sizes = {"dim_model": 16, "dim_feedforward": 16, "n_encoder_layers": 1, "pretrained_backbone_weights": None}
    folders = [save(make_policy_config("act", **sizes, **features(size)), tmp_path / str(size)) for size in (8, 6)]
    assert first_actions(f"lerobot:{folders[0]}", control="joint-position")[1].shape == (4, 8)
    with pytest.raises(UsageError, match=r"shape \(6,\)"):
        load_policy(f"lerobot:{folders[1]}")


def test_the_plug_in_takes_absolute_poses_and_has_xvlas_processors():
    config = VlashiftEnvConfig(task=LIFT, control_mode="absolute", processors="xvla", renderer="fast")
    envs = make_env(config)
    (env,) = envs[LIFT].values()
    start = env.reset(seed=[0])[0]["observation.state"][0]
    goal = np.append(grip_pose(start) + np.array([0, 0, 0.1, 0, 0, 0]), -1)
    for _ in range(15):
        state = env.step(goal[None].astype(np.float32))[0]["observation.state"][0]
    close_envs(envs)
    assert grip_pose(state) == pytest.approx(goal[:6], abs=0.02)
    before, _ = make_env_pre_post_processors(config, None)
    assert isinstance(before.steps[0], processor_xvla.LiberoProcessorStep)
