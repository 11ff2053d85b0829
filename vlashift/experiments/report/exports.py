"""Tables as CSV, Markdown and LaTeX. Users' text is escaped, so that it is never run as a formula or a command."""

import re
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
        "†": r"\dag{}",
    }
)
_COLUMNS_IN_ONE = 4
"""A table with more columns than this is set across the page of a paper that has two."""


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a table as CSV, with numbers to six significant digits.

    Args:
        table: The table. Text that starts like a formula gets an apostrophe before it, or a spreadsheet would run it.
        path: The file to write.
    """
    text_columns = table.select_dtypes(exclude=["number", "bool"]).astype("string")
    escaped = {name: column.str.replace(_FORMULA_START, "'", regex=True) for name, column in text_columns.items()}
    table.assign(**escaped).to_csv(path, index=False, float_format="%.6g", errors="replace")


def write_markdown(cells: pd.DataFrame, caption: str, path: Path) -> None:
    """Write a Markdown table, and its caption below it.

    Args:
        cells: The formatted cells. The first column is aligned on the left, and the others on the right.
        caption: The table's caption, as plain text.
        path: The file to write.
    """
    header, *rows = (" | ".join(map(_escape_markdown, row)) for row in [cells.columns, *cells.to_numpy()])
    rule = " | ".join([":--", *["--:"] * (len(cells.columns) - 1)])
    lines = [f"| {row} |\n" for row in (header, rule, *rows)]
    path.write_text(f"{''.join(lines)}\n{_escape_markdown(caption)}\n", encoding="utf-8", errors="replace")


def write_latex(cells: pd.DataFrame, caption: str, path: Path) -> None:
    """Write a LaTeX table, which needs the booktabs package.

    Args:
        cells: The formatted cells. The first column is aligned on the left, and the others on the right. In those,
            each line after the first is set below it in small type.
        caption: The table's caption, as plain text.
        path: The file to write.
    """
    styler = cells.style.hide(axis="index").format_index(_escape_latex, axis="columns")
    styler.format(_stack_lines).format(_escape_latex, subset=cells.columns[:1])
    styler.set_table_styles([{"selector": "smallskip\\small\\tabcolsep", "props": ":4pt"}])
    latex = styler.to_latex(
        column_format="l" + "r" * (len(cells.columns) - 1),
        hrules=True,
        caption=_escape_latex(caption),
        position_float="centering",
        environment="table*" if len(cells.columns) > _COLUMNS_IN_ONE else "table",
    )
    path.write_text(latex, encoding="utf-8", errors="replace")


def _escape_markdown(value: object) -> str:
    """Write a value on one line, so that Markdown shows it as it is."""
    text = " ".join(str(value).split())
    return re.sub(r"[\\`*_<>|&$~#]|(?<=\])[(:\[]", r"\\\g<0>", text)


def _escape_latex(value: object) -> str:
    """Write a value on one line, so that LaTeX prints it as it is."""
    text = " ".join(str(value).split()).translate(_LATEX_ESCAPES)
    # The end of the row above would take these for its own arguments.
    return f"{{}}{text}" if text.startswith(("[", "*")) else text


def _stack_lines(value: object) -> str:
    """Write a cell for LaTeX, with its further lines in small type below the first."""
    first, *others = map(_escape_latex, str(value).split("\n"))
    if not others:
        return first
    lines = r"\\".join([first, *(rf"\scriptsize {line}" for line in others)])
    return rf"\begin{{tabular}}[t]{{@{{}}r@{{}}}}{lines}\end{{tabular}}"
