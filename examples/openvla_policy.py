r"""OpenVLA as a vlashift policy.

Run it from a checkout of github.com/openvla/openvla, in that project's environment:

    CHECKPOINT=openvla/openvla-7b-finetuned-libero-goal vlashift eval --python ENV/bin/python \
        --policy PATH/TO/openvla_policy.py:OpenVla --tasks libero_goal --renderer mujoco

UNNORM_KEY names the action statistics, if the checkpoint has several.
"""

import os
import sys
from pathlib import Path
from types import SimpleNamespace

sys.path.insert(0, str(Path.cwd()))

from experiments.robot.openvla_utils import get_processor, get_vla, get_vla_action


class OpenVla:
    """The OpenVLA checkpoint that $CHECKPOINT names."""

    # The preset turns, resizes and crops the image, and converts the gripper.
    preset = "openvla"
    cameras = ("front",)

    def __init__(self):
        self.checkpoint = os.environ["CHECKPOINT"]
        config = SimpleNamespace(pretrained_checkpoint=self.checkpoint, load_in_8bit=False, load_in_4bit=False)
        self.model = get_vla(config)
        self.processor = get_processor(config)
        self.unnorm_key = os.environ.get("UNNORM_KEY") or next(iter(self.model.norm_stats))
        if len(self.model.norm_stats) > 1 and "UNNORM_KEY" not in os.environ:
            raise ValueError(f"set UNNORM_KEY to one of {', '.join(self.model.norm_stats)}")

    def act(self, obs):
        """Return one action."""
        return get_vla_action(
            self.model,
            self.processor,
            self.checkpoint,
            {"full_image": obs["image"]},
            obs["instruction"],
            self.unnorm_key,
            center_crop=False,  # The preset has cropped it already.
        )
