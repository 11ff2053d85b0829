"""Two policies on the same episodes."""

import pandas as pd

from vlashift.core.errors import UsageError
from vlashift.experiments.results import statistics
from vlashift.experiments.results.storage import StoredRun
from vlashift.experiments.results.summary import episode_table, group_by_condition, pair_episodes

_THE_POLICYS_OWN = ("policy", "privileged", "preset", "cameras", "image_size", "files", "actions_per_query", "python")
_AMOUNTS = ("tasks", "shifts", "episodes")


def compare(a: StoredRun, b: StoredRun, anyway: bool = False) -> pd.DataFrame:
    """A row for each shared condition. `anyway` allows other renderers, versions or step limits, but no other seed."""
    if a.settings.seed != b.settings.seed:
        raise UsageError(
            f"the runs' seeds are {a.settings.seed} and {b.settings.seed}, so nothing pairs; use one --seed"
        )
    if (differences := mismatches(a, b)) and not anyway:
        raise UsageError(f"the runs differ in {'; '.join(differences)}; pass --anyway to pair them all the same")
    others, rows = dict(group_by_condition(episode_table(b))), []
    for condition, its in group_by_condition(episode_table(a)):
        if condition in others and len(pairs := pair_episodes(its, others[condition])):
            gain, p = statistics.paired_difference(pairs.success_other, pairs.success)
            rates = statistics.mean(pairs.success).columns("a") | statistics.mean(pairs.success_other).columns("b")
            rows.append({"condition": condition, "pairs": len(pairs)} | rates | gain.columns("gain") | {"p": p})
    if not rows:
        raise UsageError(f"{a.folder} and {b.folder} share no episode")
    table = pd.DataFrame(rows)
    return table.assign(p_holm=statistics.holm_correction(table.p))


def mismatches(a: StoredRun, b: StoredRun) -> list[str]:
    files = [path for path, digest in a.settings.files.items() if b.settings.files.get(path, digest) != digest]
    paraphrases = [f"the content of {path}" for path in files if any(path in it for it in a.settings.shifts)]
    return a.differences(b, ignoring=(*_THE_POLICYS_OWN, *_AMOUNTS)) + paraphrases
