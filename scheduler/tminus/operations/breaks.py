"""Lists, resolves and reports a reconciled date's breaks."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import ColumnElement, Connection, select

from tminus.core.accounting import Json
from tminus.core.errors import UsageError
from tminus.core.logs import log
from tminus.operations.access import NotFound, Role
from tminus.operations.desk import Desk, Subject, checked_reason, nothing_ran, screened
from tminus.reconcile import findings, report
from tminus.store import history, trail
from tminus.store.break_tables import IS_OPEN, break_, reconciled, series
from tminus.store.executions import storable
from tminus.store.tables import duty, execution, instance, run

_NAME = select(execution.c.name).where(history.IS_LATEST)


def days_of(desk: Desk, subject: Subject) -> list[Any]:
    """One for each Reconcile step and account."""
    if subject.execution_id is not None:
        return days_of_execution(desk, desk.execution(subject))
    if not (instances := [row.job_instance_id for row in desk.executions(subject)]):
        raise nothing_ran(subject)
    if found := _days(desk, instances):
        return found
    raise UsageError(
        f"{subject.name} has not reconciled that date: it has no Reconcile step, or has not completed it"
    )


def days_of_execution(desk: Desk, execution: Any) -> list[Any]:
    if found := _days(desk, [execution.job_instance_id]):
        return found
    raise NotFound(
        f"execution {execution.job_execution_id} has reconciled nothing; name one of a Reconcile step"
    )


def _days(desk: Desk, instances: list[int]) -> list[Any]:
    return desk.repository.db.read(lambda c: findings.days(c, reconciled.c.job_instance_id.in_(instances)))


def page(desk: Desk, days: Sequence[Any], everything: bool, skip: int, limit: int) -> list[Json]:
    def of(day: Any) -> Json:
        count = desk.repository.db.read(lambda c: findings.open_count(c, day.series, day.business_date))
        wanted, hidden = _wanted(day, everything), _hidden(desk, day)
        summary = [findings.hiding(line, hidden) for line in day.summary]
        found = findings.listed(desk.repository.db, *wanted, hidden=hidden, skip=skip, limit=limit)
        return {"step": day.step_name, "summary": summary, "open_breaks": count, "breaks": list(found)}

    return list(map(of, days))


def listed(desk: Desk, days: Sequence[Any], everything: bool) -> Iterator[Json]:
    for day in days:
        yield from (
            row | whose(day) for row in findings.listed(desk.repository.db, *_wanted(day, everything))
        )


def summaries(days: Sequence[Any]) -> Iterator[Json]:
    return (line | whose(day) for day in days for line in day.summary)


def _wanted(day: Any, everything: bool) -> list[ColumnElement[bool]]:
    return [findings.of_day(day.series, day.business_date), *([] if everything else [IS_OPEN])]


def _hidden(desk: Desk, day: Any) -> list[str]:
    """Only those who may resolve a break see its sensitive values. Its id is a digest of them."""
    if not day.sensitive or desk.access.allows(desk.repository.db.read(partial(_name, day)), Role.OPERATOR):
        return []
    return [*day.sensitive, "break_id"]


def _name(day: Any, connection: Connection) -> Any:
    return connection.scalar(_NAME.where(instance.c.job_instance_id == day.job_instance_id))


def whose(day: Any) -> Json:
    return {"step": day.step_name, "parameters": json.loads(day.parameters)}


@screened
def staleness(desk: Desk, days: Sequence[Any]) -> Any:
    """Why the result may no longer hold."""
    its_runs = select(run.c.name).where(
        run.c.id == execution.c.run_id, execution.c.job_instance_id.in_([day.job_instance_id for day in days])
    )
    query = select(duty.c.stale).where(
        duty.c.business_date == days[0].business_date, duty.c.name.in_(its_runs)
    )
    return desk.repository.db.read(lambda c: c.scalar(query.where(duty.c.stale.is_not(None)).limit(1)))


def warn_if_stale(desk: Desk, days: Sequence[Any]) -> None:
    if why := staleness(desk, days):
        log.warning(f"this result is stale, as {why}; renew it with tminus run --reload")


def resolve(desk: Desk, days: Sequence[Any], break_ids: Sequence[str], note: str | None, reopen: bool) -> int:
    if not break_ids:
        raise UsageError("pick at least one break")
    note = None if reopen else storable(checked_reason(note, "resolving") or "")
    database, mine = desk.repository.db, reconciled.c.series.in_([day.series for day in days])

    def change(connection: Connection) -> list[Any]:
        connection.execute(
            select(series).where(series.c.series.in_([day.series for day in days])).with_for_update()
        )
        named = select(break_).where(break_.c.break_id.in_(break_ids), break_.c.is_break)
        rows = connection.execute(named).all()
        here = {row.break_id for row in rows for day in days if (row.series, row.business_date) == day[:2]}
        for unknown in sorted(set(break_ids) - here):
            raise UsageError(
                f"that date has no break {unknown}; its values may have changed, so list them again"
            )
        findings.resolve(connection, sorted(here), None if reopen else desk.user, note)
        name = _name(days[0], connection)
        action, which = "reopen" if reopen else "resolve", " ".join(sorted(here))
        trail.record(connection, desk.user, action, name, days[0].business_date, note, which)
        touched = {(row.series, row.business_date) for row in rows}
        dates = reconciled.c.business_date.in_({day for _, day in touched})
        return [day for day in findings.days(connection, mine, dates) if day[:2] in touched]

    for day in database.write(change):
        if day.report and Path(day.report).parent.is_dir():  # else it lies on another machine
            report.write_both(database, day)
    return len(set(break_ids))


def write_report(desk: Desk, days: Sequence[Any], path: Path) -> None:
    if path.suffix.lower() not in (".xlsx", ".csv"):
        raise UsageError(f"a report is .xlsx or .csv, found {path.name}")
    if len(days) != 1:
        raise UsageError("say which reconciliation you mean, by its execution, its account or its step")
    report.write(desk.repository.db, days[0], path, _hidden(desk, days[0]))
