"""What `status`, `show` and `logs` report."""

import json
from datetime import UTC, datetime
from typing import Any

from tminus.core.accounting import Json
from tminus.core.status import State
from tminus.operations.desk import Desk, Subject, nothing_ran
from tminus.schedule.dates import DateRule
from tminus.schedule.handlers import Handler
from tminus.store import history, tables
from tminus.store.eviction import evict_dead_owners
from tminus.store.executions import instance_counts
from tminus.store.log_store import read_lines


def status(desk: Desk, name: str | None, limit: int) -> Json:
    repository, plugins = desk.repository, desk.plugins
    evict_dead_owners(repository)
    days = history.days(repository, name, limit)
    if name and not days:
        plugins.handler(name)  # is the name wrong?
    return {
        "handlers": [
            _handler(desk, found) for found in plugins.handlers.values() if name in (None, found.name)
        ],
        "days": days,
        "failed_runs": [
            {"run_id": run.id, "name": run.name, "business_date": run.business_date, "message": run.message}
            for run in history.runs_that_failed_outside_a_job(repository, name, limit)
        ],
        "problems": plugins.problems,
    }


def _handler(desk: Desk, handler: Handler) -> Json:
    schedule, now = handler.schedule, datetime.now(UTC)
    planned_at = schedule.latest_due(now)
    day, due_by = schedule.business_date(planned_at), schedule.due_by(planned_at)
    is_late = bool(due_by and now > due_by and history.has_run(desk.repository, handler.name)) and not (
        history.latest_run(desk.repository, handler.name, day, tables.run.c.state == State.COMPLETED)
    )
    return {
        "name": handler.name,
        "cron": schedule.cron,
        "zone": schedule.zone,
        "business_date": str(DateRule(schedule.days_back)),
        "deadline": schedule.deadline,
        "next_fire": schedule.fires and schedule.fires.next_after(now),
        "late_date": day if is_late else None,
    }


def show(desk: Desk, subject: Subject) -> Json:
    repository, found = desk.repository, desk.execution(subject)
    number = found.job_execution_id
    counts, open_rejects = repository.db.read(lambda c: instance_counts(c, found.job_name, found.job_key))
    attempts = history.executions(repository, tables.execution.c.job_instance_id == found.job_instance_id)
    is_latest = attempts[0].job_execution_id == number
    return _attempt(found) | {
        "job": found.job_name,
        "business_date": found.business_date,
        "instance": json.loads(found.parameters),
        "instance_state": found.state,
        "parameters": history.parameters(repository, number),
        **vars(counts if is_latest else tables.counts_of(found)),
        "open_rejects": open_rejects,
        "context": history.job_context(repository, number),
        "steps": history.steps(repository, number),
        "files": history.files(repository, number),
        "history": [_attempt(attempt) for attempt in reversed(attempts)],
    }


def _attempt(row: Any) -> Json:
    asked = {name: getattr(row, name) for name in ("purpose", "requested_by", "reason", "host", "run_id")}
    return {
        "execution_id": row.job_execution_id,
        **history.ending(row),
        **asked,
        **vars(tables.counts_of(row)),
    }


def logs(desk: Desk, subject: Subject) -> list[Json]:
    repository, found = desk.repository, desk.executions(subject)
    if subject.execution_id is None and not subject.parameters:
        # A handler may have failed before it launched anything.
        day = desk.date(subject.name, subject.date) if subject.date else None
        run = history.latest_run(repository, subject.name, day)
        if run and not history.executions(repository, tables.execution.c.run_id == run.id):
            return read_lines(repository.db, run.id, None)
    if not found:
        raise nothing_ran(subject)
    execution = desk.execution(subject)
    return read_lines(repository.db, execution.run_id, execution.job_execution_id)
