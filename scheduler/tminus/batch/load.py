"""Loads one step from its checkpoint, through outages."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import cached_property, partial

from sqlalchemy import Connection

from tminus.batch.chunks import ChangedInput, OpenReader, OpenWriter, Sink
from tminus.batch.code.faults import Faults
from tminus.batch.code.processors import Processing
from tminus.batch.code.tasklets import run_tasklet
from tminus.batch.context import StepContext
from tminus.batch.loop import ChunkLoop
from tminus.batch.outputs import claim_paths
from tminus.batch.steps import ChunkStep, Step, Tasklet
from tminus.batch.values.fields import Shape
from tminus.core.accounting import LoadedFile
from tminus.core.logs import log
from tminus.store.checkpoints import Checkpoint
from tminus.store.journal import Journal, loaded_files, names_of


class Load:
    """A chunk step that is open for one execution, or on the `connection` of a dry run."""

    def __init__(self, step: ChunkStep, context: StepContext, connection: Connection | None = None) -> None:
        self.step, self.context = step, context
        self.chunk_size, self.skip_limit = (self._limit(name) for name in ("chunk_size", "skip_limit"))
        self.faults = Faults(context, step.skip, step.retry, self.skip_limit)
        self.database = context.job.repository.database(step.database_name)
        open_writer = partial(step.output.open, self.faults, self.database)
        self.writer: OpenWriter = open_writer(connection) if connection else self.database.write(open_writer)
        claim_paths(step.output, context)
        self.process = Processing(step.processors, self.faults)

    @cached_property
    def shape(self) -> Shape:
        return self.process.shape_for_reader(self.writer.shape)

    @cached_property
    def reader(self) -> OpenReader:
        return self.step.input.open(self.faults, self.shape, self.database)

    @cached_property
    def journal(self) -> Journal:
        context = self.context
        assert context.job.execution
        return Journal(
            context.job.execution, context.name, context.id, self.database, self.writer.targets, context.lap
        )

    def loaded_files(self) -> list[LoadedFile]:
        return self.database.read(partial(loaded_files, checkpoint=self.journal.current))

    def fill(self, sink: Sink, check_resume: Callable[[Load], None], staging: bool = False) -> None:
        """Put the rest of the input into `sink`. Only the writer gets it processed."""
        journal, context, reader = self.journal, self.context, self.reader

        def from_the_checkpoint() -> None:
            check_resume(self)
            context.counts = journal.current.counts
            context.resume_from(journal.carried)
            if position := journal.current.position:
                log.info("resuming", read=context.counts.read, file=position.get("file"))
            loop = ChunkLoop(
                context, sink, journal, self.skip_limit, self.process if sink is self.writer else None
            )
            with ExitStack() as stack:
                states = journal.carried.get("outputs") or [None] * len(sink.outputs)
                if len(states) != len(sink.outputs) or (sink.outputs and position and not states[0]):
                    raise ChangedInput(
                        f"the step {context.name!r} has other files to write than when it began"
                    )
                for output, state in zip(sink.outputs, states, strict=True):
                    stack.enter_context(closing(output)).resume(state)
                if not any(output.is_finished for output in sink.outputs):
                    chunks = stack.enter_context(closing(reader.chunks(self.chunk_size, position)))
                    loop.run(chunks, reader.reads_in_turn)
                for output in sink.outputs:
                    output.finish(loop.commit_outputs)

        journal.through_outages(from_the_checkpoint, staging)

    def refuse_other_target(self, checkpoint: Checkpoint) -> None:
        now = names_of(self.writer.targets)
        if checkpoint.counts.written and checkpoint.target != now:
            raise ChangedInput(
                f"the step {checkpoint.step_name!r} has written rows to {checkpoint.target or 'no table'}, "
                "but now "
                f"writes to {now or 'none'}; "
                "to load the date there from the start, add --reload --reason TEXT"
            )

    def _limit(self, name: str) -> int:
        given = self.context.parameters[name]
        return int(getattr(self.step, name) if given is None else given)


def load_step(step: ChunkStep, context: StepContext) -> None:
    load = Load(step, context)
    journal, is_reload = load.journal, context.job.options.reload
    try:
        if is_reload:  # all is written anew, and the old counts stand until that is done
            journal.open_new_edition()
        load.fill(load.writer, _refuse_changes, staging=is_reload)
        if is_reload:
            journal.transact(journal.swap)
    finally:
        journal.publish(final=True)


def work_of(step: Step, context: StepContext) -> None:
    if isinstance(step, Tasklet):
        run_tasklet(step, context)
    else:
        assert isinstance(step, ChunkStep)
        load_step(step, context)


def _refuse_changes(load: Load) -> None:
    load.refuse_other_target(load.journal.current)
    load.reader.verify(load.loaded_files())
