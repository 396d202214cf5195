"""Owns an instance for the length of an execution, whose ending is always recorded."""

from collections.abc import Iterator
from contextlib import contextmanager

from structlog.contextvars import bound_contextvars

from tminus.batch.context import JobContext
from tminus.batch.endings import FAILURES, ending_of, record_quietly, settle
from tminus.batch.flows.outline import outline
from tminus.core.logs import log
from tminus.core.status import Purpose, Status
from tminus.store.eviction import evict_dead_owners
from tminus.store.executions import Cause, Ending, Execution, instance_counts


@contextmanager
def executing(job: JobContext, purpose: Purpose) -> Iterator[Execution]:
    repository, options = job.repository, job.options
    evict_dead_owners(repository)
    cause = Cause(purpose, options.requested_by, options.reason, options.run_id)
    execution = Execution(repository, job.name, job.parameters, cause)
    execution.start(job.definition.restartable, outline(job.definition.flow))
    job.execution = execution
    with bound_contextvars(job=job.name, execution=execution.id):
        log.info("execution started", purpose=purpose)
        try:
            with job.resources:
                options.watcher.started(execution.id)
                job.load_context()
                yield execution
        except FAILURES as error:
            settle(job, error)
            ending = Ending(job.status, job.exit_code, ending_of(error).message)
            log.debug(
                "execution ended", status=ending.status, reason=ending.message, exc_info=ending.is_failure
            )
            record_quietly(lambda: execution.end(ending))
            raise
        settle(job, None, has_rejects=update_counts(job) > 0)
        if purpose == Purpose.ABANDON:
            job.status = job.exit_code = Status.ABANDONED
        execution.end(Ending(job.status, job.exit_code))
        log.info("execution ended", status=job.exit_code, **vars(job.counts))


def update_counts(job: JobContext, outage_seconds: float | None = None) -> int:
    """Returns how many rejects are open."""
    job.counts, open_rejects = job.repository.db.write(
        lambda connection: instance_counts(connection, job.name, job.parameters.key),
        outage_seconds,
        reading=True,
    )
    return open_rejects
