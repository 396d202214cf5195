"""A dry run: the real load, in transactions that are rolled back, with no history."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field

from sqlalchemy import Connection

from tminus.batch.chunks import write_within
from tminus.batch.context import JobContext, StepContext
from tminus.batch.flows.flow import Flow, Split
from tminus.batch.flows.routes import best_pattern
from tminus.batch.load import Load
from tminus.batch.partitions.plan import make_plan
from tminus.batch.retrigger.groups import swap_groups
from tminus.batch.retrigger.scope import clear_scopes, distinct
from tminus.batch.steps import JobStep, PartitionedStep, Step, chunk_step_in
from tminus.core.accounting import Counts, Reject
from tminus.core.errors import AlreadyComplete
from tminus.core.logs import log
from tminus.core.status import Purpose, Status
from tminus.store import checkpoints, tables
from tminus.store.checkpoints import Checkpoint, Edition
from tminus.store.database import Database
from tminus.store.executions import refuse_if_not_due
from tminus.store.journal import carried_by, loaded_files

_MOST_KEPT = 1000  # bad rows; the watcher is told of all


@dataclass
class Forecast:
    counts: Counts = field(default_factory=Counts)
    changes: dict[str, int] = field(default_factory=lambda: {"added": 0, "removed": 0, "altered": 0})
    failure: str = ""
    bad_rows: list[Reject] = field(default_factory=list)


def dry_run(job: JobContext) -> Forecast:
    """Listeners, tasklets and writing functions may act on the world, so none is called."""
    with ExitStack() as stack:
        trial = _Trial(stack)
        trial.open_job(job)
        return trial.run(job.options.reload)


class _Trial:
    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._connections: dict[Database, Connection] = {}
        self._steps: list[list[Load]] = []  # each with its partitions
        self._has_passed_a_step = False

    def open_job(self, job: JobContext) -> None:
        purpose = Purpose.RELOAD if job.options.reload else Purpose.LOAD
        job.repository.db.read(
            lambda c: refuse_if_not_due(c, job.name, job.parameters, purpose, job.definition.restartable)
        )
        if job.options.reload:
            swap_groups(job.definition)
        for step in dict.fromkeys(_usual_path(job.definition.flow)):
            inner = chunk_step_in(step)
            if isinstance(step, JobStep):
                self._open_inner_job(step, job)
            elif (
                inner
                and (inner.input.is_repeatable or not self._has_passed_a_step)
                and inner.input.can_start_over
            ):
                connection = self._connection(job.repository.database(step.database_name))
                self._steps.append([Load(inner, part, connection) for part in _parts(step, job, connection)])
            else:  # its input may be what an earlier step would have written
                log.warning("a dry run passes over this step", step=step.name)
            self._has_passed_a_step = True

    def run(self, is_reload: bool) -> Forecast:
        forecast = Forecast()
        comparisons = self._clear_scopes() if is_reload else []
        for loads in filter(None, self._steps):
            before = after = Counts()
            for load in loads:
                committed = _try(load, self._connections[load.database], forecast.bad_rows)
                before, after = before + committed, after + load.context.counts
                if not is_reload:
                    forecast.changes["added"] += load.context.counts.written - committed.written
            forecast.counts += after
            if after.rejected > max(limit := loads[0].skip_limit, before.rejected):
                forecast.failure = (
                    f"the load would fail: {after.rejected:,} bad rows pass the skip limit of {limit}; "
                    f"correct the files, or set the rows aside with -p skip_limit={after.rejected}"
                )
        for compare in comparisons:
            forecast.changes = {name: count + forecast.changes[name] for name, count in compare().items()}
        return forecast

    def _open_inner_job(self, step: JobStep, job: JobContext) -> None:
        given = {each.name: 1 for each in step.job.parameters if each.increments}
        parameters = step.job.bind(given | step.given(StepContext(job, step.name)))
        try:
            self.open_job(
                JobContext(step.job, parameters, job.repository, job.options, job, resources=job.resources)
            )
        except AlreadyComplete as complete:
            log.info(str(complete))

    def _connection(self, database: Database) -> Connection:
        if database not in self._connections:
            connection = self._connections[database] = self._stack.enter_context(database.connect_for_rows())
            self._stack.callback(connection.begin().rollback)
        return self._connections[database]

    def _clear_scopes(self) -> list[Callable[[], dict[str, int]]]:
        comparisons = []
        for database, connection in self._connections.items():
            loads = [load for loads in self._steps for load in loads if load.database is database]
            scoped = distinct([table for load in loads for table in load.writer.tables])
            comparisons += [table.snapshot_scope(connection) for table in scoped if table.target.scope]
            if loads:
                clear_scopes(loads[0].context.job, database, scoped, connection)
        return comparisons


def _usual_path(flow: Flow) -> Iterator[Step]:
    """The steps that run if each completes. Past a decider, there is no telling."""
    number, visited = flow.start, set()
    while isinstance(number, int) and number not in visited:
        visited.add(number)
        place = flow.places[number]
        if isinstance(node := place.node, Step):
            yield node
        elif isinstance(node, Flow | Split):
            for inner in node.branches if isinstance(node, Split) else [node]:
                yield from _usual_path(inner)
        else:
            log.warning("a dry run does not go past a decider", decider=node.name)
            return
        number = (
            place.routes.get(best_pattern(place.routes, Status.COMPLETED) or "")
            if place.routes
            else place.following
        )


def _parts(step: Step, job: JobContext, connection: Connection) -> list[StepContext]:
    context = StepContext(job, step.name)
    if not isinstance(step, PartitionedStep):
        return [context]
    checkpoint = _committed(context, connection)
    plan = make_plan(step, context, checkpoint.position if checkpoint else None)
    return [partition.preview(job) for partition in plan]


def _committed(step: StepContext, connection: Connection) -> Checkpoint | None:
    row, job = tables.checkpoint.c, step.job
    live = checkpoints.of_instance(job.name, job.parameters.key) & (row.state == Edition.LIVE)
    found = [] if job.options.reload else checkpoints.find(connection, live, row.step_name == step.name)
    return found[0] if found else None


def _try(load: Load, connection: Connection, bad_rows: list[Reject]) -> Counts:
    """Returns the counts that it began with."""
    step, watcher, position = load.context, load.context.job.options.watcher, None
    if checkpoint := _committed(step, connection):
        load.refuse_other_target(checkpoint)
        load.reader.verify(loaded_files(connection, checkpoint))
        step.counts, position = checkpoint.counts, checkpoint.position
        step.resume_from(carried_by(checkpoint))
    before = step.counts
    with closing(load.reader.chunks(load.chunk_size, position)) as chunks:
        for chunk in map(load.process, chunks):
            step.job.check()
            entry = chunk.entry(write_within(connection, load.writer, load.writer.prepare(chunk)))
            for reject in entry.rejects:
                watcher.would_reject(reject)
            bad_rows += entry.rejects[: _MOST_KEPT - len(bad_rows)]
            step.counts += entry.counts
            watcher.progress(step.name, step.counts, chunk.done)
    return before
