"""The terminal: results on standard output, progress on standard error."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table

# Without markup, a file or accent named "[bold]" stays as it is.
stderr = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def progress_bar() -> Progress:
    """A bar that disappears when done, and never appears in a log file."""
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        console=stderr,
        transient=True,
        redirect_stdout=False,
        disable=not stderr.is_terminal,
    )


def format_table(header: Sequence[str], rows: Sequence[Sequence[str]], text_columns: int = 1) -> str:
    """Plain aligned text, never cut to the terminal's width. Columns after `text_columns` align right."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, safe_box=True)
    for index, name in enumerate(header):
        table.add_column(name, justify="left" if index < text_columns else "right")
    for row in rows:
        table.add_row(*row)
    console = Console(markup=False, emoji=False, highlight=False, color_system=None, width=10_000)
    with console.capture() as capture:
        console.print(table)
    return "\n".join(line.rstrip() for line in capture.get().splitlines())
