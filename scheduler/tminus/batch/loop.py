"""The chunk loop: read ahead, write on several connections, commit in order."""

import contextvars
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection
from sqlalchemy.exc import SQLAlchemyError

from tminus.batch.chunks import Chunk, Conflict, Outcome, Sink, empty_chunk
from tminus.batch.context import StepContext
from tminus.batch.listeners import CHUNK_HOOKS
from tminus.core.accounting import Json
from tminus.core.errors import TminusError
from tminus.store import contexts
from tminus.store.journal import Entry, Journal

_READ_AHEAD = 6  # chunks
_READ_AHEAD_BYTES = 16 << 20
_ITEM_BYTES = 1000  # a guess, for Python objects
_LEAST_PATIENCE_SECONDS = 1.0


class SkipLimitPassed(TminusError):
    """One reject more than the step allows."""


def check_counts(entry: Entry, rejected_so_far: int, limit: int, is_settled: bool = True) -> None:
    if entry.counts.rejected and rejected_so_far + entry.counts.rejected > limit:
        culprit = entry.rejects[max(limit - rejected_so_far, 0)]
        raise SkipLimitPassed(
            f"{culprit}. That passes the skip limit of {limit}: list the bad rows with --dry-run, "
            "then correct the input or set them aside with -p skip_limit=N"
        )
    counts = entry.counts
    if is_settled and counts.read != counts.written + counts.duplicates + counts.filtered + counts.rejected:
        raise TminusError(f"a chunk's counts do not add up ({counts}), so it is not committed; report this")


@dataclass(frozen=True)
class _Ready:
    chunk: Chunk
    prepared: Any
    snapshot: Json | None  # the contexts after this chunk, if the step has read on since


class ChunkLoop:
    """One pass over a step's input. After an outage, a new loop starts from the checkpoint."""

    def __init__(
        self,
        step: StepContext,
        sink: Sink,
        journal: Journal,
        skip_limit: int,
        process: Callable[[Chunk], Chunk] | None,
    ) -> None:
        self._step = step
        self._sink = sink
        self._journal = journal
        self._skip_limit = skip_limit
        self._process = process or (lambda chunk: chunk)
        self._serial_until = 0.0  # after a stand-off, chunks take turns for a while
        self._in_flight: deque[Future[None]] = deque()
        self._lane = threading.local()
        self._connections = ExitStack()
        self._nothing: Future[None] = Future()
        self._nothing.set_result(None)

    def run(self, chunks: Iterable[Chunk], in_turn: bool) -> None:
        with self._connections:
            if in_turn or self._sink.calls_user_code or self._step.hooks.has(*CHUNK_HOOKS):
                self._run_in_turn(self._at_least_one(chunks))
            else:
                self._run_ahead(self._at_least_one(chunks))

    def commit_outputs(self) -> None:
        """Commit the state of the files that the step writes, apart from any chunk."""
        carried = contexts.dump(self._carried(self._step.committed))
        self._journal.transact(lambda connection: self._journal.advance(connection, carried=carried))

    def _at_least_one(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        """An empty input commits too."""
        chunk = None
        for chunk in chunks:
            yield chunk
        if chunk is None and self._journal.current.position is None:
            yield empty_chunk()

    def _run_in_turn(self, chunks: Iterable[Chunk]) -> None:
        step = self._step
        for chunk in chunks:
            step.job.check()
            try:
                step.hooks.call("before_chunk", step)
                processed = self._process(chunk)
                self._commit(_Ready(processed, self._sink.prepare(processed), None), self._nothing)
            except Exception as error:
                step.hooks.call("on_chunk_error", step, error)
                raise
            step.hooks.call("after_chunk", step)

    def _run_ahead(self, chunks: Iterable[Chunk]) -> None:
        previous, in_flight = self._nothing, self._in_flight
        with ThreadPoolExecutor(self._sink.lanes, "writer") as lanes:
            try:
                for chunk in map(self._process, chunks):
                    ready = _Ready(chunk, self._sink.prepare(chunk), self._step.snapshot())
                    previous = lanes.submit(
                        contextvars.copy_context().run, self._commit_in_lane, ready, previous
                    )
                    in_flight.append(previous)
                    size = (
                        len(chunk.rows) * _ITEM_BYTES if isinstance(chunk.rows, list) else chunk.rows.nbytes
                    )
                    most = min(_READ_AHEAD, 1 + _READ_AHEAD_BYTES // (size + 1))
                    while in_flight and (len(in_flight) > most or in_flight[0].done()):
                        in_flight.popleft().result()
            finally:
                # What was read before a reader's error is committed, and an earlier error comes first.
                previous.result()

    def _commit_in_lane(self, ready: _Ready, previous: Future[None]) -> None:
        try:
            if previous.done() or time.monotonic() < self._serial_until:
                previous.result()
            self._step.job.check()
            self._commit(ready, previous)
        except BaseException:
            previous.result()
            raise

    def _commit(self, ready: _Ready, previous: Future[None]) -> None:
        with self._journal.database.explaining():
            self._write_and_commit(ready, previous)
        self._step.counts = self._journal.current.counts
        self._journal.publish()
        self._step.job.options.watcher.progress(self._step.name, self._step.counts, ready.chunk.done)

    def _write_and_commit(self, ready: _Ready, previous: Future[None]) -> None:
        connection, sink = self._connection(), self._sink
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
                ready,
                lambda: sink.write(connection, ready.prepared, wait_for_turn),
                wait_for_turn,
            )
        except Conflict:
            previous.result()
            self._attempt(
                connection, ready, lambda: sink.write_with_care(connection, ready.prepared), previous.result
            )

    def _attempt(
        self,
        connection: Connection,
        ready: _Ready,
        write: Callable[[], Outcome],
        wait_for_turn: Callable[[], None],
    ) -> None:
        step = self._step
        try:
            if not self._sink.begins_late:  # or SQLite stays free meanwhile
                connection.begin()
            entry = ready.chunk.entry(write())
            wait_for_turn()
            rejected_so_far = self._journal.rejected_so_far(connection) if entry.counts.rejected else 0
            check_counts(entry, rejected_so_far, self._skip_limit, self._sink.settles_rows)
            tell_of_skips(step, connection, entry)
            snapshot = step.snapshot() if ready.snapshot is None else ready.snapshot
            self._journal.record(connection, entry, self._carried(snapshot))
            self._journal.database.backend.commit(connection, len(self._in_flight) > self._sink.lanes)
        except BaseException as error:
            step.rollbacks += isinstance(error, Conflict | SkipLimitPassed)
            with suppress(SQLAlchemyError):  # the connection may be what failed
                connection.rollback()
            raise
        step.committed = snapshot

    def _carried(self, snapshot: Json) -> Json:
        contexts_alone = {name: part for name, part in snapshot.items() if name != "outputs"}
        states = [output.flush() for output in self._sink.outputs]
        return contexts_alone | ({"outputs": states} if states else {})

    def _connection(self) -> Connection:
        if not hasattr(self._lane, "connection"):
            self._lane.connection = self._connections.enter_context(self._journal.database.connect_for_rows())
        connection: Connection = self._lane.connection
        return connection


def tell_of_skips(step: StepContext, connection: Connection, entry: Entry) -> None:
    if step.hooks.has("on_skip"):
        with step.lending(connection):
            for reject in entry.rejects:
                step.hooks.call("on_skip", step, reject)
