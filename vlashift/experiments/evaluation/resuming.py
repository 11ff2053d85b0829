"""Takes up a stored run, but only if more episodes would be the same experiment."""

import warnings
from contextlib import closing
from dataclasses import replace

import numpy as np

from vlashift.agents.names import SCRIPTED, SHIPPED, rename_from_0_1_0
from vlashift.agents.portable.sources import find_changes
from vlashift.core.condition import BASELINE
from vlashift.core.errors import UsageError, VlashiftError
from vlashift.experiments.results.storage import StoredRun
from vlashift.experiments.rollout.pool import Play
from vlashift.experiments.rollout.records import Record, counts, job_of
from vlashift.experiments.rollout.runner import EpisodeResult, FirstAnswerJob
from vlashift.experiments.rollout.settings import Job

ASKS = 8
"""A policy is taken to have changed once it has given the same other answer this many times."""
TOLERANCE = 1e-5
"""Actions that differ by no more than this are the same."""
BATCH_TOLERANCE = 8e-3
"""A model in half precision may answer this differently when other observations share its batch."""
_WAY_OUT = "choose another --out, or delete that folder to start again"


def take_up(run: StoredRun, stored: StoredRun) -> None:
    """Give a new run the episodes of a stored one, unless it has finished none.

    Raises:
        UsageError: If their settings, files or code differ.
    """
    if not any(map(counts, stored.records)):
        return
    # Release 0.1.0 stored no such digests, and shipped other models under today's names.
    if not any("observation_digest" in record for record in stored.records):
        policy = rename_from_0_1_0(stored.settings.policy)
        verify = stored.settings.verify and rename_from_0_1_0(stored.settings.verify)
        stored = replace(stored, settings=replace(stored.settings, policy=policy, verify=verify))
    adds_episodes = run.settings.episodes > stored.settings.episodes
    ignored = ("files", "vlashift version")
    differences = stored.differences(run, ignoring=(*ignored, "episodes") if adds_episodes else ignored)
    if differences:
        raise UsageError(
            f"{run.folder} holds a run with other settings, stored against asked ({'; '.join(differences)}); {_WAY_OUT}"
        )
    if changed := find_changes(stored.policy_digests, run.policy_digests):
        raise UsageError(
            f"policy {run.settings.policy} has changed since it played the episodes in {run.folder}, in the content of "
            f"{', '.join(changed)}; {_WAY_OUT}"
        )
    if changed := find_changes(stored.settings.files | stored.task_digests, run.settings.files | run.task_digests):
        raise UsageError(
            f"the content of {', '.join(changed)} has changed since the episodes in {run.folder} were played; "
            + _WAY_OUT
        )
    run.policy_digests = stored.policy_digests | run.policy_digests
    run.records = stored.records
    run.notes = stored.notes
    if (release := stored.versions.get("vlashift")) != run.versions["vlashift"]:
        _add_note(run, f"vlashift {release} began this run, and may have drawn or scored its episodes differently.")


def _add_note(run: StoredRun, note: str) -> None:
    """Warn the user, and keep the warning with the run, whose tables show it."""
    warnings.warn(note, stacklevel=5)
    run.notes = list(dict.fromkeys([*run.notes, note]))


def check_first_answers(run: StoredRun, play: Play, takes_batches: bool) -> None:
    """Ask the policy again for first answers that a run holds, since weights may change behind any name.

    Where that shows nothing, the user is warned, and the run gets a note.

    Args:
        run: The run, with its stored episodes.
        play: Plays jobs with the policy as it is now.
        takes_batches: Whether the stored answers may have come from batches.

    Raises:
        UsageError: If the policy has changed.
    """
    doubts = []
    changes = []
    for record in _choose_episodes(run):
        job = job_of(record)
        answers = _ask_until_settled(run, record, play)
        gap = _gap(answers[-1], record, run.actions(job))
        if answers[-1].record["outcome"] == "invalid" or _saw_otherwise(record, answers[-1].record):
            doubts.append(f"{job.describe()} does not start exactly as it did, on this machine and with these assets")
        elif len(answers) > 1 and (len(answers) < ASKS or gap <= TOLERANCE or not _agree(answers)):
            doubts.append("it is not repeatable, and gives different answers to the same observation and seed")
        elif gap <= TOLERANCE:
            continue
        elif takes_batches and gap < BATCH_TOLERANCE:
            doubts.append("its answers differ slightly from the stored ones, as they may in other batches")
        elif not record.get("observation_digest") and not _is_same_in_every_release(run, job):
            doubts.append(f"it answers {job.describe()} differently, but an earlier release played that")
        else:
            changes.append(f"its first answer in {job.describe()} is not the stored one")
    if doubts:
        _add_note(run, f"This run was resumed, and whether the policy had changed could not be checked: {doubts[0]}.")
    elif changes:
        raise UsageError(
            f"policy {run.settings.policy} has changed since it played the episodes in {run.folder}: {changes[0]}, so "
            f"it has other weights or settings; {_WAY_OUT}"
        )


def ask_first_answer(job: Job, play: Play) -> EpisodeResult:
    """Play an episode as far as the policy's first answer."""
    with closing(play([FirstAnswerJob(job)])) as results:
        (result,) = results
    return result


def _choose_episodes(run: StoredRun) -> list[Record]:
    """Return one or two finished episodes of one task. Those that began with actions show the most."""
    finished = [record for record in run.records if counts(record) and record["condition"] in run.settings.conditions]
    acted = [record for record in finished if record["verdict"] == "accept" and record["steps"]]
    candidates = sorted(acted or finished, key=lambda record: record["condition"] != BASELINE)
    of_one_task = [record for record in candidates if record["task"] == candidates[0]["task"]]
    return of_one_task[:1] + of_one_task[1:][-1:]


def _ask_until_settled(run: StoredRun, record: Record, play: Play) -> list[EpisodeResult]:
    """Ask for an episode's first answer until it is the stored one, or differs from the last, or `ASKS` times."""
    job = job_of(record)
    stored_actions = run.actions(job)
    answers: list[EpisodeResult] = []
    failures = 0
    while len(answers) < ASKS:
        result = ask_first_answer(job, play)
        if result.record["outcome"] == "error":
            failures += 1
            if failures == 2:
                raise VlashiftError(
                    f"policy {run.settings.policy} has changed or is out of order: it finished {job.describe()} in "
                    f"{run.folder}, and now fails there: {result.record['reason']}"
                )
            continue
        answers.append(result)
        if _gap(result, record, stored_actions) <= TOLERANCE or not _agree(answers):
            break
    return answers


def _agree(answers: list[EpisodeResult]) -> bool:
    """Say whether the first and the last of some answers are the same."""
    return _gap(answers[-1], answers[0].record, answers[0].actions) <= TOLERANCE


def _gap(answer: EpisodeResult, record: Record, actions: np.ndarray) -> float:
    """Return the largest difference between a first answer and the start of an episode. Other words are infinite."""
    same_words = all(answer.record[key] == record.get(key, answer.record[key]) for key in ("verdict", "reply"))
    start = actions[: len(answer.actions)]
    if not same_words or start.shape != answer.actions.shape:
        return np.inf
    return float(np.abs(answer.actions - start).max(initial=0))


def _saw_otherwise(stored: Record, asked: Record) -> bool:
    """Say whether the policy's first observation is known to differ from the stored episode's."""
    return stored.get("observation_digest", "") not in ("", asked["observation_digest"])


def _is_same_in_every_release(run: StoredRun, job: Job) -> bool:
    """Say whether only the user can have changed an answer. Releases differ in pixels, shifts and our policies."""
    settings = run.settings
    is_ours = settings.policy.partition("?")[0].lower() in (*SCRIPTED, *SHIPPED) or settings.verify
    return job.condition == BASELINE and not settings.cameras and not is_ours
