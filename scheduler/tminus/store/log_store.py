"""Log lines in the repository, so that any machine can show them."""

import threading
from collections import deque
from contextlib import suppress
from typing import Self

from sqlalchemy import ColumnElement, insert, select

from tminus.core.accounting import Json
from tminus.core.errors import Stopped, TminusError
from tminus.store.database import Database
from tminus.store.tables import log_line

FILE_TOTALS = "file adds up"  # an event
_FLUSH_SECONDS = 0.5
_MOST_WAITING = 100_000  # in an outage the oldest go; stderr still has them


class LogBuffer:
    """Writes in the background: logging must neither wait for the database nor fail the work."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: deque[Json] = deque(maxlen=_MOST_WAITING)
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._keep_flushing, name="logs", daemon=True)

    def add(self, event: Json) -> None:
        self._waiting.append(
            {"run_id": event.get("run"), "job_execution_id": event.get("execution"), "event": event}
        )

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_error: object) -> None:
        self._closed.set()
        self._thread.join()

    def _keep_flushing(self) -> None:
        while not self._closed.wait(_FLUSH_SECONDS):
            self._flush()
        self._flush()

    def _flush(self) -> None:
        lines = [self._waiting.popleft() for _ in range(len(self._waiting))]
        with suppress(TminusError, Stopped):
            if lines:
                self._database.write(
                    lambda c: c.execute(insert(log_line), lines), outage_seconds=0, lock_seconds=5
                )
            return
        self._waiting.extendleft(reversed(lines))


def read_lines(
    database: Database, run_id: int | None, execution_id: int | None, last: int | None = None
) -> list[Json]:
    """An execution's lines, among those that its run wrote outside any execution."""
    wanted: ColumnElement[bool] = (log_line.c.run_id == run_id) & log_line.c.job_execution_id.is_(None)
    if execution_id is not None:
        own = log_line.c.job_execution_id == execution_id
        wanted = own if run_id is None else own | wanted
    return _events(database, wanted, last)


def read_run_lines(database: Database, run_id: int, last: int | None = None) -> list[Json]:
    return _events(database, log_line.c.run_id == run_id, last)


def _events(database: Database, wanted: ColumnElement[bool], last: int | None) -> list[Json]:
    # With the bare id, a planner may read the whole table backwards to spare itself the sort.
    query = select(log_line.c.event).where(wanted).order_by((log_line.c.id + 0).desc()).limit(last)
    return database.read(lambda connection: list(connection.scalars(query)))[::-1]
