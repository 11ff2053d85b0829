"""The data behind the episode explorer, which `explorer.js` filters and shows."""

import json
import shlex
from pathlib import Path
from typing import Any

import pandas as pd

from vlashift.core.condition import BASELINE
from vlashift.envs import catalog

VIDEO_FOLDER = "videos"
"""The explorer's commands write their videos to this folder of the report, where the page then finds them."""

_TEXT_FIELDS = ("run", "policy", "task", "condition", "outcome", "stage", "instruction", "reply", "reason", "shifts")
_NUMBER_FIELDS = ("episode", "score", "steps")
_QUOTED_FIELDS = ("run", "task", "condition")
_ESCAPES = str.maketrans({character: f"\\u{ord(character):04x}" for character in "<>&"})


def explorer_data(episodes: pd.DataFrame, videos: dict[tuple[str, str, str, int], str], out: Path) -> str:
    """Return the episodes as JSON that is safe inside a script element.

    A text field is stored once for each of its values, so that 100,000 episodes take only a few megabytes.

    Args:
        episodes: The table of every field of every episode.
        videos: The id of the page's video element for each (run, task, condition, episode) that has one.
        out: The report's folder.
    """
    episodes = episodes.reindex(columns=[*_TEXT_FIELDS, *_NUMBER_FIELDS, "actions_digest"]).reset_index(drop=True)
    fields: dict[str, Any] = {}
    for name in _TEXT_FIELDS:
        codes, values = episodes[name].astype("string").fillna("").factorize()
        fields[name] = {"codes": codes.tolist(), "values": values.tolist()}
    for name in _QUOTED_FIELDS:
        fields[name]["quoted"] = list(map(shlex.quote, fields[name]["values"]))
    fields["task"]["values"] = list(catalog.short_names(fields["task"]["values"]).values())

    keys = list(zip(episodes.run, episodes.task, episodes.condition, episodes.episode, strict=True))
    rows = {key: row for row, key in enumerate(keys)}
    data = {
        "fields": fields,
        "numbers": {name: episodes[name].round(2).tolist() for name in _NUMBER_FIELDS},
        "baselines": [rows.get((run, task, BASELINE, episode), -1) for run, task, _, episode in keys],
        "digests": episodes.actions_digest.astype("string").fillna("").str[:6].tolist(),
        "videos": {rows[key]: element for key, element in videos.items()},
        "videoFolder": VIDEO_FOLDER,
        "quotedOut": shlex.quote(str(out)),
    }
    return json.dumps(data, separators=(",", ":")).translate(_ESCAPES)
