"""The way back in for rejects: load the mended ones, or dismiss them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from sqlalchemy import Connection

from tminus.batch.chunks import OpenWriter, write_within
from tminus.batch.context import JobContext
from tminus.batch.job import ChunkStep, Job
from tminus.batch.launcher import executing
from tminus.batch.load import open_journal, refuse_other_target
from tminus.core.accounting import Counts, Reject
from tminus.core.status import Purpose
from tminus.store import rejects
from tminus.store.journal import Journal, loaded_files
from tminus.store.rejects import RejectState

Place = tuple[int, str, int]  # a reject's id, file and line; ids alone may repeat across databases


@dataclass
class Mended:
    written: int = 0
    duplicates: int = 0
    dismissed: int = 0
    unchanged: int = 0  # not edited, and still bad
    still_bad: list[Reject] = field(default_factory=list)


def apply(job: Job, context: JobContext, texts: Mapping[Place, str]) -> Mended:
    return _mend(job, context, set(texts), partial(_apply, texts))


def dismiss(job: Job, context: JobContext, places: set[Place]) -> Mended:
    return _mend(job, context, places, _dismiss)


@dataclass
class _Work:
    step: ChunkStep
    context: JobContext
    journal: Journal
    writer: OpenWriter
    connection: Connection
    mended: Mended

    def close(self, row: Any, state: RejectState, text: str | None = None) -> None:
        options = self.context.options
        rejects.close(self.connection, row.id, state, options.requested_by, options.reason or "", text)


def _mend(
    job: Job, context: JobContext, places: set[Place], act: Callable[[_Work, list[Any]], None]
) -> Mended:
    mended = Mended()
    with executing(context, Purpose.MEND):
        for step in job.steps:
            journal, writer = open_journal(step, context)
            journal.claim()
            with journal.database.connect_for_rows() as connection, connection.begin():
                rows = rejects.open_ones(connection, journal.live, {place[0] for place in places})
                if rows := [row for row in rows if (row.id, row.file_name, row.line) in places]:
                    act(_Work(step, context, journal, writer, connection, mended), rows)
            journal.publish(final=True)
    return mended


def _apply(texts: Mapping[Place, str], work: _Work, rows: list[Any]) -> None:
    journal, writer, mended = work.journal, work.writer, work.mended
    refuse_other_target(journal.live, writer.target)
    files = {file.name: file for file in loaded_files(work.connection, journal.live)}
    moved = Counts()
    for row in rows:
        text = texts[row.id, row.file_name, row.line]
        chunk = work.step.reader.reread(writer.shape, files[row.file_name], row.line, text)
        entry = chunk.entry(write_within(work.connection, writer, writer.prepare(chunk)))
        if not entry.rejects:
            moved += replace(entry.counts, read=0, rejected=-1)
            work.close(row, RejectState.APPLIED, text)
        elif text == row.raw:
            mended.unchanged += 1
        else:
            mended.still_bad += entry.rejects
    journal.advance(work.connection, counts=journal.live.counts + moved)
    mended.written += moved.written
    mended.duplicates += moved.duplicates


def _dismiss(work: _Work, rows: list[Any]) -> None:
    for row in rows:
        work.close(row, RejectState.DISMISSED)
    work.journal.advance(work.connection, dismissed_count=work.journal.live.dismissed_count + len(rows))
    work.mended.dismissed += len(rows)
