"""The terminal: results on standard output, progress on standard error."""

import logging
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeRemainingColumn
from rich.table import Table

log = logging.getLogger(__name__)

LOG_SECONDS = 30
# Without markup, a file or accent named "[bold]" stays as it is.
stderr = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


class _Progress(Progress):
    """Where there is no terminal to draw in, a slow task writes a line now and then."""

    _logged_at = 0.0

    def advance(self, task_id: TaskID, advance: float = 1) -> None:
        self.update(task_id, advance=advance)

    def update(self, task_id: TaskID, **changes: Any) -> None:
        super().update(task_id, **changes)
        task, now = self._tasks[task_id], self.get_time()
        if not self.disable or not task.total or task.start_time is None or task.finished:
            return
        if now - max(self._logged_at, task.start_time) >= LOG_SECONDS:
            self._logged_at, left = now, task.time_remaining
            rest = "" if left is None else f", about {timedelta(seconds=round(left))} left"
            log.info("%s: %.0f of %.0f%s.", task.description, task.completed, task.total, rest)


def progress_bar() -> Progress:
    """A bar that disappears when done."""
    return _Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        console=stderr,
        speed_estimate_period=20 * LOG_SECONDS,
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
