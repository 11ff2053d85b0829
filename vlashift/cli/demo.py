"""`vlashift demo`: a policy on pixels breaks, and one with both papers' methods holds."""

from pathlib import Path

from vlashift.cli.common.command import Command
from vlashift.core.errors import check_integer
from vlashift.experiments.evaluation import evaluate

SHIFTS = ("none", "background:warm", "color:1", "region-goal", "false-premise:removed")
LIBERO_POLICIES = {
    "raw": "acts on pixels and words",
    "iva": "acts on abstract states, and checks its instruction first",
}
ROBOSUITE_POLICIES = {"random": "moves at random", "expert": "reads the simulator's state"}


def demo(out: Path = Path("runs/demo"), episodes: int = 8, assets: str | None = None) -> None:
    """Run two shipped policies under shifts and a false premise, and make their reports.

    Args:
        out: The folder to write to.
        episodes: The number of episodes for each policy and condition.
        assets: A folder that holds LIBERO's assets.
    """
    from vlashift.experiments.report import write_report
    from vlashift.experiments.report.contact_sheet import write_contact_sheet
    from vlashift.experiments.results.terminal import comparison_as_text
    from vlashift.experiments.suites import MAX_EPISODES

    episodes = check_integer("episodes", episodes, 1, MAX_EPISODES)
    task, policies = _choose_task_and_policies(assets)
    runs = []
    for policy, description in policies.items():
        print(f"\n`{policy}` {description}.", flush=True)
        run = evaluate(policy, task, SHIFTS, episodes, renderer="fast", workers=2, assets=assets, out=out / policy)
        print(run, flush=True)
        runs.append(run)
    table = comparison_as_text(runs[0], runs[1], anyway=False)
    print(f"\nBoth, on the same episodes.\n{table}", flush=True)
    (out / "table.txt").write_text("\n\n".join([*map(str, runs), table, ""]), encoding="utf-8")
    write_contact_sheet([task], SHIFTS, out / "contact-sheet.png", renderer="fast", assets=assets)
    pages = [write_report(run, run.folder, assets=assets) for run in runs]
    page = write_report(runs, out, videos=1, assets=assets)
    print("\nWrote", out / "table.txt", out / "contact-sheet.png", *pages, page, sep="\n  ")


def _choose_task_and_policies(assets: str | None) -> tuple[str, dict[str, str]]:
    """Return the demo's task and a description of each policy, which depend on whether LIBERO's assets are found."""
    from vlashift.envs.assets import MissingAssets, find_assets

    try:
        find_assets(assets)
    except MissingAssets:
        print("The shipped policies need LIBERO's assets, and `vlashift doctor` says how to get them.")
        print("Without them, this demo runs two scripts on robosuite's scenes.")
        return "robosuite/PickPlaceCan", ROBOSUITE_POLICIES
    return "libero_goal/8", LIBERO_POLICIES


COMMAND = Command("demo", demo, example="--out runs/demo")
