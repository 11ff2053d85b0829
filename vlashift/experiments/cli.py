"""The command line. Each command imports what it needs, so that `--help` and mistakes are quick."""

import argparse
import os
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from vlashift import __version__
from vlashift.core.errors import UsageError, VlashiftError, choose, describe, whole_number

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
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see `{self.prog} --help`)")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="vlashift", description="Find where a vision-language-action policy breaks.")
    parser.add_argument("--version", action="version", version=f"vlashift {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, action: Any, assets: bool = True) -> Any:
        sub = commands.add_parser(name, help=action.__doc__, description=action.__doc__)
        sub.set_defaults(action=action)
        if assets:
            sub.add_argument("--assets", metavar="DIR", help="a folder that holds LIBERO's assets")
        return sub.add_argument

    names: dict[str, Any] = {"nargs": "+", "action": "extend"}
    policy = "expert, idle, random, raw, absvla, iva, a checkpoint folder, module:attr, file.py:attr, sb3:FILE, "
    policy += "openpi://HOST:PORT or vla-eval://HOST:PORT"
    grounder: dict[str, Any] = {"metavar": "GROUNDER", "nargs": "?", "const": "learned"}
    renderer = "auto, mujoco (stock's pixels, through OpenGL) or fast (the CPU renderer)"

    add = command("demo", _demo)
    add("--out", type=Path, default=Path("runs/demo"), help="default: %(default)s")
    add("--episodes", type=int, help="for each task and condition; default: 5")

    command("doctor", _doctor)

    add = command("list", _list, assets=False)
    add("what", nargs="?", help="tasks, shifts, suites, policies, presets, or a family such as libero_goal")

    add = command("show", _show)
    add("--task", "--tasks", dest="tasks", **names, help="default: libero_goal/8")
    add("--shifts", **names, help="conditions; default: one of each kind")
    add("--seed", type=int, default=0)
    add("--renderer", default="fast", help=renderer)
    add("--out", type=Path, default=Path("contact-sheet.png"), help="a .png or .jpg file, or a folder")

    add = command("explain", _explain)
    add("instructions", nargs="*", help="default: one on each line of standard input")
    add("--task", required=True, help="whose scene they are read against, such as libero_goal/8")
    add("--shifts", **names, help="applied together to the scene, such as region-goal")
    add("--seed", type=int, default=0)
    add("--verify", **grounder, help="give the guard's verdicts, which come from pixels")
    add("--json", dest="as_json", action="store_true", help="print a JSON line for each")
    add("--paraphrases", type=Path, metavar="FILE", help="list those that are not read as their originals are")

    add = command("eval", _eval)
    add("--policy", required=True, help=policy)
    add("--tasks", "--task", **names, help="such as libero_goal/8, a family such as libero_goal, or a suite")
    add("--shifts", **names, help="conditions such as none, camera@0.5 or color:1+paraphrase; default: none")
    add("--suite", help="quick, absvla, iva, full, or a TOML or YAML file; it supplies what is not given")
    add("--episodes", type=int, help="for each task and condition; default: 50")
    add("--seed", type=int, help="default: 0, or the preset's")
    add("--max-steps", type=int, help="default: the task's own limit")
    add("--renderer", default="auto", help=renderer)
    add("--cameras", nargs="*", help="default: front wrist, or the policy's `cameras`")
    add("--image-size", type=int, help="default: 256, or the policy's `image_size`")
    add("--preset", help="openvla, oft, openpi, lerobot or none")
    add("--verify", **grounder, help="put the guard before the policy; default grounder: learned")
    add("--control", help="hand or joint-velocity; default: hand, or the policy's `control`")
    add("--workers", type=int, help="processes; default: 1, or with --ray one for each CPU")
    add("--ray", metavar="ADDRESS", help="run on this Ray cluster")
    add("--dry-run", action="store_true", help="save what the policy would see, try it, and estimate the time")
    add("--out", type=Path, help="default: a folder in runs/, named after the arguments")

    add = command("report", _report)
    add("run", type=Path)
    add("--out", type=Path, help="a folder; default: the run's own")
    add("--videos", type=int, default=3, help="how many pairs of episodes to replay; default: %(default)s")

    add = command("compare", _compare, assets=False)
    add("a", type=Path)
    add("b", type=Path)
    add("--anyway", action="store_true", help="allow other renderers, versions or step limits")

    add = command("replay", _replay)
    add("run", type=Path)
    add("--task", help="default: the run's first")
    add("--shifts", **names, help="conditions to show side by side; default: the run's first")
    add("--episode", type=int, default=0)
    add("--renderer", default="fast", help=renderer)
    add("--out", type=Path, default=Path("replay.mp4"))

    add = command("record", _record)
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
    add("--workers", type=int, default=1, help="processes, each with a task; default: %(default)s")
    add("--out", type=Path, required=True, help="a folder")

    add = command("train", _train)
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

    add = command("serve", _serve, assets=False)
    add("--policy", required=True, help=policy)
    add("--host", default="127.0.0.1", help="default: %(default)s")
    add("--port", type=int, default=8000, help="default: %(default)s")
    add("--key", default=os.environ.get("VLASHIFT_API_KEY"), help="what clients must send; default: $VLASHIFT_API_KEY")
    add("--unmirror", action="store_true", help="for clients that turn images as openpi's LIBERO script does")
    pose = ("X", "Y", "Z", "ROLL", "PITCH", "YAW")
    add("--frame", type=float, nargs=6, metavar=pose, help="the robot's frame in the policy's, in metres and degrees")

    add = command("bench", _bench)
    add("what", nargs="?", default="speed", choices=BENCHMARKS, help="default: %(default)s")
    add("--count", type=int, help="rounds, or episodes: see docs/performance.md")
    add("--out", type=Path, default=Path("runs/bench"), help="default: %(default)s")
    return parser


def _demo(out: Path, assets: str | None, episodes: int | None) -> None:
    """Run the scripted expert on two tasks under five shifts."""
    from vlashift.experiments.demo import demo

    demo(out, assets, episodes)


def _doctor(assets: str | None) -> int:
    """Check versions, assets and renderers."""
    from vlashift.experiments.doctor import doctor

    return 0 if doctor(assets) else 1


def _list(what: str | None) -> None:
    """List tasks, shifts, suites, policies or presets."""
    from vlashift.experiments.listing import listing

    print(listing(what))


def _show(tasks: list[str] | None, shifts: list[str] | None, out: Path, seed: int, **options: Any) -> None:
    """Draw a task under each shift, with its instruction."""
    from vlashift.envs.catalog import task_ids
    from vlashift.experiments.contact_sheet import TOUR, write_contact_sheet

    out = out if out.suffix else out / "contact-sheet.png"
    choose("picture format", out.suffix, (".png", ".jpg", ".jpeg"))
    seed = whole_number("seed", seed, 0, 2**32)
    write_contact_sheet(task_ids(tasks or ["libero_goal/8"]), shifts or TOUR, out, seed, **options)
    print(f"Wrote {out}")


def _explain(
    instructions: list[str], paraphrases: Path | None, as_json: bool, seed: int, verify: str | None, **options: Any
) -> None:
    """Show the steps that instructions ask for in a task's scene."""
    from vlashift.experiments.explain import as_line, check_paraphrases, explain, judge_of, survey_of

    if paraphrases and (instructions or as_json):
        raise UsageError("--paraphrases takes neither instructions nor --json")
    survey = survey_of(seed=whole_number("seed", seed, 0, 2**32), **options)
    judge = judge_of(verify, seed=seed, **options) if verify else None
    typed = (line.decode("utf-8-sig", "replace").strip() for line in sys.stdin.buffer)
    explained = (as_line(explain(instruction, survey, judge), as_json) for instruction in instructions or typed)
    for line in check_paraphrases(paraphrases, survey) if paraphrases else explained:
        print(line, flush=True)


def _eval(out: Path | None, dry_run: bool, **arguments: Any) -> int:
    """Run a policy on tasks under shifts. The same command again resumes."""
    from vlashift.experiments.evaluation import default_folder, evaluate

    out = out or default_folder(arguments)
    run = evaluate(out=out, dry_run=dry_run, **arguments)
    if not dry_run:
        print(f"{run}\n\nThe records are in {out}; `vlashift report {out}` makes a page of them.")
    return 0


def _report(run: Path, out: Path | None, videos: int, assets: str | None) -> None:
    """Make an HTML page, CSV and LaTeX of a run."""
    from vlashift.experiments.records import load_run
    from vlashift.experiments.report import write_report

    print(f"Wrote {write_report(load_run(run), out or run, whole_number('--videos', videos, 0, 100), assets)}")


def _compare(a: Path, b: Path, anyway: bool) -> None:
    """Pair two runs on the episodes that they share."""
    from vlashift.experiments.records import load_run
    from vlashift.experiments.terminal import comparison_as_text

    print(comparison_as_text(load_run(a), load_run(b), anyway))


def _replay(run: Path, task: str | None, shifts: list[str] | None, episode: int, out: Path, **options: Any) -> None:
    """Make a video of a stored episode."""
    from vlashift.envs.catalog import task_id
    from vlashift.experiments.records import load_run
    from vlashift.experiments.replay import Replayer
    from vlashift.experiments.settings import Job
    from vlashift.registry import condition_name

    stored = load_run(run)
    task = task_id(task or stored.settings.tasks[0])
    jobs = [Job(task, condition_name(condition), episode) for condition in shifts or stored.settings.shifts[:1]]
    out.write_bytes(Replayer(stored, **options).video(jobs))
    print(f"Wrote {out}")


def _record(
    tasks: list[str] | None, sources: list[Path] | None, shifts: list[str] | None, episodes: int | None,
    seed: int | None, noise: float | None, workers: int, **options: Any,
) -> None:  # fmt: skip
    """Store the expert's demonstrations, or draw stored ones again."""
    from vlashift.experiments.demos.recording import Recorder
    from vlashift.experiments.evaluation import MAX_WORKERS, select

    recorder = Recorder(workers=whole_number("workers", workers, 1, MAX_WORKERS), **options)
    if sources:
        if (tasks, episodes, seed, noise) != (None,) * 4:
            raise UsageError("--from takes no --tasks, --episodes, --seed or --noise")
        lines = recorder.draw_again(sources, shifts or ["none"])
    else:
        if not 0 <= (noise := 0.5 if noise is None else noise) <= 1:
            raise UsageError(f"--noise must be from 0 to 1, not {noise}")
        chosen = select(tasks, shifts or ["layout"], episodes, None)
        lines = recorder.record(*chosen[:3], whole_number("seed", seed or 0, 0, 2**63), noise)
    print(*lines, sep="\n")


def _train(out: Path, assets: str | None, **arguments: Any) -> None:
    """Train a policy or a grounder on demonstrations. The same command again resumes."""
    from statistics import fmean

    from vlashift.experiments.training import Recipe, train

    if losses := train(Recipe.of(**arguments), out, assets):
        tenth = -(-len(losses) // 10)
        first, last = fmean(losses[:tenth]), fmean(losses[-tenth:])
        print(f"The loss was {first:.3f} in the first tenth of the steps, and {last:.3f} in the last.")
    print(f"The checkpoint is {out}")


def _serve(policy: str, host: str, **options: Any) -> None:
    """Put a policy behind the openpi protocol."""
    from vlashift.agents.remote.server import make_server

    with make_server(policy, host, **options) as server:
        print(f"Serving {policy} at openpi://{host}:{server.socket.getsockname()[1]}", flush=True)
        server.serve_forever()


def _bench(what: str, count: int | None, out: Path, assets: str | None) -> None:
    """Measure speed and faithfulness beside stock LIBERO, or repeat a paper's experiments."""
    from importlib import import_module

    benchmark = import_module(f"vlashift.experiments.bench.{what.replace('-', '_')}")
    out.mkdir(parents=True, exist_ok=True)
    for line in benchmark.measure(
        whole_number("--count", benchmark.COUNT if count is None else count, 1, 10**6), out, assets
    ):
        print(line, flush=True)


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:
        # This process is ours and never forks a renderer, so software OpenGL may keep its threads, as stock's does.
        os.environ.setdefault("LP_NUM_THREADS", str(os.cpu_count()))
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    try:
        options = vars(_parser().parse_args(arguments))
        return options.pop("action")(**options) or 0
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (VlashiftError, OSError) as error:
        print(f"error: {error if isinstance(error, OSError) else describe(error)}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        print("Stopped. What was finished is kept.", file=sys.stderr)
        return 130
