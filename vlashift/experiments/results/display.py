"""Tables as people read them: the same cells go to the terminal, the page and LaTeX."""

import shlex

import pandas as pd

from vlashift.core.policy import PUBLISHED
from vlashift.experiments.results.storage import StoredRun
from vlashift.experiments.results.summary import stored_condition

NONE = "-"
PRIVILEGED = "privileged: it reads the simulator's state"
OUT_OF_RANGE_SHARE = 0.05
"""From this share of actions on, the table mentions them."""


def with_interval(table: pd.DataFrame, name: str, form: str = ".0f", scale: float = 100) -> list[str]:
    rows = scale * table[[name, f"{name}_low", f"{name}_high"]].to_numpy(float)
    return [NONE if pd.isna(value) else f"{value:z{form}} [{low:z{form}}, {high:z{form}}]" for value, low, high in rows]


def _p_values(table: pd.DataFrame) -> list[str]:
    return [NONE if pd.isna(p) else "<0.001" if p < 0.001 else f"{p:.2g}" for p in table.p_holm]


def conditions(table: pd.DataFrame) -> pd.DataFrame:
    cells = {
        "condition": table.condition,
        "episodes": table.episodes,
        "success %": with_interval(table, "success"),
        "milestone score": with_interval(table, "score", ".2f", 1),
    }
    if table.pairs.any():
        cells |= {"drop, points": with_interval(table, "drop"), "p (Holm)": _p_values(table)}
    return pd.DataFrame(cells | {name: table[name] for name in ("refused", "error", "invalid") if table[name].any()})


def premises(table: pd.DataFrame) -> pd.DataFrame:
    titles = {
        "detection": "detected %",
        "right_reply": "right reply %",
        "false_refusal": "false refusals %",
        "true_success": "true success %",
        "balanced_accuracy": "balanced %",
        "overall": "overall %",
    }
    cells = {"condition": table.condition, "episodes": table.episodes}
    return pd.DataFrame(cells | {title: with_interval(table, name) for name, title in titles.items()})


def comparison(table: pd.DataFrame) -> pd.DataFrame:
    titles = {"a": "A success %", "b": "B success %", "gain": "B - A, points"}
    cells = {title: with_interval(table, name) for name, title in titles.items()}
    return pd.DataFrame({"condition": table.condition, "pairs": table.pairs} | cells | {"p (Holm)": _p_values(table)})


def policy_of(run: StoredRun) -> str:
    privileged = run.settings.privileged or any(record["privileged"] for record in run.records)
    return run.settings.policy + (f" ({PRIVILEGED})" if privileged else "")


def caption(run: StoredRun) -> str:
    settings = run.settings
    tasks = settings.tasks[0] if len(settings.tasks) == 1 else f"{len(settings.tasks)} tasks"
    details = [f"seed {settings.seed}", f"renderer {settings.renderer}", f"textures {settings.textures}"]
    details += [f"preset {settings.preset}"] if settings.preset else []
    details += [f"{settings.actions_per_query} action(s) a query"] if settings.actions_per_query else []
    details += [f"suite {name} v{version}" for name, version in run.suites.items()]
    return f"{policy_of(run)} on {tasks}; {', '.join(details)}. Brackets hold 95% intervals."


def convention_remarks(run: StoredRun) -> list[str]:
    """Name the signs that the policy did not run as it does in its own evaluation."""
    settings = run.settings
    lines = []
    is_published = settings.preset or settings.policy.startswith("vla-eval://")
    if is_published and settings.renderer == "fast" and settings.cameras:
        lines.append(
            "These are the fast renderer's pixels, not stock's. To compare with a published score, use "
            "--renderer mujoco."
        )
    steps = sum(record["steps"] for record in run.records)
    share = sum(record.get("out_of_range", 0) * record["steps"] for record in run.records) / max(steps, 1)
    if share >= OUT_OF_RANGE_SHARE:
        lines.append(f"{share:.0%} of the actions were out of range. Check that the policy un-normalises its output.")
    longest = max((record.get("chunk_length", 0) for record in run.records), default=0)
    if 0 < longest < (settings.actions_per_query or 0):
        lines.append(f"The policy gave only {longest} action(s) a query, of the {settings.actions_per_query} to run.")
    return lines


def remarks(run: StoredRun, episodes: pd.DataFrame) -> list[str]:
    """What was left out of the rates, and why, and what may have lowered them."""
    left_out = episodes[~episodes.counts].groupby(["outcome", "reason"]).size().sort_values(ascending=False)
    lines = [f"{count} x {outcome}: {reason}" for (outcome, reason), count in left_out[:5].items()]
    lines += convention_remarks(run)
    if run.skipped:
        lines.append(f"Pairs of task and condition left out: {len(run.skipped)}. The first: {run.skipped[0]}")
    planned = (len(run.settings.tasks) * len(run.settings.shifts) - len(run.skipped)) * run.settings.episodes
    return lines + ([f"Unfinished: {len(episodes)} of {planned} episodes."] if len(episodes) < planned else [])


def suggest_refinement(run: StoredRun, episodes: pd.DataFrame) -> str:
    """The command that refines the policy where it does worst, if it fails there more often than not."""
    is_fair = episodes.counts & (episodes.right_verdict != "refuse")
    controls = [
        name
        for name in episodes.condition.unique()
        if any(shift.traits.control_for for shift in stored_condition(name))
    ]
    fair = episodes[is_fair & ~episodes.condition.isin(controls)]
    rates = fair.groupby(["task", "condition"], observed=True).success.mean()
    if not len(rates) or rates.min() >= 0.5:
        return ""
    settings, (task, condition) = run.settings, rates.idxmin()
    options = {"policy": settings.policy, "tasks": task, "shifts": condition, "renderer": settings.renderer}
    options |= {"preset": settings.preset, "max-steps": settings.max_steps, "python": settings.python}
    options |= {"actions-per-query": settings.actions_per_query}
    options |= {"textures": settings.textures} if settings.textures != PUBLISHED else {}
    return "vlashift refine " + shlex.join(
        it for key, value in options.items() if value for it in (f"--{key}", str(value))
    )
