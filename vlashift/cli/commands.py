"""Each command imports what it needs, so that `--help` and mistakes are quick. Its docstring is its help."""

import sys
from pathlib import Path
from typing import Any

from vlashift.core.errors import UsageError, check_choice, check_integer


def _file(out: Path, name: str, kind: str, *suffixes: str) -> Path:
    """An `--out` with no suffix is a folder, and gets the usual name."""
    out = out if out.suffix else out / name
    check_choice(kind, out.suffix, suffixes)
    out.parent.mkdir(parents=True, exist_ok=True)
    return out


def demo_command(out: Path, assets: str | None, episodes: int | None) -> None:
    """Run two shipped policies under shifts and a false premise, and make their reports."""
    from vlashift.cli.demo import demo

    demo(out, assets, episodes)


def doctor_command(assets: str | None) -> int:
    """Check versions, assets and renderers."""
    from vlashift.cli.doctor import doctor

    return 0 if doctor(assets) else 1


def list_command(what: str | None) -> None:
    """List tasks, shifts, suites, policies or presets."""
    from vlashift.cli.listing import listing

    print(listing(what))


def show_command(tasks: list[str] | None, shifts: list[str] | None, out: Path, seed: int, **options: Any) -> None:
    """Draw a task under each shift, with its instruction."""
    from vlashift.envs.catalog import task_ids
    from vlashift.experiments.report.contact_sheet import TOUR, write_contact_sheet

    out = _file(out, "contact-sheet.png", "picture format", ".png", ".jpg", ".jpeg")
    seed = check_integer("seed", seed, 0, 2**32)
    write_contact_sheet(task_ids(tasks or ["libero_goal/8"]), shifts or TOUR, out, seed, **options)
    print(f"Wrote {out}")


def explain_command(
    instructions: list[str], paraphrases: Path | None, as_json: bool, seed: int, verify: str | None, **options: Any
) -> None:
    """Show the steps that instructions ask for in a task's scene."""
    from vlashift.experiments.explain import as_line, check_paraphrases, describe_scene, explain, make_judge

    if paraphrases and (instructions or as_json):
        raise UsageError("--paraphrases takes neither instructions nor --json")
    survey = describe_scene(seed=check_integer("seed", seed, 0, 2**32), **options)
    judge = make_judge(verify, seed=seed, **options) if verify else None
    typed = (line.decode("utf-8-sig", "replace").strip() for line in sys.stdin.buffer)
    explained = (as_line(explain(instruction, survey, judge), as_json) for instruction in instructions or typed)
    for line in check_paraphrases(paraphrases, survey) if paraphrases else explained:
        print(line, flush=True)


def eval_command(out: Path | None, dry_run: bool, **arguments: Any) -> None:
    """Run a policy on tasks under shifts. The same command again resumes."""
    from vlashift.experiments.evaluation import default_folder, evaluate
    from vlashift.experiments.results.display import suggest_refinement
    from vlashift.experiments.results.summary import episode_table

    out = out or default_folder(arguments)
    run = evaluate(out=out, dry_run=dry_run, **arguments)
    if not dry_run:
        print(f"{run}\n\nThe records are in {out}; `vlashift report {out}` makes a page of them.")
        if command := suggest_refinement(run, episode_table(run)):
            print(f"To mend the worst row with RL: {command}")


def report_command(run: Path, out: Path | None, videos: int, assets: str | None) -> None:
    """Make an HTML page, CSV and LaTeX of a run."""
    from vlashift.experiments.report import write_report
    from vlashift.experiments.results.storage import load_run

    print(f"Wrote {write_report(load_run(run), out or run, check_integer('--videos', videos, 0, 100), assets)}")


def compare_command(a: Path, b: Path, anyway: bool) -> None:
    """Pair two runs on the episodes that they share."""
    from vlashift.experiments.results.storage import load_run
    from vlashift.experiments.results.terminal import comparison_as_text

    print(comparison_as_text(load_run(a), load_run(b), anyway))


def replay_command(
    run: Path, task: str | None, shifts: list[str] | None, episode: int, out: Path, **options: Any
) -> None:
    """Make a video of a stored episode."""
    from vlashift.envs.catalog import task_id
    from vlashift.experiments.report.replay import Replayer
    from vlashift.experiments.results.storage import load_run
    from vlashift.experiments.rollout.settings import Job
    from vlashift.registry import condition_name

    out = _file(out, "replay.mp4", "video format", ".mp4")
    stored = load_run(run)
    task = task_id(task or stored.settings.tasks[0])
    jobs = [Job(task, condition_name(condition), episode) for condition in shifts or stored.settings.shifts[:1]]
    out.write_bytes(Replayer(stored, **options).video(jobs))
    print(f"Wrote {out}")


def record_command(
    tasks: list[str] | None, sources: list[Path] | None, shifts: list[str] | None, episodes: int | None,
    seed: int | None, noise: float | None, workers: int, **options: Any,
) -> None:  # fmt: skip
    """Store the expert's demonstrations, or draw stored ones again."""
    from vlashift.experiments.datasets.recording import Recorder
    from vlashift.experiments.evaluation import select_episodes
    from vlashift.experiments.rollout.pool import MAX_WORKERS

    recorder = Recorder(workers=check_integer("workers", workers, 1, MAX_WORKERS), **options)
    if sources:
        if (tasks, episodes, seed, noise) != (None,) * 4:
            raise UsageError("--from takes no --tasks, --episodes, --seed or --noise")
        lines = recorder.draw_again(sources, shifts or ["none"])
    else:
        if not 0 <= (noise := 0.5 if noise is None else noise) <= 1:
            raise UsageError(f"--noise must be from 0 to 1, not {noise}")
        chosen = select_episodes(tasks, shifts or ["layout"], episodes, None)
        lines = recorder.record(*chosen[:3], check_integer("seed", seed or 0, 0, 2**63), noise)
    print(*lines, sep="\n")


def train_command(out: Path, assets: str | None, **arguments: Any) -> None:
    """Train a policy or a grounder on demonstrations. The same command again resumes."""
    from statistics import fmean

    from vlashift.experiments.training import Recipe, train

    if losses := train(Recipe.of(**arguments), out, assets):
        tenth = -(-len(losses) // 10)
        first, last = fmean(losses[:tenth]), fmean(losses[-tenth:])
        print(f"The loss was {first:.3f} in the first tenth of the steps, and {last:.3f} in the last.")
    print(f"The checkpoint is {out}")


def refine_command(out: Path | None, **arguments: Any) -> None:
    """Mend a policy with RL, where it breaks. The same command again resumes."""
    from vlashift.experiments.evaluation import default_folder
    from vlashift.experiments.refinement import refine

    given = {key: value for key, value in arguments.items() if value is not None}
    out = out or default_folder(given | {"command": "refine"})
    print(f"{refine(out=out, **given)}\n\nThe refined policy is `--policy {out}`.")


def serve_command(policy: str, host: str, **options: Any) -> None:
    """Put a policy behind the openpi protocol."""
    from vlashift.agents.remote.server import make_server

    with make_server(policy, host, **options) as server:
        print(f"Serving {policy} at openpi://{host}:{server.socket.getsockname()[1]}", flush=True)
        server.serve_forever()


def bench_command(what: str, count: int | None, out: Path, assets: str | None) -> None:
    """Measure speed and faithfulness beside stock LIBERO, or repeat a paper's experiments."""
    from importlib import import_module

    benchmark = import_module(f"vlashift.experiments.bench.{what.replace('-', '_')}")
    out.mkdir(parents=True, exist_ok=True)
    for line in benchmark.measure(
        check_integer("--count", benchmark.COUNT if count is None else count, 1, 10**6), out, assets
    ):
        print(line, flush=True)
