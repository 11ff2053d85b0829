"""CSV and LaTeX, in which users' text stays text."""

from pathlib import Path

import pandas as pd

_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "\n": " "}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """A spreadsheet would run a cell that starts like a formula, so such text gets an apostrophe before it."""
    texts = table.select_dtypes(exclude=["number", "bool"]).astype("string")
    guarded = {name: column.str.replace(r"^(?=\s*[=+\-@]|[\t\r])", "'", regex=True) for name, column in texts.items()}
    table.assign(**guarded).to_csv(path, index=False, float_format="%.6g", errors="replace")


def write_latex(cells: pd.DataFrame, caption: str, path: Path) -> None:
    """Needs the booktabs package."""

    def escaped(value: object) -> str:
        return str(value).translate(_LATEX)

    styled = cells.style.hide(axis="index").format(escaped).format_index(escaped, axis="columns")
    columns = "l" + "r" * (len(cells.columns) - 1)
    styled.to_latex(path, column_format=columns, hrules=True, caption=escaped(caption), position_float="centering")
