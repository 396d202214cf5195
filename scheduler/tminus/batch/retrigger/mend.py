"""The way back in for rejects: load the mended ones, or dismiss them."""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from sqlalchemy import Connection

from tminus.batch.chunks import Chunk, write_within
from tminus.batch.context import JobContext
from tminus.batch.load import Load
from tminus.batch.owning import executing
from tminus.batch.retrigger.groups import inner_of
from tminus.batch.retrigger.joining import joined, runs_of
from tminus.batch.retrigger.reopen import editions, journal_of, reopen
from tminus.core.accounting import LOOKS_LIKE_TOTALS, Counts, Json, Reject
from tminus.core.errors import UsageError
from tminus.core.masking import HIDDEN_LINE
from tminus.core.status import Purpose
from tminus.store import rejects
from tminus.store.checkpoints import Checkpoint, Edition
from tminus.store.journal import loaded_files
from tminus.store.rejects import RejectState
from tminus.store.staleness import instance_changed

_ROWS_AT_ONCE = 500
_STILL_MASKED = "has masked values, as a viewer's export has; have an operator export it"
Place = tuple[int, str, int]  # a reject's id, file and line; ids alone may repeat across databases


@dataclass
class Mended:
    written: int = 0
    duplicates: int = 0
    filtered: int = 0
    dismissed: int = 0
    unchanged: int = 0  # not edited, and still bad
    still_bad: list[Reject] = field(default_factory=list)

    @property
    def exit_status(self) -> int:
        """1 if an edited row is still bad, or if no reject was closed."""
        return int(
            bool(self.still_bad) or not (self.written + self.duplicates + self.filtered + self.dismissed)
        )

    def as_json(self) -> Json:
        still_bad = [reject.as_shown() for reject in self.still_bad]
        return vars(self) | {"still_bad": still_bad, "exit_status": self.exit_status}

    def __str__(self) -> str:
        loaded = f"written {self.written:,}, duplicates {self.duplicates:,}, filtered {self.filtered:,}"
        return f"{loaded}, still bad {len(self.still_bad):,}, not edited {self.unchanged:,}"


def apply(job: JobContext, texts: Mapping[Place, str]) -> Mended:
    mended = Mended()
    with executing(job, Purpose.APPLY) as execution:
        mark = partial(instance_changed, instance_id=execution.instance_id, how="had rejects applied")
        for checkpoint, rows in _open_rejects(job, set(texts)):
            load = reopen(inner_of(job.definition.step(checkpoint.base_name)), job, checkpoint)
            if load.writer.outputs:
                raise UsageError(
                    "a file that is whole takes no more rows; correct the input and use --reload"
                )
            load.journal.claim()
            with load.database.connect_for_rows() as connection, connection.begin():
                _apply(load, connection, [(row, texts[_place(row)]) for row in rows], mended)
                if mended.written and load.database is job.repository.db:
                    mark(connection)
            if mended.written and load.database is not job.repository.db:
                job.repository.db.write(mark)
            load.journal.publish(final=True)
    mended.still_bad.sort(key=lambda reject: (reject.file, reject.line))
    return mended


def dismiss(job: JobContext, places: set[Place]) -> Mended:
    mended = Mended()
    with executing(job, Purpose.DISMISS):
        for checkpoint, rows in _open_rejects(job, places):
            journal = journal_of(job, checkpoint)
            journal.claim()
            with journal.database.connect_for_rows() as connection, connection.begin():
                _close(job, connection, {row.id: None for row in rows}, RejectState.DISMISSED)
                journal.advance(connection, dismissed_count=journal.live.dismissed_count + len(rows))
            journal.publish(final=True)
            mended.dismissed += len(rows)
    return mended


def _open_rejects(job: JobContext, places: set[Place]) -> Iterator[tuple[Checkpoint, list[Any]]]:
    for checkpoint in editions(job):
        if checkpoint.state == Edition.LIVE and checkpoint.counts.rejected:
            journal_of(job, checkpoint).claim()  # a commit that is still in doubt may be closing some
            find = partial(rejects.open_ones, checkpoint=checkpoint, ids={place[0] for place in places})
            rows = job.repository.database(checkpoint.database_name).read(find)
            if rows := [row for row in rows if _place(row) in places]:
                yield checkpoint, rows


def _apply(load: Load, connection: Connection, texts: list[tuple[Any, str]], mended: Mended) -> None:
    journal, writer, moved, applied = load.journal, load.writer, Counts(), {}
    load.refuse_other_target(journal.live)
    files = {file.name: file for file in loaded_files(connection, journal.live)}
    waiting = deque[tuple[Any, str]]()  # read, and not yet written

    def still_bad(row: Any, text: str, reject: Reject) -> None:
        if text == row.raw:
            mended.unchanged += 1
        else:
            mended.still_bad.append(reject)

    def readable() -> Iterator[Chunk]:
        """Each by itself, so that a stray quote cannot swallow the next."""
        for row, text in texts:
            if (text, row.reason) == (row.raw, LOOKS_LIKE_TOTALS):
                mended.unchanged += 1
            elif row.masked and (HIDDEN_LINE in text or text.count("**") > row.raw.count("**")):
                mended.still_bad.append(
                    Reject(row.file_name, row.line, None, _STILL_MASKED, text, HIDDEN_LINE)
                )
            elif (
                chunk := load.step.input.reread(load.shape, files.get(row.file_name), row.line, text)
            ).unreadable:
                still_bad(row, text, chunk.unreadable[0])
            else:
                waiting.append((row, text))
                yield chunk

    for run in runs_of(load, readable(), _ROWS_AT_ONCE):
        chunk = load.process(joined(run))
        entry = chunk.entry(outcome := write_within(connection, writer, writer.prepare(chunk)))
        assert entry.counts.read == len(run)
        # Only a run of one has passed through a processor, which may have rejected it.
        refused = dict(zip(sorted(outcome.refused) or [0], entry.rejects, strict=False))
        moved += replace(entry.counts, read=0, rejected=len(refused) - len(run))
        for number in range(len(run)):
            row, text = waiting.popleft()
            if number in refused:
                still_bad(row, text, refused[number])
            else:
                applied[row.id] = text
    _close(load.context.job, connection, applied, RejectState.APPLIED)
    journal.advance(connection, counts=journal.live.counts + moved)
    mended.written += moved.written
    mended.duplicates += moved.duplicates
    mended.filtered += moved.filtered


def _close(
    job: JobContext, connection: Connection, texts: Mapping[int, str | None], state: RejectState
) -> None:
    rejects.close(connection, texts, state, job.options.requested_by, job.options.reason or "")


def _place(row: Any) -> Place:
    return row.id, row.file_name, row.line
