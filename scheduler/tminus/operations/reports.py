"""What `show` and `logs` report."""

import json
from typing import Any

from tminus.core.accounting import Json
from tminus.core.errors import UsageError
from tminus.core.status import Purpose, State
from tminus.operations.desk import Desk, Subject, nothing_ran
from tminus.operations.orders import matching
from tminus.schedule.policy import parameters_of
from tminus.store import history, runs, tables
from tminus.store.executions import instance_counts
from tminus.store.log_store import read_lines, read_run_lines
from tminus.store.staleness import member_options


def show(desk: Desk, subject: Subject) -> Json:
    return of_execution(desk, desk.execution(subject))


def of_execution(desk: Desk, found: Any) -> Json:
    repository, number = desk.repository, found.job_execution_id
    counts, open_rejects = repository.db.read(lambda c: instance_counts(c, found.job_name, found.job_key))
    attempts = history.executions(repository, tables.execution.c.job_instance_id == found.job_instance_id)
    is_latest = attempts[0].job_execution_id == number and found.purpose != Purpose.IMPORT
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
        "history": [_attempt(attempt) for attempt in reversed(attempts) if desk.access.allows(attempt.name)],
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
    if subject.execution_id is None:
        day = desk.date(subject.name, subject.date) if subject.date else None
        which = (tables.run.c.name == subject.name) & (tables.run.c.business_date == day)
        begun = repository.db.read(lambda c: runs.find(c, which, tables.run.c.attempts > 0))
        picked = [row for row in begun if matching([row.member], subject.parameters)]
        if len(members := sorted({row.member for row in picked})) > 1:
            raise UsageError(f"say whose log you mean, as in{member_options(members[0])}")
        if picked and subject.parameters.keys() <= parameters_of(members[0]).keys():
            run = max(picked, key=lambda row: (row.state != State.REFUSED, row.started_at))
            if not history.executions(repository, tables.execution.c.run_id == run.id) or len(found) > 1:
                return read_run_lines(repository.db, run.id)  # it launched no job, or several
    if not found:
        raise nothing_ran(subject)
    execution = desk.execution(subject)
    return read_lines(repository.db, execution.run_id, execution.job_execution_id)
