"""Trains a cut-down SmolVLA on the data of docs/lerobot.md, and mends it with DAgger and with DSRL.

`count` is the number of episodes of each final comparison, for each condition.
"""

from collections.abc import Iterator
from pathlib import Path

from transformers import AutoConfig, AutoProcessor

from vlashift.experiments.bench.lerobot import as_flags, time_module
from vlashift.experiments.bench.refinement.runs import Scenario, measure_scenarios

COUNT = 50
FULL_VLM = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"
SMALL_VLM = Path("models/small-vlm")
SMOLVLA = Path("models/small-smolvla")
TRAINING = {
    "dataset.repo_id": "local/bowl",
    "dataset.root": "data/bowl",
    "output_dir": SMOLVLA,
    "policy.type": "smolvla",
    "policy.vlm_model_name": SMALL_VLM,
    "policy.num_vlm_layers": 4,
    "policy.expert_width_multiplier": 1,
    "policy.freeze_vision_encoder": "false",
    "policy.train_expert_only": "false",
    "policy.resize_imgs_with_padding": [96, 96],
    "policy.chunk_size": 10,
    "policy.n_action_steps": 10,
    "policy.num_steps": 5,
    "policy.optimizer_lr": 1e-3,
    "policy.optimizer_fused": "true",
    "policy.scheduler_warmup_steps": 100,
    "policy.scheduler_decay_steps": 3000,
    "policy.push_to_hub": "false",
    "trackio.enable": "false",
    "batch_size": 16,
    "num_workers": 0,
    "steps": 3000,
}
"""The options of `lerobot-train`."""
SCENARIOS = {
    "smolvla": Scenario(
        f"lerobot:{SMOLVLA}",
        ["libero_goal/8"],
        "light",
        {
            "dagger": {"method": "dagger", "steps": 18_000, "unshifted": 0.5},
            "dsrl": {"method": "dsrl", "steps": 30_000, "offset_scale": 0.35},
        },
    ),
}


def measure(episodes: int, out: Path, assets: str | None) -> Iterator[str]:
    """Yield a table of every run's comparison with its base, and save the learning curves.

    Args:
        episodes: The count.
        out: The folder in which the runs and the curves are stored.
        assets: A folder that holds LIBERO's assets.
    """
    if not SMOLVLA.exists():
        train_smolvla()
    yield from measure_scenarios(SCENARIOS, episodes, out / "refine-smolvla", assets)


def train_smolvla() -> None:
    """Train a SmolVLA from random weights, on a backbone with SmolVLM's design and a fraction of its size."""
    config = AutoConfig.from_pretrained(FULL_VLM)
    # Half precision is several times slower on a processor that has no instructions for it.
    narrow = {"hidden_size": 128, "intermediate_size": 256, "num_attention_heads": 4, "dtype": "float32"}
    config.vision_config.update(narrow | {"num_hidden_layers": 2, "image_size": 96})
    config.text_config.update(narrow | {"num_hidden_layers": 4, "num_key_value_heads": 2, "head_dim": 32})
    config.scale_factor = 2
    config.save_pretrained(SMALL_VLM)
    AutoProcessor.from_pretrained(FULL_VLM).save_pretrained(SMALL_VLM)
    time_module("lerobot.scripts.lerobot_train", *as_flags(TRAINING))
