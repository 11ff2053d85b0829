"""Runs LeRobot's own `lerobot-eval` on stock LIBERO, as a program that also saves each episode's actions.

It takes a folder for the actions, then LIBERO's assets, then the arguments of `lerobot-eval`.
"""

import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import torch

from vlashift.envs.libero import use_assets


def main() -> None:
    """Take our two arguments off the command line, and hand the rest to `lerobot-eval`."""
    folder = Path(sys.argv.pop(1))
    use_assets(Path(sys.argv.pop(1)))
    script: Any = import_module("lerobot.scripts.lerobot_eval")
    rollout = script.rollout

    def saving_rollout(seeds: list[int], **arguments: Any) -> dict[str, Any]:
        # A flow policy's noise must start from the episode's seed, as it does in vlashift.
        torch.manual_seed(seeds[0])
        result = rollout(seeds=seeds, **arguments)
        np.save(folder / f"{seeds[0]}.npy", result["action"][0].numpy())
        return result

    folder.mkdir(parents=True, exist_ok=True)
    script.rollout = saving_rollout
    script.main()


if __name__ == "__main__":
    main()
