"""Every command's options, and an example of it."""

import argparse
import os
from pathlib import Path
from typing import Any, NoReturn

from vlashift import __version__
from vlashift.agents.names import FORMS
from vlashift.cli import commands
from vlashift.core.errors import UsageError

BENCHMARKS = (
    "speed",
    "parity",
    "fidelity",
    "endurance",
    "blind-replay",
    "report",
    "language",
    "absvla",
    "grounder",
    "iva",
    "iva-vlm",
    "refine",
    "lerobot",
    "interpreter",
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see `{self.prog} --help`)")


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="vlashift", description="Find where a vision-language-action policy breaks.")
    parser.add_argument("--version", action="version", version=f"vlashift {__version__}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, example: str, assets: bool = True) -> Any:
        action = getattr(commands, f"{name}_command")
        sub = subparsers.add_parser(
            name, help=action.__doc__, description=action.__doc__, epilog=f"example:\n  vlashift {name} {example}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )  # fmt: skip
        sub.set_defaults(action=action)
        if assets:
            sub.add_argument("--assets", metavar="DIR", help="a folder that holds LIBERO's assets")
        return sub.add_argument

    names: dict[str, Any] = {"nargs": "+", "action": "extend"}
    grounder: dict[str, Any] = {"metavar": "GROUNDER", "nargs": "?", "const": "learned"}
    renderer = "auto, mujoco (stock's pixels, through OpenGL) or fast (the CPU renderer)"
    textures = "published (the colours of LIBERO's demonstrations) or stock; default: published"
    python = "run the policy in this interpreter, which needs only NumPy"

    def playing(add: Any) -> None:
        add("--max-steps", type=int, help="default: the task's own limit")
        add("--renderer", default="auto", help=renderer)
        add("--textures", help=textures)
        add("--preset", help="openvla, oft, openpi, lerobot or none")
        add("--actions-per-query", type=int, metavar="N", help="run N actions of each chunk; default: the policy's")
        add("--python", metavar="PATH", help=python)
        add("--workers", type=int, help="processes; default: 1, or with --ray one for each CPU")
        add("--ray", metavar="ADDRESS", help="run on this Ray cluster")
        add("--out", type=Path, help="default: a folder in runs/, named after the arguments")

    add = command("demo", "--out runs/demo")
    add("--out", type=Path, default=Path("runs/demo"), help="default: %(default)s")
    add("--episodes", type=int, help="for each policy and condition; default: 8")

    command("doctor", "")

    add = command("list", "libero_goal", assets=False)
    add("what", nargs="?", help="tasks, shifts, suites, policies, presets, or a family such as libero_goal")

    add = command("show", "--task libero_goal/8 --shifts none light camera@1")
    add("--task", "--tasks", dest="tasks", **names, help="default: libero_goal/8")
    add("--shifts", **names, help="conditions; default: one of each kind")
    add("--seed", type=int, default=0)
    add("--renderer", default="fast", help=renderer)
    add("--out", type=Path, default=Path("contact-sheet.png"), help="a .png or .jpg file, or a folder")

    add = command("explain", '--task libero_goal/8 "put the mug on the plate"')
    add("instructions", nargs="*", help="default: one on each line of standard input")
    add("--task", required=True, help="whose scene they are read against, such as libero_goal/8")
    add("--shifts", **names, help="applied together to the scene, such as region-goal")
    add("--seed", type=int, default=0)
    add("--verify", **grounder, help="give the guard's verdicts, which come from pixels")
    add("--json", dest="as_json", action="store_true", help="print a JSON line for each")
    add("--paraphrases", type=Path, metavar="FILE", help="list those that are not read as their originals are")

    add = command("eval", "--policy raw --tasks libero_goal/8 --shifts none color:1 --episodes 5 --out runs/raw")
    add("--policy", required=True, help=FORMS)
    add("--tasks", "--task", **names, help="such as libero_goal/8, a family such as libero_goal, or a suite")
    add("--shifts", **names, help="conditions such as none, camera@0.5 or color:1+paraphrase; default: none")
    add("--suite", help="quick, absvla, iva, full, or a TOML or YAML file; it supplies what is not given")
    add("--episodes", type=int, help="for each task and condition; default: 50")
    add("--seed", type=int, help="default: 0, or the preset's")
    add("--cameras", nargs="*", help="default: front wrist, or the policy's `cameras`")
    add("--image-size", type=int, help="default: the policy's `image_size`, else the preset's, else 256")
    add("--verify", **grounder, help="put the guard before the policy; default grounder: learned")
    add("--control", help="hand or joint-velocity; default: hand, or the policy's `control`")
    add("--dry-run", action="store_true", help="save what the policy would see, try it, and estimate the time")
    playing(add)

    add = command("report", "runs/raw")
    add("run", type=Path, help="the folder that `eval` wrote")
    add("--out", type=Path, help="a folder; default: the run's own")
    add("--videos", type=int, default=3, help="how many pairs of episodes to replay; default: %(default)s")

    add = command("compare", "runs/demo/raw runs/demo/iva", assets=False)
    add("a", type=Path, help="a run's folder")
    add("b", type=Path, help="another, with the same seed")
    add("--anyway", action="store_true", help="allow other renderers, versions or step limits")

    add = command("replay", "runs/raw --shifts none color:1 --episode 3")
    add("run", type=Path, help="the folder that `eval` wrote")
    add("--task", help="default: the run's first")
    add("--shifts", **names, help="conditions to show side by side; default: the run's first")
    add("--episode", type=int, default=0)
    add("--renderer", default="fast", help=renderer)
    add("--out", type=Path, default=Path("replay.mp4"), help="an .mp4 file, or a folder")

    add = command("record", "--tasks libero_goal/8 --episodes 100 --cameras --out demos")
    add("--tasks", "--task", **names, help="for the expert to demonstrate")
    add("--from", dest="sources", type=Path, **names, help="or stored demonstrations, ours or LIBERO's, to draw again")
    add("--shifts", **names, help="conditions; default: layout, or none with --from")
    add("--episodes", type=int, help="successful ones, for each task and condition; default: 50")
    add("--seed", type=int, help="default: 0")
    add("--noise", type=float, help="the size of the pushes that the expert recovers from, up to 1; default: 0.5")
    add(
        "--cameras", nargs="*", default=["front", "wrist"], help="give none to store states alone; default: front wrist"
    )
    add("--image-size", type=int, default=256, help="default: %(default)s")
    add("--renderer", default="fast", help=renderer)
    add(
        "--abstract", metavar="GROUNDER", nargs="?", const="oracle", help="store abstract states; default: the oracle's"
    )
    add("--textures", help=textures)
    add("--format", default="hdf5", help="hdf5 (LIBERO's layout), lerobot or openvla; default: %(default)s")
    add("--workers", type=int, default=1, help="processes, each with a task; default: %(default)s")
    add("--out", type=Path, required=True, help="a folder")

    add = command("train", "--data demos --steps 2000 --out models/mine")
    add("--data", required=True, **names, help="demonstration files, or folders of them")
    add("--model", default="compact", help="compact, vlm or iva for a policy, grounder or yolo; default: %(default)s")
    add("--observe", help="what a policy sees: abstract or raw; default: abstract")
    add("--shifts", **names, help="conditions that demonstrations are drawn under, in turn; default: none")
    add("--stride", type=int, help="one frame is drawn in this many steps")
    add("--steps", type=int, help="like the stride, batch and learning rate, its default goes by the model")
    add("--batch", type=int)
    add("--learning-rate", type=float)
    add("--precision", help="fp32, or bf16 where the processor has it; default: fp32")
    add("--seed", type=int, help="default: 0")
    add("--base", help="the pretrained VLM, as a folder or a name on Hugging Face; default: SmolVLM-256M")
    add("--out", type=Path, required=True, help="a folder")

    add = command("refine", "--policy raw --tasks libero_goal/7 --shifts color:1 --workers 2 --out runs/refined")
    add("--policy", required=True, help=f"the base, which stays as it is: {FORMS}")
    add("--tasks", "--task", required=True, **names, help="such as libero_goal/8")
    add("--shifts", **names, help="conditions to train under, in turn; default: none")
    add("--method", help="sac or ppo, for a residual on any policy, or grpo, for LoRA weights; default: sac")
    add("--reward", help="milestone or sparse; default: milestone")
    add("--steps", type=int, help="of the simulator, to train for; default: 60000")
    add("--validation", type=int, help="episodes that choose the adapter, for each task and condition; default: 16")
    add("--episodes", type=int, help="of the final comparison, for each task and condition; default: 50")
    add("--seed", type=int, help="of the training; default: 0")
    playing(add)

    add = command("serve", "--policy absvla --port 8000", assets=False)
    add("--policy", required=True, help=FORMS)
    add("--python", metavar="PATH", help=python)
    add("--host", default="127.0.0.1", help="default: %(default)s")
    add("--port", type=int, default=8000, help="default: %(default)s")
    add("--key", default=os.environ.get("VLASHIFT_API_KEY"), help="what clients must send; default: $VLASHIFT_API_KEY")
    add("--unmirror", action="store_true", help="for clients that turn images as openpi's LIBERO script does")
    pose = ("X", "Y", "Z", "ROLL", "PITCH", "YAW")
    add("--frame", type=float, nargs=6, metavar=pose, help="the robot's frame in the policy's, in metres and degrees")

    add = command("bench", "speed --count 5")
    add("what", nargs="?", default="speed", choices=BENCHMARKS, help="default: %(default)s")
    add("--count", type=int, help="rounds, or episodes: see docs/performance.md")
    add("--out", type=Path, default=Path("runs/bench"), help="default: %(default)s")
    return parser
