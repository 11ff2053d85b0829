"""The whole story, in small: a policy on pixels breaks, and one with both papers' methods holds."""

from pathlib import Path

from vlashift.core.errors import check_integer
from vlashift.envs.assets import MissingAssets, find_assets
from vlashift.experiments.evaluation import evaluate
from vlashift.experiments.report import write_report
from vlashift.experiments.report.contact_sheet import write_contact_sheet
from vlashift.experiments.results.terminal import comparison_as_text
from vlashift.experiments.suites import MAX_EPISODES

SHIFTS = ("none", "background:warm", "color:1", "region-goal", "false-premise:removed")
EPISODES = 8
WITH_ASSETS = "libero_goal/8", {
    "raw": "acts on pixels and words",
    "iva": "is the same network on abstract states, and checks its instruction first",
}  # fmt: skip
WITHOUT_ASSETS = "robosuite/PickPlaceCan", {"random": "moves at random", "expert": "reads the simulator's state"}


def demo(out: Path, assets: str | None, episodes: int | None) -> None:
    episodes = check_integer("episodes", EPISODES if episodes is None else episodes, 1, MAX_EPISODES)
    try:
        find_assets(assets)
        task, policies = WITH_ASSETS
    except MissingAssets:
        print("The shipped policies need LIBERO's assets, and `vlashift doctor` says how to get them.")
        print("Without them, this demo runs two scripts on robosuite's scenes.")
        task, policies = WITHOUT_ASSETS
    runs = []
    for policy, what in policies.items():
        print(f"\n`{policy}` {what}.", flush=True)
        runs.append(
            evaluate(policy, task, SHIFTS, episodes, renderer="fast", workers=2, assets=assets, out=out / policy)
        )
        print(runs[-1], flush=True)
    table = comparison_as_text(runs[0], runs[1], anyway=False)
    print(f"\nBoth, on the same episodes.\n{table}", flush=True)
    (out / "table.txt").write_text("\n\n".join([*map(str, runs), table, ""]), encoding="utf-8")
    write_contact_sheet([task], SHIFTS, out / "contact-sheet.png", renderer="fast", assets=assets)
    pages = [write_report(run, run.folder, assets=assets) for run in runs]
    print("\nWrote", out / "table.txt", out / "contact-sheet.png", *pages, sep="\n  ")
