"""What a step records beside its data: checkpoint, files and rejects, in the chunk's own transaction."""

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import Connection, delete, insert, select, update
from sqlalchemy.exc import IntegrityError

from tminus.core.accounting import Counts, Json, LoadedFile, Reject
from tminus.core.errors import LeaseLost, TminusError
from tminus.core.secrets import mask
from tminus.store import checkpoints, tables
from tminus.store.checkpoints import Checkpoint, Edition
from tminus.store.database import Database
from tminus.store.executions import Execution, record_tally

_COPY_SECONDS = 1.0


@dataclass(frozen=True)
class Target:
    """Where a step's rows go, and which of the rows there are its instance's."""

    name: str
    scope: Json  # column: value
    marks: Json  # the scope, and any other column that holds one value in all of these rows


@dataclass(frozen=True)
class Entry:
    """What one chunk adds to the record."""

    counts: Counts
    position: Json | None
    files: Sequence[LoadedFile] = ()
    unreadable: Sequence[Reject] = ()
    refused: Sequence[Reject] = ()

    @property
    def rejects(self) -> list[Reject]:
        return sorted([*self.unreadable, *self.refused], key=lambda reject: (reject.file, reject.line))


class Journal:
    """After a transaction that failed, what this holds is in doubt until it is claimed again."""

    def __init__(
        self, execution: Execution, step_name: str, step_id: int | None, database: Database, target: Target
    ) -> None:
        self.database = database
        self._execution = execution
        self._repository = execution.repository
        self._copied_at = 0.0
        self.live = self._blank = Checkpoint(
            job_name=execution.job_name,
            job_key=execution.parameters.key,
            step_name=step_name,
            edition=1,
            state=Edition.LIVE,
            instance=execution.parameters.identity,
            database_name=database.name,
            target=target.name,
            scope=target.marks,
            holder=self._repository.token,
            epoch=execution.epoch,
            tally={"step_execution_id": step_id},
        )
        self.current = self.live  # the one that chunks advance: in a reload, the staging one
        self._is_this_step = checkpoints.of_instance(execution.job_name, execution.parameters.key) & (
            tables.checkpoint.c.step_name == step_name
        )

    def claim(self, staging: bool = False, after_outage: bool = False) -> None:
        """Take the checkpoint over, and learn from it what has been committed."""

        def take(connection: Connection) -> list[Checkpoint]:
            if after_outage:  # the server may not know yet that our old connections are dead
                self.database.backend.end_connections(connection, self._blank.holder)
            earlier = checkpoints.find(connection, self._is_this_step)
            if any(checkpoint.epoch > self._blank.epoch for checkpoint in earlier):
                raise LeaseLost
            for holder in {checkpoint.holder for checkpoint in earlier} - living:
                self.database.backend.end_connections(connection, holder)
            # The lock waits for a commit that is still in doubt.
            found = [
                self._take(connection, c) for c in checkpoints.find(connection, self._is_this_step, lock=True)
            ]
            for state in (Edition.LIVE, Edition.STAGING) if staging else (Edition.LIVE,):
                if not any(checkpoint.state == state for checkpoint in found):
                    found.append(
                        checkpoints.add(connection, replace(self._blank, edition=len(found) + 1, state=state))
                    )
            return found

        self._execution.check(now=True)
        living = self._repository.db.read(
            lambda connection: set(connection.scalars(select(tables.owner.c.token)))
        )
        found = self.database.write(take)
        by_state = {checkpoint.state: checkpoint for checkpoint in found}
        self.live = by_state[Edition.LIVE]
        self.current = by_state[Edition.STAGING if staging else Edition.LIVE]
        self._copy(*found)

    def _take(self, connection: Connection, checkpoint: Checkpoint) -> Checkpoint:
        blank = self._blank
        if checkpoint.epoch > blank.epoch:
            raise LeaseLost
        if checkpoint.state == Edition.REPLACED or (checkpoint.holder, checkpoint.epoch) == (
            blank.holder,
            blank.epoch,
        ):
            return checkpoint
        unused = {} if checkpoint.counts.read else {"target": blank.target, "scope": blank.scope}
        return checkpoints.advance(
            connection, checkpoint, **blank.values("holder", "epoch", "tally"), **unused
        )

    def record(self, connection: Connection, entry: Entry, commits: int = 1) -> None:
        counts = entry.counts
        added = {
            "commit_count": commits,
            "read_count": counts.read,
            "filter_count": counts.filtered,
            "write_count": counts.written,
            "read_skip_count": len(entry.unreadable),
            "write_skip_count": len(entry.refused),
        }
        tally = self.current.tally | {name: self.current.tally.get(name, 0) + n for name, n in added.items()}
        self.advance(connection, counts=self.current.counts + counts, position=entry.position, tally=tally)
        if self.database is self._repository.db:
            record_tally(connection, self._repository.spring, tally)
        self.add_rejects(connection, entry.rejects)
        if entry.files:
            with _refusing_repeats():
                connection.execute(insert(tables.loaded_file), [self._file_row(file) for file in entry.files])

    def add_rejects(self, connection: Connection, rejects: Sequence[Reject]) -> None:
        if rejects:
            connection.execute(insert(tables.reject), [self._reject_row(reject) for reject in rejects])

    def transact(self, work: Callable[[Connection], None]) -> None:
        """Run `work`, which may change the checkpoint and may run twice, in a transaction of its own."""

        def attempt(connection: Connection) -> None:
            found = checkpoints.find(connection, tables.checkpoint.c.id == self.current.id, lock=True)[0]
            if found.epoch != self._blank.epoch:
                raise LeaseLost
            self.current = found
            work(connection)

        self.database.write(attempt)

    def advance(self, connection: Connection, **changes: Any) -> None:
        self.current = checkpoints.advance(connection, self.current, **changes)
        if self.current.edition == self.live.edition:
            self.live = self.current

    def start_over(self, connection: Connection, definition: str = "") -> None:
        """Forget what this edition has recorded."""
        for table in (tables.reject, tables.loaded_file, tables.stage):
            connection.execute(delete(table).where(table.c.checkpoint_id == self.current.id))
        blank = {name: getattr(self._blank, name) for name in ("position", "counts", "target", "scope")}
        self.advance(connection, definition=definition, dismissed_count=0, **blank)

    def swap(self, connection: Connection) -> None:
        """Make the staged edition the live one."""
        files = tables.loaded_file
        connection.execute(update(files).where(files.c.checkpoint_id == self.live.id).values(live=None))
        with _refusing_repeats():
            connection.execute(
                update(files).where(files.c.checkpoint_id == self.current.id).values(live=True)
            )
        connection.execute(delete(tables.stage).where(tables.stage.c.checkpoint_id == self.current.id))
        self.live = checkpoints.advance(connection, self.live, state=Edition.REPLACED)
        self.advance(connection, state=Edition.LIVE)

    def is_swapped(self) -> bool:
        """Look up a swap whose answer was lost."""
        mine = tables.checkpoint.c.id == self.current.id

        def look(connection: Connection) -> list[Checkpoint]:
            self.database.backend.end_connections(connection, self._blank.holder)
            return checkpoints.find(connection, mine, lock=True)

        return self.database.write(look)[0].state == Edition.LIVE

    def publish(self, final: bool = False) -> None:
        """Let the repository follow, where it is another database. Progress is copied now and then."""
        if self.database is self._repository.db:
            return
        if final:
            self._copy(
                *self.database.read(lambda connection: checkpoints.find(connection, self._is_this_step))
            )
        elif time.monotonic() - self._copied_at > _COPY_SECONDS:
            self._copy(self.current)

    def _copy(self, *truths: Checkpoint) -> None:
        def copy(connection: Connection) -> None:
            for truth in truths:
                checkpoints.copy(connection, truth)
                if (truth.holder, truth.epoch) == (self._blank.holder, self._blank.epoch):
                    record_tally(connection, self._repository.spring, truth.tally)

        if self.database is not self._repository.db:
            self._repository.db.write(copy)
            self._copied_at = time.monotonic()

    def _reject_row(self, reject: Reject) -> Json:
        return {
            "checkpoint_id": self.current.id,
            "file_name": reject.file,
            "line": reject.line,
            "column_name": reject.column,
            "reason": mask(reject.reason),
            "raw": reject.raw,
        }

    def _file_row(self, file: LoadedFile) -> Json:
        claim = checkpoints.digest(self.current.job_name, self.current.step_name, file.sha256)
        return {
            "checkpoint_id": self.current.id,
            "name": file.name,
            "size": file.size,
            "sha256": file.sha256,
            "layout": file.layout,
            "claim": claim if file.exclusive else None,
            "live": self.current.state == Edition.LIVE or None,
        }


@contextmanager
def _refusing_repeats() -> Iterator[None]:
    try:
        yield
    except IntegrityError:
        raise TminusError(
            "another instance of this job has just loaded a file of the same content; run again to see which"
        ) from None


def loaded_files(connection: Connection, checkpoint: Checkpoint) -> list[LoadedFile]:
    files = tables.loaded_file
    rows = connection.execute(
        select(files).where(files.c.checkpoint_id == checkpoint.id).order_by(files.c.id)
    )
    return [LoadedFile(row.name, row.size, row.sha256, row.claim is not None, row.layout) for row in rows]


def loaded_by_others(
    connection: Connection, job_name: str, job_key: str, sizes: Collection[int]
) -> list[Any]:
    """Files of these sizes that the job has loaded for another instance: name, size, sha256, instance."""
    files, checkpoint = tables.loaded_file.c, tables.checkpoint.c
    query = select(files.name, files.size, files.sha256, checkpoint.instance).where(
        files.checkpoint_id == checkpoint.id,
        checkpoint.job_name == job_name,
        checkpoint.job_key != job_key,
        checkpoint.state == Edition.LIVE,
        files.claim.is_not(None),
    )
    ordered = sorted(sizes)
    batches = (ordered[start : start + 10_000] for start in range(0, len(ordered), 10_000))
    return [row for batch in batches for row in connection.execute(query.where(files.size.in_(batch)))]
