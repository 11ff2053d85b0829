"""Reads a user's own paraphrases from a CSV or JSON file."""

import csv
import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from vlashift.core.errors import UsageError
from vlashift.core.files import read_text
from vlashift.core.spaces import MAX_INSTRUCTION_LENGTH

PARAPHRASE_FILE_SUFFIXES = (".csv", ".tsv", ".json")
"""The endings that mark a name as that of a paraphrase file."""
MAX_BYTES = 20_000_000
"""The size of the largest file that is read."""

_DELIMITERS = ",;\t|"
_KEY_COLUMNS = ("original", "instruction", "task")
"""The names that the column of original instructions may have, with the preferred one first."""
_REQUIRED_COLUMNS = f"a 'paraphrase' and one of {', '.join(map(repr, _KEY_COLUMNS))}"


class _Entry(NamedTuple):
    """One unchecked entry of a file, with its location for error messages, such as "line 3"."""

    location: str
    original: Any
    paraphrase: Any


def lookup_key(original: str) -> str:
    """Return the key for an instruction or a task's id: in lower case, singly spaced and with no final full stop."""
    return " ".join(original.lower().split()).rstrip(".")


def read_paraphrases(path: str | Path) -> dict[str, list[str]]:
    """Read a file of paraphrases.

    Args:
        path: A CSV file with a "paraphrase" column and an "original", "instruction" or "task" column. A ".json" file
            holds a list of such rows, or a map from each original to its paraphrases.

    Returns:
        The paraphrases, under the `lookup_key` their original instruction or of their task's id.

    Raises:
        UsageError: If the file is unreadable, malformed or empty.
    """
    path = Path(path).expanduser()
    text = read_text(path, MAX_BYTES)
    entries = _json_entries(path, text) if path.suffix.lower() == ".json" else _csv_entries(path, text)
    table: dict[str, list[str]] = {}
    for location, original, paraphrase in entries:
        if not all(isinstance(cell, str) and cell.strip() for cell in (original, paraphrase)):
            raise UsageError(f"{path}, {location}: an entry needs {_REQUIRED_COLUMNS}, both as text")
        if len(paraphrase) > MAX_INSTRUCTION_LENGTH:
            raise UsageError(f"{path}, {location}: a paraphrase may have {MAX_INSTRUCTION_LENGTH} characters at most")
        cleaned = " ".join(paraphrase.replace("\0", " ").split())
        table.setdefault(lookup_key(original), []).append(cleaned)
    if not table:
        raise UsageError(f"{path} holds no paraphrase")
    return table


def _pick_cells(row: dict[str, Any]) -> tuple[Any, Any]:
    """Return a row's original and its paraphrase, with None for a column that it lacks."""
    cells = {str(column).strip().lower(): value for column, value in row.items()}
    original = next((cells[column] for column in _KEY_COLUMNS if column in cells), None)
    return original, cells.get("paraphrase")


def _is_header(row: list[str]) -> bool:
    """Say whether a CSV row names both a column of originals and a column of paraphrases."""
    return None not in _pick_cells(dict.fromkeys(row, ""))


def _find_header(path: Path, text: str) -> tuple[list[str], Any]:
    """Try each delimiter, and return the header row with a CSV reader that stands just after it."""
    for delimiter in _DELIMITERS:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            # Whatever stands above the header, such as a title, is passed over.
            header = next(filter(_is_header, reader), None)
        except csv.Error:
            continue
        if header:
            return header, reader
    raise UsageError(f"{path} has no header row with {_REQUIRED_COLUMNS}")


def _csv_entries(path: Path, text: str) -> Iterator[_Entry]:
    """Yield an entry for each row of a CSV file that is neither empty nor a repeated header."""
    header, reader = _find_header(path, text)
    try:
        for row in reader:
            if any(cell.strip() for cell in row[len(header) :]):
                raise csv.Error(f"more cells than the header has; quote text that holds {reader.dialect.delimiter!r}")
            if any(cell.strip() for cell in row) and row != header:
                yield _Entry(f"line {reader.line_num}", *_pick_cells(dict(zip(header, row, strict=False))))
    except csv.Error as error:
        raise UsageError(f"{path}, line {reader.line_num}: {error}") from None


def _json_entries(path: Path, text: str) -> Iterator[_Entry]:
    """Yield an entry for each paraphrase in a JSON file, which is a mapping from originals or a list of rows."""
    try:
        content = json.loads(text)
    except (json.JSONDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not valid JSON: {error}") from None
    if isinstance(content, dict):
        for original, paraphrases in content.items():
            for paraphrase in _as_list(paraphrases):
                yield _Entry(f"key {original!r}", original, paraphrase)
    else:
        for number, row in enumerate(_as_list(content), 1):
            yield _Entry(f"entry {number}", *_pick_cells(row if isinstance(row, dict) else {}))


def _as_list(value: Any) -> list[Any]:
    """Return a list as it is, and any other value as a list of one."""
    return value if isinstance(value, list) else [value]
