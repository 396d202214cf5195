"""A reload: each step stages the new day, and then one transaction swaps it for the old."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

from sqlalchemy import Connection

from tminus.batch.chunks import ChangedInput, Chunk, write_within
from tminus.batch.context import StepContext
from tminus.batch.job import ChunkStep
from tminus.batch.load import Load, open_load
from tminus.batch.loop import check_skip_limit
from tminus.batch.scope import refuse_unsafe_scope
from tminus.batch.stage_sink import StageSink, staged_chunks
from tminus.core.accounting import Counts, Reject
from tminus.core.errors import Outage
from tminus.core.logs import log
from tminus.store.checkpoints import digest
from tminus.store.database import Database
from tminus.store.journal import Entry


class Reload:
    def __init__(self, steps: Sequence[ChunkStep]) -> None:
        self._last = steps[-1]
        self._staged: dict[Database, list[Load]] = {}

    def run_step(self, step: ChunkStep, context: StepContext) -> None:
        load = open_load(step, context)
        database = load.journal.database
        database.read(partial(refuse_unsafe_scope, context.job, database, load.writer.target))
        load.fill(StageSink(load), _keep_or_discard_stage, staging=True)
        self._staged.setdefault(database, []).append(load)
        if step is self._last:
            for database, loads in self._staged.items():
                _swap_through_outages(database, loads)


def _keep_or_discard_stage(load: Load) -> None:
    """An earlier attempt's chunks serve only if this attempt would stage the same."""
    journal = load.journal
    definition = digest(repr(load.step.reader), repr(load.writer.shape), repr(load.writer.target))
    try:
        load.reader.verify(load.loaded_files())
        usable = (
            journal.current.definition == definition and journal.current.counts.rejected <= load.skip_limit
        )
    except ChangedInput:
        usable = False
    if not usable:
        journal.transact(partial(journal.start_over, definition=definition))


def _swap_through_outages(database: Database, loads: list[Load]) -> None:
    patience = database.patience()
    while True:
        try:
            with database.connect_for_rows() as connection, connection.begin():
                _swap(connection, database, loads)
            break
        except Outage as outage:
            if outage.waited_out:
                raise
            patience.wait(str(outage))
            if loads[0].journal.is_swapped():
                break
            for load in loads:
                load.journal.claim(staging=True)
    for load in loads:
        load.journal.publish(final=True)
        load.context.counts = load.journal.current.counts


def _swap(connection: Connection, database: Database, loads: list[Load]) -> None:
    for load in loads:
        refuse_unsafe_scope(load.context.job, database, load.writer.target, connection)
        removed = load.writer.clear_scope(connection)
        log.info("swapping", table=load.writer.target.name, old_rows=removed)
    for load in loads:
        _write_staged(connection, load)
    for load in loads:
        load.journal.swap(connection)
    loads[0].context.job.check()


def _write_staged(connection: Connection, load: Load) -> None:
    """Staging counted what was read; this counts what became of it."""
    journal, context = load.journal, load.context
    staged = journal.current.counts
    counts, refused = Counts(), list[Reject]()
    for chunk, prepared in _prepared_ahead(connection, load):
        context.job.check()
        entry = chunk.entry(write_within(connection, load.writer, prepared))
        check_skip_limit(entry, staged.rejected + counts.rejected, load.skip_limit)
        counts += entry.counts
        refused += entry.refused
        if len(refused) >= load.chunk_size:
            journal.add_rejects(connection, refused)
            refused = []
        context.job.options.watcher.progress("swap", counts, counts.read / staged.read)
    journal.add_rejects(connection, refused)
    journal.record(connection, Entry(replace(counts, read=0), journal.current.position))


def _prepared_ahead(connection: Connection, load: Load) -> Iterator[tuple[Chunk, Any]]:
    with ThreadPoolExecutor(1, "prepare") as helper:
        waiting = None
        for chunk in staged_chunks(connection, load):
            following = chunk, helper.submit(load.writer.prepare, chunk)
            if waiting:
                yield waiting[0], waiting[1].result()
            waiting = following
        if waiting:
            yield waiting[0], waiting[1].result()
