"""Tables for pages, the terminal, spreadsheets and LaTeX. Users' names stay text in each."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from speech_da.files import write_atomically
from speech_da.metrics import Metric
from speech_da.terminal import format_table

_SPELLED = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "<": "less", ">": "greater", "|": "bar"}
_LATEX = str.maketrans(
    {symbol: f"\\{symbol}" for symbol in "&%$#_{}"}
    | {symbol: f"{{{symbol}}}" for symbol in "[]*"}  # after a line break, these would be read as its options
    | {symbol: f"\\text{name}{{}}" for symbol, name in _SPELLED.items()}
)


class Figure(NamedTuple):
    metric: Metric
    value: float | None
    interval: Sequence[float] | None = None

    def __str__(self) -> str:
        return self.metric.show(self.value, self.interval)


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str | Figure]]

    def __str__(self) -> str:
        return format_table(self.header, [list(map(str, row)) for row in self.rows], self.text_columns)

    @property
    def text_columns(self) -> int:
        """They come before the figures."""
        return sum(isinstance(cell, str) for cell in self.rows[0]) if self.rows else len(self.header)


def write_table(table: Table, stem: Path) -> None:
    """In CSV, figures are unrounded fractions, and the ends of an interval have columns of their own."""
    start, columns = table.text_columns, range(len(table.header))
    spread = [_csv_columns(table.header[n], [row[n] for row in table.rows]) for n in columns]
    lines = list(zip(*(column for group in spread for column in group), strict=True))
    write_csv(lines, stem.with_suffix(".csv"))

    def line(cells: Sequence[str | Figure]) -> str:
        return " & ".join(" ".join(str(cell).split()).translate(_LATEX) for cell in cells) + r" \\"

    layout = "l" * start + "r" * (len(columns) - start)
    body = [rf"\begin{{tabular}}{{{layout}}}", r"\hline", line(table.header), r"\hline", *map(line, table.rows)]
    _write(stem.with_suffix(".tex"), "\n".join([*body, r"\hline", r"\end{tabular}", ""]))


def write_csv(lines: Sequence[Sequence[object]], path: Path) -> None:
    """An apostrophe goes before text that a spreadsheet would run as a formula."""
    text = io.StringIO()
    for line in lines:
        csv.writer(text).writerow(
            f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
            for cell in line
        )
    _write(path, text.getvalue())


def _csv_columns(title: str, cells: Sequence[str | Figure]) -> list[list[object]]:
    columns: list[list[object]] = [[title, *(cell if isinstance(cell, str) else cell.value for cell in cells)]]
    intervals = [cell.interval if isinstance(cell, Figure) else None for cell in cells]
    for end, name in enumerate(("low", "high") if any(intervals) else ()):
        columns.append([f"{title} {name}", *(interval and interval[end] for interval in intervals)])
    return columns


def _write(path: Path, text: str) -> None:
    with write_atomically(path) as file:
        file.write(text.encode(errors="replace"))
