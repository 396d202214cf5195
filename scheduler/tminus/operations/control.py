"""Stops and abandons."""

import json
import time
from typing import Any

from sqlalchemy import exists

from tminus.core.errors import Refused, UsageError
from tminus.core.parameters import BoundParameters
from tminus.core.status import UNDER_WAY, Purpose, State
from tminus.operations.desk import Desk, Subject, checked_reason, name_of, nothing_ran
from tminus.store import history, tables
from tminus.store.duties import same_duty
from tminus.store.eviction import evict_by_force, evict_dead_owners
from tminus.store.executions import ask_to_stop
lazy from tminus.batch.context import JobContext, Options
lazy from tminus.batch.retrigger import abandon as batch
lazy from tminus.batch.retrigger.abandon import Abandoned
lazy from tminus.operations import steering

_STOP_SECONDS = 5  # how long we watch for the stop; it stays asked for


def stop(desk: Desk, subject: Subject, force: bool) -> list[Any]:
    """The executions that were running, as they stand now."""
    repository = desk.repository
    if not (found := desk.executions(subject)):
        raise nothing_ran(subject)
    if not (running := [execution for execution in found if execution.owner]):
        raise Refused(
            f"{name_of(found[0])} is not running: execution {found[0].job_execution_id} is {found[0].status}"
        )
    for execution in running:
        if force:
            evict_by_force(repository, execution.owner, f"stopped by force by {desk.user}")
        else:
            ask_to_stop(repository, execution.job_execution_id, f"stopped by {desk.user}")
        desk.record("stop", execution.name, execution.business_date, name_of(execution), "forced" * force)
    asked = tables.execution.c.job_execution_id.in_([execution.job_execution_id for execution in running])
    deadline = time.monotonic() + _STOP_SECONDS
    while True:
        evict_dead_owners(repository)
        running = history.executions(repository, asked)
        if time.monotonic() > deadline or not any(execution.status in UNDER_WAY for execution in running):
            return running
        time.sleep(0.05)


def abandon(desk: Desk, subject: Subject, remove_rows: bool, reason: str | None) -> tuple[str, Abandoned]:
    if subject.date and not desk.executions(subject):  # its run never got as far as a job
        day = desk.date(subject.name, subject.date)
        owed = (tables.duty.c.name == subject.name) & (tables.duty.c.business_date == day)
        if steering.give_up(desk, owed, subject.parameters, reason):
            desk.record("abandon", subject.name, day, reason)
            return f"{subject.name} {day}", Abandoned(only_the_reload=False)
    latest = desk.latest_attempt(subject)
    has_open_reload = latest.purpose == Purpose.RELOAD and latest.status != State.COMPLETED
    if latest.state == State.COMPLETED and (remove_rows or not has_open_reload):
        raise Refused(f"{name_of(latest)} is complete; to replace its rows, use run --reload --reason TEXT")
    abandoned = batch.abandon(context_of(desk, latest, checked_reason(reason)), remove_rows)
    if not abandoned.only_the_reload:
        launched = (tables.execution.c.run_id == tables.run.c.id) & same_duty(tables.run, tables.duty.c)
        its_duties = exists().where(launched, tables.execution.c.job_instance_id == latest.job_instance_id)
        steering.give_up(desk, its_duties, {}, reason)
    return name_of(latest), abandoned


def context_of(desk: Desk, execution: Any, reason: str | None) -> JobContext:
    """For more work on an execution's instance."""
    job = desk.plugins.job(execution.job_name)
    declared = {parameter.name for parameter in job.parameters}
    stored = history.parameters(desk.repository, execution.job_execution_id)
    if execution.purpose == Purpose.IMPORT:  # it has Java's names
        stored = json.loads(execution.parameters)
    parameters = BoundParameters(
        job.name, job.parameters, {name: stored[name] for name in stored.keys() & declared}
    )
    if parameters.key != execution.job_key:
        raise UsageError(
            f"the job {job.name!r} no longer has the identifying parameters of {name_of(execution)}"
        )
    return JobContext(job, parameters, desk.repository, Options(desk.user, reason=reason))
