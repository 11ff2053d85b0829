"""Finds the originals in a paraphrase file that match no task, which are most likely mistyped."""

import warnings
from collections.abc import Iterable
from difflib import get_close_matches
from functools import cache, lru_cache

from vlashift.envs import catalog
from vlashift.wrappers.wording.paraphrase_file import lookup_key

_MAX_NAMED = 20
"""The most originals that one warning names."""
_REGION_GOAL_ENDING = "the white rectangular area"


@cache
def _known_tasks() -> dict[str, str]:
    """Return the id of each of vlashift's tasks, under the key of its instruction and of both of its names."""
    tasks: dict[str, str] = {}
    for task_id in catalog.resolve_task_ids(catalog.task_families()):
        for original in (catalog.instruction_of(task_id), task_id, catalog.short_name(task_id)):
            tasks.setdefault(lookup_key(original), task_id)
    return tasks


def instruction_for(key: str) -> str:
    """Return the instruction of the task that an original's key names, or else the key itself."""
    return catalog.instruction_of(_known_tasks()[key]) if key in _known_tasks() else key


def warn_of_unmatched(file: str, originals: Iterable[str], own_originals: Iterable[str]) -> None:
    """Give one warning that names each original which matches no task, with the nearest task.

    Args:
        file: The file, for the message.
        originals: The keys of its originals.
        own_originals: The instructions and names that the present environment answers to.
    """
    own = tuple(original for original in own_originals if lookup_key(original) not in _known_tasks())
    own_keys = set(map(lookup_key, own))
    unmatched = [
        original
        for original in originals
        if original not in _known_tasks() and original not in own_keys and not original.endswith(_REGION_GOAL_ENDING)
    ]
    if unmatched:
        named = "; ".join(f"{key!r} (the nearest is {_nearest_task(key, own)})" for key in unmatched[:_MAX_NAMED])
        rest = f"; and {len(unmatched) - _MAX_NAMED} more" if len(unmatched) > _MAX_NAMED else ""
        warnings.warn(
            f"{file} has originals that match no task, so their wordings go unused: {named}{rest}", stacklevel=1
        )


@lru_cache(1000)
def _nearest_task(key: str, own_originals: tuple[str, ...]) -> str:
    """Describe the task whose instruction or name is spelt most like a key."""
    (nearest,) = get_close_matches(key[:200], [*_known_tasks(), *map(lookup_key, own_originals)], n=1, cutoff=0)
    if nearest not in _known_tasks():
        return repr(nearest)
    return f"{catalog.short_name(_known_tasks()[nearest])}, {instruction_for(nearest)!r}"
