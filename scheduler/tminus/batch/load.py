"""Loads one step from its checkpoint, through outages."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial

from tminus.batch.chunks import ChangedInput, OpenReader, OpenWriter, Sink
from tminus.batch.context import JobContext, StepContext
from tminus.batch.job import ChunkStep
from tminus.batch.loop import ChunkLoop
from tminus.core.accounting import LoadedFile
from tminus.core.errors import Outage
from tminus.core.logs import log
from tminus.store.checkpoints import Checkpoint
from tminus.store.database import Database
from tminus.store.journal import Journal, Target, loaded_files


@dataclass
class Load:
    """A step that is open for one execution."""

    step: ChunkStep
    context: StepContext
    reader: OpenReader
    writer: OpenWriter
    journal: Journal

    @property
    def chunk_size(self) -> int:
        return limit_of(self.step, self.context.job, "chunk_size")

    @property
    def skip_limit(self) -> int:
        return limit_of(self.step, self.context.job, "skip_limit")

    def loaded_files(self) -> list[LoadedFile]:
        return self.journal.database.read(partial(loaded_files, checkpoint=self.journal.current))

    def fill(self, sink: Sink, check_resume: Callable[["Load"], None], staging: bool = False) -> None:
        """Put the rest of the input into `sink`."""
        journal, patience = self.journal, self.journal.database.patience()
        version = None
        while True:
            # Claiming reads the checkpoint, so a commit whose answer was lost is looked up.
            journal.claim(staging, after_outage=version is not None)
            check_resume(self)
            if journal.current.version != version:
                patience.reset()
            version, self.context.counts = journal.current.version, journal.current.counts
            if position := journal.current.position:
                log.info("resuming", read=self.context.counts.read, file=position.get("file"))
            try:
                with closing(self.reader.chunks(self.chunk_size, position)) as chunks:
                    ChunkLoop(self.context, sink, journal, self.skip_limit).run(chunks)
                return
            except Outage as outage:
                if outage.waited_out:
                    raise
                patience.wait(str(outage))


def limit_of(step: ChunkStep, context: JobContext, name: str) -> int:
    given = context.parameters[name]
    return int(getattr(step, name) if given is None else given)


def open_writer(step: ChunkStep, context: JobContext) -> tuple[Database, OpenWriter]:
    database = context.repository.database(step.writer.database)
    return database, database.write(partial(step.writer.open, context, database))


def open_journal(
    step: ChunkStep, context: JobContext, step_id: int | None = None
) -> tuple[Journal, OpenWriter]:
    assert context.execution
    database, writer = open_writer(step, context)
    return Journal(context.execution, step.name, step_id, database, writer.target), writer


def open_load(step: ChunkStep, context: StepContext) -> Load:
    journal, writer = open_journal(step, context.job, context.id)
    return Load(step, context, step.reader.open(context.job, writer.shape, journal.database), writer, journal)


def load_step(step: ChunkStep, context: StepContext) -> None:
    load = open_load(step, context)
    try:
        load.fill(load.writer, _refuse_changes)
    finally:
        load.journal.publish(final=True)


def _refuse_changes(load: Load) -> None:
    refuse_other_target(load.journal.current, load.writer.target)
    load.reader.verify(load.loaded_files())


def refuse_other_target(checkpoint: Checkpoint, target: Target) -> None:
    if checkpoint.counts.written and checkpoint.target != target.name:
        raise ChangedInput(
            f"the step {checkpoint.step_name!r} has written rows to {checkpoint.target}, but now writes to "
            f"{target.name}; to load the date there from the start, add --reload --reason TEXT"
        )
