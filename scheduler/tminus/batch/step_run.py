"""One step's life: its row in the history, its listeners, and how it ended."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from structlog.contextvars import bound_contextvars

from tminus.batch.context import JobContext, StepContext
from tminus.batch.endings import FAILURES, ending_of, record_quietly, settle
from tminus.batch.listeners import Hooks
from tminus.batch.steps import Step
from tminus.core.accounting import Json
from tminus.core.changes import living_form, stored_form
from tminus.core.errors import TminusError
from tminus.core.status import Status
from tminus.store import checkpoints, tables
from tminus.store.checkpoints import Checkpoint, Edition
from tminus.store.executions import Ending
from tminus.store.journal import carried_by

Work = Callable[[StepContext], None]


def pass_over(step: Step, job: JobContext) -> StepContext | None:
    """A step that an earlier execution completed still routes by its exit code."""
    exit_code = job.steps.past(step.name).exit_code
    if exit_code is None or step.rerun_on_restart or job.options.reload:
        return None
    context = StepContext(job, step.name, status=Status.COMPLETED, exit_code=exit_code)
    for checkpoint in live_checkpoints(job, step.database_name, step.name):
        context.counts += checkpoint.counts
        if checkpoint.step_name == step.name:
            context.resume_from({"step": carried_by(checkpoint).get("step", {})})
    return context


def refuse_half_done(step: Step, job: JobContext) -> None:
    """For a step that this execution has not come to: a decider may have changed its mind."""
    past = job.steps.past(step.name)
    if past.starts and past.exit_code is None:
        begun = live_checkpoints(job, step.database_name, step.name)
        if written := sum(each.counts.written for each in begun if each.lap == past.completions):
            raise TminusError(
                f"the step {step.name!r} is unfinished, with {written:,} rows written, and the flow no "
                "longer leads to it; let it go that way again, or add --reload --reason TEXT"
            )


@dataclass(frozen=True)
class Partition:
    name: str  # step:key
    values: Json  # in stored form
    lap: int | None

    def preview(self, job: JobContext) -> StepContext:
        """Its context without a run: no history, and no listeners."""
        return StepContext(job, self.name, partition=living_form(self.values))


def run_step(step: Step, job: JobContext, work: Work, partition: Partition | None = None) -> StepContext:
    """An error of the step ends it, and is in the result."""
    assert job.execution
    name = partition.name if partition else step.name
    past = job.steps.past(name)
    if step.start_limit and past.starts >= step.start_limit and not job.options.reload:
        raise TminusError(f"the step {name!r} has reached its start limit of {step.start_limit}")
    job.execution.check(now=True)
    hooks = Hooks([*job.definition.listeners, *step.listeners])
    context = StepContext(job, name, hooks, lap=None if job.options.reload else past.completions)
    if partition:
        context.partition, context.lap = living_form(partition.values), partition.lap
    step_id = context.id = job.steps.start(name)
    with bound_contextvars(step=name):
        try:
            _begin(step, context, has_run=past.starts > 0)
            work(context)
            error = None
        except FAILURES as failure:
            error = failure
            context.restore(context.committed)
        settle(context, error, hooks.each("after_step"), has_rejects=context.counts.rejected > 0)
        try:
            saved = stored_form(context.context), job.unsaved()
        except TminusError as failure:  # what a listener has put there cannot be kept
            context.restore(context.committed)
            settle(context, failure)
            saved = stored_form(context.context), job.unsaved()
        message = ending_of(context.error).message if context.error else ""
        ending = Ending(context.status, context.exit_code, message)
        end = partial(job.steps.end, name, step_id, ending, context.rollbacks, *saved)
        record_quietly(end) if context.error else end()
    return context


def live_checkpoints(job: JobContext, database_name: str, step_name: str) -> list[Checkpoint]:
    """A step's and its partitions', from the database that has the truth."""
    wanted = checkpoints.of_instance(job.name, job.parameters.key) & checkpoints.of_step(step_name)
    is_live = tables.checkpoint.c.state == Edition.LIVE
    return job.repository.database(database_name).read(lambda c: checkpoints.find(c, wanted, is_live))


def _begin(step: Step, context: StepContext, has_run: bool) -> None:
    """Listeners, readers and writers see the contexts as the last commit left them."""
    if has_run and not context.job.options.reload:
        for checkpoint in live_checkpoints(context.job, step.database_name, context.name):
            context.counts += checkpoint.counts
            if (checkpoint.step_name, checkpoint.lap) == (context.name, context.lap):
                context.resume_from(carried_by(checkpoint))
    context.hooks.call("before_step", context)
    context.committed = context.snapshot()
