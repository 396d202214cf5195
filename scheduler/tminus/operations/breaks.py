"""Lists, resolves and reports a reconciled date's breaks."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, select

from tminus.core.accounting import Json
from tminus.core.errors import UsageError
from tminus.operations.desk import Desk, Subject, checked_reason, nothing_ran
from tminus.reconcile import findings, report
from tminus.store.break_tables import break_, reconciled, series
from tminus.store.executions import storable


def days_of(desk: Desk, subject: Subject) -> list[Any]:
    """One for each Reconcile step and account."""
    if not (instances := [row.job_instance_id for row in desk.executions(subject)]):
        raise nothing_ran(subject)
    if found := desk.repository.db.read(
        lambda c: findings.days(c, reconciled.c.job_instance_id.in_(instances))
    ):
        return found
    raise UsageError(f"{subject.name} has not reconciled that date; tminus status {subject.name} says why")


def listed(desk: Desk, days: Sequence[Any], everything: bool) -> Iterator[Json]:
    for day in days:
        wanted = [findings.of_day(day.series, day.business_date), *([] if everything else [findings.IS_OPEN])]
        yield from findings.listed(desk.repository.db, *wanted)


def resolve(desk: Desk, days: Sequence[Any], break_ids: Sequence[str], note: str | None, reopen: bool) -> int:
    note = None if reopen else storable(checked_reason(note, "--resolve") or "")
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
    if len(days) > 1:
        raise UsageError(
            "that date has several reconciliations; name one's execution, or its account with -p"
        )
    report.write(desk.repository.db, days[0], path)
