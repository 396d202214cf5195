"""The chunk loop: read ahead, write on up to two connections, commit in order."""

import contextvars
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from typing import Any

from sqlalchemy import Connection

from tminus.batch.chunks import Chunk, Conflict, Outcome, Sink
from tminus.batch.context import StepContext
from tminus.core.errors import TminusError
from tminus.store.journal import Entry, Journal

_READ_AHEAD = 6  # chunks
_READ_AHEAD_BYTES = 16 << 20
_LEAST_PATIENCE_SECONDS = 1.0


class SkipLimitPassed(TminusError):
    """One reject more than the step allows."""


def check_skip_limit(entry: Entry, rejected_so_far: int, limit: int) -> None:
    if entry.counts.rejected and rejected_so_far + entry.counts.rejected > limit:
        culprit = entry.rejects[max(limit - rejected_so_far, 0)]
        raise SkipLimitPassed(
            f"{culprit}. That passes the skip limit of {limit}: list the bad rows with --dry-run, "
            "then correct the file or set them aside with -p skip_limit=N"
        )


class ChunkLoop:
    """One pass over a step's input. After an outage, a new loop starts from the checkpoint."""

    def __init__(self, step: StepContext, sink: Sink, journal: Journal, skip_limit: int) -> None:
        self._step = step
        self._sink = sink
        self._journal = journal
        self._skip_limit = skip_limit
        self._serial_until = 0.0  # after a stand-off, chunks take turns for a while
        self._lane = threading.local()
        self._connections = ExitStack()

    def run(self, chunks: Iterable[Chunk]) -> None:
        previous: Future[None] = Future()
        previous.set_result(None)
        in_flight: deque[Future[None]] = deque()
        with self._connections, ThreadPoolExecutor(2 if self._sink.can_overlap else 1, "writer") as lanes:
            try:
                for chunk in chunks:
                    prepared = self._sink.prepare(chunk)
                    previous = lanes.submit(
                        contextvars.copy_context().run, self._commit, chunk, prepared, previous
                    )
                    in_flight.append(previous)
                    most = min(_READ_AHEAD, 1 + _READ_AHEAD_BYTES // (chunk.rows.nbytes + 1))
                    while in_flight and (len(in_flight) > most or in_flight[0].done()):
                        in_flight.popleft().result()
            finally:
                # What was read before a reader's error is committed, and an earlier error comes first.
                previous.result()

    def _commit(self, chunk: Chunk, prepared: Any, previous: "Future[None]") -> None:
        try:
            if previous.done() or time.monotonic() < self._serial_until:
                previous.result()
            self._step.job.check()
            with self._journal.database.explaining():
                self._write_and_commit(chunk, prepared, previous)
        except BaseException:
            previous.result()
            raise
        self._step.counts = self._journal.current.counts
        self._journal.publish()
        self._step.job.options.watcher.progress(self._step.name, self._step.counts, chunk.done)

    def _write_and_commit(self, chunk: Chunk, prepared: Any, previous: "Future[None]") -> None:
        connection = self._connection()
        began = time.monotonic()

        def wait_for_turn() -> None:
            # The earlier chunk may be waiting for a lock of ours, through a key that only the database
            # can see (another collation, a second index). It cannot know that we wait for it, so we yield.
            patience = max(_LEAST_PATIENCE_SECONDS, 3 * (time.monotonic() - began))
            if not previous.done() and wait([previous], patience).not_done:
                self._serial_until = time.monotonic() + 10 * patience
                raise Conflict
            previous.result()

        try:
            self._attempt(
                connection,
                chunk,
                lambda: self._sink.write(connection, prepared, wait_for_turn),
                wait_for_turn,
            )
        except Conflict:
            previous.result()
            self._attempt(
                connection, chunk, lambda: self._sink.write_with_care(connection, prepared), previous.result
            )

    def _attempt(
        self,
        connection: Connection,
        chunk: Chunk,
        write: Callable[[], Outcome],
        wait_for_turn: Callable[[], None],
    ) -> None:
        try:
            with connection.begin():
                entry = chunk.entry(write())
                wait_for_turn()
                check_skip_limit(entry, self._journal.current.counts.rejected, self._skip_limit)
                self._journal.record(connection, entry)
        except (Conflict, SkipLimitPassed):
            self._step.rollbacks += 1
            raise

    def _connection(self) -> Connection:
        if not hasattr(self._lane, "connection"):
            self._lane.connection = self._connections.enter_context(self._journal.database.connect_for_rows())
        connection: Connection = self._lane.connection
        return connection
