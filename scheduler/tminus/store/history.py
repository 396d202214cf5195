"""Questions about what has run."""

import json
from datetime import UTC, date, datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy import ColumnElement, Select, select

from tminus.core.accounting import Json
from tminus.core.changes import living_form
from tminus.core.status import WITH_BREAKS, Purpose, State
from tminus.store import contexts, tables
from tminus.store.break_tables import IS_OPEN, OF_ITS_DAY, reconciled
from tminus.store.repository import Repository
from tminus.store.spring_tables import STEP_COUNTS
from tminus.store.tables import execution, fetched_file, instance, run

IS_LATEST = (execution.c.job_instance_id == instance.c.job_instance_id) & (
    execution.c.job_execution_id == instance.c.job_execution_id
)
_ENDING = ("status", "exit_code", "exit_message", "start_time", "end_time")
_days = sa.table(
    tables.DAYS_VIEW,
    *map(sa.column, ("job_instance_id", "state", "open_rejects", *tables.COUNT_COLUMNS.values())),
)


def executions(
    repository: Repository, *conditions: ColumnElement[bool], limit: int | None = None
) -> list[Any]:
    """With their instances' columns, the latest first."""
    spring = repository.spring.execution.c
    query = (
        select(execution, *(spring[name] for name in _ENDING))
        .add_columns(*instance.c["job_name", "job_key", "business_date", "parameters", "state"])
        .where(execution.c.job_execution_id == spring.job_execution_id)
        .where(execution.c.job_instance_id == instance.c.job_instance_id, *conditions)
        .order_by(execution.c.job_execution_id.desc())
    )
    return _rows(repository, query.limit(limit))


def job_names(repository: Repository) -> list[str]:
    return sorted(row.job_name for row in _rows(repository, select(instance.c.job_name).distinct()))


def is_named(name: str) -> ColumnElement[bool]:
    """Of instances: those of the job, and those that the handler has launched."""
    launcher = execution.alias()
    launched = (
        select(launcher.c.job_instance_id).join(run, run.c.id == launcher.c.run_id).where(run.c.name == name)
    )
    return (instance.c.job_name == name) | instance.c.job_instance_id.in_(launched)


def latest_executions(repository: Repository, name: str, day: date | None) -> list[Any]:
    """One for each instance of the name and date."""
    return executions(repository, IS_LATEST, is_named(name), instance.c.business_date == day)


def days(repository: Repository, name: str | None, limit: int) -> list[Json]:
    """The latest instances, as the view shows them."""
    spring = repository.spring.execution.c
    query = (
        select(instance, spring.status, spring.exit_message, spring.end_time, execution.c.purpose)
        .add_columns(*execution.c[tuple(tables.COUNT_COLUMNS.values())])
        .where(instance.c.job_execution_id == spring.job_execution_id, *([is_named(name)] if name else []))
        .where(instance.c.job_execution_id == execution.c.job_execution_id)
        .order_by(
            instance.c.business_date.is_(None),
            instance.c.business_date.desc(),
            instance.c.job_instance_id.desc(),
        )
    )
    rows = _rows(repository, query.limit(limit))
    wanted = select(_days).where(_days.c.job_instance_id.in_([row.job_instance_id for row in rows]))
    views = {view.job_instance_id: view for view in _rows(repository, wanted)}
    is_open = sa.exists().where(OF_ITS_DAY, IS_OPEN)
    broken = select(reconciled.c.job_instance_id).where(reconciled.c.job_instance_id.in_(views), is_open)
    with_breaks = {row.job_instance_id for row in _rows(repository, broken)}
    return [
        {
            "job": row.job_name,
            "business_date": row.business_date,
            "parameters": json.loads(row.parameters),
            "state": WITH_BREAKS
            if row.job_instance_id in with_breaks and row.state == State.COMPLETED
            else views[row.job_instance_id].state,
            **vars(tables.counts_of(row if row.purpose == Purpose.IMPORT else views[row.job_instance_id])),
            "open_rejects": int(views[row.job_instance_id].open_rejects),
            "execution_id": row.job_execution_id,
            "purpose": row.purpose,
            "status": row.status,
            "message": row.exit_message or "",
            "ended_at": aware(row.end_time),
        }
        for row in rows
    ]


def runs_that_failed_outside_a_job(repository: Repository, name: str | None, limit: int) -> list[Any]:
    """Those that no later run has followed, and that no failed execution explains."""
    later, spring = run.alias(), repository.spring.execution.c
    is_followed = sa.exists().where(
        later.c.name == run.c.name,
        later.c.business_date.is_not_distinct_from(run.c.business_date),
        later.c.member == run.c.member,
        later.c.id > run.c.id,
    )
    is_explained = sa.exists().where(
        execution.c.run_id == run.c.id,
        spring.job_execution_id == execution.c.job_execution_id,
        spring.status == State.FAILED,
    )
    query = select(run).where(
        run.c.state == State.FAILED, ~is_followed, ~is_explained, *([run.c.name == name] if name else [])
    )
    return _rows(repository, query.order_by(run.c.id.desc()).limit(limit))


def run_by_id(repository: Repository, run_id: int) -> Any:
    return _rows(repository, select(run).filter_by(id=run_id))[0]


def parameters(repository: Repository, execution_id: int) -> dict[str, str]:
    table = repository.spring.parameter
    rows = _rows(
        repository, select(table).filter_by(job_execution_id=execution_id).order_by("parameter_name")
    )
    return {row.parameter_name: row.parameter_value for row in rows}


def steps(repository: Repository, execution_id: int) -> list[Json]:
    step, context = repository.spring.step, repository.spring.step_context
    query = select(step, *context.c["short_context", "serialized_context"]).join(context)
    query = query.where(step.c.job_execution_id == execution_id).order_by(step.c.step_execution_id)
    return [
        {
            "name": row.step_name,
            **ending(row),
            **{f"{name}_count": getattr(row, f"{name}_count") for name in STEP_COUNTS},
            "context": living_form(contexts.parse(row)),
        }
        for row in _rows(repository, query)
    ]


def job_context(repository: Repository, execution_id: int) -> Json:
    table = repository.spring.job_context
    return living_form(repository.db.read(lambda connection: contexts.read(connection, table, execution_id)))


def files(repository: Repository, execution_id: int) -> list[Json]:
    query = select(*fetched_file.c["source", "name", "size", "sha256", "path", "by_hand"])
    query = query.filter_by(job_execution_id=execution_id).order_by(fetched_file.c.id)
    return [row._asdict() for row in _rows(repository, query)]


def ending(row: Any) -> Json:
    times = {"started_at": aware(row.start_time), "ended_at": aware(row.end_time)}
    return {"status": row.status, "exit_code": row.exit_code, "message": row.exit_message or "", **times}


def aware(stored: datetime | None) -> datetime | None:
    return stored and stored.replace(tzinfo=UTC)


def _rows(repository: Repository, query: Select[Any]) -> list[Any]:
    return repository.db.read(lambda connection: list(connection.execute(query)))
