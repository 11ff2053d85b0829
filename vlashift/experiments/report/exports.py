"""Tables as CSV and LaTeX. Users' text is escaped, so that it is never run as a formula or a command."""

from pathlib import Path

import pandas as pd

_FORMULA_START = r"^(?=\s*[=+\-@]|[\t\r])"
"""This matches the empty start of any text that a spreadsheet would run as a formula."""
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "\n": " ",
    }
)


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a table as CSV, with numbers to six significant digits.

    Args:
        table: The table. Text that starts like a formula gets an apostrophe before it, or a spreadsheet would run it.
        path: The file to write.
    """
    text_columns = table.select_dtypes(exclude=["number", "bool"]).astype("string")
    escaped = {name: column.str.replace(_FORMULA_START, "'", regex=True) for name, column in text_columns.items()}
    table.assign(**escaped).to_csv(path, index=False, float_format="%.6g", errors="replace")


def write_latex(cells: pd.DataFrame, caption: str, path: Path) -> None:
    """Write a LaTeX table, which needs the booktabs package.

    Args:
        cells: The formatted cells. The first column is aligned on the left, and the others on the right.
        caption: The table's caption, as plain text.
        path: The file to write.
    """
    styler = cells.style.hide(axis="index").format(_escape_latex).format_index(_escape_latex, axis="columns")
    alignment = "l" + "r" * (len(cells.columns) - 1)
    styler.to_latex(
        path, column_format=alignment, hrules=True, caption=_escape_latex(caption), position_float="centering"
    )


def _escape_latex(value: object) -> str:
    """Write a value so that LaTeX prints it as it is."""
    return str(value).translate(_LATEX_ESCAPES)
