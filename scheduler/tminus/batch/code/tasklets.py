"""Runs a tasklet: each call is a transaction, which commits with the step's checkpoint."""

from collections.abc import Callable
from functools import partial
from typing import Any

from sqlalchemy import Connection

from tminus.batch.code.faults import Faults
from tminus.batch.context import StepContext
from tminus.batch.listeners import taking_any
from tminus.batch.steps import AGAIN, Tasklet
from tminus.core.accounting import Counts
from tminus.store.journal import Entry, Journal

_DONE = {"done": True}


def run_tasklet(tasklet: Tasklet, step: StepContext) -> None:
    assert step.job.execution
    database = step.job.repository.database(tasklet.database)
    journal = Journal(step.job.execution, step.name, step.id, database, lap=step.lap)
    if step.job.options.reload:
        journal.claim()
        journal.transact(journal.start_over)
    faults, function = Faults(step, retry=tasklet.retry), taking_any(tasklet.function)

    def call_until_done() -> None:
        step.resume_from(journal.carried)
        with database.connect_for_rows() as connection:
            while journal.current.position != _DONE:
                step.job.check()
                faults.attempt(partial(_call, function, step, journal, connection))
                journal.publish()
                step.job.options.watcher.progress(step.name, step.counts, None)

    try:
        journal.through_outages(call_until_done)
    finally:
        journal.publish(final=True)


def _call(function: Callable[..., Any], step: StepContext, journal: Journal, connection: Connection) -> None:
    # The transaction begins with the first statement: on SQLite, it would keep every other writer out.
    try:
        with step.lending(connection):
            position = None if function(step) is AGAIN else _DONE
        snapshot = step.snapshot()
    except Exception:
        step.rollbacks += 1
        step.restore(step.committed)
        connection.rollback()
        raise
    with journal.database.explaining():
        journal.record(connection, Entry(Counts(), position), snapshot)
        connection.commit()
    step.committed = snapshot
