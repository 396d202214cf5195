"""Pages of runs, executions, reconciliations and the audit trail, narrowed to what the user may see."""

import json
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

from sqlalchemy import Column, ColumnElement, Connection, func, select

from tminus.core.accounting import Json
from tminus.core.errors import UsageError
from tminus.core.status import State, Status
from tminus.operations.access import Forbidden, Role
from tminus.operations.desk import Desk, name_of, screened
from tminus.reconcile import findings
from tminus.reconcile.entries import Summary
from tminus.schedule.policy import label_of
from tminus.store import history
from tminus.store.access_tables import audit
from tminus.store.break_tables import reconciled
from tminus.store.eviction import evict_dead_owners
from tminus.store.tables import counts_of, execution, instance, run

PAGE = 50


@dataclass(frozen=True)
class Filter:
    name: str | None = None
    day: date | None = None
    status: str | None = None
    before: int | None = None  # a number, at which the page before ended
    limit: int = PAGE


def filter_of(desk: Desk, name: str | None, date: str | None, status: str | None, limit: int) -> Filter:
    """T-2 counts in the handler's zone and calendar, if the user may see it."""
    whose = name if name and desk.access.allows(name) else None
    return Filter(name, desk.date(whose, date) if date else None, status, limit=limit)


@screened
def executions(desk: Desk, wanted: Filter) -> list[Json]:
    """The numbers first, which an index alone can give."""
    spring, own = desk.repository.spring.execution.c, execution.c
    wanted = _with_status(wanted, [*Status, State.WAITING])
    if waits := [spring.exit_code == State.WAITING] * (wanted.status == State.WAITING):
        wanted = replace(wanted, status=Status.STOPPED)  # as Spring Batch has no status for a wait
    number = spring.job_execution_id if wanted.status else own.job_execution_id
    which = _conditions(desk, wanted, number, own.name, own.day, spring.status)
    joined = [spring.job_execution_id == own.job_execution_id] if wanted.status else []
    numbers = [
        row[0]
        for row in _rows(desk, select(number).where(*which, *joined, *waits).order_by(number.desc()), wanted)
    ]
    return list(map(execution_line, history.executions(desk.repository, own.job_execution_id.in_(numbers))))


def execution_line(row: Any) -> Json:
    own = {
        name: getattr(row, name) for name in ("name", "business_date", "purpose", "requested_by", "run_id")
    }
    named = {"execution_id": row.job_execution_id, "job": row.job_name, "title": name_of(row)}
    named["instance"] = json.loads(row.parameters)
    return named | own | history.ending(row) | vars(counts_of(row))


@screened
def runs(desk: Desk, wanted: Filter) -> list[Json]:
    which = _conditions(
        desk, _with_status(wanted, list(State)), *run.c["id", "name", "business_date", "state"]
    )
    return list(map(run_line, _rows(desk, select(run).where(*which).order_by(run.c.id.desc()), wanted)))


def living_runs(desk: Desk, wanted: Filter) -> list[Json]:
    """For a command or a program: no service may be there to notice that a run has died."""
    evict_dead_owners(desk.repository)
    return runs_of_a_known_name(desk, wanted)


def runs_of_a_known_name(desk: Desk, wanted: Filter) -> list[Json]:
    """A name that the user may not see gives none, whether or not it exists."""
    found, name = runs(desk, wanted), wanted.name
    if not found and name and desk.access.allows(name) and not runs(desk, Filter(name, limit=1)):
        desk.refuse_unknown(name)
    return found


def run_line(row: Any) -> Json:
    names = (
        "name",
        "business_date",
        "requested_by",
        "planned_at",
        "started_at",
        "ended_at",
        "message",
    )
    return {"run_id": row.id, "member": label_of(row.member), "status": row.state} | {
        name: getattr(row, name) for name in names
    }


@screened
def trail(desk: Desk, wanted: Filter) -> list[Json]:
    if not desk.access.allows_some(Role.ADMIN):
        raise Forbidden("the audit trail needs the role admin")
    which = _conditions(
        desk, wanted, audit.c.id, audit.c.name, audit.c.business_date, audit.c.action, Role.ADMIN
    )
    return [
        row._asdict() for row in _rows(desk, select(audit).where(*which).order_by(audit.c.id.desc()), wanted)
    ]


def reconciliations(desk: Desk, wanted: Filter) -> list[Json]:
    which = _conditions(
        desk, wanted, reconciled.c.job_instance_id, execution.c.name, reconciled.c.business_date
    )
    query = select(
        reconciled, instance.c.job_name, instance.c.parameters, execution.c.job_execution_id
    ).where(
        reconciled.c.job_instance_id == instance.c.job_instance_id,
        history.IS_LATEST,
        *which,
    )
    query = query.order_by(reconciled.c.job_instance_id.desc()).limit(wanted.limit)

    def read(connection: Connection) -> list[Json]:
        return [
            {"id": row.job_instance_id, "execution_id": row.job_execution_id, "title": name_of(row)}
            | {"business_date": row.business_date, "classes": Summary.of(row.summary).classes}
            | {"open_breaks": findings.open_count(connection, row.series, row.business_date)}
            for row in connection.execute(query).all()
        ]

    return desk.repository.db.read(read)


def _with_status(wanted: Filter, known: Collection[str]) -> Filter:
    if (status := wanted.status and wanted.status.upper()) and status not in known:
        raise UsageError(f"there is no status {wanted.status!r}; give one of {', '.join(known)}")
    return replace(wanted, status=status)


def _conditions(
    desk: Desk,
    wanted: Filter,
    number: Column[int],
    name: Column[str],
    day: Column[date],
    status: Column[str] | None = None,
    role: Role = Role.VIEWER,
) -> list[ColumnElement[bool]]:
    given = ((name, wanted.name), (day, wanted.day), (status, wanted.status))
    found = [column == value for column, value in given if value and column is not None]
    if not desk.access.allows_all(role):
        names = [wanted.name] if wanted.name else desk.repository.db.read(lambda c: _names_in(c, name))
        found.append(name.in_([each for each in names if desk.access.allows(each, role)]))
    return [*found, number < wanted.before] if wanted.before else found


def _names_in(connection: Connection, column: Column[str]) -> list[str]:
    """From each name to the next, through the index: only MySQL's DISTINCT does so by itself."""
    names = select(func.min(column).label("name")).cte(recursive=True)
    following = select(func.min(column)).where(column > names.c.name).scalar_subquery()
    names = names.union_all(select(following).where(names.c.name.is_not(None)))
    query = select(column).distinct() if connection.dialect.name == "mysql" else select(names.c.name)
    return [name for name in connection.scalars(query) if name]


def _rows(desk: Desk, query: Any, wanted: Filter) -> list[Any]:
    return desk.repository.db.read(lambda connection: list(connection.execute(query.limit(wanted.limit))))
