"""Shows a run as it goes: a bar on a terminal, and the bad rows that a dry run meets."""

import json
import sys
from collections.abc import Iterator
from tempfile import TemporaryFile
from typing import Any, Self

from tminus.batch.context import Watcher
from tminus.core.accounting import Counts, Json, Reject


class Display(Watcher):
    def __init__(self) -> None:
        self._bar: Any = None
        self._bad_rows: Any = None  # there may be millions, so they wait on disk

    def progress(self, step: str, counts: Counts, done: float | None) -> None:
        if self._bar is None and sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

            columns = BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), TextColumn("{task.description}")
            self._bar = Progress(
                *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
            )
            self._bar.add_task("")
            self._bar.start()
        if self._bar:
            text = f"{step}: {counts.read:,} read, {counts.written:,} written, {counts.rejected:,} rejected"
            self._bar.update(self._bar.task_ids[0], description=text, completed=100 * (done or 0))

    def would_reject(self, reject: Reject) -> None:
        self._bad_rows = self._bad_rows or TemporaryFile("w+")  # noqa: SIM115 (closed in `bad_rows`)
        self._bad_rows.write(json.dumps(reject.as_shown()) + "\n")

    def bad_rows(self) -> Iterator[Json]:
        """Those since the last call."""
        file, self._bad_rows = self._bad_rows, None
        if file:
            with file:
                file.seek(0)
                yield from map(json.loads, file)

    def clear(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.clear()
