"""The main job, in small: the expert on two tasks under five shifts."""

from pathlib import Path

from vlashift.envs.assets import MissingAssets, find_assets
from vlashift.experiments.contact_sheet import write_contact_sheet
from vlashift.experiments.evaluation import evaluate
from vlashift.experiments.report import write_report
from vlashift.experiments.suites import SUITES

WITHOUT_ASSETS = ("robosuite/Lift", "robosuite/PickPlaceCan")


def demo(out: Path, assets: str | None, episodes: int | None) -> None:
    suite = SUITES["quick"]
    try:
        find_assets(assets)
        tasks = suite.tasks
    except MissingAssets:
        print("LIBERO's assets are not to be had (`vlashift doctor` says how), so this demo uses robosuite's scenes.")
        tasks, out = WITHOUT_ASSETS, out / "robosuite"
    run = evaluate(
        "expert", tasks, suite.shifts, episodes or suite.episodes, renderer="fast", workers=2, assets=assets, out=out
    )
    print(run, flush=True)
    (out / "table.txt").write_text(f"{run}\n", encoding="utf-8")
    write_contact_sheet(tasks, suite.shifts, out / "contact-sheet.png", renderer="fast", assets=assets)
    print(f"\nWrote {out / 'table.txt'}, {out / 'contact-sheet.png'} and {write_report(run, out, assets=assets)}")
