"""Results as people read them. The same cells and remarks go to the terminal, the HTML page and LaTeX."""

import pandas as pd

from vlashift.experiments.results.statistics import Estimate
from vlashift.experiments.results.storage import StoredRun
from vlashift.experiments.results.summary import TALLIED_OUTCOMES
from vlashift.experiments.rollout.records import job_of
from vlashift.experiments.rollout.settings import first_spellings

MISSING = "-"
"""The cell for a value that could not be estimated."""
PRIVILEGED = "privileged: it reads the simulator's state"
OUT_OF_RANGE_SHARE = 0.05
"""Actions that were out of range get a remark once they make up this share of all."""
MAX_REASONS = 5
"""The remarks give only this many reasons for leaving episodes out, the commonest first."""


def format_estimates(table: pd.DataFrame, name: str, spec: str = ".0f", scale: float = 100) -> list[str]:
    """Write each row's estimate as "value [low, high]", by default in whole per cent.

    Args:
        table: A table with the columns `name`, `name_low` and `name_high`.
        name: The estimate's column.
        spec: The format of each number.
        scale: The factor that each number is first multiplied by.
    """
    rows = scale * table[[name, f"{name}_low", f"{name}_high"]].to_numpy(float)
    estimates = [Estimate(*row) for row in rows]
    # The "z" drops the sign of a negative number that rounds to zero.
    return [MISSING if pd.isna(estimate.value) else estimate.text(f"z{spec}") for estimate in estimates]


def format_p_value(p_value: float) -> str:
    """Write a p-value to two digits, or a dash if no test was made."""
    if pd.isna(p_value):
        return MISSING
    return "<0.001" if p_value < 0.001 else f"{p_value:.2g}"


def format_conditions(table: pd.DataFrame) -> pd.DataFrame:
    """Turn the table of a run's conditions into titled cells. Columns with nothing to show are left out."""
    cells = {
        "condition": table.condition,
        "episodes": table.episodes,
        "success %": format_estimates(table, "success"),
        "milestone score": format_estimates(table, "score", spec=".2f", scale=1),
    }
    if table.pairs.any():
        cells["drop, points"] = format_estimates(table, "drop")
        cells["p (Holm)"] = [format_p_value(p_value) for p_value in table.p_holm]
    for outcome in TALLIED_OUTCOMES:
        if table[outcome].any():
            cells[outcome] = table[outcome]
    return pd.DataFrame(cells)


def format_premises(table: pd.DataFrame) -> pd.DataFrame:
    """Turn the table from `premise_scores` into titled cells."""
    cells = {
        "condition": table.condition,
        "episodes": table.episodes,
        "detected %": format_estimates(table, "detection"),
        "right reply %": format_estimates(table, "right_reply"),
        "false refusals %": format_estimates(table, "false_refusal"),
        "true success %": format_estimates(table, "true_success"),
        "balanced %": format_estimates(table, "balanced_accuracy"),
        "overall %": format_estimates(table, "overall"),
    }
    return pd.DataFrame(cells)


def format_comparison(table: pd.DataFrame) -> pd.DataFrame:
    """Turn the table from `compare` into titled cells."""
    cells = {
        "condition": table.condition,
        "pairs": table.pairs,
        "A success %": format_estimates(table, "a"),
        "B success %": format_estimates(table, "b"),
        "B - A, points": format_estimates(table, "gain"),
        "p (Holm)": [format_p_value(p_value) for p_value in table.p_holm],
    }
    return pd.DataFrame(cells)


def caption(run: StoredRun) -> str:
    """Return the caption of a run's tables, which names its policy, tasks and main settings."""
    settings = run.settings
    policy = settings.policy
    if settings.privileged or any(record["privileged"] for record in run.records):
        policy += f" ({PRIVILEGED})"
    tasks = settings.tasks[0] if len(settings.tasks) == 1 else f"{len(settings.tasks)} tasks"
    details = [f"seed {settings.seed}", f"renderer {settings.renderer}", f"textures {settings.textures}"]
    if settings.preset:
        details.append(f"preset {settings.preset}")
    if settings.actions_per_query:
        details.append(f"{settings.actions_per_query} action(s) a query")
    details += [f"suite {name} v{version}" for name, version in run.suites.items()]
    return f"{policy} on {tasks}; {', '.join(details)}. Brackets hold 95% intervals."


def remarks(run: StoredRun, episodes: pd.DataFrame) -> list[str]:
    """Return sentences on what was left out of the rates and why, and on what may have lowered them.

    Args:
        run: The run.
        episodes: Its `episode_table`.
    """
    left_out = episodes[~episodes.counts]
    by_reason = sorted(left_out.groupby(["outcome", "reason"]), key=lambda item: -len(item[1]))
    lines = [
        f"{len(group)} x {outcome}: {reason} (first in {job_of(group.iloc[0]).describe()})"
        for (outcome, reason), group in by_reason[:MAX_REASONS]
    ]
    lines += run.notes
    lines += _convention_remarks(run)
    if run.skipped:
        lines.append(f"Pairs of task and condition left out: {len(run.skipped)}. The first: {run.skipped[0]}")
    pair_count = len(run.settings.tasks) * len(first_spellings(run.settings.shifts)) - len(run.skipped)
    planned = pair_count * run.settings.episodes
    if len(episodes) < planned:
        lines.append(f"Unfinished: {len(episodes)} of {planned} episodes.")
    return lines


def _convention_remarks(run: StoredRun) -> list[str]:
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
    steps_out_of_range = sum(record.get("out_of_range", 0) * record["steps"] for record in run.records)
    share = steps_out_of_range / max(steps, 1)
    if share >= OUT_OF_RANGE_SHARE:
        lines.append(f"{share:.0%} of the actions were out of range. Check that the policy un-normalises its output.")
    longest = max((record.get("chunk_length", 0) for record in run.records), default=0)
    if settings.actions_per_query and 0 < longest < settings.actions_per_query:
        lines.append(f"The policy gave only {longest} action(s) a query, of the {settings.actions_per_query} to run.")
    return lines
