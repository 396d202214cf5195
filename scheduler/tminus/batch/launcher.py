"""Launches a job: one execution, which follows the job's flow."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from sqlalchemy import Connection

from tminus.batch.context import JobContext, Options, StepContext
from tminus.batch.endings import FAILURES, ending_of, record_quietly, settle
from tminus.batch.flows.routes import gravest
from tminus.batch.flows.walk import Walk, was_told_where_to_restart
from tminus.batch.job import Job
from tminus.batch.listeners import Hooks
from tminus.batch.load import work_of
from tminus.batch.owning import executing, update_counts
from tminus.batch.retrigger.groups import is_swapped
from tminus.batch.step_run import pass_over, refuse_half_done, run_step
from tminus.batch.steps import JobStep, PartitionedStep, Step
from tminus.core.accounting import Counts, Json, Reject
from tminus.core.changes import living_form
from tminus.core.errors import AlreadyComplete, Refused, Stopped, TminusError, UsageError
from tminus.core.parameters import BoundParameters
from tminus.core.status import BREAKS, WITH_BREAKS, WITH_REJECTS, Purpose, State, Status
from tminus.store import contexts
from tminus.store.eviction import evict_dead_owners
from tminus.store.executions import find_instance, last_execution_that_counts
from tminus.store.incrementer import next_number
from tminus.store.repository import Repository
lazy from tminus.batch.partitions.manager import run_partitions
lazy from tminus.batch.retrigger.dry_run import dry_run
lazy from tminus.batch.retrigger.reload import Reload, warn_of_mended_rows


@dataclass(frozen=True)
class JobResult:
    """What a launch came to. The counts are the instance's, over all its executions."""

    instance: str  # its name
    status: str
    exit_code: str
    execution_id: int | None = None
    counts: Counts = field(default_factory=Counts)
    open_rejects: int = 0
    context: Json = field(default_factory=dict)
    error: BaseException | None = None
    changes: dict[str, int] | None = None  # what a dry run would change
    bad_rows: list[Reject] = field(default_factory=list)  # the first that a dry run has met

    @property
    def is_complete(self) -> bool:
        return self.error is None or isinstance(self.error, AlreadyComplete)


def launch(
    definition: Job,
    given: Mapping[str, Any],
    repository: Repository,
    options: Options,
    parent: JobContext | None = None,
) -> JobResult:
    job = JobContext(definition, _bind(definition, given, repository, options), repository, options, parent)
    options.launched.add(job.parameters.key)
    try:
        if options.reload:
            warn_of_mended_rows(job)
        if options.dry_run:
            return _forecast(job)
        steps = _Steps(job)
        with executing(job, Purpose.RELOAD if options.reload else Purpose.LOAD):
            _follow_flow(job, steps)
    except (Exception, Stopped) as error:
        return _result(job, error)
    return _result(job, None)


def _bind(job: Job, given: Mapping[str, Any], repository: Repository, options: Options) -> BoundParameters:
    for counter in (each.name for each in job.parameters if each.increments and given.get(each.name) is None):
        like = job.bind({**given, counter: 1})
        find = partial(
            next_number,
            job_name=job.name,
            like=like,
            name=counter,
            run_id=options.run_id,
            used=options.launched,
        )
        if options.reload:
            raise UsageError(f"say which instance of {job.name} to reload, with -p {counter}=N")
        return job.bind({**given, counter: repository.db.read(find)})
    return job.bind(given)


def _follow_flow(job: JobContext, steps: _Steps) -> None:
    hooks, walk = Hooks(job.definition.listeners), Walk(job, steps.run, steps.due)
    error: BaseException | None
    try:
        hooks.call("before_job", job)
        job.save_context()
        result = walk.flow(job.definition.flow)
        job.status, job.exit_code, error = result.status, result.exit_code, result.error
        if not error:
            job.exit_code = gravest(
                job.exit_code, walk.marked, *[WITH_BREAKS] * bool(job.context.get(BREAKS))
            )
            steps.finish(job)
    except FAILURES as failure:
        error = failure
    if hooks.has("after_job"):
        with suppress(TminusError):
            update_counts(job, 0 if error else None)
    settle(job, error, hooks.each("after_job"))
    if job.error:
        record_quietly(job.save_context)
        raise job.error
    job.save_context()


class _Steps:
    """Carries out each kind of step."""

    def __init__(self, job: JobContext) -> None:
        self._reload = Reload(job.definition) if job.options.reload else None
        self.due: set[str] = set()  # they run when the flow comes to them, although they have completed

    def run(self, step: Step, job: JobContext) -> StepContext:
        passed = None if step.name in self.due else pass_over(step, job)
        self.due.add(step.name)
        return passed or run_step(step, job, partial(self._work, step))

    def finish(self, job: JobContext) -> None:
        if self._reload:
            self._reload.finish(job)
        elif not was_told_where_to_restart(job):
            for name in sorted(job.definition.steps.keys() - self.due):
                refuse_half_done(job.definition.steps[name], job)

    def _work(self, step: Step, context: StepContext) -> None:
        if isinstance(step, JobStep):
            _launch_as_step(step, context)
        elif self._reload and is_swapped(step):
            self._reload.run_step(step, context)
        elif isinstance(step, PartitionedStep):
            run_partitions(step, context)
        else:
            work_of(step, context)


def _launch_as_step(step: JobStep, context: StepContext) -> None:
    job = context.job
    result = launch(step.job, step.given(context), job.repository, job.options, parent=job)
    if result.error and not result.is_complete:
        raise TminusError(str(result.error)) if isinstance(result.error, Refused) else result.error
    context.exit_code = result.exit_code
    context.context |= {"execution_id": result.execution_id, **result.context}


def _forecast(job: JobContext) -> JobResult:
    evict_dead_owners(job.repository)
    with job.resources:
        forecast = dry_run(job)
    settle(
        job,
        TminusError(forecast.failure) if forecast.failure else None,
        has_rejects=forecast.counts.rejected > 0,
    )
    result = JobResult(
        job.instance_name, job.status, job.exit_code, error=job.error, changes=forecast.changes
    )
    return replace(
        result, counts=forecast.counts, open_rejects=forecast.counts.rejected, bad_rows=forecast.bad_rows
    )


def _result(job: JobContext, error: BaseException | None) -> JobResult:
    if error and not job.execution:
        job.status, job.exit_code = ending_of(error).status, ending_of(error).exit_code
    result = JobResult(
        job.instance_name, job.status, job.exit_code, job.execution_id, context=job.context, error=error
    )
    try:
        open_rejects = update_counts(
            job, 0 if error else None
        )  # the error may be an outage that has had its retries
        result = replace(result, counts=job.counts, open_rejects=open_rejects)
        if isinstance(error, Refused) and not job.execution:
            result = job.repository.db.read(partial(_as_it_stands, job, result))
    except TminusError, Stopped:
        if error is None:
            raise
    return result


def _as_it_stands(job: JobContext, refused: JobResult, connection: Connection) -> JobResult:
    instance, spring = find_instance(connection, job.name, job.parameters.key), job.repository.spring
    result = replace(
        refused, status=State.REFUSED, exit_code=State.REFUSED, execution_id=instance.job_execution_id
    )
    if not refused.is_complete:
        return result
    last = last_execution_that_counts(connection, spring, instance.job_instance_id)
    if last is None:  # it was imported
        return replace(result, status=Status.COMPLETED, exit_code=Status.COMPLETED)
    exit_code = last.exit_code
    if exit_code in (Status.COMPLETED, WITH_REJECTS):  # rejects may have been closed since
        exit_code = WITH_REJECTS if refused.open_rejects else Status.COMPLETED
    context = living_form(contexts.read(connection, spring.job_context, last.job_execution_id))
    return replace(result, status=Status.COMPLETED, exit_code=exit_code, context=context)
