r"""OpenVLA-OFT as a vlashift policy.

Run it from a checkout of github.com/moojink/openvla-oft, in its environment:

    CHECKPOINT=moojink/openvla-7b-oft-finetuned-libero-goal vlashift eval --python ENV/bin/python \
        --policy PATH/TO/oft_policy.py:Oft --tasks libero_goal --renderer mujoco

UNNORM_KEY names the action statistics, if the checkpoint has several.
"""

import os
import sys
from pathlib import Path
from types import SimpleNamespace

sys.path.insert(0, str(Path.cwd()))

from experiments.robot.openvla_utils import (
    get_action_head,
    get_processor,
    get_proprio_projector,
    get_vla,
    get_vla_action,
)


class Oft:
    """The OpenVLA-OFT checkpoint that $CHECKPOINT names."""

    # The preset turns, resizes and crops both images, converts the gripper, and runs 8 actions.
    preset = "oft"
    cameras = ("front", "wrist")

    def __init__(self):
        self.config = SimpleNamespace(
            pretrained_checkpoint=os.environ["CHECKPOINT"],
            center_crop=False,  # The preset has cropped them already.
            num_images_in_input=2,
            use_proprio=True,
            use_l1_regression=True,
            use_diffusion=False,
            use_film=False,
            load_in_8bit=False,
            load_in_4bit=False,
        )
        self.model = get_vla(self.config)
        self.processor = get_processor(self.config)
        self.action_head = get_action_head(self.config, self.model.llm_dim)
        self.proprio_projector = get_proprio_projector(self.config, self.model.llm_dim, proprio_dim=8)
        self.config.unnorm_key = os.environ.get("UNNORM_KEY") or next(iter(self.model.norm_stats))
        if len(self.model.norm_stats) > 1 and "UNNORM_KEY" not in os.environ:
            raise ValueError(f"set UNNORM_KEY to one of {', '.join(self.model.norm_stats)}")

    def act(self, obs):
        """Return a chunk of actions."""
        observation = {"full_image": obs["image"], "wrist_image": obs["wrist_image"], "state": obs["state"]}
        return get_vla_action(
            self.config,
            self.model,
            self.processor,
            observation,
            obs["instruction"],
            action_head=self.action_head,
            proprio_projector=self.proprio_projector,
        )
