"""The one transaction in which a reload replaces rows, rejects, counts and files."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from sqlalchemy import Connection

from tminus.batch.chunks import Scoped, write_within
from tminus.batch.context import JobContext
from tminus.batch.load import Load
from tminus.batch.loop import check_counts, tell_of_skips
from tminus.batch.retrigger.ahead import one_ahead
from tminus.batch.retrigger.scope import clear_scopes
from tminus.batch.retrigger.stage_sink import staged_chunks
from tminus.core.accounting import Counts
from tminus.core.errors import Outage, TminusError
from tminus.core.logs import log
from tminus.store.database import Database
from tminus.store.journal import Journal


class Swap:
    def __init__(
        self,
        job: JobContext,
        database: Database,
        loads: list[Load],
        emptied: list[Journal],
        tables: Sequence[Scoped],
    ) -> None:
        self._job, self._database, self._loads, self._tables = job, database, loads, tables
        self._journals = [*(load.journal for load in loads), *emptied]
        for journal in emptied:
            journal.open_new_edition()

    def run(self) -> None:
        patience = self._database.patience()
        while True:
            try:
                with self._database.connect_for_rows() as connection, connection.begin():
                    self._swap(connection)
                break
            except Outage as outage:
                if outage.waited_out:
                    raise
                patience.wait(str(outage))
                if self._journals[0].is_swapped():
                    break
                for journal in self._journals:
                    journal.claim(staging=True)
                for load in reversed(self._loads):
                    load.context.resume_from({})
        for journal in self._journals:
            journal.publish(final=True)

    def _swap(self, connection: Connection) -> None:
        log.info("swapping", old_rows=clear_scopes(self._job, self._database, self._tables, connection))
        rejected = Counter[str]()  # by step, over its partitions
        for load in self._loads:
            rejected[load.journal.current.base_name] += load.journal.current.counts.rejected
        for load in self._loads:
            rejected[load.journal.current.base_name] += _write(
                connection, load, rejected[load.journal.current.base_name]
            )
        for journal in self._journals:
            journal.release_files(connection)
        for journal in self._journals:
            journal.swap(connection)
        self._job.check()


def _write(connection: Connection, load: Load, rejected_before: int) -> int:
    """Returns how many rows it rejects."""
    journal, context, is_staged = load.journal, load.context, load.step.input.is_repeatable
    staged, counts = journal.current, Counts()
    chunks = staged_chunks(load) if is_staged else load.reader.chunks(load.chunk_size, None)
    with closing(chunks):
        for chunk, prepared in one_ahead(load.writer.prepare, map(load.process, chunks)):
            context.job.check()
            entry = chunk.entry(write_within(connection, load.writer, prepared))
            check_counts(entry, rejected_before + counts.rejected, load.skip_limit)
            tell_of_skips(context, connection, entry)
            counts += entry.counts
            if is_staged:  # staging has counted what was read; this counts what became of it
                entry = replace(entry, counts=replace(entry.counts, read=0), position=staged.position)
            journal.record(connection, entry, context.snapshot(), commits=0)
            done = counts.read / staged.counts.read if is_staged else chunk.done
            context.job.options.watcher.progress("swap", counts, done)
    if is_staged and counts.read != staged.counts.read - staged.counts.rejected:
        raise TminusError(
            "some staged rows are missing, so the old day stays; abandon the reload, and repeat it"
        )
    return counts.rejected
