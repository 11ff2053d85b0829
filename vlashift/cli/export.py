"""`vlashift export`."""

from pathlib import Path

from vlashift.cli.common.command import Command
from vlashift.core.errors import UsageError


def export(adapter: str, out: Path) -> None:
    """Merge a LoRA adapter into its LeRobot base, as a checkpoint that LeRobot loads without vlashift.

    Args:
        adapter: The folder that `refine` wrote.
        out: A new folder for the checkpoint.
    """
    from vlashift.agents.loading import load_policy
    from vlashift.agents.refined.lora import Lora, copy_with_own_layers

    out = out.expanduser()
    if out.exists() and any(out.iterdir()):
        raise UsageError(f"{out} is not empty; choose another --out")
    policy = load_policy(adapter)
    if not isinstance(policy.source, Lora) or not hasattr(policy.source.base.source, "save_pretrained"):
        raise UsageError(
            f"{adapter} is no adapter that `refine --method dagger` or `grpo` trained on a LeRobot checkpoint"
        )
    copy_with_own_layers(policy).source.save_pretrained(out)
    print(f"Wrote {out}")


COMMAND = Command("export", export, example="runs/refined --out models/refined", positional=["adapter"])
