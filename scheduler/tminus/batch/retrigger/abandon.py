"""Gives up on an instance, and on any reload of it that was left half staged."""

from dataclasses import dataclass

from tminus.batch.chunks import Redo
from tminus.batch.context import JobContext
from tminus.batch.owning import executing
from tminus.batch.retrigger.groups import inner_of, is_swapped
from tminus.batch.retrigger.reopen import editions, journal_of, reopen
from tminus.batch.retrigger.scope import clear_scopes
from tminus.batch.steps import chunk_step_in
from tminus.core.errors import AlreadyComplete, UsageError
from tminus.core.status import Purpose, State
from tminus.store.checkpoints import Checkpoint, Edition
from tminus.store.executions import find_instance


@dataclass
class Abandoned:
    rows_left: int = 0
    rows_removed: int = 0
    only_the_reload: bool = False  # the day itself is complete, and stays so


def abandon(job: JobContext, remove_rows: bool) -> Abandoned:
    with executing(job, Purpose.ABANDON):
        instance = job.repository.db.read(lambda c: find_instance(c, job.name, job.parameters.key))
        result = Abandoned(only_the_reload=instance.state == State.COMPLETED)
        if result.only_the_reload and remove_rows:  # it has completed since the caller looked
            raise AlreadyComplete(f"{job.instance_name} is complete; to replace its rows, use run --reload")
        for checkpoint in editions(job):
            journal = journal_of(job, checkpoint)
            journal.open_new_edition() if checkpoint.state == Edition.STAGING else journal.claim()
            journal.publish(final=True)
        if remove_rows:
            result.rows_removed = _remove_rows(job)
        result.rows_left = sum(checkpoint.counts.written for checkpoint in _live(job))
    return result


def _live(job: JobContext) -> list[Checkpoint]:
    return [checkpoint for checkpoint in editions(job) if checkpoint.state == Edition.LIVE]


def _remove_rows(job: JobContext) -> int:
    begun, steps = [checkpoint for checkpoint in _live(job) if checkpoint.counts.read], job.definition.steps
    for checkpoint in begun:
        inner = chunk_step_in(steps[checkpoint.base_name]) if checkpoint.base_name in steps else None
        if checkpoint.counts.written and (inner is None or inner.output.redo == Redo.IMPOSSIBLE):
            raise UsageError(f"tminus cannot remove what the step {checkpoint.base_name!r} has written")
        if inner and not inner.input.can_start_over:
            raise UsageError(
                f"the reader of {checkpoint.base_name!r} cannot give its items again, so its rows stay"
            )
    loads = [
        reopen(inner_of(step), job, checkpoint)
        for step in filter(is_swapped, steps.values())
        for checkpoint in begun
        if checkpoint.base_name == step.name
    ]
    for load in loads:
        load.journal.claim()
        load.refuse_other_target(load.journal.live)
    removed = 0
    for database in dict.fromkeys(load.database for load in loads):
        here = [load for load in loads if load.database is database]
        with database.connect_for_rows() as connection, connection.begin():
            removed += clear_scopes(
                job, database, [table for load in here for table in load.writer.tables], connection
            )
            for load in here:
                load.journal.start_over(connection)
        for load in here:
            load.journal.publish(final=True)
    return removed
