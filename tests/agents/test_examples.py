"""The OpenVLA and OFT examples. Their 7B models cannot run here, so a double stands for upstream's functions."""

import sys

import numpy as np
import pytest

from tests.support import LIFT, ROOT, small_run
from vlashift.experiments.rollout.settings import Job

pytestmark = pytest.mark.integration

UPSTREAM = """
from types import SimpleNamespace
import numpy as np

get_vla = lambda cfg: SimpleNamespace(norm_stats={"libero_goal_no_noops": {}}, llm_dim=4096)
get_processor = get_action_head = get_proprio_projector = lambda *arguments, **options: None

def predicted(images, key, crops_again):
    assert [image.shape for image in images] == [(224, 224, 3)] * len(images)
    assert key == "libero_goal_no_noops" and not crops_again
    return np.array([0.1, 0, 0, 0, 0, 0, 0])
"""
OPENVLA = """
def get_vla_action(vla, processor, base_vla_name, obs, task_label, unnorm_key, center_crop=False):
    return predicted([obs["full_image"]], unnorm_key, center_crop)
"""
OFT = """
def get_vla_action(cfg, vla, processor, obs, task_label, action_head=None, proprio_projector=None):
    assert obs["state"].shape == (8,)
    return [predicted([obs["full_image"], obs["wrist_image"]], cfg.unnorm_key, cfg.center_crop)] * 8
"""


@pytest.mark.parametrize(
    ("policy", "function", "per_query"), [("openvla_policy.py:OpenVla", OPENVLA, 1), ("oft_policy.py:Oft", OFT, 8)]
)
def test_the_image_is_cropped_once_and_the_gripper_converted(policy, function, per_query, tmp_path, monkeypatch):
    (tmp_path / "experiments/robot").mkdir(parents=True)
    (tmp_path / "experiments/robot/openvla_utils.py").write_text(UPSTREAM + function)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CHECKPOINT", "checkpoint")
    run = small_run(f"{ROOT}/examples/{policy}", python=sys.executable, episodes=1, max_steps=8, image_size=None)
    assert run.records[0]["actions_per_query"] == per_query
    np.testing.assert_array_equal(run.actions(Job(LIFT, "none", 0)), [[0.1, 0, 0, 0, 0, 0, 1]] * 8)
