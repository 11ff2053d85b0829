"""Reads a user's own paraphrases from CSV or JSON."""

import csv
import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from vlashift.core.errors import UsageError
from vlashift.core.files import read_text
from vlashift.core.spaces import MAX_INSTRUCTION_LENGTH

SUFFIXES = (".csv", ".tsv", ".json")
MAX_BYTES = 20_000_000
KEY_COLUMNS = ("original", "instruction", "task")
COLUMNS = f"a 'paraphrase' and one of {', '.join(map(repr, KEY_COLUMNS))}"


def key_of(original: str) -> str:
    return " ".join(original.lower().split()).rstrip(".")


def read_paraphrases(path: str | Path) -> dict[str, list[str]]:
    """Paraphrases by the `key_of` their original instruction, or of their task's id."""
    path = Path(path).expanduser()
    text = read_text(path, MAX_BYTES)
    table: dict[str, list[str]] = {}
    for place, original, paraphrase in (_json_rows if path.suffix.lower() == ".json" else _csv_rows)(path, text):
        if not all(isinstance(cell, str) and cell.strip() for cell in (original, paraphrase)):
            raise UsageError(f"{path}, {place}: an entry needs {COLUMNS}, both as text")
        if len(paraphrase) > MAX_INSTRUCTION_LENGTH:
            raise UsageError(f"{path}, {place}: a paraphrase may have {MAX_INSTRUCTION_LENGTH} characters at most")
        table.setdefault(key_of(original), []).append(" ".join(paraphrase.replace("\0", " ").split()))
    if not table:
        raise UsageError(f"{path} holds no paraphrase")
    return table


def _pick(row: dict[str, Any]) -> tuple[Any, Any]:
    row = {str(name).strip().lower(): value for name, value in row.items()}
    return next((row[name] for name in KEY_COLUMNS if name in row), None), row.get("paraphrase")


def _csv_rows(path: Path, text: str) -> Iterator[tuple[str, Any, Any]]:
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            # Whatever stands above the header, such as a title, is passed over.
            header = next((row for row in reader if None not in _pick(dict.fromkeys(row, ""))), None)
        except csv.Error:
            continue
        if header:
            break
    else:
        raise UsageError(f"{path} has no header row with {COLUMNS}")
    try:
        for row in reader:
            if any(cell.strip() for cell in row[len(header) :]):
                raise csv.Error(f"more cells than the header has; quote text that holds {delimiter!r}")
            if any(cell.strip() for cell in row) and row != header:
                yield f"line {reader.line_num}", *_pick(dict(zip(header, row, strict=False)))
    except csv.Error as error:
        raise UsageError(f"{path}, line {reader.line_num}: {error}") from None


def _json_rows(path: Path, text: str) -> Iterator[tuple[str, Any, Any]]:
    try:
        content = json.loads(text)
    except (json.JSONDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not valid JSON: {error}") from None
    if isinstance(content, dict):
        for original, paraphrases in content.items():
            for paraphrase in paraphrases if isinstance(paraphrases, list) else [paraphrases]:
                yield f"key {original!r}", original, paraphrase
    else:
        for number, row in enumerate(content if isinstance(content, list) else [content], 1):
            yield f"entry {number}", *_pick(row if isinstance(row, dict) else {})
