"""Launches a job: one execution, its steps in order, and an ending that is always recorded."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from structlog.contextvars import bound_contextvars

from tminus.batch.context import JobContext, Options, StepContext
from tminus.batch.dry_run import dry_run
from tminus.batch.job import ChunkStep, Job, notify
from tminus.batch.load import load_step
from tminus.batch.reload import Reload
from tminus.core.accounting import Counts
from tminus.core.errors import AlreadyComplete, LeaseLost, NotYet, Refused, Stopped, TminusError, describe
from tminus.core.logs import log
from tminus.core.parameters import BoundParameters
from tminus.core.status import WITH_REJECTS, Purpose, State, Status
from tminus.store.eviction import evict_dead_owners
from tminus.store.executions import Cause, Ending, Execution, find_instance, instance_counts
from tminus.store.repository import Repository


@dataclass(frozen=True)
class JobResult:
    """What a launch came to. The counts are the instance's, over all its executions."""

    instance: str  # its name
    execution_id: int | None = None
    counts: Counts = field(default_factory=Counts)
    open_rejects: int = 0
    error: BaseException | None = None
    changes: dict[str, int] | None = None  # what a dry run would change

    @property
    def is_complete(self) -> bool:
        return self.error is None or isinstance(self.error, AlreadyComplete)


def launch(job: Job, given: Mapping[str, Any], repository: Repository, options: Options) -> JobResult:
    context = JobContext(job.name, BoundParameters(job.name, job.parameters, given), repository, options)
    try:
        if options.dry_run:
            return _forecast(job, context)
        with executing(context, Purpose.RELOAD if options.reload else Purpose.LOAD):
            _run_steps(job, context)
    except (Exception, Stopped) as error:
        return _result(context, error)
    return _result(context, None)


@contextmanager
def executing(context: JobContext, purpose: Purpose) -> Iterator[Execution]:
    """Own the instance for as long as the block takes."""
    repository, options = context.repository, context.options
    evict_dead_owners(repository)
    cause = Cause(purpose, options.requested_by, options.reason, options.run_id)
    execution = context.execution = Execution(repository, context.job_name, context.parameters, cause)
    with bound_contextvars(job=context.job_name, execution=execution.id):
        log.info("execution started", purpose=purpose)
        try:
            with context.resources:
                yield execution
        except (Exception, Stopped, SystemExit) as error:
            ending = ending_of(error)
            log.debug(
                "execution ended", status=ending.status, reason=ending.message, exc_info=ending.is_failure
            )
            _record(lambda: execution.end(ending))
            raise
        counts, open_rejects = repository.db.read(
            lambda c: instance_counts(c, context.job_name, context.parameters.key)
        )
        status = Status.ABANDONED if purpose == Purpose.ABANDON else Status.COMPLETED
        exit_code = WITH_REJECTS if open_rejects and status == Status.COMPLETED else status
        execution.end(Ending(status, exit_code))
        log.info("execution ended", status=exit_code, **vars(counts))


def ending_of(error: BaseException) -> Ending:
    if isinstance(error, NotYet):
        return Ending(Status.STOPPED, State.WAITING, str(error))
    status = Status.STOPPED if isinstance(error, Stopped) else Status.FAILED
    return Ending(status, status, describe(error))


def _run_steps(job: Job, context: JobContext) -> None:
    assert context.execution
    run_step = Reload(job.steps).run_step if context.options.reload else load_step
    notify(job.listeners, "before_job", context)
    for step in job.steps:
        if context.options.reload or not context.execution.has_completed(step.name):
            with bound_contextvars(step=step.name):
                _run_step(step, context.execution, StepContext(context, step.name), run_step)
    notify(job.listeners, "after_job", context)


def _run_step(
    step: ChunkStep, execution: Execution, context: StepContext, run: Callable[[ChunkStep, StepContext], None]
) -> None:
    execution.check(now=True)
    step_id = context.id = execution.start_step(step.name)
    try:
        notify(step.listeners, "before_step", context)
        run(step, context)
        notify(step.listeners, "after_step", context)
    except (Exception, Stopped) as error:
        ending = ending_of(error)
        _record(lambda: execution.end_step(step_id, ending, context.rollbacks))
        raise
    exit_code = WITH_REJECTS if context.counts.rejected else Status.COMPLETED
    execution.end_step(step_id, Ending(Status.COMPLETED, exit_code), context.rollbacks)


def _record(write: Callable[[], None]) -> None:
    """A failure to record a failure must not hide it. The next launch closes what is left open."""
    try:
        write()
    except LeaseLost:
        pass
    except (TminusError, Stopped) as error:
        log.warning("could not record the ending", reason=error)


def _forecast(job: Job, context: JobContext) -> JobResult:
    evict_dead_owners(context.repository)
    with context.resources:
        forecast = dry_run(job, context)
    error = TminusError(forecast.failure) if forecast.failure else None
    return JobResult(
        context.instance_name, None, forecast.counts, forecast.counts.rejected, error, forecast.changes
    )


def _result(context: JobContext, error: BaseException | None) -> JobResult:
    result = JobResult(context.instance_name, context.execution_id, error=error)
    names = context.job_name, context.parameters.key
    try:
        database = context.repository.db
        seconds = 0 if error else None  # the error may be an outage that has had its retries
        counts, open_rejects = database.write(lambda c: instance_counts(c, *names), seconds, reading=True)
        if isinstance(error, Refused) and (instance := database.read(lambda c: find_instance(c, *names))):
            result = replace(result, execution_id=instance.job_execution_id)
    except (TminusError, Stopped):
        if error is None:
            raise
        return result
    return replace(result, counts=counts, open_rejects=open_rejects)
