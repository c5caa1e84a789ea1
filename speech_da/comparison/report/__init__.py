"""What a comparison shows: a page, tables and the terminal's summary, in one form for transfers and one for pooling."""

from pathlib import Path
from typing import Any

from speech_da.comparison.report import pooling, transfer
from speech_da.comparison.report.scores import PROXY
from speech_da.comparison.report.tables import write_csv
from speech_da.report.page import Results

_ROW_KEYS = ("source", "target", "method", "seed", "label_fraction", "selection", "lambda", "mu", "step", PROXY)
_POOLING_ROW_KEYS = (*_ROW_KEYS[:6], "minutes", "shared")


def write_comparison_report(results: Results, folder: Path) -> None:
    """Writes `report.html`, `results.csv` and `tables/` into the folder."""
    write_csv(flat_rows(results), folder / "results.csv")
    (pooling if "means" in results else transfer).write_report(results, folder)


def format_means(results: Results) -> str:
    return (
        (pooling if "means" in results else transfer).format_means(results) if results["rows"] else "No cell finished."
    )


def flat_rows(results: Results) -> list[list[Any]]:
    """A header, then every row."""
    rows = results["rows"]
    keys = _POOLING_ROW_KEYS if "means" in results else _ROW_KEYS
    header = [*keys, *(rows[0]["metrics"] if rows else ())]
    return [header, *([*(row[key] for key in keys), *row["metrics"].values()] for row in rows)]
