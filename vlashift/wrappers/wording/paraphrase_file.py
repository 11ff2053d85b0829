"""Reads a user's own paraphrases from a CSV or JSON file."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from vlashift.core.errors import UsageError
from vlashift.core.spaces import MAX_INSTRUCTION_LENGTH
from vlashift.core.storage.files import read_json, read_text

PARAPHRASE_FILE_SUFFIXES = (".csv", ".tsv", ".json")
"""The endings that mark a name as that of a paraphrase file."""
MAX_BYTES = 20_000_000
"""The size of the largest file that is read."""

_DELIMITERS = ",;\t|"
_KEY_COLUMNS = ("original", "instruction", "task")
"""The names that the column of original instructions may have, with the preferred one first."""
_REQUIRED_COLUMNS = f"a 'paraphrase' and one of {', '.join(map(repr, _KEY_COLUMNS))}"
_PARAPHRASE_COLUMN = re.compile(r"(?:^|[\W_])paraphrase[sd]?(?![a-z]{2})")
"""Matches the name of a column of paraphrases, such as "paraphrase", "Paraphrase 2" or "formal_paraphrase"."""
_ABOUT_PARAPHRASES = re.compile(
    r"(?<![a-z])(?:id|index|no|num|number|count|type|kind|style|category|class|level|method|source|author|by|of|is|has"
    r"|score|rating|quality|length|language|lang|split|date|label|tag|note|comment)s?(?![a-z])"
)
"""Matches a word which shows that a column only describes a paraphrase, as "paraphrase_type" does."""


class _Cells(tuple[tuple[str, Any], ...]):
    """A row, or a JSON object, as pairs of a name and a value. Unlike in a dict, a name may be repeated."""


class _Entry(NamedTuple):
    """One unchecked entry of a file, with its location for error messages, such as "line 3"."""

    location: str
    original: Any
    paraphrases: list[Any]


def lookup_key(original: str) -> str:
    """Return the key for an instruction or a task's id: in lower case, singly spaced and with no final full stop."""
    return " ".join(original.lower().replace("\u2019", "'").replace("\0", " ").split()).rstrip(".")


def read_paraphrases(path: str | Path) -> dict[str, list[str]]:
    """Read a file of paraphrases. Every wording is kept, however often its original or its column is repeated.

    Args:
        path: A CSV file with an "original", "instruction" or "task" column, and one or more such as "paraphrase" or
            "paraphrase 2". A ".json" file holds a list of such rows, or a map from each original to its paraphrases.

    Returns:
        The paraphrases, under the `lookup_key` of their original instruction or of their task's id.

    Raises:
        UsageError: If the file is unreadable, malformed or empty.
    """
    path = Path(path).expanduser()
    entries = _json_entries(path) if path.suffix.lower() == ".json" else _csv_entries(path)
    table: dict[str, list[str]] = {}
    for location, original, cells in entries:
        paraphrases = [cell for cell in cells if not _is_blank(cell)]
        if (
            _is_blank(original)
            or not paraphrases
            or not all(isinstance(cell, str) for cell in (original, *paraphrases))
        ):
            raise UsageError(f"{path}, {location}: an entry needs {_REQUIRED_COLUMNS}, both as text")
        if max(map(len, paraphrases)) > MAX_INSTRUCTION_LENGTH:
            raise UsageError(f"{path}, {location}: a paraphrase may have {MAX_INSTRUCTION_LENGTH} characters at most")
        cleaned = [" ".join(paraphrase.replace("\0", " ").split()) for paraphrase in paraphrases]
        table.setdefault(lookup_key(original), []).extend(cleaned)
    if not table:
        raise UsageError(f"{path} holds no paraphrase")
    return table


def _is_blank(cell: Any) -> bool:
    """Say whether a cell is missing or holds only white space."""
    return cell is None or (isinstance(cell, str) and not cell.strip())


def _pick_cells(row: Iterable[tuple[str, Any]]) -> tuple[Any, list[Any]]:
    """Return a row's original, or None unless it has exactly one, and the cells of all its columns of paraphrases."""
    cells = [(column.strip().lower(), cell) for column, cell in row]
    by_key = ([cell for column, cell in cells if column == key and not _is_blank(cell)] for key in _KEY_COLUMNS)
    originals = next(filter(None, by_key), [None])
    # Of two different originals, it cannot be told which a paraphrase belongs to.
    original = originals[0] if originals.count(originals[0]) == len(originals) else None
    groups = [
        cell for column, cell in cells if _PARAPHRASE_COLUMN.search(column) and not _ABOUT_PARAPHRASES.search(column)
    ]
    return original, [paraphrase for group in groups for paraphrase in _as_list(group)]


def _is_header(row: list[str]) -> bool:
    """Say whether a CSV row names both a column of originals and a column of paraphrases."""
    return all(_pick_cells(zip(row, row, strict=True)))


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


def _csv_entries(path: Path) -> Iterator[_Entry]:
    """Yield an entry for each row of a CSV file that is neither empty nor a repeated header."""
    header, reader = _find_header(path, read_text(path, MAX_BYTES))
    try:
        for row in reader:
            if any(cell.strip() for cell in row[len(header) :]):
                raise csv.Error(f"more cells than the header has; quote text that holds {reader.dialect.delimiter!r}")
            if any(cell.strip() for cell in row) and row != header:
                yield _Entry(f"line {reader.line_num}", *_pick_cells(zip(header, row, strict=False)))
    except csv.Error as error:
        raise UsageError(f"{path}, line {reader.line_num}: {error}") from None


def _json_entries(path: Path) -> Iterator[_Entry]:
    """Yield the entries of a JSON file, which is a mapping from originals or a list of rows."""
    content = read_json(path, MAX_BYTES, object_pairs_hook=_Cells)
    if isinstance(content, _Cells) and not all(_pick_cells(content)):
        for original, paraphrases in content:
            if paraphrases != []:
                yield _Entry(f"key {original!r}", original, _as_list(paraphrases))
    else:
        for number, row in enumerate(_as_list(content), 1):
            yield _Entry(f"entry {number}", *_pick_cells(row if isinstance(row, _Cells) else ()))


def _as_list(value: Any) -> list[Any]:
    """Return a list as it is, and any other value as a list of one."""
    return value if isinstance(value, list) else [value]
