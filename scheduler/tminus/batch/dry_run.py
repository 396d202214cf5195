"""A dry run: the real load, in transactions that are rolled back, with no history."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field

from sqlalchemy import Connection

from tminus.batch.chunks import OpenWriter, write_within
from tminus.batch.context import JobContext, StepContext
from tminus.batch.job import ChunkStep, Job
from tminus.batch.load import limit_of, refuse_other_target
from tminus.batch.scope import refuse_unsafe_scope
from tminus.core.accounting import Counts
from tminus.core.status import Purpose
from tminus.store import checkpoints, tables
from tminus.store.checkpoints import Edition
from tminus.store.database import Database
from tminus.store.executions import refuse_if_not_due
from tminus.store.journal import loaded_files


@dataclass
class Forecast:
    counts: Counts = field(default_factory=Counts)
    changes: dict[str, int] = field(default_factory=lambda: {"added": 0, "removed": 0, "altered": 0})
    failure: str = ""


def dry_run(job: Job, context: JobContext) -> Forecast:
    """Listeners are not called, as they may act on the world; a reader still fetches its files."""
    purpose = Purpose.RELOAD if context.options.reload else Purpose.LOAD
    context.repository.db.read(lambda c: refuse_if_not_due(c, job.name, context.parameters, purpose))
    databases = {step.name: context.repository.database(step.writer.database) for step in job.steps}
    forecast = Forecast()
    with ExitStack() as stack:
        connections = {database: _doomed(stack, database) for database in set(databases.values())}
        trials = [
            _Trial(step, context, databases[step.name], connections[databases[step.name]])
            for step in job.steps
        ]
        comparisons = _clear_scopes(trials) if context.options.reload else []
        for trial in trials:
            trial.run(forecast)
        for compare in comparisons:
            forecast.changes = {name: count + forecast.changes[name] for name, count in compare().items()}
    return forecast


def _doomed(stack: ExitStack, database: Database) -> Connection:
    connection = stack.enter_context(database.connect_for_rows())
    stack.callback(connection.begin().rollback)
    return connection


def _clear_scopes(trials: list["_Trial"]) -> list[Callable[[], dict[str, int]]]:
    comparisons = {}
    for trial in trials:
        refuse_unsafe_scope(trial.context, trial.database, trial.writer.target, trial.connection)
        if (place := (trial.database, repr(trial.writer.target))) not in comparisons:
            comparisons[place] = trial.writer.snapshot_scope(trial.connection)
            trial.writer.clear_scope(trial.connection)
    return list(comparisons.values())


class _Trial:
    def __init__(
        self, step: ChunkStep, context: JobContext, database: Database, connection: Connection
    ) -> None:
        self.step, self.context, self.database, self.connection = step, context, database, connection
        self.writer: OpenWriter = step.writer.open(context, database, connection)

    def run(self, forecast: Forecast) -> None:
        context, watcher = self.context, self.context.options.watcher
        reader = self.step.reader.open(context, self.writer.shape, self.database)
        step, position = StepContext(context, self.step.name), None
        mine = checkpoints.of_instance(context.job_name, context.parameters.key)
        live = (tables.checkpoint.c.step_name == step.name) & (tables.checkpoint.c.state == Edition.LIVE)
        for checkpoint in [] if context.options.reload else checkpoints.find(self.connection, mine, live):
            refuse_other_target(checkpoint, self.writer.target)
            reader.verify(loaded_files(self.connection, checkpoint))
            step.counts, position = checkpoint.counts, checkpoint.position
        before = step.counts
        with closing(reader.chunks(limit_of(self.step, context, "chunk_size"), position)) as chunks:
            for chunk in chunks:
                context.check()
                entry = chunk.entry(write_within(self.connection, self.writer, self.writer.prepare(chunk)))
                for reject in entry.rejects:
                    watcher.would_reject(reject)
                step.counts += entry.counts
                watcher.progress(step.name, step.counts, chunk.done)
        forecast.counts += step.counts
        if not context.options.reload:
            forecast.changes["added"] += step.counts.written - before.written
        limit, rejected = limit_of(self.step, context, "skip_limit"), step.counts.rejected
        if rejected > max(limit, before.rejected):
            forecast.failure = (
                f"the load would fail: {rejected:,} bad rows pass the skip limit of {limit}; "
                f"correct the files, or set the rows aside with -p skip_limit={rejected}"
            )
