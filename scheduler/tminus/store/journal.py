"""What a step records beside its data: checkpoint, files and rejects, in the chunk's own transaction."""

import json
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import Connection, delete, func, insert, select, update
from sqlalchemy.exc import IntegrityError

from tminus.core.accounting import Counts, Json, LoadedFile, Reject
from tminus.core.errors import LeaseLost, Outage, TminusError
from tminus.store import checkpoints, contexts, tables
from tminus.store.checkpoints import Checkpoint, Edition
from tminus.store.database import Database
from tminus.store.executions import Execution, record_tally, storable

_COPY_SECONDS = 1.0
_TALLY_SECONDS = 0.5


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
    unprocessed: Sequence[Reject] = ()
    refused: Sequence[Reject] = ()
    receipts: Sequence[Json] = ()

    @property
    def rejects(self) -> list[Reject]:
        rejects = [*self.unreadable, *self.unprocessed, *self.refused]
        return sorted(rejects, key=lambda reject: (reject.file, reject.line))


class Journal:
    """After a transaction that failed, what this holds is in doubt until it is claimed again."""

    def __init__(
        self,
        execution: Execution,
        step_name: str,
        step_id: int | None,
        database: Database,
        targets: Sequence[Target] = (),
        lap: int | None = None,
    ) -> None:
        """A checkpoint from before `lap` starts afresh. Without one, it stays as it is."""
        self._lap = lap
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
            target=names_of(targets),
            scope=[(target.name, target.marks) for target in targets],
            lap=lap or 0,
            holder=self._repository.token,
            epoch=execution.epoch,
            tally={"step_execution_id": step_id},
        )
        self.current = self.live  # the one that chunks advance: in a reload, the staging one
        self._is_this_step = checkpoints.of_instance(execution.job_name, execution.parameters.key) & (
            tables.checkpoint.c.step_name == step_name
        )

    def claim(self, staging: bool = False) -> None:
        """Take the checkpoint over, and learn from it what has been committed."""

        def take(connection: Connection) -> list[Checkpoint]:
            self.database.end_broken_connections(connection)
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
        if self._blank.holder not in living:  # a helper may be replaced while its execution goes on
            raise LeaseLost
        found = self.database.write(take)
        by_state = {checkpoint.state: checkpoint for checkpoint in found}
        self.live = by_state[Edition.LIVE]
        self.current = by_state[Edition.STAGING if staging else Edition.LIVE]
        self._copy(*found)

    def through_outages(self, work: Callable[[], None], staging: bool = False) -> None:
        """Claim, then `work` from the checkpoint; again after an outage, to look up a lost answer."""
        patience, version = self.database.patience(), None
        while True:
            self.claim(staging)
            if self.current.version != version:
                patience.reset()
            version = self.current.version
            try:
                return work()
            except Outage as outage:
                if outage.waited_out:
                    raise
                patience.wait(str(outage))

    def _take(self, connection: Connection, checkpoint: Checkpoint) -> Checkpoint:
        blank = self._blank
        if checkpoint.epoch > blank.epoch:
            raise LeaseLost
        is_held = (checkpoint.holder, checkpoint.epoch) == (blank.holder, blank.epoch)
        is_this_steps = checkpoint.tally["step_execution_id"] == blank.tally["step_execution_id"]
        if checkpoint.state == Edition.REPLACED or (is_held and is_this_steps):
            return checkpoint
        changes = blank.values("holder", "epoch", "tally")
        if not checkpoint.counts.read:
            changes |= blank.values("target", "scope")
        if self._lap not in (None, checkpoint.lap):
            changes |= blank.values("lap", "position", "carried")
            files = update(tables.loaded_file).filter_by(checkpoint_id=checkpoint.id)
            connection.execute(files.values(claim=None))  # this lap may load them again
        return checkpoints.advance(connection, checkpoint, **changes)

    @property
    def carried(self) -> Json:
        return carried_by(self.current)

    def rejected_so_far(self, connection: Connection) -> int:
        """Over all of the step's partitions, which take turns at asking."""
        mine, row = self.current, tables.checkpoint.c
        if mine.base_name == mine.step_name:
            return mine.counts.rejected
        instance = checkpoints.of_instance(mine.job_name, mine.job_key)
        connection.execute(select(row.id).where(instance, row.step_name == mine.base_name).with_for_update())
        family = instance & checkpoints.of_step(mine.base_name) & (row.state == mine.state)
        if mine.state == Edition.STAGING:  # another attempt may have left partitions that this one lacks
            family &= row.epoch == mine.epoch
        return int(connection.scalar(select(func.sum(row.rejected_count)).where(family)) or 0)

    def record(
        self, connection: Connection, entry: Entry, carried: Json | None = None, commits: int = 1
    ) -> None:
        counts = entry.counts
        # As in Spring Batch, read = write + filter + process skips + write skips.
        added = {
            "commit_count": commits,
            "read_count": counts.read - len(entry.unreadable),
            "filter_count": counts.filtered + counts.duplicates,
            "write_count": counts.written,
            "read_skip_count": len(entry.unreadable),
            "process_skip_count": len(entry.unprocessed),
            "write_skip_count": len(entry.refused),
        }
        tally = self.current.tally | {name: self.current.tally.get(name, 0) + n for name, n in added.items()}
        self.advance(
            connection,
            counts=self.current.counts + counts,
            position=entry.position,
            tally=tally,
            carried=contexts.dump(carried) if carried else None,
        )
        # The checkpoint has the truth. Whoever ends the step copies the last of it.
        is_due = not commits or time.monotonic() - self._copied_at > _TALLY_SECONDS
        if self.database is self._repository.db and is_due:
            record_tally(connection, self._repository.spring, tally)
            self._copied_at = time.monotonic()
        if rejects := entry.rejects:
            connection.execute(insert(tables.reject), [self._reject_row(reject) for reject in rejects])
        if entry.receipts:
            connection.execute(insert(tables.receipt), list(entry.receipts))
        if entry.files:
            with _refusing_repeats():
                connection.execute(insert(tables.loaded_file), [self._file_row(file) for file in entry.files])

    def transact(self, work: Callable[[Connection], None]) -> None:
        """Run `work`, which may change the checkpoint and may run twice, in a transaction of its own."""

        def attempt(connection: Connection) -> None:
            found = checkpoints.find(connection, tables.checkpoint.c.id == self.current.id, lock=True)[0]
            if (found.epoch, found.holder) != (self._blank.epoch, self._blank.holder):
                raise LeaseLost
            self.current, self.live = found, found if found.state == Edition.LIVE else live
            work(connection)

        live = self.live

        self.database.write(attempt)

    def advance(self, connection: Connection, **changes: Any) -> None:
        self.current = checkpoints.advance(connection, self.current, **changes)
        if self.current.edition == self.live.edition:
            self.live = self.current

    def start_over(self, connection: Connection, definition: str = "") -> None:
        """Forget what this edition has recorded."""
        for table in (tables.reject, tables.loaded_file, tables.stage):
            connection.execute(delete(table).where(table.c.checkpoint_id == self.current.id))
        names = ("position", "carried", "counts", "target", "scope")
        blank = {name: getattr(self._blank, name) for name in names}
        self.advance(connection, definition=definition, dismissed_count=0, **blank)

    def open_new_edition(self) -> None:
        """An empty one, in place of whatever an earlier reload has staged."""
        self.claim(staging=True)
        self.transact(self.start_over)

    def release_files(self, connection: Connection) -> None:
        """Before any step of a reload swaps: a file may have moved from one step to another."""
        connection.execute(update(tables.loaded_file).filter_by(checkpoint_id=self.live.id).values(live=None))

    def swap(self, connection: Connection) -> None:
        """Make the staged edition the live one."""
        if self.current.state == Edition.LIVE:
            return  # our own swap, whose answer was lost
        files = tables.loaded_file
        self.release_files(connection)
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
            self.database.end_broken_connections(connection)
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
            "column_name": reject.column and reject.column[:200],
            "reason": storable(reject.reason),
            "raw": reject.raw,
            "masked": reject.masked,
        }

    def _file_row(self, file: LoadedFile) -> Json:
        claim = checkpoints.digest(self.current.job_name, self.current.base_name, file.sha256)
        return {
            "checkpoint_id": self.current.id,
            "name": file.name,
            "size": file.size,
            "sha256": file.sha256,
            "layout": file.layout,
            "lap": self.current.lap,
            "claim": claim if file.exclusive else None,
            "live": self.current.state == Edition.LIVE or None,
        }


def names_of(targets: Sequence[Target]) -> str:
    return ", ".join(sorted({target.name for target in targets}))


def carried_by(checkpoint: Checkpoint) -> Json:
    return dict(json.loads(checkpoint.carried or "{}"))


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
    query = select(files).filter_by(checkpoint_id=checkpoint.id, lap=checkpoint.lap)
    rows = connection.execute(query.order_by(files.c.id))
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
