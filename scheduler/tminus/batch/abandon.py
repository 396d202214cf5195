"""Gives up on an instance, and on any reload of it that was left half staged."""

from dataclasses import dataclass

from sqlalchemy import Connection

from tminus.batch.chunks import OpenWriter
from tminus.batch.context import JobContext
from tminus.batch.job import Job
from tminus.batch.launcher import executing
from tminus.batch.load import open_journal, refuse_other_target
from tminus.batch.scope import refuse_unsafe_scope
from tminus.core.errors import AlreadyComplete
from tminus.core.status import Purpose, State
from tminus.store.executions import find_instance
from tminus.store.journal import Journal


@dataclass
class Abandoned:
    rows_left: int = 0
    rows_removed: int = 0
    only_the_reload: bool = False  # the day itself is complete, and stays so


def abandon(job: Job, context: JobContext, remove_rows: bool) -> Abandoned:
    database = context.repository.db
    with executing(context, Purpose.ABANDON):
        instance = database.read(
            lambda connection: find_instance(connection, job.name, context.parameters.key)
        )
        result = Abandoned(only_the_reload=instance.state == State.COMPLETED)
        if result.only_the_reload and remove_rows:  # it has completed since the caller looked
            raise AlreadyComplete(
                f"{context.instance_name} is complete; to replace its rows, use run --reload"
            )
        for step in reversed(job.steps):  # a later step's rows may refer to an earlier one's
            journal, writer = open_journal(step, context)
            journal.claim(staging=True)
            journal.transact(journal.start_over)
            journal.claim()
            if remove_rows:
                with journal.database.connect_for_rows() as connection, connection.begin():
                    result.rows_removed += _remove(context, journal, writer, connection)
            result.rows_left += journal.live.counts.written
            journal.publish(final=True)
    return result


def _remove(context: JobContext, journal: Journal, writer: OpenWriter, connection: Connection) -> int:
    refuse_other_target(journal.live, writer.target)
    refuse_unsafe_scope(context, journal.database, writer.target, connection)
    journal.start_over(connection)
    return writer.clear_scope(connection)
